--- The steps of one tool call: decoding, validation, hooks, permissions and execution.
local access_set = require "std.agent.access_set"
local async = require "std.system.async"
local hooks = require "std.agent.hooks"
local json = require "std.json"
local json_schema = require "std.util.json_schema"
local lazy_require = require "std.util.lazy_require"
local masking = require "std.agent.masking"
local message = require "std.services.message"
local permissions = require "std.services.permissions"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tool_results = require "std.agent.tool_results"
local toolset = require "std.agent.toolset"
local tool_wrappers = lazy_require "std.agent.tool_wrappers"
local tracker = lazy_require "std.agent.editing.tracker"

local M = {}

local MAX_FORWARDS <const> = 10

---@class panto.Tool
---@field name string
---@field description? string
---@field schema? table
---@field normalize_input? fun(input: table): table Converts the model's arguments before they are validated.
---@field capabilities? string[]|fun(input: table, ctx: panto.Context): string[]
---@field effects? "read"|"independent" Lets calls run concurrently: they change nothing, or do not affect each other.
---@field handler? async fun(input: table, ctx: panto.ToolContext): any, any
---@field forward? fun(input: table): panto.Tool|string|nil, any Replaces `handler`: returns a tool or its name, and its input.
---@field is_available? fun(agent: panto.Agent, tools: panto.Tool[]): boolean Whether the next request offers the tool.
---@field fallback? boolean Any other tool with the same wire name takes priority.
---@field replaces? string The name of a tool that is not offered while this one is.
---@field grammar? string A Lark grammar. Where the API allows, the model writes the argument `input` as raw text in it.
---@field server_tool? table<string, table> By wire style, the declaration of a tool that the provider runs itself.
---@field view? fun(call: table): table
---@field preview? fun(input: table, ctx: panto.Context): panto.ViewPart[] The body of a permission dialog.

---@class panto.ToolContext: panto.Context
---@field id string The id of the call.
---@field offered_tools table<string, panto.Tool> The tools that the model could call in the same reply, by name.
---@field progress fun(text: string) Shows more live output. Never waits.
---@field cancel_later_calls fun() Cancels the calls that follow this one in its reply.

---@class panto.Call
---@field agent panto.Agent
---@field block panto.Block
---@field tool? panto.Tool
---@field input any
---@field error_message? string Why it cannot run.
---@field access? panto.AccessSet
---@field task? panto.Task
---@field permission_check? panto.Channel Closed once it has been permitted, or has ended.
---@field is_published? boolean Its `tool_call` event has been sent.
---@field is_started? boolean It was permitted, and its `tool_start` hooks have begun.
---@field is_cancelled? boolean The user dismissed the dialog of an earlier call.
---@field offered_tools table<string, panto.Tool>
---@field event_fields? table Added to each of its events.
---@field private wrappers? panto.Hook[] Those that remain, if a wrapper rewrote the input.
---@field private original_id? string The id that front ends know, if a wrapper rewrote the input.
---@field private stop_tracking? fun() Ends the period in which file changes are attributed to this call.
---@field result? panto.ToolResult Set once the result is in the session.
local Call = {}
Call.__index = Call

---@private
---@return string[]? capabilities
---@return string? err
function Call:get_capabilities()
  local capabilities = self.tool.capabilities or {}
  if type(capabilities) ~= "function" then
    return capabilities
  end
  local ok, result = pcall(capabilities, self.input, self.agent:create_context())
  if not ok then
    return nil, tostring(result)
  elseif type(result) ~= "table" then
    return nil, "the tool's `capabilities` function did not return a list"
  end
  return result
end

---@private
---@param input any
function Call:set_input(input)
  local valid_input, err = json_schema.check(self.tool.schema, input)
  self.input = valid_input or self.input
  self.error_message = err and ("Invalid input: %s."):format(err)
end

---@private
---@param tool panto.Tool
---@param input any
function Call:replace_tool(tool, input)
  self.tool = tool
  self.block = tables.merge(self.block, { name = tool.name })
  self:set_input(input)
end

--- Replaces the tool with the one that it forwards to, so that hooks and permissions evaluate that tool.
---@private
function Call:forward_to_tool()
  local ok, tool, input = pcall(self.tool.forward, self.input)
  if ok and type(tool) == "table" then
    self:replace_tool(tool, input)
  elseif ok and type(tool) == "string" then
    local named_tool = toolset.get_toolset(self.agent:tools()).by_name[tool]
    if named_tool then
      self:replace_tool(named_tool, input)
    else
      self.error_message = ("The tool %s forwards to %s, which is not an active tool."):format(self.tool.name, tool)
    end
  else
    self.error_message = tostring(ok and input or tool)
  end
end

--- Returns an event about this call, with `fields` added.
---@private
---@param event_type string
---@param fields? table
---@return panto.Event
function Call:create_event(event_type, fields)
  local event =
    tables.merge(fields, { type = event_type, id = self.block.id, name = self.block.name, input = self.input })
  return tables.merge(event, self.event_fields)
end

--- Sends the `tool_call` event, unless it has been sent.
---@async
function Call:publish()
  if not self.is_published then
    self.is_published = true
    self.agent:publish(self:create_event "tool_call")
  end
end

--- If a hook redirects the call to another tool, every hook runs again for that tool.
---@async
---@private
---@param is_redirected? boolean
function Call:run_call_hooks(is_redirected)
  local original_tool = self.tool
  local event = self:create_event "tool_call"
  self.agent:run_hooks(event, function(ok, response, hook)
    if not ok then
      self.error_message = "Blocked, because " .. response
    elseif type(response) == "table" and response.block then
      self.error_message = hooks.describe_block(hook, response.block)
    elseif type(response) == "table" and type(response.tool) == "table" and not is_redirected then
      self:replace_tool(response.tool, response.input or event.input)
    else
      self:set_input(type(response) == "table" and response.input or event.input)
    end
    event.input = self.input
    return self.error_message ~= nil or self.tool ~= original_tool
  end)
  if self.tool ~= original_tool and not self.error_message then
    self:run_call_hooks(true)
  end
end

--- Validates the input, lets hooks block or rewrite the call, publishes it and computes its access set.
---@async
function Call:prepare()
  if not self.error_message and self.tool.normalize_input and json.is_object(self.input) then
    local ok, result = pcall(self.tool.normalize_input, self.input)
    self.input = ok and result or self.input
    self.error_message = not ok and ("Invalid input: %s."):format(result) or nil
  end
  if not self.error_message then
    self:set_input(self.input)
  end
  for _ = 1, MAX_FORWARDS do
    if not self.error_message and self.tool.forward then
      self:forward_to_tool()
    end
  end
  if not self.error_message and self.tool.forward then
    self.error_message = ("The call was forwarded %d times without reaching a handler."):format(MAX_FORWARDS)
  end
  if not self.error_message then
    self:run_call_hooks()
  end
  self:publish()
  self:compute_access()
end

--- Returns a call of the same tool with the `input` that a wrapper passed on, which runs through `wrappers`.
---@param input table
---@param wrappers panto.Hook[]
---@return panto.Call
function Call:create_rewritten_call(input, wrappers)
  local call = setmetatable({
    agent = self.agent,
    block = tables.merge(self.block, { id = "wrapped_" .. text.generate_random_hex(8) }),
    tool = self.tool,
    offered_tools = self.offered_tools,
    wrappers = wrappers,
    original_id = self.original_id or self.block.id,
    permission_check = async.channel(),
  }, Call)
  call:set_input(input)
  call:compute_access()
  return call
end

---@private
function Call:compute_access()
  if not self.error_message then
    local capabilities, err = self:get_capabilities()
    self.access = capabilities and access_set.new(self.tool, capabilities, self.agent.cwd)
    self.error_message = err
  end
end

--- Evaluates permissions for what the call would access now: an earlier call, or the time that a dialog took, may
--- have changed where a path resolves.
---@async
---@private
---@param ctx panto.ToolContext
---@return any ...
function Call:run_if_permitted(ctx)
  local capabilities
  if self.tool.capabilities then
    local permitted, denial = ctx.permissions:authorize_call(function()
      local err
      capabilities, err = self:get_capabilities()
      return capabilities, err
    end)
    if not permitted then
      return nil, denial
    end
  end
  if self.is_cancelled then
    return nil
  end
  self.is_started = true
  self.permission_check:close()
  if self.agent.host.hooks("tool_start")[1] then
    local fields = { capabilities = capabilities, read_only = self.access:is_read_only() }
    self.agent:notify_hooks(self:create_event("tool_start", fields), "tool_start")
  end
  if self.access.commands[1] and self.access:has_unbounded_writes() then
    self.stop_tracking = tracker.track_changes(ctx, nil, table.concat(self.access.commands, "\n"))
  elseif self.access.write[1] then
    self.stop_tracking = tracker.track_changes(ctx, self.access.write)
  end
  local wrappers = self.wrappers or self.agent.host.hooks("wrap_tool " .. message.to_wire_name(self.tool.name))
  if wrappers[1] then
    return tool_wrappers.run_wrappers(self, ctx, wrappers)
  end
  return self.tool.handler(self.input, ctx)
end

---@async
---@return panto.ToolResult
function Call:execute()
  local id = self.original_id or assert(self.block.id)
  local name = assert(self.block.name)
  local ctx = self.agent:create_context() --[[@as panto.ToolContext]]
  ctx.id = id
  ctx.offered_tools = self.offered_tools
  ctx.cancel_later_calls = assert(async.get_current_task()).context.call_scope.cancel_later_calls
  ctx.permissions = permissions.create_for_agent(
    self.agent,
    { id = id, name = name, input = self.input, view = self.tool.view, preview = self.tool.preview }
  )
  local progress_stream = masking.prepare_masker(self.agent, self.input):create_stream()
  ---@param masked_text string
  local function report_progress(masked_text)
    if masked_text ~= "" and not self.result then
      self.agent:notify_listeners { type = "tool_progress", id = id, name = name, text = masked_text }
    end
  end
  function ctx.progress(output)
    local complete_lines = progress_stream:push(tostring(output))
    report_progress(complete_lines .. progress_stream:flush())
  end

  -- The handler has its own task, because one that loops can only be stopped by cancelling its task.
  local task = hooks.spawn_with_context({}, self.run_if_permitted, self, ctx)
  pcall(hooks.supervise_task, task)
  local ok, value, err = task:join()
  report_progress(progress_stream:finish())
  if ok then
    return tool_results.convert_handler_result(value, err)
  elseif async.is_cancelled(value) then
    return tool_results.create_error_result(tool_results.INTERRUPTED)
  end
  return tool_results.create_error_result("The tool failed: " .. tostring(value))
end

--- Lets `tool_result` hooks patch `result` in place, and then runs the `tool_end` hooks.
---@async
---@param result panto.ToolResult
function Call:run_result_hooks(result)
  local event = self:create_event("tool_result", result)
  event.is_error = result.is_error or false
  self.agent:run_hooks(event, function(ok, response)
    if not ok then
      self.agent:warn(response)
    end
    for field, kind in pairs { output = "string", is_error = "boolean", images = "table", details = "table" } do
      if type(response) == "table" and type(response[field]) == kind then
        event[field] = response[field]
      end
      if type(event[field]) == kind then
        result[field] = event[field]
      end
    end
  end)
  self:run_end_hooks()
end

---@async
function Call:run_end_hooks()
  if self.stop_tracking then
    self.stop_tracking()
  end
  if self.is_started then
    self.agent:notify_hooks(self:create_event "tool_end", "tool_end")
  end
end

--- Adds `result` to the session and publishes it.
---@async
---@param result panto.ToolResult
function Call:record_result(result)
  local tool_message = tool_results.create_message(self.block, result, masking.prepare_masker(self.agent, self.input))
  self.result = result
  self.agent.session:add_message(tool_message)
  self:publish_result(tool_message)
end

---@async
---@param tool_message panto.Message
function Call:publish_result(tool_message)
  self.agent:publish(tables.merge(self.event_fields, {
    type = "tool_result",
    id = tool_message.call_id,
    name = tool_message.name,
    output = tool_message.content[1].text,
    is_error = tool_message.is_error or false,
    details = tool_message.details,
  }))
end

---@param agent panto.Agent
---@param block panto.Block
---@param tools table<string, panto.Tool>
---@return panto.Call
function M.decode_call(agent, block, tools)
  local arguments = block.arguments or ""
  local input, err = json.decode(text.is_blank(arguments) and "{}" or arguments)
  if input == nil or input == json.null then
    input = {}
  end
  local call = setmetatable({ agent = agent, block = block, tool = tools[block.name], input = input }, Call)
  call.offered_tools = tools
  if not call.tool then
    local names = tables.map(tables.list_keys(tools), message.to_wire_name)
    call.error_message = ("There is no tool named %s. The tools are: %s."):format(block.name, table.concat(names, ", "))
  elseif block.cut then
    call.error_message =
      "The reply reached its length limit inside this call, so it did not run. Send it in smaller parts."
  elseif err then
    call.error_message = ("The arguments are not valid JSON (%s), so the call did not run."):format(err)
  end
  return call
end

return M
