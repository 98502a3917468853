--- Runs tasks, which are coroutines, on luv's event loop.
---
--- A luv callback only marks a task ready. Tasks run between iterations of the loop, so code that cannot
--- yield (a script's top level, a `require`) can still wait, by running the loop itself.
local uv = require "luv"

local M = {}

--- The error that a wait raises in a cancelled task.
M.CANCELLED = setmetatable({}, {
  __tostring = function()
    return "cancelled"
  end,
})

local WAITING <const> = {}

---@class panto.Task
---@field done boolean
---@field cancelled boolean
---@field traceback? string The stack trace of its error.
---@field context table Values that tasks spawned by this one inherit.
---@field package thread thread
---@field package shield_depth integer
---@field package interrupt? fun()
---@field package results? table As `table.pack(pcall(body))`.
---@field package done_callbacks table<function, true>
---@field package observed? boolean Another task will retrieve the results.
local Task = {}
Task.__index = Task

---@type panto.Task?
local current_task
local slice_start_ns = 0
---@type panto.Task[]
local ready_queue = {}
local queue_head = 1
local queue_tail = 0
local run_depth = 0
local idle_handle
local ROOT_CONTEXT <const> = {}

--- Receives errors that no caller catches.
---@type fun(err: any, traceback: string?)
M.report_error = function(err, traceback)
  io.stderr:write("panto: ", traceback or tostring(err), "\n")
end

---@param task panto.Task
---@param results table
local function finish_task(task, results)
  task.done = true
  task.results = results
  for callback in pairs(task.done_callbacks) do
    callback()
  end
  if not (results[1] or task.observed or results[2] == M.CANCELLED) then
    M.report_error(results[2], task.traceback)
  end
end

local schedule_task

---@param task panto.Task
local function resume_task(task)
  local outer_task = current_task
  current_task = task
  slice_start_ns = uv.hrtime()
  local resumed, signal = coroutine.resume(task.thread)
  if coroutine.status(task.thread) == "dead" then
    finish_task(task, resumed and signal or { false, signal, n = 2 })
  elseif signal ~= WAITING and task.cancelled and task.shield_depth == 0 then
    -- It was preempted in a loop that would catch a raised cancellation, or never reach a wait.
    coroutine.close(task.thread)
    finish_task(task, { false, M.CANCELLED, n = 2 })
  elseif signal ~= WAITING then
    schedule_task(task)
  end
  current_task = outer_task
  slice_start_ns = uv.hrtime()
end

--- Tasks that become ready meanwhile wait for the next iteration, so that they cannot starve I/O.
local function run_ready_tasks()
  local last_index = queue_tail
  while queue_head <= last_index do
    local task = ready_queue[queue_head]
    ready_queue[queue_head] = nil
    queue_head = queue_head + 1
    resume_task(task)
  end
end

local function handle_idle()
  idle_handle:stop()
  if run_depth == 0 then -- a script is calling `uv.run` itself
    run_ready_tasks()
  end
end

--- Keeps the loop from blocking in its current or next iteration.
local function wake_loop()
  idle_handle = idle_handle or assert(uv.new_idle())
  idle_handle:start(handle_idle)
end

---@param task panto.Task
function schedule_task(task)
  queue_tail = queue_tail + 1
  ready_queue[queue_tail] = task
  wake_loop()
end

---@param is_finished fun(): any
local function run_loop_until(is_finished)
  assert(not uv.loop_mode(), "cannot wait inside a luv callback: start a task with async.spawn")
  local outer_task = current_task
  current_task = nil
  run_depth = run_depth + 1
  local _ <close> = setmetatable({}, {
    __close = function()
      current_task = outer_task
      run_depth = run_depth - 1
    end,
  })
  while not is_finished() do
    assert(uv.loop_alive() or queue_head <= queue_tail, "waiting for something that can no longer happen")
    uv.run(queue_head <= queue_tail and "nowait" or "once")
    run_ready_tasks()
  end
end

--- Suspends the caller until `wake` is called, and returns its arguments. `start` may return a function,
--- which runs when the wait ends for any reason.
---@async
---@param start fun(wake: fun(...)): function?
---@return any ...
function M.wait(start)
  local task = current_task
  if task and task.cancelled and task.shield_depth == 0 then
    error(M.CANCELLED)
  end
  local results, suspended
  local function wake(...)
    if not results then
      results = table.pack(...)
      if suspended then
        schedule_task(task --[[@as panto.Task]])
      else
        wake_loop()
      end
    end
  end
  local clean_up = start(wake)
  if not results then
    if task then
      task.interrupt = function()
        wake(M.CANCELLED)
      end
    end
    if task and coroutine.running() == task.thread and coroutine.isyieldable() then
      suspended = true
      coroutine.yield(WAITING)
    else
      run_loop_until(function()
        return results
      end)
    end
  end
  if clean_up then
    clean_up()
  end
  if results[1] == M.CANCELLED then
    error(M.CANCELLED)
  end
  return table.unpack(results, 1, results.n)
end

--- Starts `body(...)` in the next loop iteration. An error is reported unless the task is observed.
---@param body async fun(...): ...
---@param ... any
---@return panto.Task
function M.spawn(body, ...)
  assert(type(body) == "function", "spawn requires a function")
  local arguments = table.pack(...)
  local task = setmetatable({ done = false, cancelled = false, shield_depth = 0, done_callbacks = {} }, Task)
  task.context = M.get_context()
  local function record_traceback(err)
    task.traceback = err ~= M.CANCELLED and debug.traceback(tostring(err), 2) or nil
    return err
  end
  task.thread = coroutine.create(function()
    if task.cancelled then
      return { false, M.CANCELLED, n = 2 }
    end
    return table.pack(xpcall(body, record_traceback, table.unpack(arguments, 1, arguments.n)))
  end)
  schedule_task(task)
  return task
end

--- Makes the current and every later wait in the task raise `CANCELLED`, except inside a shield.
function Task:cancel()
  self.cancelled = true
  if self.interrupt and self.shield_depth == 0 then
    self.interrupt()
  end
end

--- Declares that the caller will retrieve the results, so that an error is not reported as unhandled.
---@return panto.Task
function Task:mark_observed()
  self.observed = true
  return self
end

--- Calls `callback` when the task ends, and returns a function that removes the callback.
---@param callback fun()
---@return fun()
function Task:add_done_callback(callback)
  if self.done then
    callback()
  else
    self.done_callbacks[callback] = true
  end
  return function()
    self.done_callbacks[callback] = nil
  end
end

--- Waits for the task to end, and returns what `pcall` would.
---@async
---@return boolean ok
---@return any ...
function Task:join()
  self.observed = true
  if not self.done then
    M.wait(function(wake)
      return self:add_done_callback(wake)
    end)
  end
  return table.unpack(self.results, 1, self.results.n)
end

local function unwrap_results(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

--- Waits for the task to end, and returns its results or raises its error.
---@async
---@return any ...
function Task:await()
  return unwrap_results(self:join())
end

--- Runs `body` to completion even in a cancelled task. Use it for cleanup.
---@async
---@param body async fun(...): ...
---@param ... any
---@return any ...
function M.shield(body, ...)
  local task = current_task or { shield_depth = 0 }
  task.shield_depth = task.shield_depth + 1
  local _ <close> = setmetatable({}, {
    __close = function()
      task.shield_depth = task.shield_depth - 1
    end,
  })
  return body(...)
end

---@return panto.Task?
function M.get_current_task()
  return current_task
end

--- Returns the running task's inherited values. Treat the table as read-only.
---@return table
function M.get_context()
  return current_task and current_task.context or ROOT_CONTEXT
end

--- Returns how long the running task has blocked the loop, and whether a yield here would suspend it.
---@return number milliseconds
---@return boolean in_task_body
function M.get_time_slice()
  if not current_task then
    return 0, false
  end
  return (uv.hrtime() - slice_start_ns) / 1e6, coroutine.running() == current_task.thread
end

return M
