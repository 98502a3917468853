--- Adapts an extension's protocol to the interface of a network provider.
local ResponseBuilder = require "std.services.providers.response_builder"
local async = require "std.system.async"
local json = require "std.json"
local message = require "std.services.message"
local output_limit = require "std.services.providers.output_limit"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local REASONING_PARAMETERS <const> = { "reasoning", "reasoning_level", "thinking", "effort", "thinking_budget_tokens" }
local PART_TYPE_BY_EVENT <const> = { text_delta = "text", thinking_delta = "thinking" }

---@class panto.ProtocolRequest
---@field model string The wire model.
---@field provider string
---@field session_id string
---@field system string[]
---@field messages panto.Message[] Excludes unfinished replies. Treat them as read-only.
---@field tools { name: string, description: string, schema: table }[] Under their declared names.
---@field max_tokens? integer
---@field temperature? number
---@field reasoning? string
---@field reasoning_level? string
---@field thinking? string
---@field effort? string
---@field thinking_budget_tokens? integer

---@param request panto.Request
---@return panto.ProtocolRequest
local function build_protocol_request(request)
  local model = request.model
  local protocol_request = {
    model = model.id,
    provider = model.provider.name,
    session_id = request.session_id,
    system = tables.extend(json.array(), request.system),
    max_tokens = output_limit.fit_limit(request, model.max_tokens),
    temperature = request.temperature,
  }
  protocol_request.messages = json.array(tables.filter(request.messages, function(request_message)
    return not message.is_partial(request_message)
  end))
  protocol_request.tools = json.array(tables.map(request.tools, function(tool)
    return { name = tool.name, description = tool.description, schema = json.decode(tool.schema_json) }
  end))
  for _, parameter in ipairs(REASONING_PARAMETERS) do
    protocol_request[parameter] = model[parameter]
  end
  return protocol_request
end

---@param builder panto.ResponseBuilder
---@param event table
---@return string? err
local function read_tool_call(builder, event)
  local usage_error = "a tool_call needs a name and an input that can be encoded as JSON"
  local arguments = event.input
  if type(arguments) ~= "string" then
    local encoded_arguments, err = json.try_encode(arguments or {})
    if not encoded_arguments then
      return usage_error .. ": " .. err
    end
    arguments = encoded_arguments
  end
  if not ResponseBuilder.get_nonempty_string(event.name) then
    return usage_error
  end
  local part = builder:add_part "tool_call"
  part.id = event.id
  part.name = event.name
  part.complete_arguments = arguments
  return nil
end

--- Adds `event` to the reply. Events of unknown types are ignored, as they are in a server's stream.
---@param builder panto.ResponseBuilder
---@param event any
---@return string? err
local function read_event(builder, event)
  if type(event) ~= "table" then
    return "emit needs an event table"
  elseif PART_TYPE_BY_EVENT[event.type] then
    if type(event.text) ~= "string" then
      return ("a %s needs a string as its text"):format(event.type)
    end
    builder:append_delta(builder:ensure_last_part(PART_TYPE_BY_EVENT[event.type]), event.text)
  elseif event.type == "tool_call" then
    return read_tool_call(builder, event)
  elseif event.type == "usage" then
    local usage = {}
    for _, kind in ipairs(message.USAGE_KINDS) do
      usage[kind] = ResponseBuilder.parse_token_count(event[kind]) or 0
    end
    builder.usage = usage
  end
  return nil
end

---@param protocol panto.Protocol
---@param err any
---@return panto.ProviderFailure
local function create_failure(protocol, err)
  local details = type(err) == "table" and err or {}
  local error_message = secrets.redact(tostring(details.message or err or "it failed"))
  local failure = { message = text.inert(("%s: %s"):format(protocol.name, error_message)) }
  if details.overflow then
    failure.overflow = true
  end
  return failure
end

--- Runs `protocol.stream`, and returns its failure if it fails. A cancellation propagates.
---@async
---@param protocol panto.Protocol
---@param request panto.Request
---@param emit_event fun(event: any)
---@return panto.ProviderFailure?
local function run_stream(protocol, request, emit_event)
  local ok, result, err = pcall(protocol.stream, build_protocol_request(request), emit_event)
  if not ok and async.is_cancelled(result) then
    error(result, 0)
  elseif not ok then
    return create_failure(protocol, result)
  elseif result == false or (result == nil and err ~= nil) then
    return create_failure(protocol, err)
  end
  return nil
end

--- Returns a function that requests replies from `protocol`. Its `stream` receives a `panto.ProtocolRequest`, and
--- fails by raising, or by returning nil and either a string or `{ message, overflow }`.
---@param protocol panto.Protocol
---@return panto.Complete
function M.wrap_protocol(protocol)
  ---@async
  return function(request, emit, partial)
    local declared_names = {}
    for _, tool in ipairs(request.tools) do
      declared_names[message.to_wire_name(tool.name)] = tool.name
    end
    local builder = ResponseBuilder.new(request.model, declared_names)
    local has_returned = false
    local failure
    local _ <close> = async.defer(function()
      has_returned = true
      if builder.is_done then
        partial.message = nil
      else
        partial.message = builder:build_partial_message(emit, failure)
      end
    end)

    local function emit_event(event)
      if has_returned then
        error("emit was called after stream returned", 2)
      end
      local err = read_event(builder, event)
      if err then
        error(err, 2)
      end
      builder:flush_events(emit)
      if builder.size > ResponseBuilder.SIZE_LIMIT then
        error("the reply is over the limit of " .. text.format_byte_size(ResponseBuilder.SIZE_LIMIT), 0)
      end
    end
    failure = run_stream(protocol, request, emit_event)
    if failure then
      return nil, failure
    end
    builder.is_done = true
    return builder:build_message "end"
  end
end

return M
