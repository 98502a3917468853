--- Detects git repositories that a command deleted or damaged, and a HEAD that has moved.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local records = require(prefix .. ".records")

local M = {}

local SHORT_COMMIT_LENGTH <const> = 7

---@class panto.UndoRepository
---@field path string The `.git` directory, relative to the root.
---@field snapshot_id string The snapshot to restore it from.
---@field is_unknown boolean The damage is of unknown origin.

--- Returns the encoded paths of the repositories that were intact in the snapshot `before_id` and are not now, or nil
--- if there are none.
---@async
---@param store panto.SnapshotStore
---@param before_id string
---@param after_id? string A snapshot of the present files. Repositories that are unchanged in it are not checked.
---@return string[]?
function M.find_damaged(store, before_id, after_id)
  local ids_by_path = {}
  for _, repository in ipairs(after_id and store:list_repositories(after_id) or {}) do
    ids_by_path[repository.path] = repository.id
  end
  local paths = {}
  for _, repository in ipairs(store:list_repositories(before_id) or {}) do
    if ids_by_path[repository.path] ~= repository.id then
      local status = store:check_repository(before_id, repository.path)
      if status and status ~= "intact" then
        table.insert(paths, records.encode_path(repository.path))
      end
    end
  end
  return paths[1] and paths
end

--- Returns the repositories that `steps` damaged and that are still not intact, each with its earliest snapshot.
---@async
---@param store panto.SnapshotStore
---@param steps panto.UndoStep[]
---@param ids_by_name table<string, string>
---@return panto.UndoRepository[]
function M.list_restorable(store, steps, ids_by_name)
  local restorable = {}
  local is_listed = {}
  for _, step in ipairs(steps) do
    local before_id = step.scope == "project" and ids_by_name[step.before]
    local is_unknown = not ids_by_name[step.after]
    local encoded_paths = step.damaged_repositories
    if before_id and is_unknown then
      encoded_paths = M.find_damaged(store, before_id)
    end
    for _, encoded_path in ipairs(before_id and encoded_paths or {}) do
      local path = records.decode_path(encoded_path)
      if
        not is_listed[path] and store:check_repository(before_id --[[@as string]], path) ~= "intact"
      then
        is_listed[path] = true
        table.insert(restorable, { path = path, snapshot_id = before_id, is_unknown = is_unknown })
      end
    end
  end
  return restorable
end

---@async
---@param project panto.UndoProject
---@return { branch: string?, commit: string? }?
function M.read_head(project)
  local head = panto.snapshots.read_head(project.root)
  return head and { branch = head.branch and panto.text.to_valid_utf8(head.branch), commit = head.commit }
end

---@param head { branch: string?, commit: string? }
---@return string
local function format_head(head)
  local commit = head.commit and head.commit:sub(1, SHORT_COMMIT_LENGTH)
  return ("%s (%s)"):format(panto.text.inert(head.branch or "detached"), commit or "no commit")
end

--- Returns a message if HEAD differs from `old_head`.
---@async
---@param project panto.UndoProject
---@param old_head? { branch: string?, commit: string? }
---@return string?
function M.describe_head_move(project, old_head)
  local head = old_head and M.read_head(project)
  if old_head and head and (head.branch ~= old_head.branch or head.commit ~= old_head.commit) then
    local template = "HEAD has moved from %s to %s; commits and branches stay as they are."
    return template:format(format_head(old_head), format_head(head))
  end
end

return M
