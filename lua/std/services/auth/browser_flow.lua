--- The OAuth authorization code flow with PKCE (RFC 7636), which providers and MCP servers share.
local async = require "std.system.async"
local bytes = require "panto.kernel.bytes"
local http = require "std.system.http"
local oauth_client = require "std.services.auth.oauth_client"
local redirect_listener = require "std.services.auth.redirect_listener"
local request = require "std.services.auth.request"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_refresh = require "std.services.auth.token_refresh"
local token_store = require "std.services.auth.token_store"

local M = {}

local DEFAULT_REDIRECT_URI <const> = "http://127.0.0.1/callback"
local TIMEOUT_MINUTES <const> = 15

--- Shows `url` to the user, and passes each URL that the user pastes to `submit_redirect`, which returns whether it
--- belongs to the login. It is cancelled when the redirect arrives. If it returns first, the login is abandoned.
---@alias panto.BrowserPromptHandler async fun(url: string, submit_redirect: fun(pasted_url: string): boolean)

---@class panto.BrowserLogin
---@field authorization_url string
---@field client panto.OAuthClient
---@field scope? string
---@field redirect_uri? string
---@field requires_iss? boolean The redirect must name the issuer (RFC 9207).
---@field parameters? table<string, string> Additional parameters of the authorization request.
---@field register_client? async fun(redirect_uri: string): string? Completes `client` first, or returns an error.
---@field check_redirect? fun(parameters: table<string, string>): string? Returns an error to reject the redirect.
---@field check_grant? fun(grant: table): string? Returns an error to reject the tokens.

---@param code_verifier string
---@return string
local function compute_challenge(code_verifier)
  local digest = bytes.compute_sha256(code_verifier):gsub("%x%x", function(hex)
    return string.char(tonumber(hex, 16))
  end)
  return (bytes.encode_base64(digest):gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" }))
end

---@param login panto.BrowserLogin
---@param redirect_uri string
---@param state string
---@param code_verifier string
---@return string
local function build_authorization_url(login, redirect_uri, state, code_verifier)
  local query = request.encode_form(tables.merge(login.parameters, {
    response_type = "code",
    client_id = login.client.client_id,
    redirect_uri = redirect_uri,
    scope = login.scope,
    resource = login.client.resource,
    state = state,
    code_challenge = compute_challenge(code_verifier),
    code_challenge_method = "S256",
  }))
  local endpoint = assert(http.parse_url(login.authorization_url))
  return endpoint.href:match "^[^#]*" .. (endpoint.query and "&" or "?") .. query
end

---@async
---@param listener panto.RedirectListener
---@param url string
---@param show_prompt panto.BrowserPromptHandler
---@return table<string, string>? parameters
---@return string? err
local function wait_for_redirect(listener, url, show_prompt)
  local is_finished, _, parameters = async.timeout(TIMEOUT_MINUTES * 60000, function()
    return async.race {
      function()
        return listener:receive_redirect()
      end,
      function()
        show_prompt(url, function(pasted_url)
          return listener:submit_redirect(pasted_url)
        end)
      end,
    }
  end)
  if not is_finished then
    return nil, ("it was not completed within %d minutes"):format(TIMEOUT_MINUTES)
  elseif not parameters then
    return nil, "it was cancelled"
  end
  return parameters
end

--- The issuer is checked first, because the error text of another server must not be shown.
---@param login panto.BrowserLogin
---@param parameters table<string, string>
---@return string? err
local function check_redirect(login, parameters)
  local issuer = login.client.issuer
  if issuer and (parameters.iss or login.requires_iss) and parameters.iss ~= issuer then
    return ("the redirect's `iss` parameter does not name the issuer %s"):format(text.summary(issuer, 200))
  elseif parameters.error then
    local description = parameters.error_description and ": " .. parameters.error_description or ""
    return "the server responded with " .. text.summary(parameters.error .. description, 300)
  end
  return login.check_redirect and login.check_redirect(parameters)
end

--- Returns the body of the token response, once the user has approved the login.
---@async
---@param login panto.BrowserLogin
---@param headers table<string, string> For the token request.
---@param show_prompt panto.BrowserPromptHandler
---@return table? grant
---@return string? err
local function obtain_grant(login, headers, show_prompt)
  for _, endpoint in ipairs { login.authorization_url, login.client.token_url } do
    if not oauth_client.is_secure_url((http.parse_url(endpoint))) then
      return nil, ("the endpoint %s does not use https"):format(text.summary(endpoint, 200))
    end
  end
  local state = text.generate_random_hex(32)
  local code_verifier = text.generate_random_hex(64)
  local listener <close>, err = redirect_listener.open_listener(login.redirect_uri or DEFAULT_REDIRECT_URI, state)
  if listener and login.register_client then
    err = login.register_client(listener.redirect_uri)
  end
  if err or not listener then
    return nil, err
  end
  local url = build_authorization_url(login, listener.redirect_uri, state, code_verifier)
  local parameters, wait_error = wait_for_redirect(listener, url, show_prompt)
  err = wait_error or check_redirect(login, assert(parameters))
  if err or not parameters then
    return nil, err
  end
  secrets.remember(parameters.code)
  secrets.remember(code_verifier)
  local response, request_error = oauth_client.request_tokens(login.client, {
    grant_type = "authorization_code",
    code = parameters.code,
    code_verifier = code_verifier,
    redirect_uri = listener.redirect_uri,
  }, headers)
  if not (response and response.ok and request.parse_string(response.body.access_token)) then
    return nil, request_error or request.describe_failure(assert(response), "access_token")
  end
  err = login.check_grant and login.check_grant(response.body)
  if err then
    return nil, err
  end
  return response.body
end

--- Runs the flow and stores its tokens. A failure stores nothing.
---@async
---@param profile panto.AuthSession
---@param login panto.BrowserLogin
---@param headers table<string, string>
---@param show_prompt panto.BrowserPromptHandler
---@return true? ok
---@return string? err
function M.log_in(profile, login, headers, show_prompt)
  local grant, err = obtain_grant(login, headers, show_prompt)
  if not grant then
    local hint = token_store.get_login_hint(profile)
    return nil, ("the login to %s failed: %s; to try again, %s"):format(profile.display_name or profile.name, err, hint)
  end
  return token_refresh.store_grant(profile, headers, grant, { client = login.client, scope = login.scope })
end

return M
