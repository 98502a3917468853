--- Snapshots of the files that a check's result depends on: those of the project that are not ignored.
local panto = require "panto"

local M = {}

local REPOSITORY_DIRECTORIES <const> = { ".git", ".hg", ".jj", ".svn" }
local IGNORED_WITHOUT_GIT <const> = { "node_modules/", "__pycache__/", ".venv/", ".pytest_cache/", "target/" }
local MAX_FILE_BYTES <const> = 16 << 20
local MAX_BYTES <const> = 1 << 30
local MAX_FILES <const> = 200000

---@class std.check.Project
---@field root string
---@field cwd string
---@field store panto.SnapshotStore
---@field private ctx panto.Context
local Project = {}
Project.__index = Project

--- Returns nil if no snapshot can be taken. The home directory has none, because it holds credentials.
---@async
---@return string? id
function Project:take_snapshot()
  if panto.path.inside(panto.path.resolve "~", self.root) then
    return nil
  end
  local snapshot = self.store:take {
    skip = REPOSITORY_DIRECTORIES,
    ignore = IGNORED_WITHOUT_GIT,
    withhold = self.ctx.permissions:hidden_patterns(),
    max_file_bytes = MAX_FILE_BYTES,
    max_bytes = MAX_BYTES,
    max_files = MAX_FILES,
    max_ignored_files = 0,
  }
  return snapshot and snapshot.id
end

---@private
---@param change panto.FileChange
---@return boolean
function Project:is_file_change(change)
  local state = assert(change.new or change.old)
  if state.kind == "folder" then
    return change.old ~= nil and change.old.kind ~= "folder"
  elseif state.kind == "omitted" and (state.reason == "ignored" or state.reason == "skipped") then
    return false
  end
  return state.kind ~= "omitted" or not panto.search.is_ignored(self.root, change.path)
end

--- Returns the changes of files between two snapshots, or nil if either snapshot is missing.
---@async
---@param old_id? string
---@param new_id? string
---@return panto.FileChange[]?
function Project:list_changes(old_id, new_id)
  if not (old_id and new_id) then
    return nil
  end
  local changes = old_id == new_id and {} or self.store:compare(old_id, new_id)
  if not changes then
    return nil
  end
  local file_changes = {}
  for _, change in ipairs(changes) do
    if self:is_file_change(change) then
      table.insert(file_changes, change)
    end
  end
  return file_changes
end

--- Returns true also if either snapshot is missing.
---@async
---@param old_id? string
---@param new_id? string
---@return boolean
function Project:has_changes(old_id, new_id)
  local changes = self:list_changes(old_id, new_id)
  return not changes or changes[1] ~= nil
end

---@param ctx panto.Context
---@param cwd string
---@return std.check.Project
function M.open_project(ctx, cwd)
  cwd = panto.path.resolve(cwd)
  local root = panto.snapshots.project(cwd)
  if panto.path.inside(panto.path.resolve "~", root) then
    root = cwd -- a repository of dotfiles is not the project
  end
  return setmetatable({ root = root, cwd = cwd, store = panto.snapshots.open(root), ctx = ctx }, Project)
end

return M
