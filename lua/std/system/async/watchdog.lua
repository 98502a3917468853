--- Preempts a task whose user code runs for a long time without waiting, so that the event loop still reads keys and
--- signals and the task can be cancelled.
local kernel = require "panto.kernel.watchdog"
local scheduler = require "std.system.async.scheduler"

local M = {}

local SLICE_MS <const> = 50
local UNYIELDING_LIMIT_MS <const> = 10000

---@param yieldable boolean
---@return boolean
local function should_preempt(yieldable)
  local elapsed_ms, in_task_body = scheduler.get_time_slice()
  -- panto's own modules rely on not being suspended between two waits.
  if elapsed_ms < SLICE_MS or debug.getinfo(2, "S").source:find "^@lua/" then
    return false
  end
  if yieldable and in_task_body then
    return true
  end
  if elapsed_ms > UNYIELDING_LIMIT_MS then
    error(("stopped after %d s in code that cannot be interrupted"):format(UNYIELDING_LIMIT_MS // 1000), 2)
  end
  return false
end

function M.start()
  kernel.on_cpu_time(SLICE_MS, should_preempt)
end

return M
