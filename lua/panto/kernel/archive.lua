---@meta panto.kernel.archive
local M = {}

--- Creates `directory` and extracts a tar, gzipped tar or zip file into it, detecting the format from the content.
--- Rejects paths and links that resolve outside `directory`. The job sends `true`, or `nil, err`.
---@param file string
---@param directory string Must not exist. After an error it contains the entries extracted so far.
---@param limits { bytes: integer, entries: integer, depth: integer }
---@return panto.kernel.Job
function M.extract(file, directory, limits) end

--- The job sends `true`, or `nil, err`.
---@param file string
---@param directory string
---@param names string[] Files and directories, relative to `directory`. A directory's content is not implied.
---@return panto.kernel.Job
function M.create_zip(file, directory, names) end

--- Returns the checksum that rocks use, in lowercase hex.
---@param data string
---@return string
function M.compute_md5(data) end

return M
