--- Computes what a restore does to each path: the agent's edits are reverted or reapplied on top of the present
--- content, with a three-way merge where someone else has changed the file too.
local prefix = (...):match "^(.*)%."
local edits = require(prefix .. ".edits")
local merge = require(prefix .. ".merge")
local panto = require "panto"
local projects = require(prefix .. ".project")
local repositories = require(prefix .. ".repositories")
local retention = require(prefix .. ".retention")

local M = {}

local is_same_state = edits.is_same_state

local DEFAULT_DIRECTORY_MODE <const> = tonumber("755", 8)
-- Omissions that are outside undo's scope by design. Any other omission makes a restore incomplete.
local OUT_OF_SCOPE <const> = { ignored = true, withheld = true, skipped = true, special = true }

--- One path to change from its present state `old` to `new`, or one repository to restore.
---@class panto.RestoreItem
---@field path string Absolute.
---@field old? panto.FileState
---@field new? panto.FileState
---@field repository? panto.UndoRepository
---@field is_merged? boolean `new` retains changes that are not the agent's.
---@field cause? "unknown"|"conflict" Of an optional item: why it is not restored by default.
---@field omission? string Of a skipped or uncovered item: the `reason` of the omitted state.

---@class panto.RestorePlan
---@field project panto.UndoProject
---@field items panto.RestoreItem[] Restored by default.
---@field optional_items panto.RestoreItem[] Restored only if the user selects them.
---@field uncovered_items panto.RestoreItem[] Should be restored, but cannot be.
---@field skipped_items panto.RestoreItem[] Outside undo's scope, or changed by another turn (`omission` "foreign").
---@field errors string[] The reasons that steps cannot be restored.
---@field head_message? string
---@field reverted_edits panto.UndoEdit[] The edits that the plan reverts, oldest first.
---@field package transitions table<string, panto.UndoEdit[]> By path, in the order of application.
---@field package states table<string, panto.FileState> The present states by path.
local Plan = {}
Plan.__index = Plan

--- Schedules the change of `path` from `old` to `new`.
---@package
---@param path string
---@param old? panto.FileState
---@param new? panto.FileState
---@param is_unknown? boolean
function Plan:add_transition(path, old, new, is_unknown)
  self.transitions[path] = self.transitions[path] or {}
  table.insert(self.transitions[path], { path = path, old = old, new = new, is_unknown = is_unknown })
end

--- Returns the reason that the snapshots lack what `transitions` need, if they do. A file that the agent left too large
--- or ignored needs only a stored target, because its present content is read for the plan.
---@param transitions panto.UndoEdit[]
---@return string?
local function find_omission(transitions)
  local source = transitions[1].old or {}
  local target = transitions[#transitions].new or {}
  if target.reason then
    return target.reason
  elseif source.reason == "large" or (source.reason == "ignored" and target.kind == "file") then
    return nil
  end
  return source.reason
end

--- Sorts `path` into one of the plan's lists.
---@async
---@package
---@param path string
---@param stamp? panto.FileState The present state as a snapshot that omits the file represents it.
function Plan:add_path(path, stamp)
  local transitions = self.transitions[path]
  local present = self.states[path]
  local target = transitions[#transitions].new
  local state = present
  local source = transitions[1].old
  if stamp and source and stamp.id == source.id then
    state = source
  end
  local initial_state = state
  local cause
  state, cause = merge.apply_transitions(self.project.store, state, transitions)
  if state == initial_state or (state and state.reason) then
    state = present
  end
  if present and present.reason then
    table.insert(self.uncovered_items, { path = path, old = present, new = target, omission = present.reason })
    return
  end
  if not is_same_state(present, state) then
    local is_merged = not is_same_state(state, target)
    table.insert(self.items, { path = path, old = present, new = state, is_merged = is_merged })
  end
  if not cause then
    return
  end
  local forced_state = merge.apply_transitions(self.project.store, initial_state, transitions, true)
  if not is_same_state(state, forced_state) then
    table.insert(self.optional_items, { path = path, old = present, new = forced_state, cause = cause })
  end
end

--- Reads the present state of every scheduled path, and fills the plan's lists.
---@async
---@package
---@param max_file_bytes? integer
function Plan:resolve_paths(max_file_bytes)
  local scheduled_paths = {}
  for path in pairs(self.transitions) do
    table.insert(scheduled_paths, path)
  end
  table.sort(scheduled_paths)
  local paths = {}
  local omitted_paths = {}
  for _, path in ipairs(scheduled_paths) do
    local transitions = self.transitions[path]
    local item = { path = path, old = transitions[1].old, new = transitions[#transitions].new }
    item.omission = find_omission(transitions)
    if not item.omission then
      table.insert(paths, path)
      if item.old and item.old.reason then
        table.insert(omitted_paths, path)
      end
    elseif not is_same_state(item.old, item.new) then
      table.insert(OUT_OF_SCOPE[item.omission] and self.skipped_items or self.uncovered_items, item)
    end
  end
  if not paths[1] then
    return
  end
  self.states = self.project:read_states(paths, max_file_bytes)
  local stamps = omitted_paths[1] and self.project:read_states(omitted_paths, 0) or {}
  for _, path in ipairs(paths) do
    self:add_path(path, stamps[path] and stamps[path].reason and stamps[path])
  end
end

--- Returns whether every entry of the directory `path` is deleted by `items_by_path`.
---@param path string
---@param items_by_path table<string, panto.RestoreItem>
---@return boolean
local function is_empty_after_restore(path, items_by_path)
  for _, name in ipairs(panto.fs.list(path) or {}) do
    local item = items_by_path[path .. "/" .. name]
    if not item or item.new then
      return false
    end
  end
  return true
end

--- Returns the items to restore, parents first: the default ones and those that `selection` names. Missing parent
--- directories are added, and a directory that would not be empty is not deleted.
---@param selection table<integer, boolean> By index in `optional_items`.
---@return panto.RestoreItem[]
function Plan:list_items(selection)
  local items_by_path = {}
  local paths = {}
  local function add_item(item)
    if not items_by_path[item.path] then
      table.insert(paths, item.path)
    end
    items_by_path[item.path] = item
  end
  for _, item in ipairs(self.items) do
    add_item(item)
  end
  for index, item in ipairs(self.optional_items) do
    if selection[index] then
      add_item(item)
    end
  end
  for _, path in ipairs(paths) do
    local parent = panto.path.dirname(path)
    if items_by_path[path].new and parent ~= "/" and not self.states[parent] and not items_by_path[parent] then
      add_item { path = parent, new = { kind = "folder", mode = DEFAULT_DIRECTORY_MODE, id = "" } }
    end
  end
  table.sort(paths)
  for index = #paths, 1, -1 do
    local item = items_by_path[paths[index]]
    local deletes_directory = item.old and item.old.kind == "folder" and not item.new
    if deletes_directory and not is_empty_after_restore(item.path, items_by_path) then
      items_by_path[item.path] = nil
    end
  end
  local items = {}
  for _, path in ipairs(paths) do
    items[#items + 1] = items_by_path[path]
  end
  return items
end

---@param project panto.UndoProject
---@return panto.RestorePlan
local function create_plan(project)
  return setmetatable({
    project = project,
    items = {},
    optional_items = {},
    uncovered_items = {},
    skipped_items = {},
    errors = {},
    reverted_edits = {},
    transitions = {},
    states = {},
  }, Plan)
end

---@async
---@package
---@param history panto.UndoHistory
---@param ids_by_name table<string, string>
function Plan:add_repositories(history, ids_by_name)
  local restorable = repositories.list_restorable(self.project.store, history.steps, ids_by_name)
  local restores_root_repository = false
  for _, repository in ipairs(restorable) do
    local item = { path = self.project.root .. "/" .. repository.path, repository = repository }
    item.cause = repository.is_unknown and "unknown" or nil
    table.insert(item.cause and self.optional_items or self.items, item)
    self.transitions[item.path] = nil
    restores_root_repository = restores_root_repository or repository.path == ".git"
  end
  if history.start and not restores_root_repository then
    self.head_message = repositories.describe_head_move(self.project, history.start.head)
  end
end

--- Plans to revert the steps of `reverted`, newest first, and then to reapply those of `applied`. Raises if the
--- present files cannot be stored.
---@async
---@param ctx panto.Context
---@param reverted panto.UndoHistory
---@param applied? panto.UndoHistory
---@param max_file_bytes? integer A larger file is not read, and is listed as uncovered.
---@return panto.RestorePlan
function M.plan_steps(ctx, reverted, applied, max_file_bytes)
  local applied_steps = applied and applied.steps or {}
  local last_step = reverted.steps[#reverted.steps] or applied_steps[#applied_steps] or {}
  local plan = create_plan(projects.open_project(ctx, last_step.root))
  local ids_by_name = assert(plan.project.store:names())
  local reverted_list = edits.read_edits(plan.project, ids_by_name, reverted.steps)
  plan.reverted_edits = reverted_list.edits
  for index = #reverted_list.edits, 1, -1 do
    local edit = reverted_list.edits[index]
    plan:add_transition(edit.path, edit.new, edit.old, edit.is_unknown)
  end
  local applied_list = edits.read_edits(plan.project, ids_by_name, applied_steps)
  for _, edit in ipairs(applied_list.edits) do
    if not edit.is_unknown then
      plan:add_transition(edit.path, edit.old, edit.new)
    end
  end
  plan.errors =
    table.move(applied_list.errors, 1, #applied_list.errors, #reverted_list.errors + 1, reverted_list.errors)
  plan:add_repositories(reverted, ids_by_name)
  plan:resolve_paths(max_file_bytes)
  for path in pairs(reverted_list.foreign_paths) do
    if not plan.transitions[path] then
      table.insert(plan.skipped_items, { path = path, omission = "foreign" })
    end
  end
  table.sort(plan.skipped_items, function(left, right)
    return left.path < right.path
  end)
  return plan
end

--- Returns a plan that consists of `items`.
---@param project panto.UndoProject
---@param items panto.RestoreItem[]
---@param states table<string, panto.FileState> The present states of their paths and of those paths' ancestors.
---@return panto.RestorePlan
function M.plan_items(project, items, states)
  local plan = create_plan(project)
  plan.items = items
  plan.states = states
  return plan
end

--- Returns the paths of the backup `name`, or nil for a backup of version 1, which contains the whole project.
---@param project panto.UndoProject
---@param name string
---@return string[]?
function M.read_backup_paths(project, name)
  local content = panto.fs.read(retention.get_path_list_file(project.store, name))
  return content and panto.text.split(content, "\0")
end

--- Appends to `paths` the temporary files that a killed restore left beside them.
---@param paths string[]
local function append_temporary_files(paths)
  local directories = {}
  for _, path in ipairs(paths) do
    directories[panto.path.dirname(path)] = true
  end
  for directory in pairs(directories) do
    for _, name in ipairs(panto.fs.list(directory) or {}) do
      if name:find "^%.panto%-restore%-%x+%.tmp$" then
        table.insert(paths, directory .. "/" .. name)
      end
    end
  end
end

--- Plans to return the paths of the backup `name` to their states in it, whatever they contain now.
---@async
---@param project panto.UndoProject
---@param name string
---@return panto.RestorePlan
function M.plan_backup(project, name)
  local plan = create_plan(project)
  local backup_id = assert(assert(project.store:names())[name], "the saved state has been pruned")
  local scope = name:find "%-backup$" and "files" or "project"
  local present_id
  if scope == "files" then
    local paths = assert(M.read_backup_paths(project, name), "the saved state has lost its list of paths")
    append_temporary_files(paths)
    present_id = assert(project:snapshot_files(paths))
  else
    present_id = assert(project:snapshot_tree(nil, backup_id))
  end
  for _, edit in ipairs(edits.compare_snapshots(project.store, scope, present_id, backup_id)) do
    plan:add_transition(edit.path, edit.old, edit.new)
  end
  plan:resolve_paths()
  return plan
end

return M
