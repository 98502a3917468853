--- An agent's requests to its model, with the limits and the costs that it shares with its ancestors.
local budget = require "std.agent.budget"
local lazy_require = require "std.util.lazy_require"
local pricing = require "std.services.models.pricing"
local token_estimate = require "std.agent.token_estimate"
local protocol_adapter = lazy_require "std.services.providers.protocol_adapter"
local provider_hooks = lazy_require "std.agent.provider_hooks"
local providers = lazy_require "std.services.providers"

local M = {}

--- Returns the function that sends a request to `provider`. Raises if its protocol is not registered.
---@param agent panto.Agent
---@param provider panto.Provider
---@return function
local function get_request_function(agent, provider)
  if not provider.protocol then
    return providers.request_reply
  end
  local protocol = agent.host.protocol(provider.protocol)
  if not protocol then
    local template = "provider %s uses the protocol %q, which no active extension registers; see `panto extension list`"
    error(template:format(provider.name, provider.protocol), 0)
  end
  return protocol_adapter.wrap_protocol(protocol)
end

--- Sends one request to the model.
---@async
---@param agent panto.Agent
---@param request table A `panto.Request` without `session_id`; `model` and `api` are optional.
---@param in_session boolean The reply is part of the conversation, and is streamed as events.
---@param partial { message: panto.Message? }
---@return panto.Message? reply
---@return panto.ProviderFailure? failure
function M.send_request(agent, request, in_session, partial)
  local model = request.model or agent.model
  budget.check_cost(agent, model)
  budget.reserve_request(agent)
  local request_reply = get_request_function(agent, model.provider)
  request.input_tokens = request.input_tokens or token_estimate.estimate_request(request)
  request.model = model
  if in_session then
    request.temperature = agent.temperature
    request.max_output_tokens = agent.max_tokens
  end
  if agent.host.hooks("provider_request")[1] then
    function request.on_http_request(http_request)
      provider_hooks.run_request_hooks(agent, model, http_request)
    end
  end
  if agent.host.hooks("provider_response")[1] then
    function request.on_http_response(response)
      provider_hooks.run_response_hooks(agent, model, response)
    end
  end
  request.api = request.api or agent.host.config.api
  request.session_id = agent.session.id
  local host_cache = agent.host.cache
  host_cache.responsive_providers = host_cache.responsive_providers or {}
  request.responsive_providers = host_cache.responsive_providers
  local reply, failure = request_reply(request, function(event)
    if event.type == "spend" then
      local cost = event.cost or pricing.compute_cost(model, event.usage)
      budget.record_usage(agent, { usage = event.usage, cost = cost }, false)
    elseif event.type == "retry" then
      budget.check_cost(agent, model)
      agent:emit(event)
    elseif in_session then
      agent:emit(event)
    end
  end, partial)
  if reply and reply.usage then
    reply.cost = reply.cost or pricing.compute_cost(model, reply.usage)
    budget.record_usage(agent, reply, in_session)
  end
  return reply, failure
end

--- Sends a request that is not part of the conversation.
---@async
---@param agent panto.Agent
---@param model panto.Model
---@param system string
---@param prompt panto.Message
---@return panto.Message? reply
---@return panto.ProviderFailure? failure
function M.send_auxiliary_request(agent, model, system, prompt)
  local request = { model = model, system = { system }, messages = { prompt }, tools = {}, cache = {} }
  return M.send_request(agent, request, false, {})
end

return M
