--- Encodes requests for OpenAI's Chat Completions API and for compatible servers.
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local openai = require "std.services.providers.openai_common"
local tables = require "std.util.tables"
local reply_encoder = lazy_require "std.services.providers.openai_chat.reply_encoder"

local M = { MESSAGES_FIELD = "messages", MAX_ID_LENGTH = 40, PRESERVES_OWN_IDS = true }

local FILLER_MESSAGE <const> = { role = "assistant", content = "I have the tool results." }
local TOOL_IMAGES_CAPTION <const> = { type = "text", text = "Images from the tool results:" }

---@param model panto.Model
---@return boolean
local function is_claude(model)
  return model.id:find("claude", 1, true) ~= nil
end

M.is_reasoning_bound = is_claude

---@param base_url string
---@return string
function M.build_url(base_url)
  return base_url .. "/chat/completions"
end

---@return table<string, string>
function M.build_headers()
  return {}
end

---@param target panto.Target
---@param request panto.Request
---@return table
function M.build_parameters(target, request)
  local model = target.model
  local quirks = target.quirks
  local body = { model = model.id, stream = true } ---@type table<string, any>
  if not quirks.no_stream_options then
    body.stream_options = { include_usage = true }
  end
  target.reserved_tokens = openai.get_output_limit(request)
  body[quirks.limit_field or "max_completion_tokens"] = target.reserved_tokens
  if quirks.cache_key then
    body.prompt_cache_key = openai.get_cache_key(request)
  end
  if quirks.router and is_claude(model) and model.provider.prompt_cache then
    body.cache_control = { type = "ephemeral" }
  end
  local effort = openai.get_effort(model)
  if effort and quirks.router then
    body.reasoning = { effort = effort }
  elseif effort == "none" and quirks.thinking_switch then
    body.thinking = { type = "disabled" }
  elseif effort and quirks.thinking_switch then
    body.thinking = { type = "enabled" }
    body.reasoning_effort = effort
  else
    body.reasoning_effort = effort
  end
  return body
end

---@param system string[]
---@param tools panto.ToolDeclaration[]
---@return table fields
---@return table? first_item
function M.build_preamble(_, system, tools)
  local declarations = tables.map(tools, function(tool)
    local declaration = { name = tool.name, description = tool.description, parameters = json.raw(tool.schema_json) }
    return { type = "function", ["function"] = declaration }
  end)
  -- Many chat templates allow only one system message.
  local system_message = system[1] and { role = "system", content = table.concat(system, "\n\n") }
  return { tools = declarations[1] and declarations }, system_message
end

---@param blocks panto.Block[]
---@return table
local function build_user_message(blocks)
  if not openai.filter_images(blocks)[1] then
    return { role = "user", content = openai.join_text(blocks, "text", "\n") }
  end
  local parts = tables.map(blocks, function(block)
    if block.type == "image" then
      return { type = "image_url", image_url = { url = openai.format_data_url(block) } }
    end
    return { type = "text", text = block.text }
  end)
  return { role = "user", content = parts }
end

---@param target panto.Target
---@param round panto.Round
---@return table[]
function M.build_items(target, round)
  local items = {}
  if round.reply[1] then
    items[1] = reply_encoder.build_assistant_message(target.quirks, round)
  end
  local images = {}
  for _, result in ipairs(round.results) do
    local content = openai.join_text(result.content, "text", "\n") or "The image follows."
    items[#items + 1] = { role = "tool", tool_call_id = result.id, content = content }
    tables.extend(images, openai.filter_images(result.content))
  end
  if images[1] then
    -- A tool message cannot contain an image, so the images follow in a user message.
    table.insert(images, 1, TOOL_IMAGES_CAPTION)
  end
  -- Many chat templates reject consecutive user messages, so they are sent as one.
  local user_blocks = tables.concat_lists(images, table.unpack(round.prompts))
  if not user_blocks[1] then
    return items
  elseif round.results[1] and (target.quirks.no_user_after_tool or target.quirks.alternates_roles) then
    items[#items + 1] = FILLER_MESSAGE
  end
  items[#items + 1] = build_user_message(user_blocks)
  return items
end

return M
