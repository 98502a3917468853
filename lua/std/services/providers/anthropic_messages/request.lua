--- Encodes requests for Anthropic's Messages API.
local claude_models = require "std.services.providers.anthropic_messages.claude_models"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local output_limit = require "std.services.providers.output_limit"
local tables = require "std.util.tables"
local server_tools = lazy_require "std.services.providers.anthropic_messages.server_tools"

local M = { MESSAGES_FIELD = "messages", MAX_ID_LENGTH = 64 }

local DEFAULT_API_VERSION <const> = "2023-06-01"
local VERTEX_API_VERSION <const> = "vertex-2023-10-16"
local DEFAULT_MAX_TOKENS <const> = 16384
local DEFAULT_THINKING_BUDGET <const> = 8192
local MIN_THINKING_BUDGET <const> = 1024
local CACHE_MARKER <const> = { type = "ephemeral" }

---@return boolean
function M.is_reasoning_bound()
  return true
end

---@param base_url string
---@param target panto.Target
---@return string
function M.build_url(base_url, target)
  if target.quirks.vertex then
    return ("%s/publishers/anthropic/models/%s:streamRawPredict"):format(base_url, target.model.id)
  end
  return base_url:gsub("/v1$", "") .. "/v1/messages"
end

---@param target panto.Target
---@param credentials panto.Credentials
---@return table<string, string>
function M.build_headers(target, credentials)
  if target.quirks.vertex then
    return {}
  end
  local headers = { ["anthropic-version"] = target.model.api_version or DEFAULT_API_VERSION }
  if not (credentials.oauth or credentials.is_bearer or target.quirks.copilot) then
    headers["x-api-key"] = credentials.token
  end
  return headers
end

--- Returns the `thinking` field of the body.
---@param model panto.Model
---@param budget integer
---@param max_tokens integer
---@return table?
local function build_thinking(model, budget, max_tokens)
  if model.thinking == "enabled" then
    -- The budget counts towards `max_tokens`, which must also cover the answer.
    if budget >= max_tokens then
      budget = math.max(max_tokens // 2, MIN_THINKING_BUDGET)
    end
    return budget < max_tokens and { type = "enabled", budget_tokens = budget } or nil
  elseif model.thinking and model.thinking ~= "adaptive" then
    return { type = model.thinking }
  elseif model.thinking or claude_models.is_thinking_mandatory(model.id) then
    -- Adaptive thinking is billed in any case, but its text is omitted unless it is requested.
    return { type = "adaptive", display = "summarized" }
  end
  return nil
end

---@param target panto.Target
---@param request panto.Request
---@return table
function M.build_parameters(target, request)
  local model = target.model
  local budget = 0
  if model.thinking == "enabled" then
    budget = math.max(model.thinking_budget_tokens or DEFAULT_THINKING_BUDGET, MIN_THINKING_BUDGET)
  end
  local max_tokens = assert(output_limit.fit_limit(request, model.max_tokens or DEFAULT_MAX_TOKENS + budget))
  target.reserved_tokens = max_tokens
  ---@type table<string, any>
  local body = {
    model = model.id,
    stream = true,
    max_tokens = max_tokens,
    thinking = build_thinking(model, budget, max_tokens),
    output_config = model.effort and { effort = model.effort },
  }
  if target.quirks.vertex then
    body.model = nil
    body.anthropic_version = model.api_version or VERTEX_API_VERSION
  end
  if model.provider.prompt_cache and not target.quirks.marks_blocks then
    -- A top-level marker applies to the end of the conversation, so no message has to be encoded again.
    body.cache_control = CACHE_MARKER
  end
  return body
end

---@param target panto.Target
---@param item_json string
---@return string
function M.mark_last_item(target, item_json)
  if not (target.quirks.marks_blocks and target.model.provider.prompt_cache) then
    return item_json
  end
  local item = json.decode(item_json)
  item.content[#item.content].cache_control = CACHE_MARKER
  return json.encode(item)
end

---@param target panto.Target
---@param system string[]
---@param tools panto.ToolDeclaration[]
---@return table fields
function M.build_preamble(target, system, tools)
  local system_blocks = tables.map(system, function(block)
    return { type = "text", text = block }
  end)
  local declarations = tables.map(tools, function(tool)
    if tool.server_tool and tool.server_tool.anthropic_messages then
      return tables.merge(tool.server_tool.anthropic_messages)
    end
    local declaration = { name = tool.name, description = tool.description, input_schema = json.raw(tool.schema_json) }
    if not target.quirks.no_eager_input then
      -- Otherwise the server buffers each argument, and a long one can exceed the idle timeout.
      declaration.eager_input_streaming = true
    end
    return declaration
  end)
  -- This marker lets a new conversation reuse the cached tools and system prompt.
  local last_entry = system_blocks[#system_blocks] or declarations[#declarations]
  if last_entry and target.model.provider.prompt_cache then
    last_entry.cache_control = CACHE_MARKER
  end
  return { system = system_blocks[1] and system_blocks, tools = declarations[1] and declarations }
end

--- Returns nil for reasoning that is neither signed nor redacted.
---@param block panto.Block
---@return table?
local function convert_block(block)
  local wire = block.wire or {}
  if block.type == "text" then
    return { type = "text", text = block.text }
  elseif block.type == "image" then
    return { type = "image", source = { type = "base64", media_type = block.media_type, data = block.data } }
  elseif block.type == "tool_call" then
    return { type = "tool_use", id = block.id, name = block.name, input = json.raw(block.arguments) }
  elseif wire.server_block then
    return wire.server_block
  elseif wire.redacted then
    return { type = "redacted_thinking", data = wire.redacted }
  end
  return wire.signature and { type = "thinking", thinking = block.text, signature = wire.signature }
end

---@param result panto.RoundResult
---@return table
local function convert_result(result)
  local content = tables.map(result.content, convert_block)
  local is_error = result.is_error
  for _, block in ipairs(content) do
    if block.type ~= "text" then
      -- The API allows only text in an error result.
      is_error = nil
    end
  end
  local sole_text = #content == 1 and content[1].text
  return { type = "tool_result", tool_use_id = result.id, content = sole_text or content, is_error = is_error }
end

---@param round panto.Round
---@return table[]
function M.build_items(_, round)
  local items = {}
  local content = tables.map(round.reply, convert_block)
  -- The server resumes a pending call of its own tool only if no prompt follows it.
  if round.prompts[1] and round.wire and round.wire.has_server_calls then
    content = server_tools.remove_pending_calls(content)
  end
  if content[1] then
    items[#items + 1] = { role = "assistant", content = content }
  end
  if round.results[1] then
    items[#items + 1] = { role = "user", content = tables.map(round.results, convert_result) }
  end
  for _, prompt in ipairs(round.prompts) do
    items[#items + 1] = { role = "user", content = tables.map(prompt, convert_block) }
  end
  return items
end

return M
