--- Starts a WASM plugin, and exchanges JSON messages with it.
local guests = require "std.extensions.plugins.guest"
local host_functions = require "std.extensions.plugins.host_functions"
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local START_EXPORT <const> = "panto_start"
local CALL_EXPORT <const> = "panto_call"
local MAX_ARGUMENTS <const> = 16

--- For each list that a plugin declares, the keys of the message that calls one of its items.
local MESSAGE_KEYS <const> =
  { tools = { name = "tool", input = "input" }, commands = { name = "command", input = "args" } }

---@async
---@param dispatch async fun(name: any, ...): boolean, ...
---@param encoded_request string
---@return table response
local function compute_response(dispatch, encoded_request)
  local request, decode_error = host_functions.decode_json(encoded_request)
  if not (json.is_object(request) and (request.args == nil or json.is_array(request.args))) then
    local cause = decode_error and ": " .. decode_error or ""
    return { error = 'a request is JSON such as {"call":"print","args":["hi"]}' .. cause }
  end
  local ok, value, err = dispatch(request.call or "", table.unpack(request.args or {}, 1, MAX_ARGUMENTS))
  if not ok then
    return { error = value }
  elseif value == nil and err ~= nil then
    return { error = err }
  end
  return { value = value }
end

---@param encoded_result? string What the guest passed to `panto.write`.
---@return any value
---@return any err
local function decode_result(encoded_result)
  local result, err = host_functions.decode_json(encoded_result or "{}")
  if not json.is_object(result) then
    return nil, "it wrote what is not a JSON object" .. (err and ": " .. err or "")
  elseif result.error ~= nil and result.error ~= json.null then
    return nil, result.error
  end
  return result.value ~= json.null and result.value or nil
end

--- Carries the messages between the host and one guest.
---@class panto.WasmBridge
---@field guest panto.Guest
---@field ui panto.Ui
---@field functions table<string, function> Those that the guest may call at any time.
local Bridge = {}
Bridge.__index = Bridge

--- Returns the handler for the guest's requests during one call.
---@param call_functions? table<string, function>
---@return async fun(encoded_request: string): string
function Bridge:create_request_handler(call_functions)
  local dispatch = host_functions.create_dispatcher(self.guest.name, self.ui, self.functions, call_functions)
  return function(encoded_request)
    local response = compute_response(dispatch, encoded_request)
    return json.try_encode(response) or json.encode { error = "the response is not JSON" }
  end
end

--- Calls `panto_call` with `message`. Raises if the guest fails.
---@async
---@param message table
---@param ctx? table
---@return any value
---@return any err
function Bridge:send_message(message, ctx)
  local call_functions = {}
  host_functions.export_functions(ctx, "ctx", call_functions)
  local encoded = json.encode(tables.merge(message, { cwd = ctx and ctx.cwd }))
  local result = self.guest:call_or_raise(self:create_request_handler(call_functions), CALL_EXPORT, encoded, #encoded)
  return decode_result(result)
end

--- Makes the dependencies and capabilities callable. `events.on` accepts only a type, and events go to `panto_call`.
---@param environment panto.PluginEnvironment
function Bridge:export_environment(environment)
  host_functions.export_functions(environment.deps, "deps", self.functions)
  host_functions.export_functions(environment.globals, "", self.functions)
  local subscribe = self.functions["events.on"]
  if subscribe then
    self.functions["events.on"] = function(event_type)
      return subscribe(event_type, function(event)
        self:send_message { event = event }
      end)
    end
  end
end

--- Calls `panto_start`, and returns its value.
---@async
---@param environment panto.PluginEnvironment
---@return any declarations
---@return any err
function Bridge:call_start_export(environment)
  local encoded, encode_error = json.try_encode {
    config = environment.config,
    deps = json.array(tables.list_keys(environment.deps)),
    capabilities = json.array(tables.list_keys(environment.globals)),
  }
  if not encoded then
    return nil, encode_error
  end
  local results, err = self.guest:send_call(self:create_request_handler(), START_EXPORT, encoded, #encoded)
  if not results then
    return nil, err
  end
  return decode_result(results[1])
end

--- Gives each declared tool and command a handler that calls `panto_call`.
---@param declarations table
---@param has_call_export boolean
---@return string? err
function Bridge:attach_handlers(declarations, has_call_export)
  for list_name, keys in pairs(MESSAGE_KEYS) do
    local list = type(declarations[list_name]) == "table" and declarations[list_name] or {}
    for _, declaration in ipairs(list) do
      if not has_call_export then
        return ("it offers %s but exports no `%s`"):format(list_name, CALL_EXPORT)
      elseif type(declaration) == "table" then
        declaration.handler = function(input, ctx)
          return self:send_message({ [keys.name] = declaration.name, [keys.input] = input }, ctx)
        end
      end
    end
  end
end

--- Returns a function for each numeric export that is not part of the message protocol.
---@param export_names table<string, any>
---@return table<string, function>
function Bridge:import_numeric_exports(export_names)
  local exports = {}
  for name in pairs(export_names) do
    if name ~= START_EXPORT and name ~= CALL_EXPORT then
      exports[name] = function(...)
        return select(2, self.guest:call_or_raise(self:create_request_handler(), name, "", ...))
      end
    end
  end
  return exports
end

---@async
---@param plugin panto.Plugin
---@param environment panto.PluginEnvironment
---@return table? instance
---@return string? err
function M.start_plugin(plugin, environment)
  if not plugin.code:find "^\0asm" then
    return nil, plugin.manifest.entry .. " is not a WebAssembly binary"
  end
  local guest = guests.new(plugin.name, "wasm", plugin.code, environment)
  plugin.guest = guest
  local bridge = setmetatable({ guest = guest, ui = environment.ui, functions = {} }, Bridge)
  bridge:export_environment(environment)
  local results, instantiation_error = guest:send_call(bridge:create_request_handler())
  if not results then
    return nil, instantiation_error
  end
  local export_names = results[1]
  local declarations = {}
  if export_names[START_EXPORT] then
    local value, start_error = bridge:call_start_export(environment)
    if start_error then
      return nil, tostring(start_error)
    elseif type(value) == "table" then
      declarations = value
    end
  end
  local err = bridge:attach_handlers(declarations, export_names[CALL_EXPORT])
  if err then
    return nil, err
  end
  local exports = bridge:import_numeric_exports(export_names)
  return { exports = exports, tools = declarations.tools, commands = declarations.commands }
end

return M
