--- Runs extensions' hooks. Each call is a separate task with a timeout, so that a hook that fails, loops or hangs
--- does not end the turn.
local Deadline = require "std.system.async.deadline"
local async = require "std.system.async"
local tables = require "std.util.tables"

local M = {}

local DEFAULT_TIMEOUT_MS <const> = 30000

---@class panto.Hook
---@field handler async fun(event: panto.Event, ctx: panto.Context): any
---@field owner string The entry that registered it.
---@field timeout_ms? number
---@field quiet? boolean The hook sets the wait status itself.

--- Starts `body` in a task that inherits the current context, with `values` added.
---@param values table
---@param body async fun(...): ...
---@param ... any
---@return panto.Task
function M.spawn_with_context(values, body, ...)
  local task = async.spawn(body, ...):mark_observed()
  task.context = tables.merge(task.context, values)
  return task
end

--- Waits for a task that must not outlive its caller, and returns its results as `pcall` does.
---@async
---@param task panto.Task
---@return boolean ok
---@return any ...
function M.supervise_task(task)
  local has_joined, err = pcall(task.join, task)
  if not has_joined then
    async.cancel_tasks { task }
    error(err, 0)
  end
  return task:join()
end

--- Calls one hook. The time that it spends in a dialog or in a child agent does not count toward its timeout.
---@async
---@param hook panto.Hook
---@param event panto.Event
---@param ctx panto.Context
---@param set_wait_status fun(status: string?) Called with the hook's name if it is slow, and with nil when it ends.
---@return boolean ok
---@return any result The hook's return value, or the error message as with `pcall`.
function M.call_hook(hook, event, ctx, set_wait_status)
  local name = ("the %s hook of %s"):format(event.type, hook.owner)
  local timeout_ms = hook.timeout_ms or DEFAULT_TIMEOUT_MS
  local has_wait_status = false
  local _ <close> = async.defer(function()
    if has_wait_status then
      set_wait_status(nil)
    end
  end)
  local deadline <close> = Deadline.new(timeout_ms)
  local context = { agent = ctx.agent, owner = hook.owner, deadline = deadline }
  local task = M.spawn_with_context(context, hook.handler, event, ctx)
  deadline:watch_task(task, function()
    if not (has_wait_status or hook.quiet) then
      has_wait_status = true
      set_wait_status(name)
    end
  end)

  local ok, result = M.supervise_task(task)
  if ok then
    return true, result
  elseif async.is_cancelled(result) then
    return false, ("%s was stopped after %g s"):format(name, timeout_ms / 1000)
  end
  return false, ("%s failed: %s"):format(name, tostring(result))
end

--- Returns the message for a hook that returned `{ block = reason }`.
---@param hook panto.Hook
---@param reason any True if there is none.
---@return string
function M.describe_block(hook, reason)
  return ("Blocked by %s%s"):format(hook.owner, reason == true and "" or ": " .. tostring(reason))
end

--- Pauses the timeout of the running hook or entry, if there is one. Assign the result to a `<close>` variable.
---@return table?
function M.pause_timeout()
  local task = async.get_current_task()
  local deadline = task and task.context.deadline ---@type panto.Deadline?
  return deadline and deadline:pause_timeout()
end

return M
