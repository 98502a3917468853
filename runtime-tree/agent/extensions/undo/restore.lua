--- Executes a plan. A restore is itself recorded as a step, which /redo reverts.
local prefix = (...):match "^(.*)%."
local format = require(prefix .. ".format")
local inboxes = require(prefix .. ".inbox")
local panto = require "panto"
local records = require(prefix .. ".records")
local retention = require(prefix .. ".retention")

local M = {}

---@class panto.RestoreOptions
---@field selection table<integer, boolean> The selected optional items.
---@field redo_entry? integer The entry that /redo returns to.
---@field move_conversation? async fun() Called once the present files are safe, before any is changed.
---@field is_review? boolean The restore is made by /changes, and becomes a step of the current branch.
---@field on_failure? fun(path: string, err: string) Called for each path that could not be restored.

--- Stores `paths` durably, and returns the restore's step. Raises on failure.
---@async
---@param project panto.UndoProject
---@param paths string[]
---@return panto.UndoStep
local function back_up_paths(project, paths)
  local id = retention.create_id()
  local name = id .. "-backup"
  local list_file = retention.get_path_list_file(project.store, name)
  ---@type (true|string)?, string?
  local ok, err = panto.fs.write(list_file, table.concat(paths, "\0"), { durable = true })
  if ok then
    ok, err = project:snapshot_files(paths, { name = name })
  end
  if ok then
    ok, err = project.store:sync()
  end
  if not ok then
    panto.fs.remove(list_file)
    error(("nothing was changed, since the files could not be saved to %s: %s"):format(project.store.path, err), 0)
  end
  return { id = id, scope = "files", root = records.encode_path(project.root), before = name }
end

--- Returns a line for each item that could not be restored.
---@async
---@param project panto.UndoProject
---@param file_items panto.RestoreItem[]
---@param repository_items panto.RestoreItem[]
---@param on_failure? fun(path: string, err: string)
---@return string[]
local function apply_items(project, file_items, repository_items, on_failure)
  local failure_lines = {}
  local function add_failure(item, err)
    if err then
      table.insert(failure_lines, ("not restored  %s: %s"):format(format.format_path(item, project), err))
    end
    if err and on_failure then
      on_failure(item.path, err)
    end
  end
  local changes = {}
  for index, item in ipairs(file_items) do
    changes[index] = { path = item.path:sub(2), old = item.old, new = item.new }
  end
  local errors_by_index = changes[1] and assert(project.store:apply(changes, { root = "/" }))
  for index, item in ipairs(file_items) do
    add_failure(item, errors_by_index[index])
  end
  for _, item in ipairs(repository_items) do
    local status, err = project.store:restore_repository(item.repository.snapshot_id, item.repository.path)
    add_failure(item, not status and err)
  end
  return failure_lines
end

---@async
---@param ctx panto.Context
---@param plan panto.RestorePlan
---@param options panto.RestoreOptions
---@return string report
---@return boolean succeeded
local function execute_plan(ctx, plan, options)
  local project = plan.project
  local items = plan:list_items(options.selection)
  local file_items = {}
  local repository_items = {}
  local paths = {}
  for _, item in ipairs(items) do
    if item.repository then
      table.insert(repository_items, item)
    else
      table.insert(file_items, item)
      table.insert(paths, item.path)
    end
  end

  -- In this order, a kill or a power failure at any point leaves every replaced file in the store.
  local step = paths[1] and back_up_paths(project, paths)
  if options.move_conversation then
    options.move_conversation()
  end
  if step and options.is_review then
    step.is_review = true
    step.paths = {}
    for index, path in ipairs(paths) do
      step.paths[index] = records.encode_path(path)
    end
  end
  records.append_record(ctx.session, { kind = "restore", from = options.redo_entry, step = step })
  ctx.session:sync_log()
  local failure_lines = apply_items(project, file_items, repository_items, options.on_failure)
  if step then
    local name = step.id .. "-result"
    step.after = project:snapshot_files(paths, { name = name }) and name
    records.append_record(ctx.session, { kind = "restored", step = { id = step.id, after = step.after } })
    inboxes.broadcast_step(step)
    project.store:sync()
  end

  local summary = "No file changed."
  if items[1] then
    summary = ("Restored %s."):format(panto.text.format_count(#items - #failure_lines, "path"))
  end
  local succeeded = not (failure_lines[1] or plan.errors[1] or plan.uncovered_items[1])
  return format.join_sections { summary, format.join_lines(failure_lines) }, succeeded
end

--- Backs up the affected files and restores them. It cannot be cancelled, and raises if the backup fails.
---@async
---@param ctx panto.Context
---@param plan panto.RestorePlan
---@param options panto.RestoreOptions
---@return string report
---@return boolean succeeded False if a path that should have been restored was not.
function M.execute_plan(ctx, plan, options)
  return panto.async.shield(execute_plan, ctx, plan, options)
end

return M
