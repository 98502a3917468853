---@meta panto.kernel.unicode
--- Measures text by grapheme clusters: user-perceived characters, such as a flag or `e` with an accent.
local M = {}

--- Returns the terminal width of `text`, which must have no control characters.
---@param text string
---@return integer
function M.measure_width(text) end

--- Finds the longest sequence of clusters, starting at byte `from`, that fits in `columns`.
---@param text string
---@param columns integer
---@param from? integer
---@return integer stop The last byte that fits; `from - 1` when none does.
---@return integer width
function M.fit_columns(text, columns, from) end

--- Returns the offset after the cluster that starts at `offset`, or the length of `text` at its end.
---@param text string
---@param offset integer
---@return integer offset
---@return integer width
function M.find_next_boundary(text, offset) end

--- Returns the offset before the cluster that ends at `offset`, or 0 at the start of `text`.
---@param text string
---@param offset integer
---@return integer offset
function M.find_previous_boundary(text, offset) end

--- Returns the largest offset, up to `size`, at which Unicode allows a line break.
---@param text string Valid UTF-8.
---@param size integer
---@return integer?
function M.find_last_break(text, size) end

return M
