-- Renders a scripted reply as the events of each wire style.
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local function format_data_event(value)
  return "data: " .. json.encode(value) .. "\n\n"
end

local function format_named_event(kind, fields)
  return "event: " .. kind .. "\n" .. format_data_event(tables.merge(fields, { type = kind }))
end

local function list_deltas(value)
  return type(value) == "string" and { value } or value
end

-- Returns the parts of the reply in order, each with `type` and `deltas`.
local function list_parts(step, request_number)
  local parts = {}
  if step.thinking then
    table.insert(parts, { type = "thinking", deltas = list_deltas(step.thinking), signature = "sig" .. request_number })
  end
  if step.text then
    table.insert(parts, { type = "text", deltas = list_deltas(step.text) })
  end
  for index, call in ipairs(step.calls or {}) do
    local arguments = call.arguments or json.encode(call.input or {})
    local middle = utf8.offset(arguments, (utf8.len(arguments) or 0) // 2 + 1)
    local deltas = { arguments:sub(1, middle - 1), arguments:sub(middle) }
    local id = call.id or ("call_%d_%d"):format(request_number, index)
    parts[#parts + 1] = { type = "call", id = id, name = call.name, deltas = deltas }
  end
  return parts
end

local function render_messages_stream(writer, parts, stop, usage)
  local counts = { input_tokens = usage.input, output_tokens = 1 }
  counts.cache_read_input_tokens = usage.cache_read
  counts.cache_creation_input_tokens = usage.cache_write
  writer.append_event(
    format_named_event("message_start", { message = { role = "assistant", content = json.array(), usage = counts } })
  )
  for part_number, part in ipairs(parts) do
    local index = part_number - 1
    local field = part.type == "call" and "partial_json" or part.type
    local block = part.type == "call" and { type = "tool_use", id = part.id, name = part.name, input = {} }
      or { type = part.type, [field] = "" }
    writer.append_event(format_named_event("content_block_start", { index = index, content_block = block }))
    for _, fragment in ipairs(part.deltas) do
      local delta = { type = part.type == "call" and "input_json_delta" or part.type .. "_delta", [field] = fragment }
      writer.append_delta(format_named_event("content_block_delta", { index = index, delta = delta }))
    end
    if part.signature then
      local delta = { type = "signature_delta", signature = part.signature }
      writer.append_event(format_named_event("content_block_delta", { index = index, delta = delta }))
    end
    writer.append_event(format_named_event("content_block_stop", { index = index }))
  end
  local reason = ({ ["end"] = "end_turn", length = "max_tokens" })[stop] or stop
  writer.append_event(
    format_named_event("message_delta", { delta = { stop_reason = reason }, usage = { output_tokens = usage.output } })
  )
  writer.append_event(format_named_event "message_stop")
end

local function compute_inclusive_counts(usage)
  local details = { cached_tokens = usage.cache_read, cache_write_tokens = usage.cache_write }
  return usage.input + usage.cache_read + usage.cache_write, details
end

local function render_chat_stream(writer, parts, stop, usage)
  local function format_chunk(delta, reason)
    return format_data_event {
      object = "chat.completion.chunk",
      choices = { { index = 0, delta = delta, finish_reason = reason } },
    }
  end
  writer.append_event(format_chunk { role = "assistant" })
  local index = -1
  for _, part in ipairs(parts) do
    if part.type == "call" then
      index = index + 1
      local start = { index = index, id = part.id, type = "function", ["function"] = { name = part.name } }
      writer.append_event(format_chunk { tool_calls = { start } })
    end
    for _, fragment in ipairs(part.deltas) do
      local calls = { { index = index, ["function"] = { arguments = fragment } } }
      local forms =
        { text = { content = fragment }, thinking = { reasoning_content = fragment }, call = { tool_calls = calls } }
      writer.append_delta(format_chunk(forms[part.type]))
    end
  end
  writer.append_event(
    format_chunk({}, ({ ["end"] = "stop", tool_use = "tool_calls", refusal = "content_filter" })[stop] or stop)
  )
  local prompt, details = compute_inclusive_counts(usage)
  local counts = { prompt_tokens = prompt, prompt_tokens_details = details, completion_tokens = usage.output }
  writer.append_event(format_data_event { choices = json.array(), usage = counts })
  writer.append_event "data: [DONE]\n\n"
end

local RESPONSES_DELTAS = { text = "output_text", thinking = "reasoning_summary_text", call = "function_call_arguments" }

local function create_responses_item(part, full_text, id)
  if part.type == "call" then
    return { type = "function_call", id = "fc_" .. id, call_id = part.id, name = part.name, arguments = full_text or "" }
  elseif part.type == "text" then
    local content = json.array { full_text and { type = "output_text", text = full_text } }
    return { type = "message", id = "msg_" .. id, role = "assistant", content = content }
  end
  local summary = json.array { full_text and { type = "summary_text", text = full_text } }
  return { type = "reasoning", id = "rs_" .. id, summary = summary, encrypted_content = full_text and part.signature }
end

local function render_responses_stream(writer, parts, stop, usage, request_number)
  writer.append_event(format_named_event("response.created", { response = { status = "in_progress" } }))
  for part_number, part in ipairs(parts) do
    local index = part_number - 1
    local id = request_number .. "_" .. part_number
    writer.append_event(
      format_named_event(
        "response.output_item.added",
        { output_index = index, item = create_responses_item(part, nil, id) }
      )
    )
    for _, fragment in ipairs(part.deltas) do
      writer.append_delta(
        format_named_event(
          "response." .. RESPONSES_DELTAS[part.type] .. ".delta",
          { output_index = index, delta = fragment }
        )
      )
    end
    local item = create_responses_item(part, table.concat(part.deltas), id)
    writer.append_event(format_named_event("response.output_item.done", { output_index = index, item = item }))
  end
  local reason = ({ length = "max_output_tokens", refusal = "content_filter" })[stop]
  local response =
    { status = reason and "incomplete" or "completed", incomplete_details = reason and { reason = reason } }
  local prompt, details = compute_inclusive_counts(usage)
  response.usage = { input_tokens = prompt, input_tokens_details = details, output_tokens = usage.output }
  writer.append_event(format_named_event("response." .. response.status, { response = response }))
end

local RENDERERS = {
  anthropic_messages = render_messages_stream,
  openai_chat = render_chat_stream,
  openai_responses = render_responses_stream,
}

-- Returns the events, and the index of the last delta event (1 if there is none).
function M.render_events(style, step, request_number)
  local events = {}
  local last_delta_index = 1
  local writer = {}
  function writer.append_event(event)
    events[#events + 1] = event
  end
  function writer.append_delta(event)
    writer.append_event(event)
    last_delta_index = #events
  end
  local usage = tables.merge({ input = 10, cache_read = 0, cache_write = 0, output = 5 }, step.usage)
  local has_calls = step.calls and step.calls[1]
  local stop = step.stop or (has_calls and "tool_use" or "end")
  RENDERERS[style](writer, list_parts(step, request_number), stop, usage, request_number)
  return events, last_delta_index
end

function M.render_error(style, report)
  return style == "openai_chat" and format_data_event { error = report }
    or format_named_event("error", { error = report })
end

return M
