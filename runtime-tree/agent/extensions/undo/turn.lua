--- Records the steps of one turn: a snapshot of the declared paths before and after each file tool, and a snapshot of
--- the project before and after each run of overlapping commands. Changes between steps are the user's.
local prefix = (...):match "^(.*)%."
local format = require(prefix .. ".format")
local inboxes = require(prefix .. ".inbox")
local panto = require "panto"
local projects = require(prefix .. ".project")
local records = require(prefix .. ".records")
local repositories = require(prefix .. ".repositories")
local retention = require(prefix .. ".retention")

local M = {}

---@class panto.UndoCall
---@field agent panto.Agent
---@field id string
---@field access panto.UndoAccess
---@field file_step? panto.UndoStep

---@class panto.UndoProjectStep
---@field step panto.UndoStep
---@field inbox string
---@field before_id? string Nil until the first snapshot is stored.

---@class panto.UndoTurn
---@field project panto.UndoProject
---@field package session panto.Session
---@field private ui panto.Ui
---@field private group_id string
---@field private snapshot_count integer
---@field private calls table<panto.UndoCall, true> The running calls.
---@field private subagents table<panto.Agent, true> The running subagents.
---@field private mutex table Serializes the opening and closing of project steps.
---@field private project_step? panto.UndoProjectStep
---@field private last_tree_id? string The second snapshot of the last project step.
---@field private tree_error? string After a project snapshot has failed, the turn attempts no new project step.
---@field private has_warned? boolean
local Turn = {}
Turn.__index = Turn

---@private
---@return string
function Turn:create_snapshot_name()
  self.snapshot_count = self.snapshot_count + 1
  return ("%s-%d"):format(self.group_id, self.snapshot_count)
end

---@private
---@param scope "project"|"files"
---@return panto.UndoStep
function Turn:create_step(scope)
  return { id = retention.create_id(), scope = scope, root = records.encode_path(self.project.root) }
end

---@private
---@param err? string
function Turn:warn_once(err)
  if err and not self.has_warned then
    self.has_warned = true
    self.ui.notify("/undo will not restore this turn's files, because " .. err, "warning")
  end
end

---@private
---@param step panto.UndoStep
function Turn:broadcast_step(step)
  inboxes.broadcast_step(step, self.project_step and self.project_step.inbox)
end

---@async
---@private
---@param call panto.UndoCall
function Turn:open_file_step(call)
  local step = self:create_step "files"
  step.enclosing_step = self.project_step and self.project_step.step.id
  step.paths = {}
  for index, path in ipairs(call.access.paths) do
    step.paths[index] = records.encode_path(path)
  end
  local name = self:create_snapshot_name()
  local id, err = self.project:snapshot_files(call.access.paths, { name = name, recursive = true })
  step.before = id and name
  step.error = err
  records.append_record(self.session, { kind = "step", step = step })
  self:warn_once(err)
  -- Also before the write, because another turn's command may end between the write and the second snapshot.
  self:broadcast_step(step)
  call.file_step = id and step
end

---@async
---@private
---@param call panto.UndoCall
function Turn:close_file_step(call)
  local step = assert(call.file_step)
  local name = self:create_snapshot_name()
  local id, err = self.project:snapshot_files(call.access.paths, { name = name, recursive = true })
  self:warn_once(err)
  if id then
    step.after = name
    records.append_record(self.session, { kind = "step_end", step = { id = step.id, after = name } })
    self:broadcast_step(step)
  end
end

---@async
---@private
function Turn:open_project_step()
  local step = self:create_step "project"
  local project_step = { step = step, inbox = inboxes.create_inbox(step.id) }
  self.project_step = project_step
  if not self.tree_error then
    local name = self:create_snapshot_name()
    project_step.before_id, self.tree_error = self.project:snapshot_tree(name, self.last_tree_id)
    step.before = project_step.before_id and name
  end
  step.error = self.tree_error
  records.append_record(self.session, { kind = "step", step = step })
  self:warn_once(step.error)
end

---@async
---@private
---@param before_id string
---@param after_id string
function Turn:warn_of_lost_files(before_id, after_id)
  local lost_changes = {}
  for _, change in ipairs(self.project.store:compare(before_id, after_id) or {}) do
    if change.old and (change.old.reason == "large" or change.old.reason == "unreadable") then
      table.insert(lost_changes, change)
    end
  end
  if lost_changes[1] then
    self.ui.notify("/undo cannot restore " .. format.summarize_omissions(lost_changes), "warning")
  end
end

---@async
---@private
function Turn:close_project_step()
  local project_step = assert(self.project_step)
  local step = project_step.step
  local before_id = project_step.before_id
  local name = self:create_snapshot_name()
  local after_id, err
  if before_id then
    after_id, err = self.project:snapshot_tree(name, before_id)
  end
  local foreign_steps = inboxes.drain_inbox(project_step.inbox)
  self.project_step = nil
  self:warn_once(err)
  if not (before_id and after_id) then
    return
  end
  self.last_tree_id = after_id
  step.after = name
  self:broadcast_step(step)
  local step_end = { id = step.id, after = name, foreign_steps = foreign_steps[1] and foreign_steps }
  if after_id ~= before_id then
    step_end.damaged_repositories = repositories.find_damaged(self.project.store, before_id, after_id)
    self:warn_of_lost_files(before_id, after_id)
  end
  records.append_record(self.session, { kind = "step_end", step = step_end })
end

--- Returns whether a running call may be changing undeclared files. A tool that runs no command is assumed to be
--- idle while its subagent runs.
---@private
---@return boolean
function Turn:needs_project_step()
  local waiting_agents = {}
  for subagent in pairs(self.subagents) do
    waiting_agents[subagent.parent] = true
  end
  for call in pairs(self.calls) do
    if call.access.writes_any_file and (call.access.runs_shell or not waiting_agents[call.agent]) then
      return true
    end
  end
  return false
end

---@async
---@private
function Turn:update_project_step()
  local _ <close> = self.mutex:lock()
  -- A step whose first snapshot was cancelled has neither `before` nor `error`.
  local step = self.project_step and self.project_step.step
  if step and not (self:needs_project_step() and (step.before or step.error)) then
    panto.async.shield(self.close_project_step, self)
  end
  if not self.project_step and self:needs_project_step() then
    self:open_project_step()
  end
end

---@async
---@param call panto.UndoCall
function Turn:start_call(call)
  self.calls[call] = true
  self:update_project_step()
  if call.access.paths[1] then
    self:open_file_step(call)
  end
end

---@async
---@param agent panto.Agent
---@param call_id string
function Turn:end_call(agent, call_id)
  for call in pairs(self.calls) do
    if call.agent == agent and call.id == call_id then
      self.calls[call] = nil
      if call.file_step then
        self:close_file_step(call)
      end
      self:update_project_step()
      return
    end
  end
end

---@async
---@param subagent panto.Agent
---@param is_running boolean
function Turn:set_subagent_running(subagent, is_running)
  self.subagents[subagent] = is_running or nil
  self:update_project_step()
end

--- Closes the steps that are still open, such as those of a subagent that outlives the turn.
---@async
function Turn:finish_recording()
  while next(self.calls) do
    local call = assert(next(self.calls))
    self:end_call(call.agent, call.id)
  end
  self:update_project_step()
  records.append_record(self.session, { kind = "end" })
end

--- Starts to record a turn in the root agent's session.
---@async
---@param ctx panto.Context
---@return panto.UndoTurn
function M.new(ctx)
  local project = projects.open_project(ctx)
  local turn = setmetatable({
    project = project,
    session = projects.get_root_agent(ctx.agent).session,
    ui = ctx.ui,
    group_id = retention.create_id(),
    snapshot_count = 0,
    calls = {},
    subagents = {},
    mutex = panto.async.mutex(),
  }, Turn)
  records.append_record(turn.session, {
    kind = "start",
    root = records.encode_path(project.root),
    cwd = records.encode_path(project.cwd),
    head = repositories.read_head(project),
  })
  return turn
end

return M
