---@meta panto.kernel.highlight
local M = {}

---@class panto.kernel.Highlighter
--- Parses the next line, which must be valid UTF-8 with no line break. Each span is two consecutive values: its last
--- byte, and the index of its scope or 0.
---@field highlight_line fun(self, line: string): spans: integer[]?, err: string?
---@field copy fun(self): panto.kernel.Highlighter Returns a highlighter with the same parser state.

--- Returns nil for an unknown language.
---@param language string A name or a file extension.
---@param scopes string[] The TextMate scopes to distinguish. The innermost match counts, then the first.
---@return panto.kernel.Highlighter?
function M.new(language, scopes) end

return M
