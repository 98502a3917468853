--- Connects process-wide facilities to the Tui that runs on the controlling terminal: signals, `os.exit`, `print`,
--- `io.write` and uncaught errors.
local host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"
local scheduler = require "std.system.async.scheduler"
local signals = require "std.system.signals"
local uv = require "luv"

local child_processes = lazy_require "std.system.child_processes"

local M = {}

--- The exit statuses of the stop signals that a key can send.
local KEYBOARD_SIGNAL_STATUSES <const> = { [128 + uv.constants.SIGINT] = true, [128 + uv.constants.SIGQUIT] = true }

---@param tui panto.Tui
function M.handle_signals(tui)
  signals.handle_stop_signals(function(status)
    -- While the user's editor has the terminal, Ctrl+C and Ctrl+\ are meant for the editor.
    if tui.terminal.is_active or not KEYBOARD_SIGNAL_STATUSES[status] then
      tui:request_exit(status)
    end
  end)
  assert(uv.new_signal()):start("sigwinch", function()
    tui.screen:invalidate_live_region()
  end)
  assert(uv.new_signal()):start("sigcont", function()
    if tui.terminal.is_active then
      tui.terminal:enter_raw_mode()
      tui.screen:invalidate_live_region()
    end
  end)
end

--- Makes `os.exit`, which an extension may call, restore the terminal and kill child processes first.
---@param tui panto.Tui
function M.wrap_os_exit(tui)
  local original_exit = os.exit
  rawset(os, "exit", function(...)
    pcall(tui.screen.erase_live_region, tui.screen)
    tui.terminal:restore_modes()
    child_processes.kill_all()
    original_exit(...)
  end)
end

---@param separator string
---@param ... any
---@return string
local function join_values(separator, ...)
  local values = table.pack(...)
  for index = 1, values.n do
    values[index] = tostring(values[index])
  end
  return table.concat(values, separator)
end

--- Turns printed text and uncaught errors into notices. Written directly to the terminal, they would be overwritten by
--- the next frame.
---@param ui panto.Ui
---@return fun() restore_output
function M.redirect_output(ui)
  local original_print = print
  local original_write = io.write
  local original_report_error = scheduler.report_error
  local function report_error(err, traceback)
    ui.notify(os.getenv "PANTO_DEBUG" and traceback or tostring(err), "error")
  end
  scheduler.report_error = report_error
  host.on_callback_error(function(err)
    report_error(err, debug.traceback(tostring(err), 2))
  end)
  rawset(_G, "print", function(...)
    ui.notify(join_values("\t", ...))
  end)
  rawset(io, "write", function(...)
    if io.output() ~= io.stdout then
      return original_write(...)
    end
    ui.notify(join_values("", ...))
    return io.stdout
  end)
  return function()
    scheduler.report_error = original_report_error
    host.on_callback_error(nil)
    rawset(_G, "print", original_print)
    rawset(io, "write", original_write)
  end
end

return M
