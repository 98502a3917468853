--- JSON. Keys are written in sorted order, and bytes that are not UTF-8 as U+FFFD.
--- An empty table is an object unless it was decoded from an array or created by `json.array`.
local kernel = require "panto.kernel.json"

---@class std.json
local M = { null = kernel.null, decode = kernel.decode, try_encode = kernel.encode }

--- Raises if `value` contains a function, NaN or a cycle. `try_encode` returns `nil, err` instead.
---@param value any
---@return string
function M.encode(value)
  local text, err = kernel.encode(value)
  return text or error(err, 2)
end

--- Marks `list` as an array, so that it is encoded as `[]` when it is empty.
---@generic T: table
---@param list? T
---@return T
function M.array(list)
  return setmetatable(list or {}, kernel.array_mark)
end

--- Returns a value that `encode` writes as `text`, which must be valid JSON.
---@param text string
---@return table
function M.raw(text)
  return setmetatable({ text }, kernel.raw_mark)
end

--- Returns whether `value` is a table that is encoded as an array.
---@param value any
---@return boolean
function M.is_array(value)
  return type(value) == "table" and (value[1] ~= nil or getmetatable(value) == kernel.array_mark)
end

--- Returns whether `value` is a table that is encoded as an object.
---@param value any
---@return boolean
function M.is_object(value)
  return type(value) == "table" and not M.is_array(value)
end

return M
