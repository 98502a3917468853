--- `ctx.call_tool`: a tool call that an extension makes. It passes the same steps as a call of the model, and its
--- result goes to the caller instead of the session.
local argument_checks = require "std.util.argument_checks"
local async = require "std.system.async"
local hooks = require "std.agent.hooks"
local json = require "std.json"
local masking = require "std.agent.masking"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tool_call = require "std.agent.tool_call"
local tool_results = require "std.agent.tool_results"
local toolset = require "std.agent.toolset"

local M = {}

local MAX_DEPTH <const> = 10

--- The scope of a call that belongs to no reply.
---@type panto.CallScope
local DETACHED_SCOPE <const> = {
  cancel_later_calls = function() end,
  is_cancelled = function()
    return false
  end,
}

--- Returns the active tools and those of `agent`, by declared name.
---@param agent panto.Agent
---@return table<string, panto.Tool>
local function index_tools(agent)
  local tools = {}
  for _, tool in ipairs(tables.concat_lists(agent.host.tools(), agent:tools())) do
    tools[tool.name] = tool
  end
  return tools
end

--- Returns the declared name of the tool whose declared name or wire name is `name`, or else `name`.
---@param tools table<string, panto.Tool>
---@param name string
---@return string
local function resolve_name(tools, name)
  for declared_name in pairs(tools[name] and {} or tools) do
    if message.to_wire_name(declared_name) == name then
      return declared_name
    end
  end
  return name
end

--- Publishes `result` with its secrets masked, and sets it as the result of `call`.
---@async
---@param call panto.Call
---@param result panto.ToolResult
local function finish_call(call, result)
  local tool_message = tool_results.create_message(call.block, result, masking.prepare_masker(call.agent, call.input))
  call.result = {
    output = tool_message.content[1].text,
    is_error = tool_message.is_error or false,
    details = tool_message.details,
    images = result.images,
  }
  call:publish()
  call:publish_result(tool_message)
end

---@async
---@param call panto.Call
local function run_call(call)
  call:prepare()
  local result = call.error_message and tool_results.create_error_result(call.error_message) or call:execute()
  async.shield(call.run_result_hooks, call, result)
  async.shield(finish_call, call, result)
end

---@async
---@param ctx panto.Context|panto.ToolContext
---@param name string
---@param input? table
---@return panto.ToolResult
function M.call_tool(ctx, name, input)
  argument_checks.check_type("call_tool", "name", name, "string")
  argument_checks.check_type("call_tool", "input", input, "table?")
  local arguments, encode_error = json.try_encode(input or {})
  if not arguments then
    error("call_tool: `input` cannot be encoded as JSON: " .. encode_error, 2)
  end
  local current_task = async.get_current_task()
  local context = current_task and current_task.context or {}
  local depth = (context.nested_call_depth or 0) + 1
  if depth > MAX_DEPTH then
    error(("call_tool: calls are nested %d deep; hooks and wrappers also run for nested calls"):format(MAX_DEPTH), 2)
  end

  local agent = ctx.agent
  local tools = index_tools(agent)
  local id = "nested_" .. text.generate_random_hex(8)
  local block = { type = "tool_call", id = id, name = resolve_name(tools, name), arguments = arguments }
  local call = tool_call.decode_call(agent, block, tools)
  call.event_fields = { nested = true, parent_id = rawget(ctx, "id") }
  call.offered_tools = rawget(ctx, "offered_tools") or toolset.get_toolset(agent:tools()).by_name
  call.permission_check = async.channel()
  local _ <close> = hooks.pause_timeout()
  local call_context = { agent = agent, nested_call_depth = depth, call_scope = context.call_scope or DETACHED_SCOPE }
  local task = hooks.spawn_with_context(call_context, run_call, call)
  local has_joined, join_error = pcall(hooks.supervise_task, task)
  if not call.result then
    async.shield(finish_call, call, tool_results.create_error_result(tool_results.INTERRUPTED))
  end
  if not has_joined then
    error(join_error, 0)
  end
  task:await()
  return call.result
end

return M
