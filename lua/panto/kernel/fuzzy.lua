---@meta panto.kernel.fuzzy
local M = {}

---@class panto.Match
---@field index integer Its index in the list.
---@field text string
---@field positions integer[] The matched characters (not bytes), in order.

--- A query is as in fzf: words in any order, `^start`, `end$`, `'exact` and `!not`.
---@class panto.kernel.FuzzyList
---@field add fun(self, texts: string[])
---@field match fun(self, query: string, limit: integer): best: panto.Match[], total: integer
---@field search fun(self, query: string, limit: integer): panto.kernel.Job `match` on another thread: one message.

---@param is_path_list? boolean Rank as paths: `/` starts a word, and the shorter wins a tie rather than the earlier.
---@return panto.kernel.FuzzyList
function M.create_list(is_path_list) end

return M
