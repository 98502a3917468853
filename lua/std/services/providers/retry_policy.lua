--- Decides whether a failed request is repeated, and after which delay.
local uv = require "luv"

local M = {}

local FIRST_DELAY_MS <const> = 500
local MAX_DELAY_MS <const> = 10000
local MAX_REQUESTED_DELAY_MS <const> = 60000

--- Returns the delay before retry number `attempt`. It is random, so that clients which failed together do not
--- retry together.
---@param attempt integer
---@return integer milliseconds
function M.compute_backoff(attempt)
  return math.random(0, math.min(FIRST_DELAY_MS << math.min(attempt - 1, 16), MAX_DELAY_MS))
end

--- Returns a one-line description of a `retry` event.
---@param event panto.Event
---@return string
function M.format_event(event)
  if event.remaining_ms then
    return ("%s; retry %d, for up to %d s more"):format(
      event.message,
      event.attempt,
      math.ceil(event.remaining_ms / 1000)
    )
  end
  return ("%s; retry %d of %d"):format(event.message, event.attempt, event.retries)
end

--- Reserves a retry in `budget`, and returns its event. Returns nil if `failure` may not be retried.
---@param budget panto.RetryBudget
---@param failure panto.Failure
---@return panto.Event?
function M.reserve_retry(budget, failure)
  local api = budget.api
  local requested_ms = failure.retry_delay_ms or 0
  local overload_timeout_ms = math.ceil((api.overload_timeout or 0) * 1000)
  if not failure.is_transient or api.retries == 0 then
    return nil
  end
  local event = { type = "retry", message = failure.cause, retries = api.retries }
  if failure.overloaded and overload_timeout_ms > 0 then
    budget.overload_deadline_ms = budget.overload_deadline_ms or uv.now() + overload_timeout_ms
    event.remaining_ms = budget.overload_deadline_ms - uv.now()
    if requested_ms >= event.remaining_ms then
      return nil
    end
    budget.overload_count = budget.overload_count + 1
    event.attempt = budget.overload_count
    event.retries = math.max(api.retries, event.attempt)
  elseif budget.failure_count < api.retries and requested_ms <= MAX_REQUESTED_DELAY_MS then
    budget.failure_count = budget.failure_count + 1
    event.attempt = budget.failure_count
  else
    return nil
  end
  event.delay_ms =
    math.min(math.max(M.compute_backoff(event.attempt), requested_ms), event.remaining_ms or math.maxinteger)
  return event
end

return M
