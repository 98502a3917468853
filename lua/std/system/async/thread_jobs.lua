--- Waits for the kernel's jobs, which run on other threads.
local async = require "std.system.async"
local kernel = require "panto.kernel.jobs"
local scheduler = require "std.system.async.scheduler"
local uv = require "luv"

local M = {}

local SLICE_MS <const> = 10

---@type table<integer, function>
local waiters = {}
local poll

local function wake_ready_waiters()
  for _, id in ipairs(kernel.take_ready_ids()) do
    if waiters[id] then
      waiters[id](true)
    end
  end
end

---@async
---@param job panto.kernel.Job
---@param timeout_ms? number
---@return boolean? is_ready
local function wait_for_job(job, timeout_ms)
  if not poll then
    poll = assert(uv.new_poll(kernel.fd))
    poll:start("r", wake_ready_waiters)
  end
  local id = job.id
  return async.wait(function(wake)
    local cancel_timer = timeout_ms and async.after(timeout_ms, wake)
    waiters[id] = wake
    poll:ref()
    return function()
      waiters[id] = nil
      if cancel_timer then
        cancel_timer()
      end
      if not next(waiters) then
        poll:unref()
      end
    end
  end)
end

--- Waits for the next message of `job`. Returns "message" and its values, "done" if the job has ended, or "timeout".
---@async
---@param job panto.kernel.Job
---@param timeout_ms? number
---@return "message"|"done"|"timeout" state
---@return any ...
function M.receive_message(job, timeout_ms)
  local result = table.pack(job:take())
  if result[1] == "message" and scheduler.get_time_slice() > SLICE_MS then
    -- A job that always has a message ready must not starve input and cancellation.
    async.checkpoint()
  end
  while result[1] == "pending" do
    local is_ready = wait_for_job(job, timeout_ms)
    result = table.pack(job:take())
    if not is_ready and result[1] == "pending" then
      return "timeout"
    end
  end
  return table.unpack(result, 1, result.n)
end

--- Returns the values of the only message of `job`, and closes the job.
---@async
---@param job panto.kernel.Job
---@return any ...
function M.await_result(job)
  local _ <close> = job
  return select(2, M.receive_message(job))
end

return M
