---@meta panto.kernel.diff
--- Both texts must be valid UTF-8. After the timeout a diff is still correct, but coarser.
local M = {}

--- `count` lines or words starting at `index`, which are the bytes `start` to `stop`.
---@alias panto.kernel.DiffRange { index: integer, count: integer, start: integer, stop: integer }
---@alias panto.kernel.Change { old: panto.kernel.DiffRange, new: panto.kernel.DiffRange }

---@param old string
---@param new string
---@param timeout_ms integer
---@return panto.kernel.Change[]
function M.diff_lines(old, new, timeout_ms) end

---@param old string
---@param new string
---@param timeout_ms integer
---@return panto.kernel.Change[]
function M.diff_words(old, new, timeout_ms) end

return M
