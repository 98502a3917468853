--- Converts the models of a models.dev catalog to models.toml entries.
local json = require "std.json"
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"

local M = {}

local get_value = validators.get_value

-- Chat comes first because nearly every server supports it.
local FALLBACK_STYLES <const> = { "openai_chat", "openai_responses", "anthropic_messages" }
local STYLE_BY_SHAPE <const> = { responses = "openai_responses", completions = "openai_chat" }
local STYLE_BY_PACKAGE <const> =
  { ["@ai-sdk/anthropic"] = "anthropic_messages", ["@ai-sdk/openai"] = "openai_responses" }

--- Returns `value` if it is an array, and otherwise an empty one.
---@param value any
---@return any[]
local function coerce_array(value)
  return json.is_array(value) and value or {}
end

---@param value any
---@return integer?
local function coerce_integer(value)
  return type(value) == "number" and math.tointeger(value) or nil
end

---@param cost any
---@return table
local function extract_prices(cost)
  local prices = {}
  for _, kind in ipairs(schema.PRICES) do
    prices[kind] = get_value(cost, { kind })
  end
  return prices
end

--- Returns nil if the catalog does not say whether `model` reasons.
---@param model table
---@return string[]?
local function extract_levels(model)
  if model.reasoning == nil and model.reasoning_options == nil then
    return nil
  end
  local levels = json.array()
  if model.reasoning == false then
    return levels
  end
  for _, option in ipairs(coerce_array(model.reasoning_options)) do
    if get_value(option, { "type" }) == "effort" then
      for _, effort in ipairs(coerce_array(option.values)) do
        local level = effort == "none" and "off" or effort
        if tables.find_index(schema.LEVELS, level) and not tables.find_index(levels, level) then
          table.insert(levels, level)
        end
      end
    end
  end
  return levels
end

---@param tier any
---@return panto.PriceTier?
local function convert_tier(tier)
  local threshold = get_value(tier, { "tier", "type" }) == "context" and coerce_integer(tier.tier.size)
  if not threshold then
    return nil
  end
  return tables.merge(extract_prices(tier), { above = threshold })
end

---@param model table
---@return table
local function convert_model(model)
  local tiers = tables.map(coerce_array(get_value(model, { "cost", "tiers" })), convert_tier)
  return tables.merge(extract_prices(model.cost), {
    context_window = coerce_integer(get_value(model, { "limit", "context" })),
    max_input_tokens = coerce_integer(get_value(model, { "limit", "input" })),
    max_tokens = coerce_integer(get_value(model, { "limit", "output" })),
    reasoning_levels = extract_levels(model),
    tiers = tiers[1] and tiers,
  })
end

--- Returns the wire style in which `provider` serves a model, or nil if it does not serve it.
---@param provider panto.Provider
---@param served_models panto.ServedModels
---@param model_id string
---@param model table
---@return panto.Style?
local function select_style(provider, served_models, model_id, model)
  local catalog_style = STYLE_BY_SHAPE[get_value(model, { "provider", "shape" })]
    or STYLE_BY_PACKAGE[get_value(model, { "provider", "npm" })]
  for _, style in ipairs(tables.concat_lists({ catalog_style }, { provider.style }, FALLBACK_STYLES)) do
    local served_ids = served_models[style]
    if provider.endpoints[style] and (not served_ids or served_ids[model_id]) then
      return style
    end
  end
  return nil
end

--- Returns the entries of `provider` by alias. Values that are invalid in models.toml are omitted.
---@param provider panto.Provider
---@param catalog_models table<string, any> By id.
---@param served_models panto.ServedModels
---@return table<string, table>
function M.convert_models(provider, catalog_models, served_models)
  local entries = {}
  for model_id, model in pairs(catalog_models) do
    local style = select_style(provider, served_models, model_id, model)
    if json.is_object(model) and model_id ~= "" and (style or provider.protocol) then
      entries[model_id] = convert_model(model)
      if style ~= provider.style then
        entries[model_id].style = style
      end
    end
  end
  validators.remove_invalid_values({ [provider.name] = entries }, schema.MODELS)
  return entries
end

return M
