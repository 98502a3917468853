---@meta panto.kernel.toml
local M = {}

--- Dates and times are decoded as strings.
---@param text string
---@param array_mark metatable
---@return table? value
---@return string? err
---@return integer? offset The byte offset of the error.
function M.decode(text, array_mark) end

---@param json string
---@return string? toml
---@return string? err
function M.from_json(json) end

return M
