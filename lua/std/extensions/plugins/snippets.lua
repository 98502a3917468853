--- Runs a string of Lua in a guest of its own, which has no modules and no capabilities.
local ExtensionHost = require "std.extensions.host"
local argument_checks = require "std.util.argument_checks"
local async = require "std.system.async"
local guests = require "std.extensions.plugins.guest"
local host_functions = require "std.extensions.plugins.host_functions"
local json = require "std.json"
local lua_runtime = require "std.extensions.plugins.runtimes.lua"
local tables = require "std.util.tables"

local M = {}

local GUEST_NAME <const> = "sandbox"

--- The prelude starts every guest as a plugin, so the code runs in a constructor whose exports are its results.
local RUNNER <const> = [[
return {
  new = function(config)
    return { exports = table.pack(assert(load(config.code, "=code"))()) }
  end,
}]]

--- Runs `code` on another thread, with the standard library and the `[sandbox]` budget of a Lua plugin, and returns
--- copies of its return values as `table.pack` does. Cancelling the caller stops it.
---@async
---@param code string
---@param globals? table<string, any> Copied into the sandbox. Its functions run outside, and may wait.
---@return table? results
---@return string? err A syntax error, a raised error, or an exhausted budget.
function M.run_snippet(code, globals)
  argument_checks.check_type("panto.sandbox.run", "code", code, "string")
  argument_checks.check_type("panto.sandbox.run", "globals", globals, "table?")
  local host = ExtensionHost.get_current()
  local budget = tables.merge(guests.DEFAULT_BUDGET, host:get_config().sandbox)
  local environment = { budget = budget, call_costs = {}, config = {}, deps = {}, globals = {}, ui = host.ui }
  local guest = guests.new(GUEST_NAME, "lua", lua_runtime.get_stdlib_bytecode "prelude", environment)
  local _ <close> = async.defer(function()
    guest:close()
  end)
  local functions = {
    library = lua_runtime.get_stdlib_bytecode,
    ["json.decode"] = host_functions.decode_json,
    ["json.encode"] = json.try_encode,
  }
  local exported_globals = host_functions.export_functions(globals or {}, "globals", functions)
  local dispatch = host_functions.create_dispatcher(GUEST_NAME, host.ui, functions)
  local response, err = guest:send_call(dispatch, nil, nil, GUEST_NAME, RUNNER, { code = code }, {}, exported_globals)
  if not response then
    return nil, (tostring(err):gsub("^" .. GUEST_NAME .. ":%d+: ", ""))
  end
  return response[1].exports
end

return M
