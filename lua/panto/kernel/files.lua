---@meta panto.kernel.files
local M = {}

--- Reads a whole regular file, or the rest of an open one. Opening never blocks.
---@param path_or_fd string|integer
---@param max_bytes integer A larger file fails with `EFBIG`.
---@return string? data
---@return integer|string|nil errno_or_kind The kind, if the path is not a regular file.
function M.read(path_or_fd, max_bytes) end

--- Returns the names in a directory in byte order, and the kind of each without following symlinks.
---@param path string
---@return string[]? names
---@return table<string, string>|integer kinds_or_errno
function M.list(path) end

--- Returns luv's name for the file type at `path`, or nil if nothing exists there.
---@param path string
---@param follow_symlinks? boolean
---@return string?
function M.get_kind(path, follow_symlinks) end

return M
