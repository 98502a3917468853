---@meta panto.kernel.markdown
local M = {}

--- Parses CommonMark with tables, task lists and strikethrough. Each event is four consecutive values: its kind, its
--- value (or false), and the first and last byte of its source.
---
--- Closed by a later `end`: paragraph, heading (level), quote, code_block (the fence's info), html_block, list (first
--- number), item, table (alignments), row, cell, emphasis, strong, strikethrough and link (target; also an image).
--- On their own: text, code and html (each with its text), break, rule and task (whether it is done).
---@param source string Valid UTF-8.
---@return any[] events
---@return integer? definition Where the first link definition starts; definitions emit no event.
function M.parse(source) end

return M
