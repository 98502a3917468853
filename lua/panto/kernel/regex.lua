---@meta panto.kernel.regex
local M = {}

--- `find` returns the range of the leftmost match within bytes `first` to `last` of `text`. Where several literals
--- match at that offset, the earliest in the list wins.
---@class panto.kernel.LiteralSet
---@field find fun(self, text: string, first?: integer, last?: integer): first: integer?, last: integer

--- As a literal set, and `find` also returns the index of the pattern that matched.
---@class panto.kernel.PatternSet
---@field find fun(self, text: string, first?: integer, last?: integer): first: integer?, last: integer, index: integer

---@param literals string[] At least one, and none empty.
---@return panto.kernel.LiteralSet
function M.create_literal_set(literals) end

--- The patterns are compiled when a text first contains a prefix, so it is `find` that raises on invalid syntax.
---@param patterns string[] In the syntax of Rust's regex crate, over bytes; `^` and `$` match at line boundaries.
---@param prefixes string[] Every match must start with one of these literals.
---@return panto.kernel.PatternSet
function M.create_pattern_set(patterns, prefixes) end

return M
