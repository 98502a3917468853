--- Runs tasks concurrently. A function that waits can be called anywhere except in a luv callback, and raises if its
--- task is cancelled.
local async = require "std.system.async"
local task_api = require "std.workspace.task_api"

---@class panto.api.async
local M = {
  spawn = task_api.spawn_task,
  all = async.all,
  map = task_api.map_concurrently,
  race = async.race,
  timeout = async.timeout,
  sleep = async.sleep,
  after = task_api.start_timer,
  checkpoint = async.checkpoint,
  channel = async.channel,
  mutex = async.mutex,
  wait = async.wait,
  call = async.call,
  shield = async.shield,
  defer = async.defer,
  is_cancelled = async.is_cancelled,
  cancel_tasks = async.cancel_tasks,
}

return M
