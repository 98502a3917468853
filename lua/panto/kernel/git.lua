---@meta panto.kernel.git
--- Each function returns a job that sends one value, or `nil, err`.
local M = {}

--- Checks out no files. Sends `true`. The URL is http(s), ssh, `host:path`, `file://` or a path.
---@param url string
---@param directory string
---@param max_bytes integer A larger download fails.
---@return panto.kernel.Job
function M.clone(url, directory, max_bytes) end

--- Fetches the branches and new tags of `origin`. Sends `true`.
---@param directory string
---@param max_bytes integer
---@return panto.kernel.Job
function M.fetch(directory, max_bytes) end

---@class panto.kernel.GitState
---@field head? string A commit's id. Absent on a branch that has no commits.
---@field branch? string Absent when HEAD is detached.
---@field upstream? string The commit of the branch's upstream.
---@field tags table<string, string> The commit of each tag.

--- Sends a `panto.kernel.GitState`.
---@param directory string
---@return panto.kernel.Job
function M.read_state(directory) end

--- Sends whether the revision has a file or directory at `path`.
---@param directory string
---@param revision string
---@param path string
---@return panto.kernel.Job
function M.contains_path(directory, revision, path) end

--- Sends whether `revision` is a descendant of `ancestor`.
---@param directory string
---@param revision string
---@param ancestor string
---@return panto.kernel.Job
function M.is_descendant(directory, revision, ancestor) end

--- Sends the `bytes`, `entries` and `depth` of a revision's files, stopping when it exceeds `max_entries`.
---@param directory string
---@param revision string
---@param max_entries integer
---@return panto.kernel.Job
function M.measure_tree(directory, revision, max_entries) end

--- Checks out `revision`, unless that would overwrite a local change. Sends `true`.
---@param directory string
---@param revision string
---@param detach boolean Otherwise the current branch moves too.
---@return panto.kernel.Job
function M.checkout(directory, revision, detach) end

return M
