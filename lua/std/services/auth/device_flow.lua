--- The OAuth device flow: RFC 8628, and the variant that Codex uses.
local async = require "std.system.async"
local request = require "std.services.auth.request"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local DEFAULT_INTERVAL_SECONDS <const> = 5
local MIN_INTERVAL_SECONDS <const> = 0.05
local SLOW_DOWN_SECONDS <const> = 5
local DEFAULT_LIFETIME_SECONDS <const> = 15 * 60
local MAX_CONSECUTIVE_FAILURES <const> = 3

--- Shows the user which code to enter on which page.
---@alias panto.DevicePromptHandler fun(prompt: { user_code: string, verification_url: string })

--- Converts the last polling response into the token response.
---@alias panto.TokenFetcher
---| async fun(profile: panto.AuthSession, headers: table, response: panto.AuthResponse): panto.AuthResponse?, string?

---@class panto.DeviceDialect
---@field format? "json" The body format of the start and polling requests. The default is that of the profile.
---@field id_field string The field of the first response that identifies this login.
---@field build_start_fields fun(profile: panto.AuthSession): table
---@field build_poll_fields fun(profile: panto.AuthSession, authorization: table): table
---@field pending_statuses table<integer, true> The HTTP statuses that mean that the user has not responded yet.
---@field fetch_tokens panto.TokenFetcher

---@type table<string, panto.DeviceDialect>
local DIALECTS <const> = {
  token = {
    id_field = "device_code",
    build_start_fields = function(profile)
      return { client_id = profile.client_id, scope = profile.scope }
    end,
    build_poll_fields = function(profile, authorization)
      local grant_type = "urn:ietf:params:oauth:grant-type:device_code"
      return { client_id = profile.client_id, device_code = authorization.device_code, grant_type = grant_type }
    end,
    pending_statuses = {},
    fetch_tokens = function(_, _, response)
      return response
    end,
  },
  codex = {
    format = "json",
    id_field = "device_auth_id",
    build_start_fields = function(profile)
      return { client_id = profile.client_id }
    end,
    build_poll_fields = function(_, authorization)
      return { device_auth_id = authorization.device_auth_id, user_code = authorization.user_code }
    end,
    pending_statuses = { [403] = true, [404] = true },
    ---@async
    fetch_tokens = function(profile, headers, response)
      local code = request.parse_string(response.body.authorization_code)
      if not code then
        return nil, request.describe_failure(response, "authorization_code")
      end
      return request.post_fields(profile.token_url, profile.token_request_format, {
        grant_type = "authorization_code",
        client_id = profile.client_id,
        code = code,
        code_verifier = request.parse_string(response.body.code_verifier),
        redirect_uri = profile.redirect_uri,
      }, headers)
    end,
  },
}

--- Polls until the user has approved or denied the login, or the code has expired.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param authorization table The body of the first response.
---@return panto.AuthResponse? response
---@return string? err
local function poll_authorization(profile, headers, authorization)
  local dialect = DIALECTS[profile.dialect]
  local format = dialect.format or profile.token_request_format
  local fields = dialect.build_poll_fields(profile, authorization)
  local interval =
    math.max(request.parse_seconds(authorization.interval) or DEFAULT_INTERVAL_SECONDS, MIN_INTERVAL_SECONDS)
  local deadline = uv.hrtime() / 1e9 + (request.parse_seconds(authorization.expires_in) or DEFAULT_LIFETIME_SECONDS)
  local failure_count = 0
  while uv.hrtime() / 1e9 + interval <= deadline do
    async.sleep(interval * 1000)
    local response, err = request.post_fields(profile.device_poll_url, format, fields, headers)
    if not response or (response.status >= 500 and not response.error_code) then
      -- The user may be in the middle of the login, so a failed request is retried. RFC 8628 requires a longer
      -- interval after it.
      interval = interval * 2
      failure_count = failure_count + 1
      if failure_count == MAX_CONSECUTIVE_FAILURES then
        return nil, err or request.describe_failure(assert(response), "token")
      end
    elseif response.ok then
      return response
    elseif response.error_code == "slow_down" or response.status == 429 then
      interval = math.max(interval + SLOW_DOWN_SECONDS, request.parse_seconds(response.body.interval) or 0)
      failure_count = 0
    elseif response.error_code == "authorization_pending" or dialect.pending_statuses[response.status] then
      failure_count = 0
    else
      return nil, request.describe_failure(response, "token")
    end
  end
  return nil, "the code expired before it was entered"
end

---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param show_prompt panto.DevicePromptHandler
---@return panto.AuthResponse? token_response
---@return string? err
local function run_flow(profile, headers, show_prompt)
  local dialect = DIALECTS[profile.dialect]
  local format = dialect.format or profile.token_request_format
  local response, err =
    request.post_fields(profile.device_code_url, format, dialect.build_start_fields(profile), headers)
  if not response then
    return nil, err
  end
  local authorization = response.body
  authorization.user_code = request.parse_string(authorization.user_code)
    or request.parse_string(authorization.usercode)
  local login_id = request.parse_string(authorization[dialect.id_field])
  if not (response.ok and authorization.user_code and login_id) then
    return nil, request.describe_failure(response, dialect.id_field .. " and user_code")
  end
  secrets.remember(login_id)
  local url = profile.verification_url
    or request.parse_string(authorization.verification_uri)
    or request.parse_string(authorization.verification_url)
  if not url then
    return nil, ("%s returned no verification_uri; set verification_url"):format(response.origin)
  end
  show_prompt { user_code = text.summary(authorization.user_code, 100), verification_url = text.summary(url, 2000) }

  local poll_response, poll_error = poll_authorization(profile, headers, authorization)
  if not poll_response then
    return nil, poll_error
  end
  return dialect.fetch_tokens(profile, headers, poll_response)
end

--- Returns the body of the token response, once the user has approved the login.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param show_prompt panto.DevicePromptHandler
---@return table? grant
---@return string? err
function M.obtain_grant(profile, headers, show_prompt)
  local response, err = run_flow(profile, headers, show_prompt)
  if response and response.ok and request.parse_string(response.body.access_token) then
    return response.body
  end
  local reason = err or request.describe_failure(assert(response), "access_token")
  return nil, ("the login to %s failed: %s"):format(profile.name, reason)
end

return M
