---@meta panto.kernel.json
---@class panto.kernel.json
---@field null lightuserdata
---@field array_mark metatable Makes a table an array even when it is empty.
---@field raw_mark metatable Makes `{ text }` represent JSON that is already encoded.
local M = {}

--- Decodes JSON text.
---@param text string
---@param drop_nulls? boolean Omit an object's null fields.
---@return any value
---@return string? err
function M.decode(text, drop_nulls) end

--- Encodes `value` as JSON, and returns an error instead of raising it.
--- A table with a `__json` metamethod is encoded as the value that it returns.
---@param value any
---@return string? text
---@return string? err
function M.encode(value) end

return M
