--- Formats the answer of a headless run.
local stdout = require "std.system.stdout"
local text = require "std.util.text"

local M = {}

--- Returns `answer` with a final newline. It is sanitized for a terminal; a pipe or a file gets the model's own bytes.
---@param answer string
---@return string
function M.format_answer(answer)
  if stdout.is_terminal() then
    answer = text.inert(answer)
  end
  if answer == "" or answer:sub(-1) == "\n" then
    return answer
  end
  return answer .. "\n"
end

return M
