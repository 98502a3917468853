local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local list = lazy_require "std.cli.extension.list"
local pack = lazy_require "std.cli.extension.pack"
local packages = lazy_require "std.cli.extension.packages"
local scaffold = lazy_require "std.cli.extension.scaffold"
local signal_guard = lazy_require "std.cli.signal_guard"
local test = lazy_require "std.cli.extension.test"

--- `handler` names a function of `module`, so that only the selected action's module is loaded. A signal cancels a
--- cancelable action, which then rolls back its changes.
---@type table<string, { module: table, handler: string, min_args: integer?, max_args: integer?, is_cancelable: boolean? }>
local ACTIONS <const> = {
  install = { module = packages, handler = "install_packages", min_args = 1, is_cancelable = true },
  update = { module = packages, handler = "update_packages", is_cancelable = true },
  remove = { module = packages, handler = "remove_packages", min_args = 1, is_cancelable = true },
  list = { module = list, handler = "list_entries", max_args = 0 },
  new = { module = scaffold, handler = "create_extension", min_args = 1, max_args = 1 },
  test = { module = test, handler = "run_tests" },
  pack = { module = pack, handler = "pack_rock", max_args = 1 },
}

local USAGE <const> = [=[
extension install GIT-URL | rock:SPEC | rock:FILE ...
extension update [NAME...]
extension remove NAME...
extension list [--json]
extension new NAME
extension test [DIRECTORY | FILE...]
extension pack [DIRECTORY]]=]

---@type panto.Subcommand
return {
  summary = "Install, list and write extensions",
  usage = USAGE,
  flags = command_helpers.FLAGS,
  choices = tables.list_keys(ACTIONS),
  takes_path = true,
  details = [[
A SPEC is a rock's name with an optional version or range: rock:name, "rock:name 1.4.2-1", "rock:name >= 1, < 2".
A git install checks out the newest v<semver> tag, or else the default branch.]],
  run = function(options)
    local name = table.remove(options, 1)
    local action = command_helpers.select_action("extension", ACTIONS, name)
    if #options < (action.min_args or 0) or #options > (action.max_args or math.huge) then
      console.exit_command(console.BAD_USAGE, "usage: panto " .. USAGE:match("extension " .. name .. "[^\n]*"))
    end
    local run_action = action.module[action.handler]
    if action.is_cancelable then
      return signal_guard.run_cancellable(run_action, options)
    end
    return run_action(options)
  end,
}
