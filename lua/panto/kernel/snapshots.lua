---@meta panto.kernel.snapshots
--- Each function returns a job that sends one result, or `nil, err, code`. A job creates `store` if necessary.
--- `panto.snapshots` describes what each does.
local M = {}

---@class panto.kernel.SnapshotOptions: panto.SnapshotOptions, panto.PathSnapshotOptions
---@field withhold string[] Plain paths.
---@field withhold_regexes string[] Matched against the bytes of each absolute path.

--- Sends a `panto.Snapshot`, with the paths that it wrote in the store as `files`.
---@param store string
---@param root string
---@param options panto.kernel.SnapshotOptions
---@return panto.kernel.Job
function M.take(store, root, options) end

--- Sends the same as `take`.
---@param store string
---@param paths string[]
---@param options panto.kernel.SnapshotOptions
---@return panto.kernel.Job
function M.take_paths(store, paths, options) end

--- Sends the path of the file that holds the name.
---@param store string
---@param name string
---@param id string
---@return panto.kernel.Job
function M.write_name(store, name, id) end

--- Sends the ids by name.
---@param store string
---@return panto.kernel.Job
function M.read_names(store) end

--- Sends a list of `panto.FileChange`.
---@param store string
---@param old string
---@param new string
---@return panto.kernel.Job
function M.compare(store, old, new) end

--- Sends the messages and the codes of the changes that failed, both by index.
---@param store string
---@param root string
---@param changes panto.FileChange[]
---@return panto.kernel.Job
function M.apply(store, root, changes) end

--- Sends the bytes of a file or the target of a symlink.
---@param store string
---@param id string
---@return panto.kernel.Job
function M.read_blob(store, id) end

--- Accepts three blob ids, and sends the same as `take` for the merged blob.
---@param store string
---@param base string
---@param ours string
---@param theirs string
---@return panto.kernel.Job
function M.merge(store, base, ours, theirs) end

--- Sends a list of `panto.RepositoryBackup`.
---@param store string
---@param id string
---@return panto.kernel.Job
function M.list_repositories(store, id) end

--- Sends a `panto.RepositoryState`.
---@param store string
---@param root string
---@param id string
---@param path string
---@return panto.kernel.Job
function M.check_repository(store, root, id, path) end

--- Sends the previous `panto.RepositoryState`.
---@param store string
---@param root string
---@param id string
---@param path string
---@return panto.kernel.Job
function M.restore_repository(store, root, id, path) end

--- Sends a `panto.RepositoryHead`.
---@param directory string
---@return panto.kernel.Job
function M.read_head(directory) end

--- Sends the size of what is retained.
---@param store string
---@param dropped_names string[]
---@return panto.kernel.Job
function M.prune(store, dropped_names) end

--- Sends the hunks of a unified diff.
---@param old string
---@param new string
---@return panto.kernel.Job
function M.diff_texts(old, new) end

return M
