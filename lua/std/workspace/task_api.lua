--- The public functions that start tasks, timers and processes. Their comments are the text of the API reference.
local lazy_require = require "std.util.lazy_require"
local argument_checks = lazy_require "std.util.argument_checks"
local async = lazy_require "std.system.async"
local current_host = lazy_require "std.extensions.current_host"
local process = lazy_require "std.system.process"

local M = {}

local DEFAULT_CONCURRENCY <const> = 8

---@generic T
---@param resource T
---@param release fun(resource: T)
local function release_on_reload(resource, release)
  local host = current_host.find_host()
  if host then
    host.resources:track_resource(resource, release)
  end
end

--- Calls `transform(item, index)` for the items of `list` concurrently, and returns the first result of each call at
--- its item's index. If a call raises, the others are cancelled.
---@async
---@generic T, R
---@param list T[]
---@param transform async fun(item: T, index: integer): R
---@param options? { concurrency: integer? } At most 8 calls run at once by default.
---@return R[] results
function M.map_concurrently(list, transform, options)
  options = options or {}
  argument_checks.check_type("panto.async.map", "list", list, "table")
  argument_checks.check_type("panto.async.map", "transform", transform, "function")
  argument_checks.check_fields("panto.async.map", "options", options, { concurrency = "integer?" })
  local concurrency = options.concurrency or DEFAULT_CONCURRENCY
  if concurrency < 1 then
    error("panto.async.map: `options.concurrency` must be at least 1", 2)
  end
  local results = {}
  local started_count = 0
  ---@async
  local function run_worker()
    while started_count < #list do
      started_count = started_count + 1
      local index = started_count
      results[index] = transform(list[index], index)
    end
  end
  local workers = {}
  for index = 1, math.min(concurrency, #list) do
    workers[index] = run_worker
  end
  async.all(workers)
  return results
end

--- Runs `body` concurrently in a new task. A reload cancels the task.
---@param body async fun(...): ...
---@param ... any The arguments of `body`.
---@return panto.Task task
function M.spawn_task(body, ...)
  local task = async.spawn(body, ...)
  release_on_reload(task, task.cancel)
  return task
end

--- Calls `callback` once after a delay. A reload cancels the timer.
---@param milliseconds number
---@param callback async fun() It runs in a task, so it may wait.
---@return fun() cancel_timer
function M.start_timer(milliseconds, callback)
  local task = M.spawn_task(function()
    async.sleep(milliseconds)
    callback()
  end)
  return function()
    task:cancel()
  end
end

--- Starts a program and returns immediately. A reload ends the process, unless `options.detached` is set.
---@param options panto.SpawnOptions
---@return panto.Process? process
---@return string? err
function M.spawn_process(options)
  local child, err = process.spawn(options)
  if child and not options.detached then
    release_on_reload(child, child.close)
  end
  return child, err
end

return M
