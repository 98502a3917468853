--- Reads the events of OpenAI's Responses API.
local ResponseBuilder = require "std.services.providers.response_builder"
local json = require "std.json"
local stop_reasons = require "std.services.providers.stop_reasons"
local tables = require "std.util.tables"

local M = {}

local get_nonempty_string = ResponseBuilder.get_nonempty_string

local PART_TYPE_BY_DELTA <const> = {
  ["response.output_text.delta"] = "text",
  ["response.refusal.delta"] = "text",
  ["response.reasoning_summary_text.delta"] = "thinking",
  ["response.reasoning_text.delta"] = "thinking",
  ["response.function_call_arguments.delta"] = "tool_call",
  ["response.custom_tool_call_input.delta"] = "tool_call",
}
local PART_TYPE_BY_ITEM <const> = {
  message = "text",
  reasoning = "thinking",
  function_call = "tool_call",
  custom_tool_call = "tool_call",
  web_search_call = "thinking",
}
local FINAL_EVENTS <const> =
  tables.to_set { "response.completed", "response.incomplete", "response.failed", "response.done" }
local UNEXPLAINED_FAILURE <const> = { code = "server_error", message = "the response failed, and no reason was given" }

---@class panto.ResponsesStream
---@field builder panto.ResponseBuilder
---@field parts table<integer|string, panto.ReplyPart> By item index or item id.
---@field open_items table<string, { part: panto.ReplyPart, has_index: boolean }?> The unfinished item of each type.
---@field finished_count integer
---@field is_refusal? boolean
---@field is_truncated? boolean The last finished item has the status `incomplete`.

--- Returns the part that an event belongs to. `key` is the item's index, because Copilot changes the id in each event,
--- or its id if the server sends no index. An event with an unknown key continues the open item of its type.
---@param stream panto.ResponsesStream
---@param key integer|string|nil
---@param part_type "text"|"thinking"|"tool_call"
---@param is_new_item? boolean The event starts the item.
---@return panto.ReplyPart
local function resolve_part(stream, key, part_type, is_new_item)
  local part = stream.parts[key]
  if part and part.type == part_type and not is_new_item then
    return part
  end
  local has_index = type(key) == "number"
  local open_item = stream.open_items[part_type]
  if is_new_item or not open_item or (open_item.has_index and has_index) then
    open_item = { part = stream.builder:add_part(part_type), has_index = has_index }
    stream.open_items[part_type] = open_item
  end
  if key then
    stream.parts[key] = open_item.part
  end
  return open_item.part
end

---@param content_parts? table[]
---@return string?
local function join_content_text(content_parts)
  local texts = tables.map(content_parts or {}, function(content_part)
    return content_part.text or content_part.refusal
  end)
  return get_nonempty_string(table.concat(texts))
end

--- Returns the text of a message, followed by the URLs of the `url_citation` annotations that it does not contain.
---@param content_parts table[]
---@return string?
local function join_cited_text(content_parts)
  local message_text = join_content_text(content_parts)
  if not message_text then
    return nil
  end
  local urls = {}
  local is_listed = {}
  for _, content_part in ipairs(content_parts) do
    for _, annotation in ipairs(content_part.annotations or {}) do
      local url = annotation.type == "url_citation" and get_nonempty_string(annotation.url)
      if url and not is_listed[url] and not message_text:find(url, 1, true) then
        is_listed[url] = true
        table.insert(urls, url)
      end
    end
  end
  if not urls[1] then
    return message_text
  end
  return ("%s (%s)"):format(message_text, table.concat(urls, ", "))
end

--- Returns the queries or the URL of a `web_search_call` item's `action`. The API has deprecated `query`.
---@param action table
---@return string
local function describe_search_action(action)
  if json.is_array(action.queries) and action.queries[1] then
    return table.concat(action.queries, "; ")
  end
  return action.query or action.url or ""
end

---@param stream panto.ResponsesStream
---@param index? integer
---@param item table
---@param is_finished boolean The content of a finished item replaces its deltas.
local function read_item(stream, index, item, is_finished)
  local part_type = PART_TYPE_BY_ITEM[item.type]
  if not part_type then
    return
  end
  local builder = stream.builder
  local part = resolve_part(stream, index or item.id or item.call_id, part_type, not is_finished)
  part.id = get_nonempty_string(item.call_id) or part.id
  part.name = get_nonempty_string(item.name) or part.name
  if not is_finished then
    return
  elseif item.type == "web_search_call" then
    -- It is stored as reasoning, so that only the model that generated it receives it again.
    part.wire = { item = item }
    builder:finalize_part(part, ("Searching the web: %s\n"):format(describe_search_action(item.action or {})))
  elseif part_type == "thinking" then
    part.wire = { item = item }
    builder:finalize_part(part, join_content_text(item.summary) or join_content_text(item.content))
  elseif part_type == "text" then
    part.wire = { id = get_nonempty_string(item.id), phase = item.phase }
    builder:finalize_part(part, join_cited_text(item.content or {}))
    for _, content_part in ipairs(item.content or {}) do
      if content_part.type == "refusal" then
        stream.is_refusal = true
      end
    end
  elseif item.type == "custom_tool_call" then
    part.wire = { id = get_nonempty_string(item.id), is_custom = true }
    -- Raw text is stored as JSON arguments, which every style accepts. Text that stays raw marks the call as truncated.
    if item.status ~= "incomplete" then
      builder:finalize_part(part, json.encode { input = item.input })
    end
  else
    part.wire = { id = get_nonempty_string(item.id), status = item.status }
    builder:finalize_part(part, item.arguments)
  end
  stream.is_truncated = item.status == "incomplete"
  stream.finished_count = stream.finished_count + 1
  stream.open_items[part_type] = nil
end

---@param stream panto.ResponsesStream
---@param event_type string
---@param response table
local function read_final_event(stream, event_type, response)
  local builder = stream.builder
  if stream.finished_count == 0 then
    for index, item in ipairs(response.output or {}) do
      local output_index = stream.parts[item.id] == nil and index - 1 or nil
      read_item(stream, output_index, item, true)
    end
  end
  local usage = response.usage
  if usage then
    local details = usage.input_tokens_details or {}
    builder:set_inclusive_usage(
      usage.input_tokens,
      details.cached_tokens,
      details.cache_write_tokens,
      usage.output_tokens
    )
  end
  if event_type == "response.failed" or response.status == "failed" then
    builder:set_error(response.error or UNEXPLAINED_FAILURE)
  elseif event_type == "response.incomplete" or response.status == "incomplete" then
    local details = response.incomplete_details or {}
    stop_reasons.apply_reason(builder, details.reason or "length")
  elseif stream.is_refusal then
    builder.stop = "refusal"
  elseif stream.is_truncated then
    builder.stop = "length"
  elseif response.end_turn == false then
    builder.stop = "pause"
  else
    stop_reasons.apply_reason(builder, get_nonempty_string(response.status) or "completed")
  end
  builder.is_done = true
end

---@param builder panto.ResponseBuilder
---@return panto.StreamReader
function M.create_reader(builder)
  local stream = { builder = builder, parts = {}, open_items = {}, finished_count = 0 }
  return function(event)
    local event_type = event.type
    local part_type = PART_TYPE_BY_DELTA[event_type]
    if part_type then
      builder:append_delta(resolve_part(stream, event.output_index or event.item_id, part_type), event.delta)
      return "delta"
    elseif event_type == "response.output_item.added" or event_type == "response.output_item.done" then
      read_item(stream, event.output_index, event.item, event_type == "response.output_item.done")
    elseif event_type == "response.function_call_arguments.done" then
      builder:finalize_part(resolve_part(stream, event.output_index or event.item_id, "tool_call"), event.arguments)
    elseif FINAL_EVENTS[event_type] then
      read_final_event(stream, event_type, event.response or {})
    elseif event_type == "error" or event.error then
      builder:set_error(event)
    end
  end
end

return M
