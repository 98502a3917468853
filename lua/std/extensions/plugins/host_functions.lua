--- The functions that a plugin calls by name, such as `print`, `network.fetch` and `deps.formatter.format`.
local async = require "std.system.async"
local json = require "std.json"
local text = require "std.util.text"

local M = {}

--- The key of a table that refers to a function on the other side of the sandbox.
M.FUNCTION_KEY = "$function"

local MAX_PRINTS <const> = 20
local MAX_PRINT_BYTES <const> = 2000
local MAX_JSON_BYTES <const> = 8 << 20
local MAX_JSON_TABLES <const> = 250000

--- Decodes a plugin's JSON, within limits that bound the host's memory use.
---@param encoded any
---@return any value
---@return string? err
function M.decode_json(encoded)
  if type(encoded) ~= "string" then
    return nil, "there is no text"
  elseif #encoded > MAX_JSON_BYTES or text.count(encoded, "[") + text.count(encoded, "{") > MAX_JSON_TABLES then
    local max_size = text.format_byte_size(MAX_JSON_BYTES)
    return nil, ("it is past the limit of %s and %d brackets"):format(max_size, MAX_JSON_TABLES)
  end
  return json.decode(encoded)
end

--- Returns a copy of `value` in which each function is replaced by a reference, and adds the functions to `functions`.
---@param value any
---@param name string The dotted path of `value`, from which the names of its functions are derived.
---@param functions table<string, function>
---@return any
function M.export_functions(value, name, functions)
  if type(value) == "function" then
    while functions[name] do
      name = name .. "'"
    end
    functions[name] = value
    return { [M.FUNCTION_KEY] = name }
  elseif type(value) ~= "table" then
    return value
  end
  local copy = json.is_array(value) and json.array() or {}
  local prefix = name == "" and "" or name .. "."
  for key, item in pairs(value) do
    copy[key] = M.export_functions(item, prefix .. tostring(key), functions)
  end
  return copy
end

--- Returns the message of `err` without a leading position in panto's own source.
---@param err any
---@return string
function M.format_error(err)
  return (tostring(err):gsub("^lua/std/%S-%.lua:%d+: ", ""))
end

--- Returns the results of a `pcall` with its error as a string, but raises a cancellation again.
---@param ok boolean
---@param ... any
---@return boolean ok
---@return any ...
local function propagate_cancellation(ok, ...)
  if ok then
    return true, ...
  elseif async.is_cancelled(...) then
    error((...), 0)
  end
  return false, M.format_error((...))
end

--- Returns the function that handles a guest's requests during one call. Its results are like those of `pcall`.
---@param plugin_name string
---@param ui panto.Ui
---@param functions table<string, function>
---@param call_functions? table<string, function> Those that are available only during this call.
---@return async fun(name: any, ...): boolean, ...
function M.create_dispatcher(plugin_name, ui, functions, call_functions)
  local print_count = 0
  return function(name, ...)
    if name == "print" then
      print_count = print_count + 1
      if print_count <= MAX_PRINTS then
        ui.notify(("%s: %s"):format(plugin_name, text.inert(text.head(tostring((...)), MAX_PRINT_BYTES))))
      end
      return true
    end
    local host_function = call_functions and call_functions[name] or functions[name]
    if not host_function then
      return false, ("%s is not available to this plugin here"):format(text.summary(tostring(name), 80))
    end
    return propagate_cancellation(pcall(host_function, ...))
  end
end

return M
