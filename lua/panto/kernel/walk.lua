---@meta panto.kernel.walk
local M = {}

---@class panto.kernel.WalkOptions
---@field hidden? boolean Also list names that start with a dot.
---@field ignored? boolean Also list what ignore files exclude.
---@field skip? string[] Names to omit, with their contents.
---@field depth? integer 1 is the root's own entries.

--- Sends batches of paths relative to `root`; the path of a directory ends in `/`. Omits unreadable entries and those
--- that `.gitignore`, `.ignore` or git's excludes match. Does not follow symlinks.
---@param root string
---@param options panto.kernel.WalkOptions
---@return panto.kernel.Job
function M.list_paths(root, options) end

--- Returns whether ignore files exclude the file at `relative_path` below `root`. The file need not exist.
---@param root string
---@param relative_path string
---@return boolean
function M.is_ignored(root, relative_path) end

return M
