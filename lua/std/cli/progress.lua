--- Reports the progress of a long command on stderr.
local console = require "std.cli.console"
local uv = require "luv"

local M = {}

--- Returns a function that shows a status. On a terminal it overwrites one line. Otherwise it prints a line whenever
--- the stage, which is the text before the first colon, changes.
---@return fun(status: string?) report_progress A nil `status` clears the line.
function M.create_reporter()
  local is_terminal = uv.guess_handle(2) == "tty"
  local last_stage
  return function(status)
    local stage = status and status:match "^[^:]*"
    if is_terminal then
      io.stderr:write("\r\27[K" .. (status or ""))
    elseif stage and stage ~= last_stage then
      console.print_warning(stage)
    end
    last_stage = stage
  end
end

return M
