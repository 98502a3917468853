---@meta panto.kernel.line_editor
local M = {}

--- Blocks for one line from the terminal. Earlier lines are its history.
---@param prompt string
---@return string|false|nil line False on Ctrl+C; nil at the end of input.
---@return string? err
function M.read(prompt) end

return M
