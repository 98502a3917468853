--- Converts steps into the edits that the agent made, excluding those of other turns.
local panto = require "panto"
local records = require((...):match "^(.*)%." .. ".records")

local M = {}

local PRUNED_ERROR <const> = "a snapshot has been pruned, or was taken of another directory"

--- A change of one path. `old` or `new` is nil where the path does not exist.
---@class panto.UndoEdit
---@field path string Absolute.
---@field old? panto.FileState
---@field new? panto.FileState
---@field is_unknown? boolean The step has no second snapshot, so the change may be the user's.
---@field is_review? boolean It is a revert that /changes made.
---@field started_earlier? boolean Of another turn's edit: its step began before the one that is being restored.

---@class panto.UndoEditList
---@field edits panto.UndoEdit[] Oldest first.
---@field foreign_paths table<string, true> Paths that only another turn changed during a step.
---@field errors string[] The reasons that steps cannot be restored.

--- Returns whether two states are equal. A directory's content is not compared.
---@param left? panto.FileState
---@param right? panto.FileState
---@return boolean
function M.is_same_state(left, right)
  if not (left and right) then
    return left == right
  end
  return left.kind == right.kind and left.mode == right.mode and (left.kind == "folder" or left.id == right.id)
end

--- Returns the differences between two snapshots of a step, with absolute paths.
---@async
---@param store panto.SnapshotStore
---@param scope "project"|"files"
---@param old_id string
---@param new_id string
---@return panto.UndoEdit[]
function M.compare_snapshots(store, scope, old_id, new_id)
  local prefix = scope == "project" and store.root or ""
  local edits = assert(store:compare(old_id, new_id))
  for _, edit in ipairs(edits) do
    edit.path = prefix .. "/" .. edit.path
  end
  return edits
end

--- Returns the edits of the foreign steps of `step` by path, or nil if one of their snapshots has been pruned. An edit
--- of a file tool that had not finished is marked `is_unknown`.
---@async
---@param step panto.UndoStep
---@return table<string, (panto.UndoEdit|{ started_earlier: boolean })[]>?
local function index_foreign_edits(step)
  local edits_by_path = {}
  local ids_by_root = {}
  for _, foreign_step in ipairs(step.foreign_steps or {}) do
    local edits = {}
    if foreign_step.after then
      local store = panto.snapshots.open(records.decode_path(foreign_step.root))
      ids_by_root[store.root] = ids_by_root[store.root] or assert(store:names())
      local ids = ids_by_root[store.root]
      if not (ids[foreign_step.before] and ids[foreign_step.after]) then
        return nil
      end
      edits = M.compare_snapshots(store, foreign_step.scope, ids[foreign_step.before], ids[foreign_step.after])
    else
      for index, encoded_path in ipairs(foreign_step.paths or {}) do
        edits[index] = { path = records.decode_path(encoded_path), is_unknown = true }
      end
    end
    for _, edit in ipairs(edits) do
      edit.started_earlier = foreign_step.id < step.id
      edits_by_path[edit.path] = edits_by_path[edit.path] or {}
      table.insert(edits_by_path[edit.path], edit)
    end
  end
  return edits_by_path
end

--- Returns the parts of `edit` that `foreign_edits` of the same path do not account for.
---@param edit panto.UndoEdit
---@param foreign_edits (panto.UndoEdit|{ started_earlier: boolean })[]
---@return panto.UndoEdit[]
local function subtract_foreign_edits(edit, foreign_edits)
  local own_edits = {}
  local state = edit.old
  for _, foreign_edit in ipairs(foreign_edits) do
    if foreign_edit.is_unknown then
      return own_edits
    end
    local precedes_step = M.is_same_state(foreign_edit.new, state)
    local follows_step = M.is_same_state(foreign_edit.old, edit.new) and not M.is_same_state(foreign_edit.old, state)
    if not precedes_step and not follows_step then
      if not foreign_edit.started_earlier and not M.is_same_state(state, foreign_edit.old) then
        table.insert(own_edits, { path = edit.path, old = state, new = foreign_edit.old })
      end
      state = foreign_edit.new
    end
  end
  if not M.is_same_state(state, edit.new) then
    table.insert(own_edits, { path = edit.path, old = state, new = edit.new })
  end
  return own_edits
end

---@class panto.UndoEditReader: panto.UndoEditList
---@field project panto.UndoProject
---@field ids_by_name table<string, string>
---@field paths_by_step table<string, table<string, true>> For each finished step, the paths that it fully covers.
local Reader = {}
Reader.__index = Reader

--- Adds every difference between the first snapshot of `step` and a later state, as edits of unknown origin.
---@async
---@param step panto.UndoStep
function Reader:add_unknown_edits(step)
  local later_id = self.ids_by_name[step.after]
  if not later_id and step.scope == "project" then
    later_id = assert(self.project:snapshot_tree(nil, self.ids_by_name[step.before]))
  elseif not later_id then
    local paths = {}
    for index, encoded_path in ipairs(step.paths or {}) do
      paths[index] = records.decode_path(encoded_path)
    end
    later_id = assert(self.project:snapshot_files(paths, { recursive = true }))
  end
  for _, edit in ipairs(M.compare_snapshots(self.project.store, step.scope, self.ids_by_name[step.before], later_id)) do
    edit.is_unknown = true
    table.insert(self.edits, edit)
  end
end

--- Returns the paths that a restore of version 1 was limited to, or nil if `step` has no such limit.
---@async
---@param step panto.UndoStep
---@return table<string, true>?
function Reader:list_span_paths(step)
  local old_id = step.span and self.ids_by_name[step.span[1]]
  local new_id = step.span and self.ids_by_name[step.span[2]]
  if not (old_id and new_id) then
    return nil
  end
  local paths = {}
  for _, edit in ipairs(M.compare_snapshots(self.project.store, "project", old_id, new_id)) do
    paths[edit.path] = true
  end
  return paths
end

---@async
---@param step panto.UndoStep
function Reader:add_step(step)
  local before_id = self.ids_by_name[step.before]
  local after_id = self.ids_by_name[step.after]
  if not before_id then
    local err = step.error or PRUNED_ERROR
    if self.errors[#self.errors] ~= err then
      table.insert(self.errors, err)
    end
    return
  end
  local foreign_edits_by_path = after_id and index_foreign_edits(step)
  if not foreign_edits_by_path then
    self:add_unknown_edits(step)
    return
  end
  local span_paths = self:list_span_paths(step)
  local enclosed_paths = self.paths_by_step[step.enclosing_step] or {}
  local covered_paths = {}
  self.paths_by_step[step.id] = covered_paths
  for _, edit in ipairs(M.compare_snapshots(self.project.store, step.scope, before_id, after_id)) do
    if not enclosed_paths[edit.path] and (not span_paths or span_paths[edit.path]) then
      local own_edits = subtract_foreign_edits(edit, foreign_edits_by_path[edit.path] or {})
      for _, own_edit in ipairs(own_edits) do
        own_edit.is_review = step.is_review
      end
      table.move(own_edits, 1, #own_edits, #self.edits + 1, self.edits)
      if not own_edits[1] and foreign_edits_by_path[edit.path] then
        self.foreign_paths[edit.path] = true
      elseif not (edit.old or {}).reason and not (edit.new or {}).reason then
        covered_paths[edit.path] = true
      end
    end
  end
end

--- Raises if the store cannot be read.
---@async
---@param project panto.UndoProject
---@param ids_by_name table<string, string> The store's snapshots.
---@param steps panto.UndoStep[]
---@return panto.UndoEditList
function M.read_edits(project, ids_by_name, steps)
  local reader = setmetatable(
    { project = project, ids_by_name = ids_by_name, edits = {}, foreign_paths = {}, errors = {}, paths_by_step = {} },
    Reader
  )
  for _, step in ipairs(steps) do
    reader:add_step(step)
  end
  return reader
end

return M
