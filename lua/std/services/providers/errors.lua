--- Classifies a failed request: its cause, a hint for the user, and whether a retry may succeed.
local error_report = require "std.services.providers.error_report"
local http = require "std.system.http"
local json = require "std.json"
local proxy = require "std.system.proxy"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.Failure: panto.ProviderFailure
---@field is_transient? boolean A retry may succeed.
---@field is_permanent? boolean No retry can succeed, whatever the `x-should-retry` header says.
---@field is_server_down? boolean It is an outage, unless the provider is misconfigured.
---@field affordable_tokens? integer The largest output reservation that the account's credit covers.
---@field has_output? boolean Part of the reply was emitted before the failure.
---@field retry_delay_ms? integer The delay that the server requests.
---@field has_invalid_signature? boolean The server rejects reasoning that was sent back.
---@field required_quirk? string The field of `panto.Quirks` that omits or moves what the server rejects.
---@field mentions_image? boolean The error message suggests that the server rejects an image, or all images.
---@field paths? string[] The parts of the request that the server rejects.

local MAX_QUOTED_BYTES <const> = 600

-- Each list holds patterns for the lowercase codes and message of an error.
local QUOTA <const> = {
  "insufficient_quota",
  "credit_balance_exhausted",
  "_spend_limit_exceeded",
  "_spend_limit_reached",
  "budget_reached",
  "budget_exceeded",
  "usage_not_included",
  "usage_limit_reached",
  "usage_limit_exceeded",
  "billing_error",
  "credit balance is too low",
}
local RATE_LIMIT <const> = { "rate[ _]limit", "too many requests", "slow_down" }
local OVERFLOW <const> = {
  "prompt is too long",
  "prompt too long",
  "request_too_large",
  "context_length_exceeded",
  "exceeds the context window",
  "maximum context length",
  "exceeds the available context size",
  "input token count[^a-z]*exceeds the maximum",
  "reduce the length of the messages",
  "exceeds the limit of",
  "exceed context limit",
  "input is too long",
  "context window exceed",
  "maximum prompt length",
  "maximum allowed input length",
  "than the context length",
  "than the model's context length",
  "exceeded model token limit",
  "range of input length should be",
  "prompt exceeds max length",
  "context size has been exceeded",
  "exceed_context_size",
  "context the overflows", -- LM Studio's wording
  "context length of only",
  "longer than the maximum model length",
  "exceeds the context length",
  "exceeds maximum context length",
}
local BAD_SIGNATURE <const> = {
  "bound to a different conversation",
  "invalid `?signature`? in `?thinking",
  "invalid_encrypted_content",
}
local ROLE_ORDER <const> = { "must alternate", "should alternate", "role 'user' after role 'tool'" }
local OVERLOAD <const> =
  { "overload", "capacity", "unavailable", "resource_exhausted", "insufficient_system_resource", "high demand" }
local POLICY_DENIAL <const> = { "region", "country", "location", "policy", "moderation", "flagged" }
local SERVER_ERROR <const> = { "api_error", "server_error", "timeout_error" }
-- Matched against the code alone. An error in a stream is retried unless its code is one of these.
local PERMANENT_CODES <const> = {
  "^invalid_",
  "^unsupported_",
  "_policy$",
  "policy_violation",
  "content_filter",
  "not_found",
  "^authentication_error",
  "^permission_",
}
local TRANSIENT_STATUS <const> = tables.to_set { 408, 409 }
-- A 500 is absent because a misconfigured local server returns it for every request. 52x are Cloudflare's.
local OVERLOAD_STATUS <const> = tables.to_set { 502, 503, 504, 520, 521, 522, 523, 524, 529 }

-- For a model without image input, OpenRouter responds with 404 and llama.cpp with 500.
local IMAGE_STATUS <const> = tables.to_set { 400, 404, 415, 422, 500 }
local EVENT_STREAM_PREFIXES <const> = { "^$", "^:", "^data:", "^event:" }
local RETRY_HINT <const> = "Try again, or choose another model."

---@param subject string
---@param patterns string[]
---@return boolean
local function has_match(subject, patterns)
  for _, pattern in ipairs(patterns) do
    if subject:find(pattern) then
      return true
    end
  end
  return false
end

--- Returns text from a server in a form that is safe to display. Secrets are redacted first, because truncation could
--- leave part of one.
---@param server_text string
---@return string
local function sanitize_message(server_text)
  return text.summary(secrets.redact(server_text), MAX_QUOTED_BYTES)
end

---@param model panto.Model
---@param cause string
---@param hint? string
---@param flags? table
---@return panto.Failure
local function create_failure(model, cause, hint, flags)
  cause = ("%s: %s"):format(text.inert(model.provider.name), cause)
  local message = cause
  if hint then
    local separator = cause:find "[.!?]$" and " " or ". "
    message = cause .. separator .. text.inert(hint)
  end
  return tables.merge(flags, { cause = cause, message = message })
end

---@param model panto.Model
---@return string
local function format_provider_table(model)
  return ("[providers.%s]"):format(model.provider.name)
end

--- Returns the name of the setting or variable that holds the URL of `model`.
---@param model panto.Model
---@return string
local function describe_url_setting(model)
  return model.provider.base_url_variable or ("base_url in " .. format_provider_table(model))
end

--- Returns the names of the settings that select the endpoint of `model`.
---@param model panto.Model
---@return string
local function describe_endpoint_settings(model)
  return ("%s and style in %s"):format(model.provider.base_url_variable or "base_url", format_provider_table(model))
end

---@param seconds number
---@return string
local function format_delay(seconds)
  if seconds >= 7200 then
    return text.format_count(math.floor(seconds / 3600 + 0.5), "hour")
  elseif seconds >= 120 then
    return text.format_count(math.ceil(seconds / 60), "minute")
  end
  return text.format_count(math.ceil(seconds), "second")
end

---@param model panto.Model
---@return string
local function get_credentials_hint(model)
  local profile = model.provider.auth
  if not profile then
    return ("Check auth in %s."):format(format_provider_table(model))
  elseif profile.type ~= "api_key" then
    return ("Sign in again with `panto auth login %s`."):format(profile.name)
  elseif profile.key_command then
    return ("Check the key that key_command in [auth.%s] prints."):format(profile.name)
  end
  return ("Check the key in %s."):format(profile.variables[1] or ("[auth.%s]"):format(profile.name))
end

---@param model panto.Model
---@param report panto.ErrorReport
---@param status? integer
---@return table flags Empty if the error is not recognized.
---@return string? hint
local function classify_error(model, report, status)
  local error_text = report.error_text
  if status == 402 or has_match(error_text, QUOTA) then
    local seconds_left = (report.resets_at or 0) - os.time()
    local hint = "Check the account's plan and billing, or choose another provider."
    if seconds_left > 0 and seconds_left < 1e9 then
      hint = ("The limit resets in %s. %s"):format(format_delay(seconds_left), hint)
    end
    local affordable_tokens = math.tointeger(tonumber(error_text:match "can only afford (%d+)"))
    return { is_permanent = true, is_unavailable = true, affordable_tokens = affordable_tokens }, hint
  elseif status == 429 or has_match(error_text, RATE_LIMIT) then
    local is_transient = not status or status == 429 or status >= 500
    -- No delay helps a request that alone exceeds the limit per minute.
    local is_overloaded = is_transient and not error_text:find "request too large"
    return { is_transient = is_transient, overloaded = is_overloaded }, "Wait a while, or choose another model."
  elseif status == 413 or has_match(error_text, OVERFLOW) then
    return { overflow = true, is_permanent = true },
      "Compact the conversation, or choose a model with a larger context."
  elseif (status or 400) == 400 and has_match(error_text, BAD_SIGNATURE) then
    return { has_invalid_signature = true }, "Start a new session."
  elseif has_match(error_text, ROLE_ORDER) then
    return { required_quirk = "alternates_roles" }, "The model's chat template rejects the order of the messages."
  elseif status == 400 and error_text:find("cache_control", 1, true) then
    return { required_quirk = "marks_blocks" }, ("Set prompt_cache = false in %s."):format(format_provider_table(model))
  elseif status == 400 and error_text:find "reasoning[. ]summar" then
    return { required_quirk = "no_reasoning_summary" }, nil
  elseif status == 400 and error_text:find("instructions are required", 1, true) then
    return { required_quirk = "needs_instructions" }, nil
  elseif (status == 400 or status == 422) and error_text:find("eager_input_streaming", 1, true) then
    return { required_quirk = "no_eager_input" }, nil
  elseif status == 403 and has_match(error_text, POLICY_DENIAL) then
    return {}, "The provider denies this request by policy or region; choose another model or provider."
  elseif status == 401 or status == 403 then
    return {}, get_credentials_hint(model)
  elseif status == 404 or status == 405 then
    return {}, ("Check the model's name (%s), and %s."):format(model.id, describe_endpoint_settings(model))
  elseif status and status < 500 then
    return { is_transient = TRANSIENT_STATUS[status] }, TRANSIENT_STATUS[status] and RETRY_HINT
  elseif not status and has_match(report.code, PERMANENT_CODES) then
    return { is_transient = false }, nil
  elseif OVERLOAD_STATUS[status] or has_match(error_text, OVERLOAD) then
    return { is_transient = true, overloaded = true }, RETRY_HINT
  elseif status or has_match(error_text, SERVER_ERROR) then
    return { is_transient = true, is_server_down = true }, RETRY_HINT
  end
  return {}, nil
end

--- Returns the hint for a transient failure whose server requests a delay.
---@param flags table
---@return string?
local function get_delay_hint(flags)
  if flags.is_transient and (flags.retry_delay_ms or 0) > 0 then
    local hint = "The server asks for a wait of %s; try again then, or choose another model."
    return hint:format(format_delay(flags.retry_delay_ms / 1000))
  end
  return nil
end

--- Returns the failure for a response with an error status.
---@param model panto.Model
---@param response panto.HttpResponse
---@param body string
---@return panto.Failure
function M.create_http_failure(model, response, body)
  local report = error_report.parse_error(json.decode(body, true) or body)
  local flags, hint = classify_error(model, report, response.status)
  local should_retry = response.headers["x-should-retry"]
  if not flags.is_permanent and (should_retry == "true" or should_retry == "false") then
    flags.is_transient = should_retry == "true"
  end
  flags.status = response.status
  flags.retry_delay_ms = error_report.parse_retry_headers(response.headers) or report.retry_delay_ms
  if IMAGE_STATUS[response.status] and not flags.is_permanent then
    flags.mentions_image = (report.error_text:find "image" or report.error_text:find "media_processing") ~= nil
    flags.paths = report.paths
  end
  local cause = ("HTTP %d"):format(response.status)
  local message = sanitize_message(report.message)
  if message ~= "" then
    cause = cause .. ": " .. message
  end
  return create_failure(model, cause, get_delay_hint(flags) or hint, flags)
end

--- Classifies an error that arrived with status 200.
---@param model panto.Model
---@param value any
---@return panto.Failure failure
---@return boolean is_unknown
local function classify_inline_error(model, value)
  local report = error_report.parse_error(value)
  local flags, hint = classify_error(model, report, report.status)
  local is_unknown = not report.status and next(flags) == nil
  flags.retry_delay_ms = report.retry_delay_ms
  if not (flags.is_permanent or flags.is_transient) then
    flags.mentions_image = report.error_text:find "image" ~= nil
  end
  return create_failure(model, sanitize_message(report.message), get_delay_hint(flags) or hint, flags), is_unknown
end

--- Returns the failure for an error that the server reported in its event stream.
---@param model panto.Model
---@param value any
---@param has_output? boolean Part of the reply has been emitted, so only a retry, which invalidates it, may follow.
---@return panto.Failure
function M.create_stream_failure(model, value, has_output)
  local failure, is_unknown = classify_inline_error(model, value)
  if is_unknown then
    failure.is_transient = true
    failure.overloaded = failure.retry_delay_ms ~= nil
  end
  failure.has_output = has_output
  return failure
end

--- Returns the failure for an error of the HTTP client.
---@param model panto.Model
---@param err string
---@param error_code? string
---@return panto.Failure
function M.create_transport_failure(model, err, error_code)
  local hints = {
    timeout = "The request timed out; raise [api] timeout if the model is just slow.",
    connection = ("Check the network, and that %s names a running server."):format(describe_url_setting(model)),
    request = ("Check %s and its key."):format(model.provider.base_url_variable or format_provider_table(model)),
  }
  local url = model.base_url and http.parse_url(model.base_url)
  if error_code == "connection" and err:find("invalid peer certificate", 1, true) then
    local hint = "Check the system's clock, and that the certificate is valid for the host in "
      .. describe_url_setting(model)
      .. "."
    if err:find "UnknownIssuer" or err:find "BadSignature" or err:find "CaUsedAsEndEntity" then
      hint = "No trusted authority has issued the certificate. For a private one, set SSL_CERT_FILE to its PEM file."
    end
    return create_failure(model, sanitize_message(err), hint)
  elseif url and proxy.describe_proxy(url) then
    hints.connection = ("Check that the proxy is running and accepts the request, or add %s to NO_PROXY."):format(
      url.host
    )
  end
  local flags = { is_transient = error_code ~= "request", is_server_down = error_code == "connection" }
  return create_failure(model, sanitize_message(err), hints[error_code], flags)
end

--- Returns the failure for a reply to a prompt of which the server has read only `token_count` tokens.
---@param model panto.Model
---@param token_count integer
---@return panto.Failure
function M.create_truncation_failure(model, token_count)
  local cause = ("the server truncated the prompt to %d tokens"):format(token_count)
  local hint = "Raise its context size (OLLAMA_CONTEXT_LENGTH for Ollama), and set context_window in models.toml."
  return create_failure(model, cause, hint, { overflow = true, is_permanent = true, has_output = true })
end

---@param model panto.Model
---@param data? string The data of the event, if it is not JSON.
---@return panto.Failure
function M.create_malformed_event_failure(model, data)
  local cause = "the stream has an event with an unexpected structure"
  if data then
    cause = "the stream has an event that is not valid JSON: " .. sanitize_message(data)
  end
  local hint = ("Try again, or check style in %s."):format(format_provider_table(model))
  return create_failure(model, cause, hint, { is_transient = true })
end

---@param model panto.Model
---@param subject string What exceeded the limit, such as "a reply".
---@param max_bytes integer
---@return panto.Failure
function M.create_size_failure(model, subject, max_bytes)
  local cause = ("%s is over the limit of %s"):format(subject, text.format_byte_size(max_bytes))
  return create_failure(model, cause, RETRY_HINT)
end

--- Returns the failure for a body that ended before the reply was complete.
---@param model panto.Model
---@param response panto.HttpResponse
---@param body_prefix string The start of the body if it contained no event, and otherwise empty.
---@return panto.Failure
function M.create_incomplete_stream_failure(model, response, body_prefix)
  local body = text.trim(body_prefix)
  local value = json.decode(body, true)
  if type(value) == "table" and (value.error or value.detail) then
    return (classify_inline_error(model, value))
  elseif has_match(body, EVENT_STREAM_PREFIXES) then
    return create_failure(model, "the stream ended before the reply was complete", RETRY_HINT, { is_transient = true })
  end
  local content_type = sanitize_message(response.headers["content-type"] or "no content type")
  local excerpt = text.summary(sanitize_message(body), 160)
  local cause = ("the response is not an event stream (%s): %s"):format(content_type, excerpt)
  return create_failure(model, cause, ("Check %s."):format(describe_endpoint_settings(model)))
end

return M
