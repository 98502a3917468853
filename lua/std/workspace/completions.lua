--- `panto.request_completion`: one model request outside any conversation.
local argument_checks = require "std.util.argument_checks"
local hooks = require "std.agent.hooks"
local json = require "std.json"
local masking = require "std.agent.masking"
local message = require "std.services.message"
local model_requests = require "std.agent.model_requests"
local script_api = require "std.workspace.script_api"
local tables = require "std.util.tables"
local toolset = require "std.agent.toolset"

local M = {}

---@class panto.CompletionOptions
---@field prompt? string|panto.Block[] Either this or `messages` is required.
---@field messages? { role: string, content: string|panto.Block[] }[]
---@field model? string The default is the calling agent's model, or else the configured one.
---@field reasoning? string
---@field system? string|string[] The default is no system prompt.
---@field tools? ({ name: string, description: string?, schema: table? }|string)[] Offered to the model, but never run.
---@field max_tokens? integer
---@field temperature? number

---@class panto.Completion
---@field text string
---@field tool_calls { id: string, name: string, input: any }[]
---@field message panto.Message The reply, which can be appended to `messages`.
---@field stop panto.Stop "length" if the reply reached `max_tokens`.
---@field usage? panto.Usage
---@field cost? number

local OPTION_TYPES <const> = {
  prompt = "string|table?",
  messages = "table?",
  model = "string?",
  reasoning = "string?",
  system = "string|table?",
  tools = "table?",
  max_tokens = "integer?",
  temperature = "number?",
}
local ROLES <const> = { user = true, assistant = true, tool = true }

---@param options panto.CompletionOptions
---@return string? err
function M.find_option_error(options)
  local err = argument_checks.find_fields_error("options", options, OPTION_TYPES)
  if err then
    return err
  elseif (options.prompt == nil) == (options.messages == nil) then
    return "`options` must have either `prompt` or `messages`"
  end
  for index, item in ipairs(options.messages or {}) do
    local content_type = type(item) == "table" and ROLES[item.role] and type(item.content)
    if content_type ~= "string" and content_type ~= "table" then
      return ("`options.messages[%d]` must have a `role` of user, assistant or tool, and `content`"):format(index)
    end
  end
  return nil
end

--- Completes a declaration to a tool table, which requires a handler.
---@param tool table|string
---@return table|string
local function complete_tool(tool)
  return type(tool) == "table" and tables.merge({ handler = error }, tool) or tool
end

--- Returns the messages of the request, with the secrets of all but the model's own masked.
---@param agent panto.Agent
---@param options panto.CompletionOptions
---@return panto.Message[]
local function build_messages(agent, options)
  return tables.map(options.messages or { { role = "user", content = options.prompt } }, function(item)
    local blocks = message.to_blocks(item.content)
    if item.role ~= "assistant" then
      blocks = masking.redact_prompt_blocks(agent, blocks)
    end
    return tables.merge(item, { content = blocks })
  end)
end

--- Creates the agent that the request is charged to, which has the limits of the caller's agent.
---@async
---@param options panto.CompletionOptions
---@return panto.Agent? agent
---@return string? err
function M.create_agent(options)
  return script_api.create_agent {
    model = options.model,
    reasoning = options.reasoning,
    system = options.system or {},
    tools = tables.map(options.tools or {}, complete_tool),
    max_tokens = options.max_tokens,
    temperature = options.temperature,
    extensions = false,
  }
end

---@async
---@param agent panto.Agent The result of `create_agent`.
---@param options panto.CompletionOptions
---@return panto.Completion? completion
---@return string? err
function M.request_completion(agent, options)
  local request = {
    system = agent.system,
    messages = build_messages(agent, options),
    tools = toolset.get_toolset(agent:tools()).declarations,
    cache = {},
    temperature = agent.temperature,
    max_output_tokens = agent.max_tokens,
  }
  local _ <close> = hooks.pause_timeout()
  local ok, reply, failure = pcall(model_requests.send_request, agent, request, false, {})
  if not ok and type(reply) ~= "string" then
    error(reply, 0) -- A cancellation.
  elseif not ok then
    return nil, tostring(reply)
  elseif not reply then
    return nil, assert(failure).message
  end
  local tool_calls = tables.map(message.select(reply, "tool_call"), function(block)
    return { id = block.id, name = block.name, input = json.decode(block.arguments or "") or {} }
  end)
  return {
    text = message.text(reply),
    tool_calls = tool_calls,
    message = reply,
    stop = reply.stop,
    usage = reply.usage,
    cost = reply.cost,
  }
end

return M
