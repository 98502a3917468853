local async = require "std.system.async"
local command_helpers = require "std.cli.command_helpers"
local commands = require "std.services.packages.luarocks.commands"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local luarocks_process = require "std.services.packages.luarocks_process"
local signal_guard = require "std.cli.signal_guard"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local uv = require "luv"

local installers = lazy_require "std.services.packages.installer"

--- Options that would select another tree.
local REJECTED_OPTIONS <const> = tables.to_set { "--tree", "--to", "--project-tree", "--lua-dir", "--lua-version" }

--- Exits the command if `args` has a rejected option. Returns whether the LuaRocks command may change the tree.
---@param args string[]
---@return boolean changes_tree
local function check_arguments(args)
  local changes_tree = false
  for _, argument in ipairs(args) do
    local option = argument:match "^[^=]*"
    if argument == "--" then
      break
    elseif REJECTED_OPTIONS[option] then
      local template = "%s is not available: `panto rocks` works only on %s"
      console.exit_command(console.BAD_USAGE, template:format(option, staging.get_paths().root))
    end
    local command = commands[argument:gsub("-", "_")]
    if command and not command.is_read_only then
      changes_tree = true
    end
  end
  return changes_tree
end

---@async
---@param args string[]
---@return integer exit_code
local function run_luarocks(args)
  local changes_tree = check_arguments(args)
  local config = command_helpers.load_trusted_config {}
  local request = { args = args[1] and args or { "--help" }, servers = config.extensions.rocks_servers }
  local options = { cwd = uv.cwd(), uses_terminal = true }
  local ok, err, exit_code
  if changes_tree then
    local installer <close> = console.check_result(installers.open_installer(config, console.print_warning))
    ok, err, exit_code = installer:run_luarocks(request, options)
  else
    console.check_result(staging.ensure_rocks())
    ok, err, exit_code = luarocks_process.run_luarocks(request, options)
  end
  if exit_code then
    return exit_code
  end
  console.check_result(ok, err)
  return 0
end

---@type panto.Subcommand
return {
  summary = "Run LuaRocks on panto's own tree",
  usage = "rocks COMMAND [ARGS]",
  takes_path = true,
  run_raw = function(args)
    return async.spawn(signal_guard.run_cancellable, run_luarocks, args):await()
  end,
}
