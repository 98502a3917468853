--- Implements the methods of an Agent that change its model.
local lazy_require = require "std.util.lazy_require"
local argument_checks = lazy_require "std.util.argument_checks"
local models = lazy_require "std.services.models"
local pricing = lazy_require "std.services.models.pricing"

local M = {}

---@async
---@param agent panto.Agent
---@param model panto.Model
function M.replace_model(agent, model)
  local previous = agent.model
  agent.model = model
  if model.ref ~= previous.ref or model.reasoning_level ~= previous.reasoning_level then
    agent:emit { type = "model_change", model = model.ref, previous = previous.ref, reasoning = model.reasoning_level }
  end
end

---@param agent panto.Agent
---@param ref? string
---@param reasoning? string
---@return panto.Model? model
---@return string? err
function M.resolve_model(agent, ref, reasoning)
  local model, err = models.select_model(agent.host.config, ref, reasoning)
  local pricing_error = model and agent.max_cost and pricing.get_cost_limit_error(model)
  if pricing_error then
    return nil, pricing_error
  end
  return model, err
end

---@async
---@param agent panto.Agent
---@param ref string `provider:alias`, or an alias that only one provider has.
---@param options? { reasoning: string? } The default is the reasoning level that was last chosen.
---@return panto.Model? model
---@return string? err
function M.set_model(agent, ref, options)
  argument_checks.check_type("agent:set_model", "ref", ref, "string")
  argument_checks.check_fields("agent:set_model", "options", options or {}, { reasoning = "string?" })
  local reasoning = options and options.reasoning or agent.reasoning
  local model, err = agent:resolve_model(ref, reasoning)
  if not model then
    return nil, err
  end
  agent.reasoning = reasoning
  if agent.on_model_set then
    agent.on_model_set(model)
  end
  agent:replace_model(model)
  agent.session:record_settings(agent)
  return model
end

return M
