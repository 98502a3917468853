--- Translates a reasoning level into the request parameters of a model's wire style.
local lazy_require = require "std.util.lazy_require"
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"

local claude_models = lazy_require "std.services.providers.anthropic_messages.claude_models"

local M = {}

local BUDGET_BY_LEVEL <const> = { minimal = 1024, low = 2048, medium = 8192, high = 16384, xhigh = 24576, max = 31999 }

--- Returns nil unless `model` is a Claude model that uses the Anthropic style.
---@param model panto.Model
---@return panto.ClaudeCapabilities?
local function get_claude_capabilities(model)
  if model.style ~= "anthropic_messages" then
    return nil
  end
  return claude_models.get_capabilities(model.id)
end

---@param level? string
---@return string?
local function normalize_level(level)
  return level == "none" and "off" or level
end

--- Returns the levels that `model` supports, in ascending order.
---@param model panto.Model
---@return string[]
function M.list_levels(model)
  if not model.reasoning_levels then
    local capabilities = get_claude_capabilities(model)
    return tables.copy_list(capabilities and capabilities.levels or schema.LEVELS)
  end
  local listed_levels = tables.to_set(tables.map(model.reasoning_levels, normalize_level))
  return tables.filter(schema.LEVELS, function(level)
    return listed_levels[level]
  end)
end

--- Returns the entry of `levels` that is nearest to `target_level`, and the lower one in a tie. Returns "off" only if
--- that is the target.
---@param target_level string
---@param levels string[]
---@return string?
local function find_nearest_level(target_level, levels)
  local target_index = tables.find_index(schema.LEVELS, target_level)
  local min_distance = math.huge
  local nearest_level
  for _, level in ipairs(levels) do
    local distance = math.abs(tables.find_index(schema.LEVELS, level) - target_index)
    if distance < min_distance and (level ~= "off" or target_level == "off") then
      nearest_level = level
      min_distance = distance
    end
  end
  return nearest_level
end

--- Returns the thinking budget of `level`, reduced so that a quarter of `max_tokens` remains for the answer.
---@param model panto.Model
---@param level string
---@return integer
local function compute_budget(model, level)
  local budget = BUDGET_BY_LEVEL[level]
  if model.max_tokens then
    budget = math.min(budget, model.max_tokens * 3 // 4)
  end
  return math.max(budget, BUDGET_BY_LEVEL.minimal)
end

---@param model panto.Model
---@param entry table
---@return boolean
local function has_adaptive_thinking(model, entry)
  if entry.thinking == "adaptive" or entry.thinking == "enabled" then
    return entry.thinking == "adaptive"
  end
  local capabilities = get_claude_capabilities(model)
  return capabilities ~= nil and capabilities.is_adaptive
end

---@param model panto.Model
---@param entry table
---@param level? string
local function set_level(model, entry, level)
  if level == nil or level == "default" then
    return
  end
  model.reasoning_level = level
  if model.style ~= "anthropic_messages" then
    model.reasoning = level
  elseif level == "off" then
    model.thinking = "disabled"
  elseif has_adaptive_thinking(model, entry) then
    model.thinking = "adaptive"
    model.effort = level == "minimal" and "low" or level
  else
    model.thinking = "enabled"
    model.thinking_budget_tokens = compute_budget(model, level)
  end
end

--- Applies the reasoning parameters of the alias's entry, without adjusting them to the supported levels.
---@param model panto.Model
---@param entry table
local function apply_entry_parameters(model, entry)
  local has_anthropic_parameters = entry.thinking or entry.effort
  if not (has_anthropic_parameters and model.style == "anthropic_messages") then
    set_level(model, entry, normalize_level(entry.reasoning))
  end
  if has_anthropic_parameters and (model.style == "anthropic_messages" or not model.style) then
    model.thinking = entry.thinking
    model.effort = entry.effort
    if entry.thinking == "disabled" then
      model.reasoning_level = "off"
    elseif entry.effort then
      model.reasoning_level = entry.effort
    end
  end
  if model.thinking == "enabled" then
    local budget = entry.thinking_budget_tokens or model.thinking_budget_tokens
    model.thinking_budget_tokens = budget or compute_budget(model, entry.effort or "medium")
  end
end

--- Sets the reasoning parameters of `model`. `requested_level` overrides `entry`, which overrides `default_level`.
---@param model panto.Model
---@param entry table The resolved entry of the alias.
---@param requested_level? string
---@param default_level? string
function M.configure_model(model, entry, requested_level, default_level)
  if not requested_level and (entry.reasoning or entry.thinking or entry.effort) then
    apply_entry_parameters(model, entry)
    return
  end
  local target_level = normalize_level(requested_level or default_level)
  if not target_level or target_level == "default" then
    return
  end
  local levels = M.list_levels(model)
  local capabilities = requested_level and get_claude_capabilities(model)
  -- A synced entry lists only efforts, so it does not show whether budgets or "off" are supported.
  if capabilities and (not levels[1] or target_level == "off") then
    levels = capabilities.levels
  end
  local level = find_nearest_level(target_level, levels)
  set_level(model, entry, level)
  if not requested_level or level == target_level then
    return
  elseif level then
    model.notice = ("%s has no reasoning level %s; using %s"):format(model.ref, target_level, level)
  elseif target_level ~= "off" then
    model.notice = ("%s has no reasoning levels; %s is ignored"):format(model.ref, target_level)
  end
end

return M
