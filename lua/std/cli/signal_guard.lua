--- Turns stop signals into a cancellation, for commands that must roll back their changes.
local async = require "std.system.async"
local signals = require "std.system.signals"

local M = {}

--- Runs `run_command`, and cancels it when a stop signal arrives.
---@async
---@param run_command async fun(...): integer?
---@param ... any
---@return integer? status
function M.run_cancellable(run_command, ...)
  local arguments = table.pack(...)
  local _, status = async.race {
    function()
      return async.wait(signals.handle_stop_signals)
    end,
    function()
      return run_command(table.unpack(arguments, 1, arguments.n))
    end,
  }
  return status
end

return M
