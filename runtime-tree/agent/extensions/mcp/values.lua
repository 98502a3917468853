--- Coerces JSON values from a server, which may have any type, to the expected type.
local panto = require "panto"

local M = {}

--- Returns `value` if it is a JSON object, and otherwise an empty table.
---@param value any
---@return table
function M.coerce_object(value)
  return panto.json.is_object(value) and value or {}
end

--- Returns `value` if it is a JSON array, and otherwise an empty table.
---@param value any
---@return any[]
function M.coerce_array(value)
  return panto.json.is_array(value) and value or {}
end

--- Returns `value` if it is a string, and otherwise nil.
---@param value any
---@return string?
function M.coerce_string(value)
  return type(value) == "string" and value or nil
end

---@param array any[]
---@param value any
---@return boolean
function M.has_item(array, value)
  for _, item in ipairs(array) do
    if item == value then
      return true
    end
  end
  return false
end

---@param object table<string, any>
---@return string[]
function M.list_sorted_keys(object)
  local keys = {}
  for key in pairs(object) do
    table.insert(keys, key)
  end
  table.sort(keys)
  return keys
end

return M
