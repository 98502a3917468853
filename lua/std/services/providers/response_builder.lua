--- Accumulates a streamed reply in any wire style, and builds its message.
local json = require "std.json"
local text = require "std.util.text"

--- A content block that is still being received.
---@class panto.ReplyPart
---@field type "text"|"thinking"|"tool_call"
---@field chunks string[]
---@field size integer
---@field id? string
---@field name? string The wire name of the tool.
---@field complete_arguments? string Used if no arguments arrive as deltas.
---@field wire? table

---@class panto.ResponseBuilder
---@field size integer
---@field other_event_bytes integer The total size of the events that were not plain deltas.
---@field stop? panto.Stop Nil if the server sent no stop reason.
---@field usage? panto.Usage
---@field cost? number The cost that the server reported.
---@field wire? table
---@field refusal_explanation? string
---@field is_done? boolean The final event has arrived.
---@field is_complete? boolean The reply is complete even if no final event follows.
---@field ends_with_marker? boolean `[DONE]` is the final event.
---@field error? any The error that the server reported in the stream.
---@field malformed_event? string The data of an event that is not JSON.
---@field inline_tools? panto.ToolDeclaration[] The tools that markup in the text may call. Nil if there are none.
---@field on_end? fun() Lets a reader add buffered data after a complete stream, before the last events are emitted.
---@field on_build? fun() Lets a reader add buffered data before the message is built.
---@field private model panto.Model
---@field private declared_names table<string, string>
---@field private parts panto.ReplyPart[]
---@field private pending_part? panto.ReplyPart The part that `pending_deltas` belong to.
---@field private pending_deltas string[] Consecutive deltas, which become one event.
---@field private pending_count integer
---@field private events panto.Event[]
local ResponseBuilder = { SIZE_LIMIT = 64 << 20 }
ResponseBuilder.__index = ResponseBuilder

-- Added to the size for each part, so that a stream of empty parts also reaches the limit.
local PART_OVERHEAD_BYTES <const> = 1024

---@param model panto.Model
---@param declared_names table<string, string> The declared tool names, by wire name.
---@return panto.ResponseBuilder
function ResponseBuilder.new(model, declared_names)
  return setmetatable({
    model = model,
    declared_names = declared_names,
    size = 0,
    other_event_bytes = 0,
    parts = {},
    pending_deltas = {},
    pending_count = 0,
    events = {},
  }, ResponseBuilder)
end

--- Returns `value` if it is a non-empty string, and otherwise nil.
---@param value any
---@return string?
function ResponseBuilder.get_nonempty_string(value)
  if type(value) == "string" and value ~= "" then
    return value
  end
  return nil
end

--- Returns `value` as a non-negative integer, or nil if it is not an integer.
---@param value any
---@return integer?
function ResponseBuilder.parse_token_count(value)
  local count = type(value) == "number" and math.tointeger(value)
  return count and math.max(count, 0) or nil
end

local get_nonempty_string = ResponseBuilder.get_nonempty_string
local parse_token_count = ResponseBuilder.parse_token_count

---@param part_type "text"|"thinking"|"tool_call"
---@return panto.ReplyPart
function ResponseBuilder:add_part(part_type)
  local part = { type = part_type, chunks = {}, size = 0 }
  self.parts[#self.parts + 1] = part
  self.size = self.size + PART_OVERHEAD_BYTES
  return part
end

--- Returns the last part if it has `part_type`, and otherwise adds one.
---@param part_type "text"|"thinking"
---@return panto.ReplyPart
function ResponseBuilder:ensure_last_part(part_type)
  local part = self.parts[#self.parts]
  if part and part.type == part_type then
    return part
  end
  return self:add_part(part_type)
end

--- Turns the text received so far into reasoning.
function ResponseBuilder:convert_text_to_thinking()
  for _, part in ipairs(self.parts) do
    if part.type == "text" then
      part.type = "thinking"
    end
  end
end

---@private
---@param part panto.ReplyPart
---@return string
function ResponseBuilder:get_declared_name(part)
  return self.declared_names[part.name] or get_nonempty_string(part.name) or ""
end

--- Appends the pending deltas to their part, and queues one event for them.
---@private
function ResponseBuilder:commit_deltas()
  local part = self.pending_part
  if not part then
    return
  end
  local chunk = table.concat(self.pending_deltas, "", 1, self.pending_count)
  self.pending_part = nil
  self.pending_count = 0
  self.size = self.size + #chunk
  part.chunks[#part.chunks + 1] = chunk
  part.size = part.size + #chunk
  if part.type == "tool_call" then
    self.events[#self.events + 1] = { type = "tool_call_delta", name = self:get_declared_name(part), size = part.size }
  else
    self.events[#self.events + 1] = { type = part.type .. "_delta", text = chunk }
  end
end

--- Appends `delta` to the text or arguments of `part`. Ignores any value other than a non-empty string.
---@param part panto.ReplyPart
---@param delta any
function ResponseBuilder:append_delta(part, delta)
  if delta == "" or type(delta) ~= "string" then
    return
  elseif part ~= self.pending_part then
    self:commit_deltas()
    self.pending_part = part
  end
  local count = self.pending_count + 1
  self.pending_deltas[count] = delta
  self.pending_count = count
end

--- Replaces the content of `part` with `full_text`, and queues an event for any suffix that did not arrive as deltas.
---@param part panto.ReplyPart
---@param full_text any Ignored unless it is a non-empty string.
function ResponseBuilder:finalize_part(part, full_text)
  if not get_nonempty_string(full_text) then
    return
  end
  self:commit_deltas()
  local streamed_text = table.concat(part.chunks)
  if text.starts_with(full_text, streamed_text) then
    part.chunks = { streamed_text }
    self:append_delta(part, full_text:sub(#streamed_text + 1))
  else
    part.chunks = { full_text }
  end
end

--- Sets the usage from token counts in which `prompt` includes `cache_read` and `cache_write`.
---@param prompt any
---@param cache_read any
---@param cache_write any
---@param output any
function ResponseBuilder:set_inclusive_usage(prompt, cache_read, cache_write, output)
  local usage = {
    cache_read = parse_token_count(cache_read) or 0,
    cache_write = parse_token_count(cache_write) or 0,
    output = parse_token_count(output) or 0,
  }
  usage.input = math.max((parse_token_count(prompt) or 0) - usage.cache_read - usage.cache_write, 0)
  self.usage = usage
end

--- Ends the stream with an error that the server reported.
---@param report any
function ResponseBuilder:set_error(report)
  self.is_done = true
  self.error = report
end

--- Emits the events that were queued since the last call.
---@param emit panto.Emit
function ResponseBuilder:flush_events(emit)
  self:commit_deltas()
  local events = self.events
  self.events = {}
  for _, event in ipairs(events) do
    emit(event)
  end
end

---@private
---@param part panto.ReplyPart
---@param stop? panto.Stop
---@param used_ids table<string, true> The call's id is added to it.
---@return panto.Block
function ResponseBuilder:build_call_block(part, stop, used_ids)
  local arguments = part.complete_arguments or ""
  if part.chunks[1] then
    arguments = table.concat(part.chunks)
  end
  local id = get_nonempty_string(part.id)
  if not id or used_ids[id] then
    id = "call_" .. text.generate_random_hex(24)
  end
  used_ids[id] = true
  local block = { type = "tool_call", id = id, name = self:get_declared_name(part), arguments = arguments }
  block.wire = part.wire
  local has_normal_stop = stop == "end" or stop == "tool_use"
  if text.is_blank(arguments) or arguments == "null" then
    if stop and not has_normal_stop and part == self.parts[#self.parts] then
      block.cut = true
    else
      block.arguments = "{}"
    end
  elseif not has_normal_stop and json.decode(arguments) == nil then
    block.cut = true
  end
  return block
end

---@param stop? panto.Stop Overrides the server's stop reason.
---@return panto.Message
function ResponseBuilder:build_message(stop)
  if self.on_build then
    self.on_build()
  end
  self:commit_deltas()
  stop = stop or self.stop
  local content = json.array()
  local used_ids = {}
  for _, part in ipairs(self.parts) do
    if part.type == "tool_call" then
      -- A safety filter may stop a reply after the call that triggered it, so a refused reply has no calls.
      if stop ~= "refusal" then
        content[#content + 1] = self:build_call_block(part, stop, used_ids)
      end
    elseif part.chunks[1] or (part.type == "thinking" and part.wire) then
      content[#content + 1] = { type = part.type, text = table.concat(part.chunks), wire = part.wire }
    end
  end
  -- Some servers report "stop" after calls, or "tool_calls" without any.
  if not stop or stop == "end" or stop == "tool_use" then
    stop = next(used_ids) and "tool_use" or "end"
  end
  return {
    role = "assistant",
    content = content,
    stop = stop,
    usage = self.usage,
    cost = self.cost,
    provider = self.model.provider.name,
    model = self.model.id,
    style = self.model.style,
    wire = self.wire,
    error = self.refusal_explanation,
  }
end

--- Returns the content received before a failure or a cancellation, or nil if there is none. The usage is emitted as
--- a `spend` event, because it is billed even if a retry replaces the message.
---@param emit panto.Emit
---@param failure? panto.ProviderFailure Nil after a cancellation.
---@return panto.Message?
function ResponseBuilder:build_partial_message(emit, failure)
  if self.usage then
    emit { type = "spend", usage = self.usage, cost = self.cost }
  end
  local message = self:build_message(failure and "error" or "aborted")
  message.error = failure and failure.message
  message.usage = nil
  message.cost = nil
  return message.content[1] and message or nil
end

return ResponseBuilder
