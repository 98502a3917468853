--- Assertions whose messages include the actual value.
local json = require "std.json"

local M = {}

---@param value any
---@return string
local function format_value(value)
  return value ~= nil and json.try_encode(value) or tostring(value)
end

---@param a any
---@param b any
---@return boolean
local function is_deep_equal(a, b)
  if a == b or type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, value in pairs(a) do
    if not is_deep_equal(value, b[key]) then
      return false
    end
  end
  for key in pairs(b) do
    if a[key] == nil then
      return false
    end
  end
  return true
end

--- Raises unless `actual` equals `expected`. Tables are compared by content.
---@param actual any
---@param expected any
function M.equal(actual, expected)
  if not is_deep_equal(actual, expected) then
    error(("expected %s, but got %s"):format(format_value(expected), format_value(actual)), 2)
  end
end

--- Raises unless `actual` is a string that contains `part`.
---@param actual any
---@param part string Plain text, not a pattern.
function M.contains(actual, part)
  if type(actual) ~= "string" or not actual:find(part, 1, true) then
    error(("expected text with %s in it, but got %s"):format(format_value(part), format_value(actual)), 2)
  end
end

return M
