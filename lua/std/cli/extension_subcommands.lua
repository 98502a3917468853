--- Runs the subcommands that entries register. Only activating the entries reveals their names.
local ExtensionHost = require "std.extensions.host"
local Workspace = require "std.workspace"
local async = require "std.system.async"
local configuration = require "std.services.config"
local console = require "std.cli.console"
local discovery = require "std.extensions.discovery"
local hooks = require "std.agent.hooks"

local M = {}

--- Returns whether `config` has a source that is neither shipped nor a plugin, and so may register a subcommand.
---@param config panto.Config
---@return boolean
local function has_custom_source(config)
  for _, source in ipairs(discovery.discover_sources(config, {}, {})) do
    if not source.asset and source.kind ~= "plugin" then
      return true
    end
  end
  return false
end

--- Opens the workspace, without the project's layers if they are not trusted. Returns nil if it has no custom source.
---@async
---@param extensions panto.ExtensionHost
---@return panto.Workspace?
local function open_workspace(extensions)
  local options = { extensions = extensions, reloadable = true }
  local config, err = configuration.load_config {}
  if err and err.code == "untrusted" then
    options.trust = false
    config = configuration.load_config { trust = false }
  end
  return config and has_custom_source(config) and Workspace.open(options) or nil
end

--- Runs the subcommand that `args[1]` names, and returns its exit status, or nil if no entry registers it.
---@async
---@param args string[]
---@return integer? status
function M.run_subcommand(args)
  local extensions = ExtensionHost.new()
  local _ <close> = async.defer(function()
    extensions:close()
  end)
  -- If the arguments are a prompt, the front end loads the entries again and shows the same notices.
  local notices = {}
  extensions.ui_hub:attach_backend {
    notify = function(notice)
      table.insert(notices, notice)
    end,
  }
  local workspace <close> = open_workspace(extensions)
  local subcommand, owner = extensions.registry:get_item("subcommand", args[1])
  if not (workspace and subcommand) then
    return nil
  end
  extensions.ui_hub:attach_backend { notify = console.print_warning }
  for _, notice in ipairs(notices) do
    extensions.ui.notify(notice)
  end
  local argv = table.move(args, 2, #args, 1, {})
  if argv[1] == "--help" and subcommand.description then
    console.print_line(("panto %s: %s"):format(subcommand.name, subcommand.description))
    return 0
  end
  local task = hooks.spawn_with_context({ extension_host = extensions, owner = owner }, subcommand.handler, argv)
  local status, err = task:await()
  if not status and err then
    console.exit_command(console.FAILED, tostring(err))
  elseif status ~= nil and math.type(status) ~= "integer" then
    local template = "the subcommand %s must return an integer status or nil, not a %s"
    console.exit_command(console.FAILED, template:format(subcommand.name, type(status)))
  end
  return status or 0
end

return M
