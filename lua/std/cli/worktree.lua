--- `--worktree NAME`: creates, locks and removes the git worktree of a session.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local git_directory = require "std.services.permissions.git_directory"
local paths = require "std.system.path"
local process = require "std.system.process"
local session_store = require "std.services.session.store"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_NAME_BYTES <const> = 64
-- git runs outside the sandbox here, so it must start no program that the worktree's files could supply.
local GIT_COMMAND <const> = { "git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false" }
local GIT_ENVIRONMENT <const> = { GIT_DIR = false, GIT_WORK_TREE = false, GIT_INDEX_FILE = false }

---@class panto.Worktree
---@field name string
---@field path string
---@field cwd string The directory in it that corresponds to the one where panto was started.
---@field branch string
---@field origin string The root of the original checkout.
---@field package lock panto.File
---@field package base_commit? string Set if this run created the worktree.
---@field package is_new_branch? boolean
local Worktree = {}
Worktree.__index = Worktree

---@async
---@param directory string
---@param ... string
---@return string? stdout
---@return string? err
local function run_git(directory, ...)
  local options = tables.merge(tables.concat_lists(GIT_COMMAND, { ... }), { cwd = directory, env = GIT_ENVIRONMENT })
  local result, err = process.run(options)
  if not result then
    return nil, err
  elseif result.code ~= 0 then
    return nil, ("git %s failed: %s"):format(..., text.trim(result.stderr))
  end
  return text.trim(result.stdout)
end

--- Returns the directory that holds the worktrees of the checkout `origin`.
---@param origin string
---@return string
local function get_parent_directory(origin)
  local name = paths.basename(origin):gsub("[^%w_-]", "_"):sub(1, 40)
  return ("%s/%s-%s"):format(paths.resolve(directories.get_worktrees_directory()), name, text.sha256(origin):sub(1, 8))
end

--- Checks out the branch, which starts at the origin's `HEAD` unless it exists.
---@async
---@package
---@return string? err
function Worktree:create_checkout()
  if not run_git(self.origin, "rev-parse", "--verify", "HEAD") then
    return ("--worktree needs git, and a repository with a commit; %s has none"):format(self.origin)
  end
  self.is_new_branch = not run_git(self.origin, "rev-parse", "--verify", "refs/heads/" .. self.branch)
  -- Clears the registration of a directory that was deleted by hand.
  run_git(self.origin, "worktree", "remove", self.path)
  local arguments = self.is_new_branch and { "-b", self.branch, self.path } or { self.path, self.branch }
  local output, err = run_git(self.origin, "worktree", "add", "--quiet", table.unpack(arguments))
  if not output then
    return err
  end
  self.base_commit = run_git(self.path, "rev-parse", "HEAD")
end

--- Returns whether this run created the worktree, and it has no new commit and no changed, new or ignored file.
---@async
---@private
---@return boolean
function Worktree:is_unchanged()
  if not self.base_commit then
    return false
  end
  local commits = run_git(self.path, "rev-parse", "HEAD", "refs/heads/" .. self.branch)
  local status =
    run_git(self.path, "status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=dirty")
  return commits == self.base_commit .. "\n" .. self.base_commit and status == ""
end

--- Removes the worktree if it is unchanged. Otherwise returns a notice that says where it is.
---@async
---@return string? notice
function Worktree:close()
  local _ <close> = self.lock
  if not (self:is_unchanged() and run_git(self.origin, "worktree", "remove", self.path)) then
    local template = "the worktree %s, of the branch %s, is kept; `panto --worktree %s -c` continues there"
    return template:format(paths.display(self.path), self.branch, self.name)
  elseif self.is_new_branch then
    run_git(self.origin, "branch", "-D", self.branch)
  end
end

--- Returns the name of the worktree that the session `id` ran in, if it is one of this checkout's.
---@param id string
---@param cwd string
---@return string? name
function M.find_session_worktree(id, cwd)
  local session_cwd = session_store.find_session_cwd(id) or ""
  local prefix = get_parent_directory(directories.find_project_root(directories.map_to_origin(cwd))) .. "/"
  if text.starts_with(session_cwd, prefix) then
    return session_cwd:match("^[^/]+", #prefix + 1)
  end
end

--- Opens the worktree `name` of the checkout that contains `cwd`, and creates it if necessary.
---@async
---@param name string
---@param cwd string A real path.
---@return panto.Worktree? worktree
---@return string? err
function M.open_worktree(name, cwd)
  if not name:find "^%w[%w_-]*$" or #name > MAX_NAME_BYTES then
    return nil, ("--worktree must be up to %d letters, digits, - and _, not %q"):format(MAX_NAME_BYTES, name)
  end
  cwd = directories.map_to_origin(cwd)
  local origin = directories.find_project_root(cwd)
  if not git_directory.find_common_directory(origin) then
    return nil, ("--worktree needs a git repository, and %s is not in one"):format(cwd)
  end
  local parent = get_parent_directory(origin)
  fs.mkdir(paths.dirname(parent), fs.PRIVATE_DIRECTORY)
  local is_written, write_error = fs.write(parent .. "/" .. directories.ORIGIN_FILE, origin)
  if not is_written then
    return nil, write_error
  end
  local lock, lock_error = fs.open(("%s/.%s.lock"):format(parent, name), "append", fs.PRIVATE_FILE)
  if not lock then
    return nil, lock_error
  elseif lock:try_lock() == false then
    lock:close()
    return nil, ("another panto is using the worktree %s; close that one, or choose another name"):format(name)
  end
  local path = parent .. "/" .. name
  local worktree = setmetatable({
    name = name,
    path = path,
    cwd = path .. cwd:sub(#origin + 1),
    branch = "panto/" .. name,
    origin = origin,
    lock = lock,
  }, Worktree)
  local err = not fs.kind(path .. "/.git") and worktree:create_checkout()
  if err then
    lock:close()
    return nil, err
  end
  fs.mkdir(worktree.cwd) -- it may be untracked in the origin
  return worktree
end

return M
