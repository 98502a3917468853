--- Reverts the selected items of a review on top of the present files. An item that conflicts with them is skipped.
local prefix = (...):match "^(.*)%."
local edits = require(prefix .. ".edits")
local hunks = require(prefix .. ".hunks")
local merge = require(prefix .. ".merge")
local panto = require "panto"
local plans = require(prefix .. ".plan")
local restore = require(prefix .. ".restore")
local retention = require(prefix .. ".retention")

local M = {}

local CONFLICT_MESSAGE <const> = "it conflicts with a later edit, which was kept"

--- Returns the state that `edit` would have produced without `items`.
---@async
---@param project panto.UndoProject
---@param edit panto.UndoEdit
---@param items panto.ReviewItem[] Items of `edit`, in order.
---@return panto.FileState?
local function build_target(project, edit, items)
  if items[1].kind == "path" then
    return edit.old
  end
  local old = assert(edit.old)
  local new = assert(edit.new)
  local target = { kind = new.kind, mode = new.mode, id = new.id }
  local selected_hunks = {}
  for _, item in ipairs(items) do
    if item.kind == "mode" then
      target.mode = old.mode
    else
      table.insert(selected_hunks, item.hunk)
    end
  end
  if selected_hunks[1] then
    local old_text = assert(project.store:read(old))
    local new_text = assert(project.store:read(new))
    target.id = project:store_content(hunks.revert_hunks(old_text, new_text, selected_hunks))
  end
  return target
end

--- Returns the hunks between the agent's version and `state` that overlap `item`, if both are text files.
---@async
---@param store panto.SnapshotStore
---@param item panto.ReviewItem
---@param state? panto.FileState
---@return string?
local function format_conflict(store, item, state)
  local agent_state = item.edit.new
  if not (item.hunk and agent_state and state and state.kind == "file") then
    return nil
  end
  local range = item.hunk.new_range
  local texts = {}
  for _, hunk in ipairs(hunks.list_hunks(assert(store:read(agent_state)), assert(store:read(state)))) do
    if hunk.old_range.first <= range.last + 1 and hunk.old_range.last >= range.first - 1 then
      table.insert(texts, hunk.text)
    end
  end
  return texts[1] and table.concat(texts, "\n")
end

--- Returns `state` with `items` reverted, and sets `failure` on those that conflict with it.
---@async
---@param project panto.UndoProject
---@param state? panto.FileState
---@param items panto.ReviewItem[] Items of one edit, in order.
---@return panto.FileState?
local function revert_items(project, state, items)
  local edit = items[1].edit
  local transition = { path = edit.path, old = edit.new, new = build_target(project, edit, items) }
  local reverted_state, cause = merge.apply_transitions(project.store, state, { transition })
  if not cause then
    return reverted_state
  elseif not items[2] then
    items[1].failure = CONFLICT_MESSAGE
    items[1].conflict_diff = format_conflict(project.store, items[1], state)
    return state
  end
  -- Bisection isolates the conflicting items with few merges.
  local middle = #items // 2
  state = revert_items(project, state, table.move(items, 1, middle, 1, {}))
  return revert_items(project, state, table.move(items, middle + 1, #items, 1, {}))
end

--- Returns the items to revert, grouped by edit, the newest edit first.
---@param file panto.ReviewFile
---@return panto.ReviewItem[][]
local function group_selected_items(file)
  local groups = {}
  for _, item in ipairs(file.items) do
    if item.should_revert then
      if not groups[1] or groups[1][1].edit ~= item.edit then
        table.insert(groups, 1, {})
      end
      table.insert(groups[1], item)
    end
  end
  return groups
end

--- Appends the ancestors of `items` that the agent added or deleted, so that they follow their contents.
---@param review panto.Review
---@param items panto.RestoreItem[]
---@param states table<string, panto.FileState>
local function append_directories(review, items, states)
  local visited_paths = {}
  for _, item in ipairs(items) do
    local path = panto.path.dirname(item.path)
    local edit = review.directory_edits[path]
    if edit and not visited_paths[path] and edits.is_same_state(states[path], edit.new) then
      visited_paths[path] = true
      table.insert(items, { path = path, old = states[path], new = edit.old })
    end
  end
end

--- Plans the reverts from the present files, and sets `failure` on each item that conflicts. Changes no file.
---@async
---@param review panto.Review
---@return panto.RestorePlan
function M.plan_reverts(review)
  local project = review.project
  local paths = {}
  for _, file in ipairs(review.files) do
    if group_selected_items(file)[1] then
      table.insert(paths, file.path)
    end
  end
  local states = project:read_states(paths, retention.get_byte_limit "max_file_mib")
  local restore_items = {}
  for _, file in ipairs(review.files) do
    local present = states[file.path]
    local state = present ---@type panto.FileState?
    for _, items in ipairs(group_selected_items(file)) do
      state = revert_items(project, state, items)
    end
    if not edits.is_same_state(present, state) then
      table.insert(restore_items, { path = file.path, old = present, new = state })
    end
  end
  append_directories(review, restore_items, states)
  return plans.plan_items(project, restore_items, states)
end

--- Executes `plan`, and sets `failure` on the items of each path that it could not change.
---@async
---@param ctx panto.Context
---@param review panto.Review
---@param plan panto.RestorePlan
function M.apply_reverts(ctx, review, plan)
  local errors_by_path = {}
  for _, item in ipairs(plan.items) do
    errors_by_path[item.path] = "the directory is not empty"
  end
  local restore_items = plan:list_items {}
  for _, item in ipairs(restore_items) do
    errors_by_path[item.path] = nil
  end
  if restore_items[1] then
    restore.execute_plan(ctx, plan, {
      selection = {},
      is_review = true,
      on_failure = function(path, err)
        errors_by_path[path] = err
      end,
    })
  end
  for _, item in ipairs(review.items) do
    if item.should_revert then
      item.failure = item.failure or errors_by_path[item.file.path]
    end
  end
end

return M
