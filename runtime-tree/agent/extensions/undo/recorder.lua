--- Routes the events of every agent to the turn that they belong to, and maintains the store between turns.
local prefix = (...):match "^(.*)%."
local inboxes = require(prefix .. ".inbox")
local panto = require "panto"
local projects = require(prefix .. ".project")
local records = require(prefix .. ".records")
local retention = require(prefix .. ".retention")
local summaries = panto.lazy_require(prefix .. ".summary")
local Turn = panto.lazy_require(prefix .. ".turn")

local M = {}

local SHUTDOWN_TIMEOUT_MS <const> = 1500

---@class panto.UndoRecorder
---@field private turns table<panto.Agent, panto.UndoTurn> By the outermost running agent.
---@field private creation_mutex table Creating a turn waits, and concurrent calls must share one.
---@field private warmup_task? panto.Task
---@field private maintenance_task? panto.Task
local Recorder = {}
Recorder.__index = Recorder

--- Returns the turn of `agent` or of its nearest ancestor that has one.
---@private
---@param agent panto.Agent?
---@return panto.UndoTurn?
function Recorder:find_turn(agent)
  while agent and not self.turns[agent] do
    agent = agent.parent
  end
  return agent and self.turns[agent]
end

--- Reads the project while the model generates, so that the first command's snapshot finds a warm cache.
---@async
---@param ctx panto.Context
local function warm_cache(ctx)
  local project = projects.open_project(ctx)
  if panto.fs.kind(project.root .. "/.git") or panto.fs.kind(project.store.path) then
    project:snapshot_tree()
    project.store:sync()
  end
end

---@async
---@param ctx panto.Context
function Recorder:start_turn(ctx)
  if ctx.agent.parent then
    local turn = self:find_turn(ctx.agent)
    if turn then
      turn:set_subagent_running(ctx.agent, true)
    end
    return
  end
  if records.has_interrupted_restore(ctx.session) then
    records.append_record(ctx.session, { kind = "restored" })
    ctx.ui.notify("the last restore of files did not finish; `/undo saved` has them as they were before it", "warning")
  end
  if ctx.ui.interactive and not self.warmup_task then
    self.warmup_task = panto.async.spawn(warm_cache, ctx)
  end
end

--- Returns whether anyone can use the records: the user, or another process whose command is running.
---@param ctx panto.Context
---@return boolean
local function should_record(ctx)
  local is_saved = projects.get_root_agent(ctx.agent).session.log ~= nil
  return is_saved or ctx.ui.interactive or inboxes.list_inboxes()[1] ~= nil
end

--- Returns the turn of the calling agent, creating it for the outermost running agent; nil if nothing is recorded.
---@async
---@private
---@param ctx panto.Context
---@return panto.UndoTurn?
function Recorder:find_or_create_turn(ctx)
  local _ <close> = self.creation_mutex:lock()
  local turn = self:find_turn(ctx.agent)
  if turn or not should_record(ctx) then
    return turn
  end
  local owner = ctx.agent
  while owner.parent and owner.parent:busy() do
    owner = owner.parent --[[@as panto.Agent]]
  end
  self.turns[owner] = Turn.new(ctx)
  return self.turns[owner]
end

---@async
---@param call_id string
---@param access panto.UndoAccess
---@param ctx panto.Context
function Recorder:start_call(call_id, access, ctx)
  if access.writes_any_file and self.warmup_task then
    self.warmup_task:join()
  end
  local turn = self:find_or_create_turn(ctx)
  if turn then
    turn:start_call { agent = ctx.agent, id = call_id, access = access }
  end
end

---@async
---@param call_id string
---@param ctx panto.Context
function Recorder:end_call(call_id, ctx)
  local turn = self:find_turn(ctx.agent)
  if turn then
    turn:end_call(ctx.agent, call_id)
  end
end

---@async
---@private
function Recorder:wait_for_maintenance()
  if self.maintenance_task then
    self.maintenance_task:join()
  end
end

--- Syncs and prunes `store` in the background.
---@private
---@param store panto.SnapshotStore
function Recorder:start_maintenance(store)
  local previous_task = self.maintenance_task
  if not previous_task then
    panto.ext.on("shutdown", function()
      panto.async.timeout(SHUTDOWN_TIMEOUT_MS, function()
        self:wait_for_maintenance()
      end)
    end)
  end
  self.maintenance_task = panto.async.spawn(function()
    store:sync()
    if previous_task then
      previous_task:join()
    end
    retention.prune_if_due(store)
  end)
end

---@async
---@param ctx panto.Context
function Recorder:end_turn(ctx)
  local turn = self:find_turn(ctx.agent)
  if not turn then
    return
  elseif not self.turns[ctx.agent] then
    turn:set_subagent_running(ctx.agent, false)
    return
  end
  self.turns[ctx.agent] = nil
  turn:finish_recording()
  if ctx.ui.is_terminal and not ctx.agent.parent then
    -- The summary is informational, and /diff reports why changes cannot be read.
    local ok, summary = pcall(summaries.summarize_last_turn, ctx)
    if ok and summary then
      ctx.ui.notify(summary)
    end
  end
  self:start_maintenance(turn.project.store)
  -- A headless process may be about to exit.
  if not ctx.ui.interactive then
    self:wait_for_maintenance()
  end
end

---@return panto.UndoRecorder
function M.new()
  return setmetatable({ turns = setmetatable({}, { __mode = "k" }), creation_mutex = panto.async.mutex() }, Recorder)
end

return M
