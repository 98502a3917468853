--- Estimates how many tokens of the model's context a conversation uses.
local message = require "std.services.message"

local M = {}

M.BYTES_PER_TOKEN = 4
local TOKENS_PER_IMAGE <const> = 1600
local TOKENS_PER_MESSAGE <const> = 4
local MIN_OUTPUT_RESERVE <const> = 16384
-- Avoiding a lower or cheaper price tier would lose more in summaries than it saves.
local MIN_TIER_TOKENS <const> = 100000
local MIN_TIER_FACTOR <const> = 1.5
-- The share of a tier's threshold at which to compact, since the next input is only estimated.
local TIER_PERCENTAGE <const> = 95

---@param text string
---@return integer
function M.estimate_text(text)
  return (#text + M.BYTES_PER_TOKEN - 1) // M.BYTES_PER_TOKEN
end

--- Estimates the tokens of `source` from its length.
---@param source panto.Message
---@return integer
function M.estimate_message(source)
  local tokens = TOKENS_PER_MESSAGE
  if message.is_partial(source) then
    return tokens
  end
  for _, block in ipairs(source.content) do
    if block.type == "image" then
      tokens = tokens + TOKENS_PER_IMAGE
    else
      tokens = tokens + M.estimate_text(block.text or block.arguments or "")
    end
  end
  return tokens
end

--- Returns the provider's latest count, plus an estimate for the messages added since.
---@param view panto.SessionView
---@param tools_tokens integer
---@return integer
function M.estimate_context(view, tools_tokens)
  local tokens = 0
  for index = #view.messages, 1, -1 do
    local current = view.messages[index]
    local usage = current.usage
    if usage and index >= view.measured_from and not message.is_partial(current) then
      local input_tokens = usage.input + usage.cache_read + usage.cache_write
      if input_tokens > 0 then
        return tokens + input_tokens + usage.output
      end
    end
    tokens = tokens + M.estimate_message(current)
  end
  return tokens + tools_tokens + M.estimate_text(table.concat(view.system or {}))
end

--- Estimates the input of a request from its length.
---@param request { system: string[], messages: panto.Message[], tools: panto.ToolDeclaration[] }
---@return integer
function M.estimate_request(request)
  local tokens = M.estimate_text(table.concat(request.system))
  for _, tool in ipairs(request.tools) do
    tokens = tokens + M.estimate_text(tool.description or "") + M.estimate_text(tool.schema_json or "")
  end
  for _, item in ipairs(request.messages) do
    tokens = tokens + M.estimate_message(item)
  end
  return tokens
end

--- Returns the token count above which too few tokens remain for a reply or the input is too long, if that is known.
---@param model panto.Model
---@return integer?
local function get_window_threshold(model)
  local window = model.context_window
  if not window then
    return model.max_input_tokens
  end
  local output_reserve = math.min(math.max(model.max_tokens or 0, MIN_OUTPUT_RESERVE), window // 4)
  return math.min(window - output_reserve, model.max_input_tokens or window)
end

--- Returns the token count above which the history is compacted: before it fills the context window, or reaches a price
--- tier that multiplies the cost of every request.
---@param model panto.Model
---@param settings { keep_verbatim: integer, avoid_price_tiers: boolean? }
---@return integer?
function M.get_compaction_threshold(model, settings)
  local threshold = get_window_threshold(model)
  local pricing = model.pricing
  if not (pricing and pricing.input) or settings.avoid_price_tiers == false then
    return threshold
  end
  for _, tier in ipairs(pricing.tiers or {}) do
    local is_expensive = (tier.input or 0) > 0 and tier.input >= pricing.input * MIN_TIER_FACTOR
    if is_expensive and tier.above >= math.max(MIN_TIER_TOKENS, 2 * settings.keep_verbatim) then
      threshold = math.min(threshold or math.maxinteger, tier.above * TIER_PERCENTAGE // 100)
    end
  end
  return threshold
end

return M
