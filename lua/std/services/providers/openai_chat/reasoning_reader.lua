--- Reads the reasoning in the chunks of a Chat Completions stream.
local ResponseBuilder = require "std.services.providers.response_builder"
local tables = require "std.util.tables"

local M = {}

local get_nonempty_string = ResponseBuilder.get_nonempty_string

local REASONING_FIELDS <const> = { "reasoning_content", "reasoning", "reasoning_text" }
local TEXT_FIELD_BY_DETAIL_TYPE <const> = { ["reasoning.text"] = "text", ["reasoning.summary"] = "summary" }

---@param builder panto.ResponseBuilder
---@param field string The field that held the delta, in which the reasoning is later sent back.
---@param delta any
function M.append_thinking(builder, field, delta)
  if get_nonempty_string(delta) then
    local part = builder:ensure_last_part "thinking"
    part.wire = part.wire or { field = field }
    builder:append_delta(part, delta)
  end
end

--- Merges a fragment of `reasoning_details` into its entry, which must be sent back complete and with its signature.
---@param stream panto.ChatStream
---@param fragment table
---@return string? text
local function read_detail(stream, fragment)
  local text_field = TEXT_FIELD_BY_DETAIL_TYPE[fragment.type]
  local detail = stream.details[#stream.details]
  local is_same_detail = detail and detail.fields.type == fragment.type and detail.fields.index == fragment.index
  if not (text_field and is_same_detail) or get_nonempty_string(detail.fields.signature) then
    detail = { fields = tables.merge(fragment), texts = {} }
    stream.details[#stream.details + 1] = detail
  end
  for name, value in pairs(fragment) do
    if value and value ~= "" then
      detail.fields[name] = value
    end
  end
  local text = text_field and get_nonempty_string(fragment[text_field])
  if text then
    detail.texts[#detail.texts + 1] = text
  end
  return text
end

--- Servers repeat the same reasoning in several fields, so only the first field with text is appended.
---@param stream panto.ChatStream
---@param delta table
function M.read_reasoning(stream, delta)
  local builder = stream.builder
  local has_appended = false
  for _, field in ipairs(REASONING_FIELDS) do
    if get_nonempty_string(delta[field]) then
      M.append_thinking(builder, field, delta[field])
      has_appended = true
      break
    end
  end
  for _, fragment in ipairs(delta.reasoning_details or {}) do
    local text = read_detail(stream, fragment)
    if not has_appended then
      M.append_thinking(builder, "reasoning", text)
    end
  end
  if get_nonempty_string(delta.reasoning_opaque) then
    builder.wire = tables.merge(builder.wire, { reasoning_opaque = delta.reasoning_opaque })
  end
end

--- Stores the merged `reasoning_details` in the reply's `wire` field.
---@param stream panto.ChatStream
function M.store_details(stream)
  local details = tables.map(stream.details, function(detail)
    local text_field = TEXT_FIELD_BY_DETAIL_TYPE[detail.fields.type]
    return tables.merge(detail.fields, text_field and { [text_field] = table.concat(detail.texts) })
  end)
  stream.builder.wire = tables.merge(stream.builder.wire, { reasoning_details = details })
end

return M
