--- Requests that reuse the prefix which a provider has cached for an agent's conversation.
local budget = require "std.agent.budget"
local model_requests = require "std.agent.model_requests"
local tables = require "std.util.tables"

local M = {}

-- The shortest lifetime among the providers' caches. It starts with the request that last used the cache.
local LIFETIME_SECONDS <const> = 300

--- The state of the provider's prompt cache for an agent's conversation.
---@class panto.CacheStatus
---@field remaining_seconds number The time until the cache expires.
---@field max_refresh_count integer How many refreshes cost less than one expiry. It is 0 if the prices are unknown, or
--- the cache cannot be refreshed.

---@param agent panto.Agent
---@return integer
local function compute_max_refresh_count(agent)
  local model = agent.model
  local prices = model.pricing or {}
  -- A thinking budget cannot be combined with a reply of one token, and removing it would invalidate the cache.
  local is_refreshable = model.style == "anthropic_messages" and model.thinking ~= "enabled"
  local read_price = prices.cache_read or 0
  if not is_refreshable or read_price == 0 or not budget.allows_optional_request(agent) then
    return 0
  end
  local expiry_price = (prices.cache_write or prices.input or 0) - read_price
  return math.max(math.ceil(expiry_price / read_price) - 1, 0)
end

--- Returns nil unless the provider has reported a cache for the agent's last request, and it has not expired.
---@param agent panto.Agent
---@return panto.CacheStatus?
function M.get_status(agent)
  local record = agent.encoding_cache.last_request
  if not record or record.request.model ~= agent.model then
    return nil
  end
  -- Unlike the monotonic clock, this one also advances while the machine is suspended.
  local remaining_seconds = record.sent_at + LIFETIME_SECONDS - os.time()
  if remaining_seconds <= 0 then
    return nil
  end
  return { remaining_seconds = remaining_seconds, max_refresh_count = compute_max_refresh_count(agent) }
end

--- Repeats the agent's last request for a reply of one token, which restarts the lifetime of its cache.
---@async
---@param agent panto.Agent
---@return panto.Message? reply Nil if the cache cannot be refreshed, or the request fails.
function M.refresh_cache(agent)
  local status = M.get_status(agent)
  if not status or status.max_refresh_count == 0 then
    return nil
  end
  local record = agent.encoding_cache.last_request
  local request = tables.merge(record.request, {
    messages = table.move(record.request.messages, 1, record.message_count, 1, {}),
    cache = {}, -- the turn may use its own concurrently
    max_output_tokens = 1,
    api = tables.merge(agent.host.config.api, { retries = 0 }),
  })
  local sent_at = os.time()
  local reply = model_requests.send_request(agent, request, false, {})
  if reply then
    record.sent_at = sent_at
  end
  return reply
end

--- Appends `prompt` to the agent's conversation for one request, whose reply is not recorded. Returns nil if the
--- conversation is not cached, or the request fails.
---@async
---@param agent panto.Agent
---@param prompt panto.Message
---@return panto.Message?
function M.request_continuation(agent, prompt)
  local view = agent.session.view
  local record = agent.encoding_cache.last_request
  -- If a `request` hook has changed the messages, the cached prefix is not the session's.
  if not M.get_status(agent) or record.request.messages ~= view.messages then
    return nil
  end
  local request = tables.merge(record.request, { messages = tables.concat_lists(view.messages, { prompt }) })
  request.input_tokens = agent:context_tokens()
  return (model_requests.send_request(agent, request, false, {}))
end

return M
