--- Encodes an earlier reply, with its calls and reasoning, as a Chat Completions message.
local json = require "std.json"
local openai = require "std.services.providers.openai_common"
local tables = require "std.util.tables"

local M = {}

-- Gemini accepts this in place of a signature, for a call that another model generated.
local PLACEHOLDER_SIGNATURE <const> = { google = { thought_signature = "skip_thought_signature_validator" } }

--- Returns the name of the field in which the server sent the reasoning of `reply`.
---@param reply panto.Block[]
---@return string?
local function find_reasoning_field(reply)
  for _, block in ipairs(reply) do
    if block.type == "thinking" and block.wire.field then
      return block.wire.field
    end
  end
  return nil
end

--- Adds the reasoning of `round` to `message`, in the field in which the server sent it.
---@param message table
---@param round panto.Round
local function add_reasoning(message, round)
  local wire = round.wire or {}
  local field = find_reasoning_field(round.reply)
  local thinking = openai.join_text(round.reply, "thinking", "")
  message.reasoning_details = wire.reasoning_details
  message.reasoning_opaque = wire.reasoning_opaque
  if field == "content" then
    local text_part = message.content and { type = "text", text = message.content }
    message.content = { { type = "thinking", thinking = { { type = "text", text = thinking } } }, text_part }
  elseif field and not wire.reasoning_details then
    message[field] = thinking
  end
end

---@param quirks panto.Quirks
---@param round panto.Round
---@return table
function M.build_assistant_message(quirks, round)
  local message = { role = "assistant", content = openai.join_text(round.reply, "text", "") }
  local calls = tables.map(round.reply, function(block)
    if block.type == "tool_call" then
      local call = { name = block.name, arguments = block.arguments }
      local extra_content = block.wire and block.wire.extra_content
      return { id = block.id, type = "function", ["function"] = call, extra_content = extra_content }
    end
  end)
  if calls[1] then
    message.tool_calls = calls
    if quirks.signed_calls then
      calls[1].extra_content = calls[1].extra_content or PLACEHOLDER_SIGNATURE
    end
  end
  add_reasoning(message, round)
  if quirks.reasoning_required then
    message.reasoning_content = message.reasoning_content or ""
    -- DeepSeek rejects null content in a message with reasoning.
    message.content = message.content or ""
  else
    message.content = message.content or json.null
  end
  return message
end

return M
