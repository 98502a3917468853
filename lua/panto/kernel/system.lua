---@meta panto.kernel.system
local M = {}

--- Acquires an exclusive `flock` without blocking. It is held until `fd` is closed.
---@param fd integer
---@return boolean? acquired
---@return string? err
function M.try_lock(fd) end

---@param signal integer
---@return boolean
function M.ignores_signal(signal) end

--- Makes descriptor 1 a copy of descriptor 2, and returns a close-on-exec descriptor for the original stdout.
---@return integer? fd
---@return string? err
function M.redirect_stdout() end

--- Returns a string that changes when the file at `path` is replaced, and with `include_contents` also when it is
--- modified. Does not follow symlinks.
---@param path string
---@param include_contents? boolean
---@return string?
function M.get_fingerprint(path, include_contents) end

--- The job flushes the files and directories to disk, and sends true, or `nil, message`.
---@param paths string[]
---@return panto.kernel.Job
function M.sync_paths(paths) end

return M
