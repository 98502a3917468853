--- Configuration loading and argument checks that the subcommands share. Each function exits the command on an error.
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"

local Workspace = lazy_require "std.workspace"
local config_loader = lazy_require "std.services.config"
local packages = lazy_require "std.services.packages"

local M = {}

--- `--json`, `--trust` and `--no-trust`.
M.FLAGS = tables.concat_lists({ console.JSON_FLAG }, console.TRUST_FLAGS)

--- Loads the configuration and prints its warnings.
---@param options table<string, any>
---@return panto.Config
function M.load_config(options)
  local config = console.check_usage(config_loader.load_config { trust = console.get_trust_option(options) })
  for _, warning in ipairs(config.warnings) do
    console.print_warning(warning)
  end
  return config
end

--- Loads the configuration. If the project is not trusted, warns and omits the settings that need trust.
---@param options table<string, any>
---@return panto.Config
function M.load_trusted_config(options)
  local config, err = config_loader.load_config { trust = console.get_trust_option(options) }
  if err and err.code == "untrusted" then
    console.print_warning "this project's .panto directory is not trusted, so its extensions and rocks are skipped"
    config, err = config_loader.load_config { trust = false }
  end
  return console.check_usage(config, err)
end

--- Returns the installed entries that a start would load, and warns about each configured rock that is missing.
---@async
---@param config panto.Config
---@return panto.LoadReport
function M.scan_extensions(config)
  local report = Workspace.scan_extensions(config)
  for _, warning in ipairs(packages.list_missing_rocks(config)) do
    console.print_warning(warning)
  end
  return report
end

--- Checks that `options` has at most `max_count` positional arguments.
---@param command_name string
---@param options table
---@param max_count integer
function M.check_argument_count(command_name, options, max_count)
  local extra_argument = options[max_count + 1]
  if extra_argument then
    local message = ("unexpected argument %q; see `panto %s --help`"):format(extra_argument, command_name)
    console.exit_command(console.BAD_USAGE, message)
  end
end

--- Returns `actions[action_name]`, which must exist.
---@generic T
---@param command_name string
---@param actions table<string, T>
---@param action_name? string
---@return T
function M.select_action(command_name, actions, action_name)
  local names = tables.list_keys(actions)
  local cause = "name an action"
  if action_name then
    cause = ("unknown action %q%s"):format(action_name, text.format_suggestion(action_name, names))
  end
  local message = ("%s; `panto %s` takes %s"):format(cause, command_name, table.concat(names, ", "))
  return console.check_usage(actions[action_name], message)
end

return M
