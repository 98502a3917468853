--- Asynchronous operations in sequential style. Inside a task a wait yields; elsewhere it runs the event loop.
local scheduler = require "std.system.async.scheduler"
local uv = require "luv"

---@class std.async
local M = {
  spawn = scheduler.spawn,
  wait = scheduler.wait,
  shield = scheduler.shield,
  get_current_task = scheduler.get_current_task,
}

--- Returns whether `err` is the error that a wait raises in a cancelled task.
---@param err any
---@return boolean
function M.is_cancelled(err)
  return err == scheduler.CANCELLED
end

--- Returns a value for a `<close>` variable that calls `cleanup` when the variable goes out of scope.
---@param cleanup fun()
---@return table
function M.defer(cleanup)
  return setmetatable({}, { __close = cleanup })
end

--- Calls `callback` from the event loop after a delay. Returns a function that cancels the timer.
---@param milliseconds number
---@param callback fun()
---@return fun() cancel_timer
function M.after(milliseconds, callback)
  local timer = assert(uv.new_timer())
  local function cancel_timer()
    if not timer:is_closing() then
      timer:close()
    end
  end
  uv.update_time()
  timer:start(math.ceil(math.min(math.max(milliseconds, 0), 2 ^ 52)), 0, function()
    cancel_timer()
    callback()
  end)
  return cancel_timer
end

--- Waits for `milliseconds`.
---@async
---@param milliseconds number
function M.sleep(milliseconds)
  M.wait(function(wake)
    return M.after(milliseconds, wake)
  end)
end

--- Lets I/O and other tasks run, and raises if this task was cancelled. Call it during long computations.
---@async
function M.checkpoint()
  M.sleep(0)
end

--- Calls a luv function whose last parameter is a callback, and returns the result or `nil, err`.
---@async
---@param operation function
---@param ... any
---@return any value
---@return string? err
function M.call(operation, ...)
  local arguments = table.pack(...)
  local err, value = M.wait(function(wake)
    arguments[arguments.n + 1] = wake
    local started, start_error = operation(table.unpack(arguments, 1, arguments.n + 1))
    if not started then
      wake(start_error)
    end
  end)
  if err then
    return nil, err
  end
  return value == nil or value
end

--- Cancels the tasks and waits until all have ended.
---@async
---@param tasks panto.Task[]
function M.cancel_tasks(tasks)
  for _, task in ipairs(tasks) do
    task:cancel()
  end
  for _, task in ipairs(tasks) do
    M.shield(task.join, task)
  end
end

--- Runs the functions as tasks until `is_decisive` accepts one that has ended. No task outlives the call.
---@async
---@param bodies (async fun(): ...)[]
---@param is_decisive fun(task: panto.Task, remaining_count: integer): boolean
---@return panto.Task[] tasks
---@return integer index
local function run_concurrently(bodies, is_decisive)
  local tasks = {}
  local remaining_count = #bodies
  for index, body in ipairs(bodies) do
    tasks[index] = M.spawn(body):mark_observed()
  end
  local ok, result = pcall(M.wait, function(wake)
    for index, task in ipairs(tasks) do
      task:add_done_callback(function()
        remaining_count = remaining_count - 1
        if is_decisive(task, remaining_count) then
          wake(index)
        end
      end)
    end
  end)
  M.cancel_tasks(tasks)
  if not ok then
    error(result, 0)
  end
  return tasks, result
end

--- Runs the functions concurrently and returns the first result of each. If one raises, the others are cancelled.
---@async
---@param bodies (async fun(): any)[]
---@return any[]
function M.all(bodies)
  if #bodies == 0 then
    return {}
  end
  local tasks, last_index = run_concurrently(bodies, function(task, remaining_count)
    return remaining_count == 0 or not task:join()
  end)
  tasks[last_index]:await()
  local results = {}
  for index, task in ipairs(tasks) do
    results[index] = task:await()
  end
  return results
end

--- Runs the functions concurrently, returns the index and results of the first to end, and cancels the others.
---@async
---@param bodies (async fun(): ...)[]
---@return integer index
---@return any ...
function M.race(bodies)
  assert(#bodies > 0, "race requires at least one function")
  local tasks, index = run_concurrently(bodies, function()
    return true
  end)
  return index, tasks[index]:await()
end

--- Returns true and the results of `body`, or cancels it after `milliseconds` and returns false.
---@async
---@param milliseconds number
---@param body async fun(): ...
---@return boolean finished
---@return any ...
function M.timeout(milliseconds, body)
  local results = table.pack(M.race {
    body,
    function()
      M.sleep(milliseconds)
    end,
  })
  return results[1] == 1, table.unpack(results, 2, results.n)
end

---@class panto.Channel
---@field private items any[]
---@field private first integer
---@field private last integer
---@field private closed boolean
---@field private waiters table<function, true>
local Channel = {}
Channel.__index = Channel

---@private
function Channel:wake_receivers()
  for wake in pairs(self.waiters) do
    wake()
  end
end

--- Appends `item` to the channel.
--- Never waits, so a luv callback may call it.
---@param item any Anything but nil.
function Channel:send(item)
  self.last = self.last + 1
  self.items[self.last] = item
  self:wake_receivers()
end

--- Closes the channel. Items that were already sent can still be received.
function Channel:close()
  self.closed = true
  self:wake_receivers()
end

--- Waits for the next item. Returns nil once the channel is closed and empty.
---@async
---@return any
function Channel:receive()
  while self.first > self.last do
    if self.closed then
      return nil
    end
    M.wait(function(wake)
      self.waiters[wake] = true
      return function()
        self.waiters[wake] = nil
      end
    end)
  end
  local item = self.items[self.first]
  self.items[self.first] = nil
  self.first = self.first + 1
  return item
end

---@class panto.Mutex
---@field private token panto.Channel
local Mutex = {}
Mutex.__index = Mutex

--- Waits until the mutex is acquired. Store the result in a `<close>` variable, which releases it.
---@async
---@return table
function Mutex:lock()
  self.token:receive()
  return M.defer(function()
    self.token:send(true)
  end)
end

--- Creates a mutex, which lets one task at a time hold its lock.
---@return panto.Mutex
function M.mutex()
  local token = M.channel()
  token:send(true)
  return setmetatable({ token = token }, Mutex)
end

--- Creates an unbounded queue between tasks.
---@return panto.Channel
function M.channel()
  return setmetatable({ items = {}, first = 1, last = 0, closed = false, waiters = {} }, Channel)
end

return M
