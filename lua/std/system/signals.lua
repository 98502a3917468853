--- Handles the signals that request termination.
local system = require "panto.kernel.system"
local uv = require "luv"

local M = {}

--- Calls `handler` from the event loop for each termination signal, with the conventional exit status of that signal.
---@param handler fun(status: integer)
---@return fun() remove_handler
function M.handle_stop_signals(handler)
  local signals = { uv.constants.SIGINT, uv.constants.SIGQUIT, uv.constants.SIGTERM }
  -- Under nohup SIGHUP is ignored, and a handler would undo that.
  if not system.ignores_signal(uv.constants.SIGHUP) then
    table.insert(signals, uv.constants.SIGHUP)
  end
  local handles = {}
  for _, signal in ipairs(signals) do
    handles[signal] = assert(uv.new_signal())
    handles[signal]:start(signal, function()
      handler(128 + signal)
    end)
  end
  return function()
    for _, handle in pairs(handles) do
      handle:close()
    end
  end
end

return M
