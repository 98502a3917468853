--- Snapshots: exact copies of a directory tree, in a private store that processes can share. All work is
--- done on background threads, no call waits for another process, and a failure returns `nil, err, code`.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local glob = require "std.util.glob"
local thread_jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.snapshots"
local paths = require "std.system.path"
local system = require "panto.kernel.system"
local tables = require "std.util.tables"
local text = require "std.util.text"

---@class panto.snapshots
local M = { project = directories.find_project_root }

local DEFAULT_OPTIONS <const> = {
  max_ignored_file_bytes = 1 << 20,
  max_ignored_bytes = 32 << 20,
  max_ignored_files = 2000,
  -- stylua: ignore
  build_directories = {
    ".build", ".cache", ".dart_tool", ".direnv", ".gradle", ".mypy_cache", ".next", ".nuxt", ".parcel-cache",
    ".pnpm-store", ".pytest_cache", ".ruff_cache", ".stack-work", ".svelte-kit", ".terraform", ".tox", ".turbo",
    ".venv", ".yarn", ".zig-cache", "DerivedData", "Pods", "__pycache__", "_build", "bower_components", "build",
    "coverage", "deps", "dist", "dist-newstyle", "lua_modules", "node_modules", "obj", "out", "target", "vendor",
    "venv", "zig-out",
  },
  build_markers = { "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta", "pyvenv.cfg" },
}

---@alias panto.SnapshotErrorCode
---| "private" The root is a withheld path.
---| "cancelled"
---| "invalid_argument"
---| "not_found"
---| "missing_object" The store lacks an object, or its copy is damaged.
---| "conflict" From `merge`.
---| "io"

---@alias panto.ApplyErrorCode panto.SnapshotErrorCode|"changed"|"omitted"|"outside_root"|"symlink_parent"|"not_empty"
---@alias panto.RepositoryState "intact"|"missing"|"damaged"|"replaced"

---@class panto.CommonSnapshotOptions
---@field name? string Retains the snapshot until `prune` drops this name.
---@field skip? string[] Names to omit wherever they are.
---@field withhold? string[] Real paths to omit, as permission patterns. panto's data directory always is.
---@field max_file_bytes? integer A larger file is omitted.

---@class panto.PathSnapshotOptions: panto.CommonSnapshotOptions
---@field recursive? boolean Whether a directory in the list includes its contents.

--- If `skip` has ".git", each repository is backed up apart from the files; see `restore_repository`.
---@class panto.SnapshotOptions: panto.CommonSnapshotOptions
---@field base? string A snapshot whose paths stay covered, whatever the ignore rules and the totals now are.
---@field ignore? string[] Ignore rules for a root that is no git work tree; its own come after them.
---@field max_depth? integer A deeper directory is omitted.
---@field max_files? integer Past this many entries that `base` lacks, deeper directories are omitted.
---@field max_bytes? integer Past this total for the files that `base` lacks, the largest are omitted.
---@field max_ignored_file_bytes? integer As `max_file_bytes`, for ignored files.
---@field max_ignored_files? integer As `max_files`, for ignored files.
---@field max_ignored_bytes? integer As `max_bytes`, for ignored files; the deepest are omitted.
---@field build_directories? string[] An ignored directory with one of these names is omitted.
---@field build_markers? string[] So are the contents of an ignored directory that holds one of these names.

---@class panto.Snapshot
---@field id string The same for the same content, that of repositories included.
---@field added integer An upper bound for the bytes that the store has grown by.

---@class panto.FileState
---@field kind "file"|"link"|"folder"|"omitted"
---@field mode integer
---@field id string For an omitted file, it changes when the file does.
---@field reason? "ignored"|"withheld"|"skipped"|"large"|"deep"|"special"|"unreadable"|"excess" Why it was omitted.

---@class panto.FileChange
---@field path string Relative to the root.
---@field old? panto.FileState
---@field new? panto.FileState

---@class panto.RepositoryHead
---@field branch? string Nil if `HEAD` is detached.
---@field commit? string Nil if the branch has no commit.

---@class panto.RepositoryBackup: panto.RepositoryHead
---@field path string Of the `.git`, relative to the root.
---@field id string Changes when anything in the `.git` does.

---@alias panto.WithheldPattern { path: string?, regex: string? }

---@class panto.SnapshotStore
---@field path string The store's directory, in which a caller may keep files of its own.
---@field root? string The directory that it holds copies of.
---@field package pattern_cache? table<string, panto.WithheldPattern> Each snapshot withholds hundreds of patterns.
---@field package unsynced? table<string, true> Files and directories in the store.
local Store = {}
Store.__index = Store

--- Returns the directory that holds all stores.
---@return string
function M.folder()
  return directories.get_data_directory() .. "/snapshots"
end

--- Converts `pattern` to a plain path if possible, which costs the kernel nothing to prepare.
---@param pattern string
---@return panto.WithheldPattern
local function convert_pattern(pattern)
  local literals, wildcards = glob.parse_pattern(pattern)
  if #wildcards == 0 or (#wildcards == 1 and pattern:find "./%*%*$") then
    return { path = (literals[1]:gsub("(.)/$", "%1")) }
  end
  return { regex = glob.build_regex(literals, wildcards) }
end

--- Returns `options` with `withhold` split into plain paths and regular expressions.
---@param store panto.SnapshotStore
---@param options panto.CommonSnapshotOptions
---@return panto.kernel.SnapshotOptions
local function to_kernel_options(store, options)
  local pattern_cache = store.pattern_cache or {}
  store.pattern_cache = pattern_cache
  local plain_paths = { paths.resolve(directories.get_data_directory()), paths.resolve(M.folder()) }
  local regexes = {}
  for _, pattern in ipairs(options.withhold or {}) do
    local converted = pattern_cache[pattern] or convert_pattern(pattern)
    pattern_cache[pattern] = converted
    if converted.regex then
      regexes[#regexes + 1] = converted.regex
    elseif converted.path ~= plain_paths[#plain_paths] then -- `DIRECTORY/**` is usually followed by `DIRECTORY`
      plain_paths[#plain_paths + 1] = converted.path
    end
  end
  return tables.merge(options, { withhold = plain_paths, withhold_regexes = regexes })
end

---@param store panto.SnapshotStore
---@return string
local function get_root(store)
  return (assert(store.root, "this store has no root; open it with panto.snapshots.open(directory)"))
end

---@param store panto.SnapshotStore
---@param written_paths string[]
local function mark_unsynced(store, written_paths)
  store.unsynced = store.unsynced or {}
  for _, path in ipairs(written_paths) do
    store.unsynced[path] = true
    store.unsynced[paths.dirname(path)] = true
  end
end

--- Waits for a job that writes objects, and records its files for `sync`.
---@async
---@param store panto.SnapshotStore
---@param job panto.kernel.Job
---@return panto.Snapshot? snapshot
---@return string? err
---@return panto.SnapshotErrorCode? code
local function wait_for_write(store, job)
  local result, err, code = thread_jobs.await_result(job)
  if not result then
    return nil, err, code
  end
  mark_unsynced(store, result.files)
  return { id = result.id, added = result.added }
end

--- Takes a snapshot of the root, and reads only the files that neither the last snapshot nor git's index knows.
--- What exceeds a limit is omitted. A root that does not exist is empty.
---@async
---@param options panto.SnapshotOptions
---@return panto.Snapshot? snapshot
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:take(options)
  local root = get_root(self)
  local kernel_options = to_kernel_options(self, tables.merge(DEFAULT_OPTIONS, options))
  for _, path in ipairs(kernel_options.withhold) do
    if paths.inside(root, path) then
      return nil, "it is private", "private"
    end
  end
  table.insert(kernel_options.withhold, paths.resolve(directories.get_config_directory()))
  return wait_for_write(self, kernel.take(self.path, root, kernel_options))
end

--- Takes a snapshot, rooted at `/`, of these paths and their ancestors. No ignore rule applies, no symlink is
--- followed, and a path that does not exist is absent.
---@async
---@param absolute_paths string[]
---@param options? panto.PathSnapshotOptions
---@return panto.Snapshot? snapshot
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:take_paths(absolute_paths, options)
  return wait_for_write(self, kernel.take_paths(self.path, absolute_paths, to_kernel_options(self, options or {})))
end

--- Retains a snapshot until `prune` drops the name.
---@async
---@param name string Letters, digits and dashes.
---@param id string
---@return true? ok
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:name(name, id)
  local path, err, code = thread_jobs.await_result(kernel.write_name(self.path, name, id))
  if not path then
    return nil, err, code
  end
  mark_unsynced(self, { path })
  return true
end

--- Writes to the disk what has been stored through this value.
---@async
---@return true? ok
---@return string? err
function Store:sync()
  -- Another process may have pruned some.
  local written_paths = tables.filter(tables.list_keys(self.unsynced or {}), fs.kind)
  self.unsynced = nil
  if #written_paths == 0 then
    return true
  end
  return thread_jobs.await_result(system.sync_paths(written_paths))
end

--- Returns the id of each named snapshot.
---@async
---@return table<string, string>? ids By name.
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:names()
  if not fs.kind(self.path) then
    return {}
  end
  return thread_jobs.await_result(kernel.read_names(self.path))
end

--- Returns the changes from the snapshot `old` to the snapshot `new`.
--- A directory comes before its contents, and nothing is listed below a path that either side omitted.
---@async
---@param old string
---@param new string
---@return panto.FileChange[]? changes
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:compare(old, new)
  return thread_jobs.await_result(kernel.compare(self.path, old, new))
end

--- Applies some or all of a comparison's changes to the disk. A file is replaced or removed only if it still equals
--- its change's `old` and the store has that, and a directory only if it is empty.
---@async
---@param changes panto.FileChange[]
---@param options? { root?: string } The directory that the paths are relative to, if not the store's root.
---@return table<integer, string>? errors By the index of each change that failed.
---@return table<integer, panto.ApplyErrorCode>|string codes_or_err
---@return panto.SnapshotErrorCode? code
function Store:apply(changes, options)
  local root = (options or {}).root or get_root(self)
  return thread_jobs.await_result(kernel.apply(self.path, root, changes))
end

--- Returns a file's bytes or a symlink's target.
---@async
---@param state panto.FileState
---@return string? data
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:read(state)
  return thread_jobs.await_result(kernel.read_blob(self.path, state.id))
end

--- Merges the changes from `base` to `ours` and to `theirs` by line, and stores the result.
---@async
---@param base panto.FileState
---@param ours panto.FileState
---@param theirs panto.FileState
---@return string? id For a `panto.FileState`.
---@return string? err
---@return panto.SnapshotErrorCode? code "conflict" also for a binary file.
function Store:merge(base, ours, theirs)
  local result, err, code = wait_for_write(self, kernel.merge(self.path, base.id, ours.id, theirs.id))
  if not result then
    return nil, err, code
  end
  return result.id
end

--- Returns the repositories that a snapshot has backed up, each before those below its work tree.
---@async
---@param id string
---@return panto.RepositoryBackup[]? repositories
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:list_repositories(id)
  return thread_jobs.await_result(kernel.list_repositories(self.path, id))
end

--- Compares a repository on the disk with its backup. It is intact after whatever git's own commands do.
---@async
---@param id string A snapshot.
---@param path string As `list_repositories` returns it.
---@return panto.RepositoryState? state
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:check_repository(id, path)
  return thread_jobs.await_result(kernel.check_repository(self.path, get_root(self), id, path))
end

--- Restores a repository unless it is intact. A damaged one gets back its missing and corrupt files, and keeps the
--- rest. One that replaced it is moved into a `panto-replaced-*` directory in the restored `.git`.
---@async
---@param id string A snapshot.
---@param path string As `list_repositories` returns it.
---@return panto.RepositoryState? previous_state
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:restore_repository(id, path)
  return thread_jobs.await_result(kernel.restore_repository(self.path, get_root(self), id, path))
end

--- Drops the names, and all that no other name needs; a store with no name left is removed. While another call is
--- using the store, the data stays until the next `prune`.
---@async
---@param dropped_names string[]
---@return integer? size The disk space that the remaining names need.
---@return string? err
---@return panto.SnapshotErrorCode? code
function Store:prune(dropped_names)
  return thread_jobs.await_result(kernel.prune(self.path, dropped_names))
end

--- Returns the store for a directory. Its first snapshot creates it.
---@param root string
---@return panto.SnapshotStore
function M.open(root)
  root = paths.resolve(root)
  return setmetatable({ root = root, path = ("%s/%s"):format(M.folder(), text.sha256(root):sub(1, 16)) }, Store)
end

--- Returns every store that exists, for pruning.
---@return panto.SnapshotStore[]
function M.stores()
  local stores = {}
  local names, kinds = fs.list(M.folder())
  for _, name in ipairs(names or {}) do
    if kinds[name] == "directory" and name:find "^%x+$" then
      stores[#stores + 1] = setmetatable({ path = M.folder() .. "/" .. name }, Store)
    end
  end
  return stores
end

--- Returns the present `HEAD` of the work tree whose top is `directory`.
---@async
---@param directory string
---@return panto.RepositoryHead? head
---@return string? err
---@return panto.SnapshotErrorCode? code
function M.read_head(directory)
  return thread_jobs.await_result(kernel.read_head(directory))
end

--- Returns the hunks of a unified diff; empty if the texts are the same or either is binary.
---@async
---@param old string
---@param new string
---@return string? hunks
---@return string? err
function M.hunks(old, new)
  return thread_jobs.await_result(kernel.diff_texts(old, new))
end

return M
