--- Reads the chunks of OpenAI's Chat Completions API and of compatible servers.
local ResponseBuilder = require "std.services.providers.response_builder"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local stop_reasons = require "std.services.providers.stop_reasons"
local MarkupSplitter = lazy_require "std.services.providers.openai_chat.markup_splitter"
local reasoning_reader = lazy_require "std.services.providers.openai_chat.reasoning_reader"

local M = {}

local get_nonempty_string = ResponseBuilder.get_nonempty_string
local parse_token_count = ResponseBuilder.parse_token_count

local TEXT_FIELDS <const> = { content = true, reasoning_content = true, reasoning = true, reasoning_text = true }

---@class panto.ChatStream
---@field builder panto.ResponseBuilder
---@field calls table<integer|string, panto.ReplyPart> By index or id.
---@field last_call? panto.ReplyPart
---@field details { fields: table, texts: string[] }[] The entries of `reasoning_details`.
---@field is_refusal? boolean
---@field splitter? panto.MarkupSplitter Created by the first text that may contain markup.
---@field has_text? boolean Before that, the text had a character other than whitespace.
---@field last_text? string The last delta before that.

---@param builder panto.ResponseBuilder
---@param usage table
local function read_usage(builder, usage)
  local details = usage.prompt_tokens_details or {}
  local prompt_tokens = parse_token_count(usage.prompt_tokens)
  local total_tokens = parse_token_count(usage.total_tokens)
  local output_tokens = parse_token_count(usage.completion_tokens) or 0
  if prompt_tokens and total_tokens then
    -- Some servers count reasoning tokens only in the total.
    output_tokens = math.max(output_tokens, total_tokens - prompt_tokens)
  end
  local cache_read = details.cached_tokens or usage.prompt_cache_hit_tokens or usage.cached_tokens
  builder:set_inclusive_usage(prompt_tokens, cache_read, details.cache_write_tokens, output_tokens)
  -- With the user's own upstream key, the cost that a router reports is only its fee.
  local has_full_cost = type(usage.cost) == "number" and not usage.is_byok
  builder.cost = has_full_cost and usage.cost or nil
end

---@param builder panto.ResponseBuilder
---@param delta any
local function append_text(builder, delta)
  if get_nonempty_string(delta) then
    builder:append_delta(builder:ensure_last_part "text", delta)
  end
end

---@param stream panto.ChatStream
---@param content string
local function read_content(stream, content)
  if not stream.splitter and content:find "[<[{`~]" then
    local is_line_start = (stream.last_text or "\n"):sub(-1) == "\n"
    stream.splitter = MarkupSplitter.new(stream.builder, stream.has_text == true, is_line_start)
  end
  if stream.splitter then
    stream.splitter:append_content(content)
    return
  end
  stream.has_text = stream.has_text or content:find "%S" ~= nil
  stream.last_text = content
  stream.builder:append_delta(stream.builder:ensure_last_part "text", content)
end

---@param builder panto.ResponseBuilder
---@param content_parts table[]
local function read_content_parts(builder, content_parts)
  for _, content_part in ipairs(content_parts) do
    append_text(builder, content_part.text)
    if type(content_part.thinking) == "table" then
      for _, thinking_part in ipairs(content_part.thinking) do
        reasoning_reader.append_thinking(builder, "content", thinking_part.text)
      end
    else
      reasoning_reader.append_thinking(builder, "content", content_part.thinking)
    end
  end
end

---@param stream panto.ChatStream
---@param fragment table
local function read_call(stream, fragment)
  local call = fragment["function"] or {}
  local id = get_nonempty_string(fragment.id)
  local name = get_nonempty_string(call.name)
  local key = fragment.index or id
  local part = stream.calls[key]
  if not (part or fragment.index or name) then
    part = stream.last_call
  end
  -- Some servers use the same index for every call.
  local has_different_id = part and part.id and id and part.id ~= id
  if not part or (name and has_different_id) then
    part = stream.builder:add_part "tool_call"
    if key then
      stream.calls[key] = part
    end
  end
  stream.last_call = part
  part.id = part.id or id
  part.name = part.name or name
  if fragment.extra_content then
    part.wire = { extra_content = fragment.extra_content }
  end
  local arguments = call.arguments
  stream.builder:append_delta(part, type(arguments) == "table" and json.encode(arguments) or arguments)
end

---@param stream panto.ChatStream
---@param delta table
local function read_delta(stream, delta)
  local builder = stream.builder
  local has_reasoning_text = delta.reasoning_content or delta.reasoning or delta.reasoning_text
  if has_reasoning_text or delta.reasoning_details or delta.reasoning_opaque then
    reasoning_reader.read_reasoning(stream, delta)
  end
  local content = delta.content
  if type(content) == "table" then
    read_content_parts(builder, content)
  elseif get_nonempty_string(content) then
    read_content(stream, content)
  end
  if delta.refusal and delta.refusal ~= "" then
    stream.is_refusal = true
    builder.stop = "refusal"
    append_text(builder, delta.refusal)
  end
  if delta.tool_calls then
    if stream.splitter and delta.tool_calls[1] then
      stream.splitter:flush_content(false)
    end
    for _, fragment in ipairs(delta.tool_calls) do
      read_call(stream, fragment)
    end
  end
end

--- Returns the name of the field that holds the text of `delta`, or nil if `delta` also has other content.
---@param delta table
---@return string?
local function find_sole_text_field(delta)
  local text_field
  for field, value in pairs(delta) do
    if field ~= "role" and value ~= "" then
      if text_field or not TEXT_FIELDS[field] or type(value) ~= "string" then
        return nil
      end
      text_field = field
    end
  end
  return text_field
end

---@param stream panto.ChatStream
---@param choice table
local function read_finish_reason(stream, choice)
  local builder = stream.builder
  local reason = choice.finish_reason
  if reason == "error" or reason == "insufficient_system_resource" then
    builder:set_error(
      choice.error or { code = reason, type = "server_error", message = "the server aborted the reply" }
    )
    return
  end
  -- Usage or an error may still follow, and `[DONE]` is optional.
  builder.is_complete = true
  if stream.is_refusal then
    reason = "refusal"
  elseif stop_reasons.is_incomplete(choice.native_finish_reason) then
    reason = choice.native_finish_reason
  end
  -- Some servers send "stop" in a last chunk, after the real reason.
  if builder.stop ~= "length" and builder.stop ~= "refusal" then
    stop_reasons.apply_reason(builder, reason)
  end
end

---@param builder panto.ResponseBuilder
---@return panto.StreamReader
function M.create_reader(builder)
  local stream = { builder = builder, calls = {}, details = {} }
  builder.ends_with_marker = true
  function builder.on_end()
    if stream.splitter then
      stream.splitter:flush_content(not stream.last_call and builder.stop ~= "length" and builder.stop ~= "refusal")
    end
  end
  function builder.on_build()
    if stream.splitter then
      stream.splitter:flush_content(false)
    end
    if stream.details[1] then
      reasoning_reader.store_details(stream)
    end
  end
  return function(event)
    local choice = event.choices and event.choices[1]
    local usage = event.usage or (choice and choice.usage)
    if not usage and event.x_groq then
      usage = event.x_groq.usage
    end
    if usage then
      read_usage(builder, usage)
    end
    local delta = choice and choice.delta
    if delta then
      read_delta(stream, delta)
    end
    local finish_reason = choice and choice.finish_reason
    if event.error or event.object == "error" then
      builder:set_error(event)
    elseif finish_reason and finish_reason ~= "" then
      read_finish_reason(stream, choice)
    elseif delta then
      return find_sole_text_field(delta)
    end
  end
end

return M
