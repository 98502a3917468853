--- Reads the events of Anthropic's Messages API.
local ResponseBuilder = require "std.services.providers.response_builder"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local stop_reasons = require "std.services.providers.stop_reasons"
local server_tools = lazy_require "std.services.providers.anthropic_messages.server_tools"

local M = {}

local get_nonempty_string = ResponseBuilder.get_nonempty_string

local FIELD_BY_DELTA_TYPE <const> =
  { text_delta = "text", thinking_delta = "thinking", input_json_delta = "partial_json" }
local FIELD_BY_USAGE_KIND <const> = {
  input = "input_tokens",
  cache_read = "cache_read_input_tokens",
  cache_write = "cache_creation_input_tokens",
  output = "output_tokens",
}

--- Updates the usage. The counts are cumulative, so each replaces the previous one.
---@param builder panto.ResponseBuilder
---@param counts? table
local function read_usage(builder, counts)
  if not counts then
    return
  end
  local usage = builder.usage or {}
  for kind, field in pairs(FIELD_BY_USAGE_KIND) do
    usage[kind] = ResponseBuilder.parse_token_count(counts[field]) or usage[kind] or 0
  end
  builder.usage = usage
end

---@param block table
---@return boolean
local function is_search_block(block)
  return block.type == "web_search_tool_result" or (block.type == "server_tool_use" and block.name == "web_search")
end

--- Adds a part for `block`. Returns nil for an unknown block type.
---@param builder panto.ResponseBuilder
---@param block table
---@return panto.ReplyPart?
local function start_block(builder, block)
  local part
  if block.type == "text" or block.type == "thinking" then
    part = builder:add_part(block.type)
    if get_nonempty_string(block.signature) then
      part.wire = { signature = block.signature }
    end
    builder:append_delta(part, block[block.type])
  elseif block.type == "redacted_thinking" then
    part = builder:add_part "thinking"
    part.wire = { redacted = block.data }
  elseif block.type == "tool_use" then
    part = builder:add_part "tool_call"
    part.id = block.id
    part.name = block.name
    -- Some gateways send the complete input here, and no deltas.
    if json.is_object(block.input) and next(block.input) then
      part.complete_arguments = json.encode(block.input)
    end
  end
  return part
end

---@param builder panto.ResponseBuilder
---@param delta table
local function read_stop_reason(builder, delta)
  if delta.stop_reason == "schema_enforcement_failed" then
    builder:set_error { type = "api_error", message = "the model's reply did not fit the schema" }
  elseif get_nonempty_string(delta.stop_reason) then
    stop_reasons.apply_reason(builder, delta.stop_reason)
    builder.refusal_explanation = delta.stop_details and get_nonempty_string(delta.stop_details.explanation)
  end
end

---@param builder panto.ResponseBuilder
---@return panto.StreamReader
function M.create_reader(builder)
  ---@type table<integer, panto.ReplyPart?>
  local parts = {}
  local server_reader ---@type panto.ServerToolReader?
  return function(event)
    local event_type = event.type
    if event_type == "content_block_delta" then
      local part = parts[event.index]
      local delta = event.delta
      local field = FIELD_BY_DELTA_TYPE[delta.type]
      if server_reader and server_reader:read_delta(delta) then
        return nil
      elseif part and field then
        builder:append_delta(part, delta[field])
        return field
      elseif part and get_nonempty_string(delta.signature) then
        part.wire = { signature = delta.signature }
      end
    elseif event_type == "content_block_start" then
      local block = event.content_block
      if not server_reader and is_search_block(block) then
        server_reader = server_tools.create_reader(builder)
      end
      parts[event.index] = server_reader and server_reader:start_block(block) or start_block(builder, block)
    elseif event_type == "content_block_stop" and server_reader then
      server_reader:finish_block()
    elseif event_type == "message_start" then
      read_usage(builder, event.message and event.message.usage)
    elseif event_type == "message_delta" then
      read_usage(builder, event.usage)
      read_stop_reason(builder, event.delta or {})
    elseif event_type == "message_stop" then
      builder.is_done = true
    elseif event_type == "error" or event.error then
      builder:set_error(event)
    end
  end
end

return M
