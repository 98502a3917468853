--- Runs a permitted call through the functions of `wrap_tool`, from the last registered to the first.
local argument_checks = require "std.util.argument_checks"
local async = require "std.system.async"
local json = require "std.json"
local tables = require "std.util.tables"
local tool_results = require "std.agent.tool_results"

local M = {}

--- Runs `call` with another `input`, which is validated, permitted and recorded for undo as a call of its own.
---@async
---@param call panto.Call
---@param input table
---@param wrappers panto.Hook[]
---@return panto.ToolResult
local function run_rewritten_call(call, input, wrappers)
  local rewritten_call = call:create_rewritten_call(input, wrappers)
  if rewritten_call.error_message then
    return tool_results.create_error_result(rewritten_call.error_message)
  end
  local result = rewritten_call:execute()
  async.shield(rewritten_call.run_end_hooks, rewritten_call)
  return result
end

--- Returns what the last of `wrappers` returns, or the tool's handler if there is none.
---@async
---@param call panto.Call
---@param ctx panto.ToolContext
---@param wrappers panto.Hook[]
---@return any ...
function M.run_wrappers(call, ctx, wrappers)
  if not wrappers[1] then
    return call.tool.handler(call.input, ctx)
  end
  local inner_wrappers = table.move(wrappers, 1, #wrappers - 1, 1, {})
  local permitted_input = json.encode(call.input)
  ---@async
  local function call_next(input)
    argument_checks.check_type("call_next", "input", input, "table")
    local result
    if json.try_encode(input) == permitted_input then
      result = tool_results.convert_handler_result(M.run_wrappers(call, ctx, inner_wrappers))
    else
      result = run_rewritten_call(call, input, inner_wrappers)
    end
    return tables.merge(result, { is_error = result.is_error or false })
  end
  local wrapper = wrappers[#wrappers].handler --[[@as panto.ToolWrapper]]
  return wrapper(json.decode(permitted_input), ctx, call_next)
end

return M
