--- Requests replies from a model over the network, in any of the three wire styles.
local async = require "std.system.async"
local credential_source = require "std.services.auth.credential_source"
local http = require "std.system.http"
local lazy_require = require "std.util.lazy_require"
local request_builder = require "std.services.providers.request_builder"
local retry = require "std.services.providers.retry"
local tables = require "std.util.tables"
local transport = require "std.services.providers.transport"
local uv = require "luv"
local request_adaptation = lazy_require "std.services.providers.request_adaptation"

local M = {}

-- Servers commonly close a connection that has been idle for a minute.
local WARMUP_INTERVAL_MS <const> = 30000
local WARMUP_TIMEOUT_MS <const> = 10000

--- The state of one `request_reply` call, which its attempts share.
---@class panto.RequestAttempts
---@field request panto.Request Replaced by a modified copy when the server rejects a part of it.
---@field emit panto.Emit
---@field partial panto.Partial
---@field has_refreshed_token? boolean

--- Sends the request, and repeats it immediately after a failure that a modified request or a new token can resolve.
---@async
---@param attempts panto.RequestAttempts
---@param rejected_credentials? panto.Credentials
---@return panto.Message? reply
---@return panto.Failure? failure
local function attempt_request(attempts, rejected_credentials)
  local request = attempts.request
  local provider = request.model.provider
  local credentials, err = credential_source.get_credentials(provider, rejected_credentials)
  if not credentials then
    return nil, { message = tostring(err) }
  end
  local reply, failure = transport.send_request(request, credentials, attempts.emit, attempts.partial)
  if not failure then
    request.responsive_providers[provider.name] = true
    if reply and request.without_reasoning then
      -- The reply's reasoning is bound to a conversation without the earlier reasoning, also after a resume.
      reply.wire = tables.merge(reply.wire, { voids_earlier_reasoning = true })
    end
    return reply
  elseif failure.has_output then
    return nil, failure
  end
  if failure.is_server_down and request.responsive_providers[provider.name] then
    failure.overloaded = true
  end
  -- AWS reports an expired key with 403.
  local is_key_rejected = credentials.is_from_command and (failure.status == 401 or failure.status == 403)
  local is_token_rejected = credentials.oauth and failure.status == 401
  if (is_key_rejected or is_token_rejected) and not attempts.has_refreshed_token then
    attempts.has_refreshed_token = true
    return attempt_request(attempts, credentials)
  elseif request_adaptation.adapt_request(attempts, failure) then
    return attempt_request(attempts)
  end
  return nil, failure
end

--- Requests one reply, and retries after transient failures. This is a `panto.Complete`.
---@async
---@param request panto.Request
---@param emit panto.Emit
---@param partial panto.Partial
---@return panto.Message? reply
---@return panto.ProviderFailure? failure
function M.request_reply(request, emit, partial)
  local attempts = { request = request, emit = emit, partial = partial }
  ---@async
  local function send_request()
    return attempt_request(attempts)
  end
  local reply, failure = retry.run_with_retries(send_request, request.api, emit)
  if failure then
    local public_failure = {
      message = failure.message,
      overflow = failure.overflow,
      overloaded = failure.overloaded,
      is_unavailable = failure.is_unavailable or failure.is_transient or failure.overloaded or failure.status == 404,
      cause = failure.cause,
      status = failure.status,
    }
    return nil, public_failure
  end
  partial.message = nil
  return reply
end

--- Opens the connection to the server of `model` in the background, so that the next request can reuse it. Sends no
--- key and no prompt, and may be called on every keystroke.
---@param model panto.Model
function M.warm_connection(model)
  local is_warm = model.warmed_at_ms and uv.now() < model.warmed_at_ms + WARMUP_INTERVAL_MS
  if is_warm or not model.base_url then
    return
  end
  model.warmed_at_ms = uv.now()
  local url = request_builder.split_query(model.base_url)
  async.spawn(http.fetch, { url = url, method = "HEAD", timeout_ms = WARMUP_TIMEOUT_MS }):mark_observed()
end

return M
