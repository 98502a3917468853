--- Computes the cost of a reply.
local M = {}

--- Returns the reason that a cost limit cannot be enforced for `model`, or nil if it can.
---@param model panto.Model
---@return string?
function M.get_cost_limit_error(model)
  if not M.compute_cost(model, { input = 0, cache_read = 0, cache_write = 0, output = 0 }) then
    return ("a cost limit needs the prices of %s; set its `input` and `output` in models.toml"):format(model.ref)
  end
  return nil
end

--- Returns the tier with the highest threshold below `prompt_tokens`, or a tier without prices.
---@param pricing panto.Pricing
---@param prompt_tokens integer
---@return panto.PriceTier
local function select_tier(pricing, prompt_tokens)
  local selected_tier = { above = -1 }
  for _, tier in ipairs(pricing.tiers or {}) do
    if prompt_tokens > tier.above and tier.above > selected_tier.above then
      selected_tier = tier
    end
  end
  return selected_tier
end

--- Returns the cost in US dollars, or nil if the prices of `model` are unknown. Cached tokens without a price of their
--- own are charged as input.
---@param model panto.Model
---@param usage panto.Usage
---@return number?
function M.compute_cost(model, usage)
  local pricing = model.pricing
  if not (pricing and pricing.input and pricing.output) then
    return nil
  end
  local input_tokens = usage.input or 0
  local cache_read_tokens = usage.cache_read or 0
  local cache_write_tokens = usage.cache_write or 0
  local tier = select_tier(pricing, input_tokens + cache_read_tokens + cache_write_tokens)
  local input_price = tier.input or pricing.input
  local input_cost = input_tokens * input_price
  local cache_read_cost = cache_read_tokens * (tier.cache_read or pricing.cache_read or input_price)
  local cache_write_cost = cache_write_tokens * (tier.cache_write or pricing.cache_write or input_price)
  local output_cost = (usage.output or 0) * (tier.output or pricing.output)
  return (input_cost + cache_read_cost + cache_write_cost + output_cost) / 1e6
end

--- Returns the percentage of the input tokens that were read from the cache, or nil if the cache was never used.
---@param usage panto.Usage
---@return integer?
function M.compute_hit_percentage(usage)
  local cache_tokens = usage.cache_read + usage.cache_write
  if cache_tokens == 0 then
    return nil
  end
  return math.floor(usage.cache_read * 100 / (usage.input + cache_tokens))
end

return M
