--- Checks each turn that changed files, and keeps the footer's status true to the files on the disk.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local projects = require(prefix .. ".project")
local originals = panto.lazy_require(prefix .. ".originals")
local report = panto.lazy_require(prefix .. ".report")
local runner = panto.lazy_require(prefix .. ".runner")
local test_files = panto.lazy_require(prefix .. ".test_files")

local M = {}

local DEFAULT_MAX_ROUNDS <const> = 3
local DEFAULT_TIMEOUT_SECONDS <const> = 600
local SNAPSHOT_TIMEOUT_MS <const> = 600000
-- One hook runs the check, and then at most twice in a copy.
local MAX_RUNS_PER_HOOK <const> = 3
local MIN_POLL_INTERVAL_MS <const> = 1000
-- In a large project, polling uses at most this share of a core.
local MAX_POLL_CPU_SHARE <const> = 0.02

---@class std.check.Turn
---@field project std.check.Project
---@field baseline_id? string The files before the turn's first call that could change them.
---@field round_count integer How many failures were sent to the model.
---@field passed_result? std.check.Result

---@class std.check.Checker
---@field private command string
---@field private max_rounds integer
---@field private timeout_seconds number
---@field private turns table<panto.Agent, std.check.Turn> By root agent.
---@field private baseline_mutex table Concurrent calls must all wait for the baseline.
---@field private output_paths table<string, true> The files that a run of the check created.
---@field private poll_task? panto.Task
local Checker = {}
Checker.__index = Checker

---@param status? string
local function set_footer_status(status)
  panto.ext.ui.status("check", status and "check " .. status)
end

--- Polls until the files differ from those of `result`, whoever changes them.
---@async
---@param result std.check.Result
local function poll_until_stale(result)
  local interval_ms = MIN_POLL_INTERVAL_MS
  repeat
    panto.async.sleep(interval_ms)
    local started_seconds = os.clock()
    local has_changes = result.project:has_changes(result.snapshot_id, result.project:take_snapshot())
    interval_ms = math.max(MIN_POLL_INTERVAL_MS, math.floor((os.clock() - started_seconds) * 1000 / MAX_POLL_CPU_SHARE))
  until has_changes
  set_footer_status "stale"
end

--- Returns whether a run of the check overlapped with a change to any file other than its own reports and caches.
---@async
---@private
---@param project std.check.Project
---@param before_id? string
---@param after_id? string
---@return boolean
function Checker:has_input_changes(project, before_id, after_id)
  local has_changes = false
  for _, change in ipairs(project:list_changes(before_id, after_id) or {}) do
    local path = project.root .. "/" .. change.path
    if not change.old then
      self.output_paths[path] = true
    elseif not self.output_paths[path] then
      has_changes = true
    end
  end
  return has_changes
end

--- Runs the check in the project, and shows its status in the footer.
---@async
---@param ctx panto.Context
---@return std.check.Result
function Checker:run_check(ctx)
  if self.poll_task then
    self.poll_task:cancel()
  end
  local footer_status ---@type string?
  set_footer_status "running"
  local _ <close> = panto.async.defer(function()
    set_footer_status(footer_status)
  end)
  local project = projects.open_project(ctx, ctx.cwd)
  local before_id = project:take_snapshot()
  local result = runner.run_command(ctx, self.command, ctx.cwd, self.timeout_seconds) --[[@as std.check.Result]]
  result.command = self.command
  result.project = project
  result.snapshot_id = project:take_snapshot()
  result.is_stale = self:has_input_changes(project, before_id, result.snapshot_id)
  footer_status = result.is_stale and "stale" or result.status
  if ctx.ui.interactive and not result.is_stale then
    self.poll_task = panto.async.spawn(poll_until_stale, result)
  end
  return result
end

--- Takes the turn's baseline, unless it has one. A subagent's calls belong to the turn of its root agent.
---@async
---@package
---@param ctx panto.Context
function Checker:record_baseline(ctx)
  local agent = ctx.agent
  while agent.parent do
    agent = agent.parent --[[@as panto.Agent]]
  end
  local _ <close> = self.baseline_mutex:lock()
  if not self.turns[agent] then
    local project = projects.open_project(ctx, agent.cwd)
    self.turns[agent] = { project = project, baseline_id = project:take_snapshot(), round_count = 0 }
  end
end

--- Adds the turn's changes to tests to `result` and, if the check passed, its status with their original versions.
---@async
---@private
---@param ctx panto.Context
---@param turn std.check.Turn
---@param result std.check.Result
function Checker:inspect_tests(ctx, turn, result)
  local project = turn.project
  local changes = project:list_changes(turn.baseline_id, result.snapshot_id) or {}
  local test_changes = test_files.select_changes(project, changes, self.command)
  if not test_changes[1] then
    return
  end
  result.test_changes = test_changes
  if result.status == "passed" then
    local comparison = {
      project = project,
      snapshot_id = assert(result.snapshot_id),
      command = self.command,
      timeout_seconds = self.timeout_seconds,
    }
    result.original_status = originals.check_originals(ctx, comparison, test_changes)
  end
end

--- Returns whether the files have changed since the turn began or last passed, or the last check failed.
---@async
---@param turn std.check.Turn
---@return boolean
local function needs_check(turn)
  if turn.passed_result then
    return turn.project:has_changes(turn.passed_result.snapshot_id, turn.project:take_snapshot())
  end
  return turn.round_count > 0 or turn.project:has_changes(turn.baseline_id, turn.project:take_snapshot())
end

--- Returns the response of the `before_turn_end` hook.
---@async
---@package
---@param ctx panto.Context
---@return table?
function Checker:check_turn(ctx)
  local turn = self.turns[ctx.agent]
  if not (turn and needs_check(turn)) then
    return nil
  end
  ctx.agent:set_wait_status(("the check `%s`"):format(self.command))
  local _ <close> = panto.async.defer(function()
    ctx.agent:set_wait_status(nil)
  end)
  local result = self:run_check(ctx)
  turn.passed_result = nil
  if result.failure and turn.round_count < self.max_rounds then
    local fields = { check = report.build_event_field(result, turn.round_count) }
    turn.round_count = turn.round_count + 1
    return { prompt = report.format_prompt(result, turn.round_count, self.max_rounds), fields = fields }
  end
  self:inspect_tests(ctx, turn, result)
  local fields = { check = report.build_event_field(result, turn.round_count) }
  if result.failure then
    return { error = report.format_failure(result), code = "check_failed", fields = fields }
  end
  turn.passed_result = result
  local is_doubtful = result.is_stale or (result.original_status or "passed") ~= "passed"
  ctx.ui.notify(report.format_summary(result), is_doubtful and "warning" or "info")
  return { fields = fields }
end

--- Creates a checker, and registers its hooks.
---@param command string
---@param settings { max_rounds: integer?, timeout: number? }
---@return std.check.Checker
function M.start(command, settings)
  local turns = setmetatable({}, { __mode = "k" })
  local timeout_seconds = settings.timeout or DEFAULT_TIMEOUT_SECONDS
  local checker = setmetatable({
    command = command,
    max_rounds = settings.max_rounds or DEFAULT_MAX_ROUNDS,
    timeout_seconds = timeout_seconds,
    turns = turns,
    baseline_mutex = panto.async.mutex(),
    output_paths = {},
  }, Checker)
  panto.ext.on("turn_start", function(_, ctx)
    turns[ctx.agent] = nil
  end)
  panto.ext.on("tool_start", function(event, ctx)
    if not event.read_only then
      checker:record_baseline(ctx)
    end
  end, { timeout_ms = SNAPSHOT_TIMEOUT_MS })
  panto.ext.on("before_turn_end", function(_, ctx)
    return checker:check_turn(ctx)
  end, { timeout_ms = MAX_RUNS_PER_HOOK * timeout_seconds * 1000 + SNAPSHOT_TIMEOUT_MS, quiet = true })
  return checker
end

return M
