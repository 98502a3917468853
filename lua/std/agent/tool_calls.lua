--- Schedules the tool calls of one reply: in order, except where their access sets show them to be independent.
local async = require "std.system.async"
local hooks = require "std.agent.hooks"
local repetition = require "std.agent.repetition"
local tables = require "std.util.tables"
local tool_call = require "std.agent.tool_call"
local tool_results = require "std.agent.tool_results"

local M = {}

local MAX_CONCURRENT_CALLS <const> = 32
local CANCELLED <const> = "The user dismissed a dialog, which cancelled this call before it ran. Ask what they want."
local INTERRUPTED <const> = "The turn was interrupted before this call ran."

--- Connects a dialog to the call whose hook, permission check or handler opened it.
---@class panto.CallScope
---@field cancel_later_calls fun() Includes those that follow the call which runs this agent, if it is a subagent.
---@field is_cancelled fun(): boolean

---@param calls panto.Call[]
---@param index integer
---@param parent_scope? panto.CallScope
---@return panto.CallScope
local function create_scope(calls, index, parent_scope)
  local call = calls[index]
  local scope = {}
  -- A task that a call started inherits the scope and may outlive the call, so both check for a result first.
  function scope.cancel_later_calls()
    if call.result then
      return
    end
    for later_index = index + 1, #calls do
      local later_call = calls[later_index]
      later_call.is_cancelled = true
      if later_call.task then
        later_call.task:cancel()
      end
    end
    if parent_scope then
      parent_scope.cancel_later_calls()
    end
  end
  function scope.is_cancelled()
    if call.result then
      return false
    end
    return call.is_cancelled or (parent_scope ~= nil and parent_scope.is_cancelled())
  end
  return scope
end

--- Returns `result`, with a warning appended if it completes a reply that made no progress.
---@param calls panto.Call[]
---@param call panto.Call
---@param result panto.ToolResult
---@return panto.ToolResult
local function check_repetition(calls, call, result)
  for index = #calls, 1, -1 do
    if calls[index] ~= call and not calls[index].result then
      return result
    end
  end
  local agent = call.agent
  agent.repetition = agent.repetition or repetition.new()
  local warning = agent.repetition:add_reply(tables.map(calls, function(reply_call)
    local call_result = reply_call.result or result
    return {
      name = reply_call.block.name,
      input = reply_call.input,
      output = call_result.output,
      is_error = call_result.is_error,
      is_invalid = reply_call.error_message ~= nil,
      writes_files = reply_call.access ~= nil and reply_call.access.write[1] ~= nil,
      commands = reply_call.access and reply_call.access.commands or {},
    }
  end))
  return warning and tables.merge(result, { output = result.output .. "\n\n" .. warning }) or result
end

--- Waits for the calls that call `index` depends on. Unless it only reads, it also waits until every earlier call has
--- been permitted or denied, because dismissing one's dialog must still cancel it.
---@async
---@param calls panto.Call[]
---@param index integer
local function wait_for_dependencies(calls, index)
  for earlier_index = 1, index - 1 do
    local earlier = calls[earlier_index]
    local exceeds_concurrency = earlier_index <= index - MAX_CONCURRENT_CALLS
    if not earlier.task.done then
      if exceeds_concurrency or (earlier.access and calls[index].access:depends_on(earlier.access)) then
        earlier.task:join()
      elseif not calls[index].access:is_read_only() then
        earlier.permission_check:receive()
      end
    end
  end
end

---@async
---@param calls panto.Call[]
---@param index integer
local function run_call(calls, index)
  local call = calls[index]
  local result
  if call.error_message then
    result = tool_results.create_error_result(call.error_message)
  else
    wait_for_dependencies(calls, index)
    result = call:execute()
  end
  if call.is_cancelled and not call.is_started then
    return
  end
  -- Shielded: a finished result is recorded even when the turn is being cancelled, and never unpatched.
  async.shield(call.run_result_hooks, call, result)
  async.shield(call.record_result, call, check_repetition(calls, call, result))
end

--- Waits for the task of `call`, and raises its error unless a dismissed dialog cancelled it.
---@async
---@param call panto.Call
local function await_call(call)
  local ok, err = call.task:join()
  local is_dismissed = call.is_cancelled and async.is_cancelled(err)
  if not ok and not is_dismissed then
    error(err, 0)
  end
end

---@async
---@param calls panto.Call[]
local function run_calls(calls)
  local parent_scope = assert(async.get_current_task()).context.call_scope
  for index, call in ipairs(calls) do
    local context = { call_scope = create_scope(calls, index, parent_scope) }
    if not call.is_cancelled then
      call.task = hooks.spawn_with_context(context, call.prepare, call)
      await_call(call)
    end
    if not call.is_cancelled then
      call.permission_check = async.channel()
      call.task = hooks.spawn_with_context(context, run_call, calls, index)
      call.task:add_done_callback(function()
        call.permission_check:close()
      end)
    end
  end
  for _, call in ipairs(calls) do
    if call.task then
      await_call(call)
    end
  end
end

--- Records for every call exactly one result, also when the turn is cancelled. Raises if the model keeps repeating itself.
---@async
---@param agent panto.Agent
---@param blocks panto.Block[]
---@param tools table<string, panto.Tool>
function M.run_tool_calls(agent, blocks, tools)
  local calls = tables.map(blocks, function(block)
    return tool_call.decode_call(agent, block, tools)
  end)
  local ok, err = pcall(run_calls, calls)
  async.cancel_tasks(tables.map(calls, function(call)
    return call.task
  end))
  for _, call in ipairs(calls) do
    if not call.result then
      async.shield(call.publish, call)
      async.shield(
        call.record_result,
        call,
        tool_results.create_error_result(call.is_cancelled and CANCELLED or INTERRUPTED)
      )
    end
  end
  if not ok then
    error(err, 0)
  elseif agent.queue[1] then
    agent.repetition = nil -- the user's new prompt may ask for the same calls again
  elseif agent.repetition and agent.repetition.error then
    error(agent.repetition.error, 0)
  end
end

return M
