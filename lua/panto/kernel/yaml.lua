---@meta panto.kernel.yaml
local M = {}

--- Decodes the first document. Nulls and keys that are not strings are omitted.
--- Aliases, and more than 64 levels, are rejected.
---@param text string
---@return any value
---@return string? err
function M.decode(text) end

return M
