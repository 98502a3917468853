---@meta panto.kernel.search
--- Both functions return `nil, err` for an invalid pattern or glob.
local M = {}

--- Sends batches of paths relative to `root`, in sorted order. The path of a directory ends in `/`.
---@param root string
---@param options panto.FileSearch
---@return panto.kernel.Job? job
---@return string? err
function M.find_files(root, options) end

--- For each path, until the limit is reached, sends its `panto.FoundLine`s and the error that ended its search, if any.
---@param paths string[]
---@param options panto.LineSearch
---@return panto.kernel.Job? job
---@return string? err
function M.find_lines(paths, options) end

return M
