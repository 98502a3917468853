--- A timeout for a task that can be paused, so that the time spent waiting for the user does not count.
local async = require "std.system.async"

local M = {}

local MAX_TICK_MS <const> = 1000

--- Hold it in a `<close>` variable, which cancels its timer.
---@class panto.Deadline
---@field private timeout_ms number
---@field private tick_ms number
---@field private elapsed_ms number
---@field private pause_count integer
---@field private cancel_timer? fun()
local Deadline = {}
Deadline.__index = Deadline

--- Cancels `task` when the timeout has elapsed.
---@param task panto.Task
---@param on_tick? fun() Called about once a second while the deadline is not paused.
function Deadline:watch_task(task, on_tick)
  local function handle_tick()
    if self.pause_count == 0 then
      self.elapsed_ms = self.elapsed_ms + self.tick_ms
      if on_tick then
        on_tick()
      end
    end
    if self.elapsed_ms >= self.timeout_ms then
      task:cancel()
    else
      self.cancel_timer = async.after(self.tick_ms, handle_tick)
    end
  end
  self.cancel_timer = async.after(self.tick_ms, handle_tick)
end

--- Grants the full timeout again. The current tick has already begun, so it is not counted.
function Deadline:reset_timeout()
  self.elapsed_ms = -self.tick_ms
end

--- Pauses the timeout until the returned value is closed.
---@return table
function Deadline:pause_timeout()
  self.pause_count = self.pause_count + 1
  return async.defer(function()
    self.pause_count = self.pause_count - 1
  end)
end

function Deadline:__close()
  if self.cancel_timer then
    self.cancel_timer()
  end
end

---@param timeout_ms number
---@return panto.Deadline
function M.new(timeout_ms)
  local tick_ms = math.min(MAX_TICK_MS, timeout_ms)
  return setmetatable({ timeout_ms = timeout_ms, tick_ms = tick_ms, elapsed_ms = 0, pause_count = 0 }, Deadline)
end

return M
