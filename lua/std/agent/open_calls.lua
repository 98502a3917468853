--- Adds a result for each tool call that an interrupted turn left without one.
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local tool_results = lazy_require "std.agent.tool_results"

local M = {}

--- Adds an error result for each call that a crash or a branch left without one. No call is run again.
---@param session panto.Session
function M.close_open_calls(session)
  local messages = session.view.messages
  local closed_ids = {}
  local index = #messages
  while messages[index] and messages[index].role == "tool" do
    closed_ids[messages[index].call_id] = true
    index = index - 1
  end
  local reply = messages[index]
  if not reply or message.is_partial(reply) then
    return
  end
  for _, block in ipairs(message.select(reply, "tool_call")) do
    if not closed_ids[block.id] then
      session:add_message(
        tool_results.create_message(block, tool_results.create_error_result(tool_results.INTERRUPTED))
      )
    end
  end
end

return M
