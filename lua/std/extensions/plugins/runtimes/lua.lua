--- Starts a Lua plugin.
local assets = require "panto.kernel.assets"
local guests = require "std.extensions.plugins.guest"
local host_functions = require "std.extensions.plugins.host_functions"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local modules = lazy_require "std.extensions.plugins.modules"

local M = {}

--- A pure cache.
---@type table<string, string>
local bytecode_by_name = {}

---@param name string The name of a module in `guest_stdlib`.
---@return string
function M.get_stdlib_bytecode(name)
  if not bytecode_by_name[name] then
    local chunk = assert(assets.load("lua/std/extensions/plugins/guest_stdlib/" .. name .. ".lua"))
    bytecode_by_name[name] = string.dump(chunk, true)
  end
  return bytecode_by_name[name]
end

--- Converts between host functions and the references that cross into and out of one guest.
---@class panto.LuaBridge
---@field guest panto.Guest
---@field ui panto.Ui
---@field functions table<string, function> Those that the guest may call at any time.
local Bridge = {}
Bridge.__index = Bridge

--- Returns the handler for the guest's requests during one call.
---@param call_functions? table<string, function>
---@return async fun(...): ...
function Bridge:create_request_handler(call_functions)
  local dispatch = host_functions.create_dispatcher(self.guest.name, self.ui, self.functions, call_functions)
  return function(name, ...)
    local arguments = table.pack(...)
    for index, argument in pairs(arguments) do
      if type(argument) == "table" and argument[host_functions.FUNCTION_KEY] then
        arguments[index] = self:import_functions(argument)
      end
    end
    return dispatch(name, table.unpack(arguments, 1, arguments.n))
  end
end

--- Replaces the guest's function references in `value` with functions that call the guest.
---@param value any
---@param accepts_context? boolean The functions are handlers, whose second argument is a `ctx`.
---@return any
function Bridge:import_functions(value, accepts_context)
  if type(value) ~= "table" then
    return value
  end
  local function_id = value[host_functions.FUNCTION_KEY]
  if function_id and accepts_context then
    return function(input, ctx)
      local call_functions = {}
      local guest_context = host_functions.export_functions(ctx, "ctx", call_functions)
      return self.guest:call_or_raise(self:create_request_handler(call_functions), function_id, guest_context, input)
    end
  elseif function_id then
    return function(...)
      return self.guest:call_or_raise(self:create_request_handler(), function_id, nil, ...)
    end
  end
  for key, item in pairs(value) do
    value[key] = self:import_functions(item, accepts_context)
  end
  return value
end

---@async
---@param plugin panto.Plugin
---@param environment panto.PluginEnvironment
---@return table? instance
---@return string? err
function M.start_plugin(plugin, environment)
  local guest = guests.new(plugin.name, "lua", M.get_stdlib_bytecode "prelude", environment)
  plugin.guest = guest
  local functions = {
    library = M.get_stdlib_bytecode,
    require = function(name)
      return modules.find_module(plugin, name)
    end,
    ["json.decode"] = host_functions.decode_json,
    ["json.encode"] = json.try_encode,
  }
  local bridge = setmetatable({ guest = guest, ui = environment.ui, functions = functions }, Bridge)
  local deps = host_functions.export_functions(environment.deps, "deps", functions)
  local globals = host_functions.export_functions(environment.globals, "", functions)
  local entry_path = plugin.directory .. "/" .. plugin.manifest.entry
  local handle_request = bridge:create_request_handler()
  local results, err =
    guest:send_call(handle_request, nil, nil, entry_path, plugin.code, environment.config, deps, globals)
  local instance = results and results[1]
  if not instance then
    return nil, err
  end
  return {
    exports = bridge:import_functions(instance.exports),
    tools = bridge:import_functions(instance.tools, true),
    commands = bridge:import_functions(instance.commands, true),
  }
end

return M
