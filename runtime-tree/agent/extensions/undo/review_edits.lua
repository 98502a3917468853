--- Separates the agent's edits from everyone else's, so that a review contains only the agent's.
local prefix = (...):match "^(.*)%."
local edits = require(prefix .. ".edits")
local merge = require(prefix .. ".merge")

local M = {}

--- Removes from `path_edits` the changes that an earlier review reverted with `revert`.
---@async
---@param store panto.SnapshotStore
---@param path_edits panto.UndoEdit[]
---@param revert panto.UndoEdit
local function subtract_revert(store, path_edits, revert)
  for _, edit in ipairs(path_edits) do
    local old, old_conflict = merge.apply_transitions(store, edit.old, { revert })
    local new, new_conflict = merge.apply_transitions(store, edit.new, { revert })
    if not (old_conflict or new_conflict) then
      edit.old = old
      edit.new = new
    end
  end
end

--- Joins the consecutive edits of one path, unless someone else changed it between them.
---@async
---@param store panto.SnapshotStore
---@param recorded_edits panto.UndoEdit[] Oldest first.
---@return panto.UndoEdit[]
local function join_edits(store, recorded_edits)
  local joined_edits = {}
  for _, edit in ipairs(recorded_edits) do
    local previous_edit = joined_edits[#joined_edits]
    if edit.is_review then
      subtract_revert(store, joined_edits, edit)
    elseif previous_edit and edits.is_same_state(previous_edit.new, edit.old) then
      previous_edit.new = edit.new
    else
      table.insert(joined_edits, { path = edit.path, old = edit.old, new = edit.new })
    end
  end
  for index = #joined_edits, 1, -1 do
    if edits.is_same_state(joined_edits[index].old, joined_edits[index].new) then
      table.remove(joined_edits, index)
    end
  end
  return joined_edits
end

--- Returns the agent's edits by path, oldest first. A path without a conflict has one, which ends at its present state.
---@async
---@param plan panto.RestorePlan
---@return table<string, panto.UndoEdit[]> edits_by_path
---@return table<string, true> conflicting_paths Those in which someone else's edit overlaps the agent's.
function M.index_edits(plan)
  local edits_by_path = {}
  local conflicting_paths = {}
  for _, item in ipairs(plan.items) do
    if not item.repository then
      edits_by_path[item.path] = { { path = item.path, old = item.new, new = item.old } }
    end
  end
  for _, item in ipairs(plan.optional_items) do
    if item.cause == "conflict" then
      edits_by_path[item.path] = {}
      conflicting_paths[item.path] = true
    end
  end
  for _, edit in ipairs(plan.reverted_edits) do
    if conflicting_paths[edit.path] and not (edit.is_unknown or (edit.old or {}).reason or (edit.new or {}).reason) then
      table.insert(edits_by_path[edit.path], edit)
    end
  end
  for path in pairs(conflicting_paths) do
    local joined_edits = join_edits(plan.project.store, edits_by_path[path])
    edits_by_path[path] = joined_edits[1] and joined_edits or nil
  end
  return edits_by_path, conflicting_paths
end

return M
