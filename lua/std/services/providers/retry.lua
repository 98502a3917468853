--- Repeats a request after a transient failure.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"
local retry_policy = lazy_require "std.services.providers.retry_policy"

local M = {}

--- The retries of one request. Overloads are limited by time and other failures by count, independently.
---@class panto.RetryBudget
---@field api panto.ApiSettings
---@field overload_count integer
---@field failure_count integer
---@field overload_deadline_ms? integer On the clock of `uv.now`; set by the first overload.

--- Calls `send_request` until it succeeds or the retry limits of `api` are reached.
---@async
---@param send_request async fun(): panto.Message?, panto.Failure?
---@param api panto.ApiSettings
---@param emit panto.Emit
---@return panto.Message? reply
---@return panto.Failure? failure
function M.run_with_retries(send_request, api, emit)
  local budget = { api = api, overload_count = 0, failure_count = 0 }
  while true do
    local reply, failure = send_request()
    local event = failure and retry_policy.reserve_retry(budget, failure)
    if not event then
      return reply, failure
    end
    local delay_ms = event.delay_ms
    emit(event)
    async.sleep(delay_ms)
  end
end

return M
