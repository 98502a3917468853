--- Renews the tokens of an OAuth profile. A refresh token may be valid only once, so every renewal holds a lock.
local async = require "std.system.async"
local json = require "std.json"
local oauth_client = require "std.services.auth.oauth_client"
local request = require "std.services.auth.request"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local token_store = require "std.services.auth.token_store"
local validators = require "std.services.config.validators"

local M = {}

local EXPIRY_MARGIN_SECONDS <const> = 120

---@param profile panto.AuthSession
---@param token any
---@return string?
local function get_account_id(profile, token)
  local claim = oauth_client.decode_claims(token)[profile.account_id_jwt_claim]
  return request.parse_string(json.is_object(claim) and claim.chatgpt_account_id or claim)
end

---@param profile panto.AuthSession
---@param grant table The body of the token response.
---@param previous_tokens table Supplies the fields that `grant` omits.
---@return panto.StoredTokens
local function convert_grant(profile, grant, previous_tokens)
  local lifetime = request.parse_seconds(grant.expires_in)
  local expires_at = lifetime and os.time() + lifetime
    or request.parse_seconds(oauth_client.decode_claims(grant.access_token).exp)
  local account_id = get_account_id(profile, grant.access_token) or get_account_id(profile, grant.id_token)
  return {
    access_token = grant.access_token,
    refresh_token = request.parse_string(grant.refresh_token) or previous_tokens.refresh_token,
    expires_at = expires_at and math.floor(expires_at),
    account_id = account_id or previous_tokens.account_id,
    client = previous_tokens.client,
    scope = previous_tokens.scope,
  }
end

---@param token { expires_at: integer? }
---@param margin_seconds number
---@return boolean
local function is_expiring(token, margin_seconds)
  return token.expires_at ~= nil and token.expires_at - margin_seconds <= os.time()
end

--- Redeems the refresh token, and stores and returns the new tokens.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param old_tokens panto.StoredTokens
---@return panto.StoredTokens? tokens
---@return string? err
local function refresh_access_token(profile, headers, old_tokens)
  local display_name = profile.display_name or profile.name
  local login_hint = token_store.get_login_hint(profile)
  if not request.parse_string(old_tokens.refresh_token) then
    return nil, ("the login to %s has expired; %s"):format(display_name, login_hint)
  end
  -- Redeeming the refresh token may invalidate it, so it must be possible to store its successor.
  local is_writable, storage_error = token_store.check_writable(profile.name)
  if not is_writable then
    return nil, ("cannot renew the login to %s: %s"):format(display_name, storage_error)
  end
  local client = old_tokens.client or profile --[[@as panto.OAuthClient]]
  local fields = { grant_type = "refresh_token", refresh_token = old_tokens.refresh_token }
  local response, err = oauth_client.request_tokens(client, fields, headers)
  if not (response and response.ok and request.parse_string(response.body.access_token)) then
    local is_transient = not response or response.status >= 500 or response.status == 429
    local hint = is_transient and "try again" or login_hint
    local reason = err or request.describe_failure(assert(response), "access_token")
    return nil, ("cannot renew the login to %s: %s; %s"):format(display_name, reason, hint)
  end
  local tokens = convert_grant(profile, response.body, old_tokens)
  local is_saved, write_error = token_store.write_tokens(profile.name, tokens)
  return is_saved and tokens, write_error
end

---@param body table
---@param dotted_path? string
---@return any
local function get_nested_field(body, dotted_path)
  return dotted_path and validators.get_value(body, text.split(dotted_path, "."))
end

--- Exchanges the access token for the token that the API accepts, and stores that in `tokens.exchange`.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param tokens panto.StoredTokens
---@return panto.StoredTokens? tokens
---@return string? err
---@return "unauthorized"? error_code
local function exchange_token(profile, headers, tokens)
  local response, err = request.send_request(
    { url = profile.exchange_url, method = profile.exchange_method },
    headers,
    { authorization = "Bearer " .. tokens.access_token }
  )
  local error_prefix = ("the token exchange of %s failed: "):format(profile.name)
  if not response then
    return nil, error_prefix .. err
  end
  local token_path = profile.exchange_token_path or "token"
  local token = request.parse_string(get_nested_field(response.body, token_path))
  secrets.remember(token)
  if not (response.ok and token) then
    local error_message = error_prefix .. request.describe_failure(response, token_path)
    if response.status == 401 then
      return nil, error_message .. "; " .. token_store.get_login_hint(profile), "unauthorized"
    end
    return nil, error_message
  end
  local expires_at = request.parse_seconds(get_nested_field(response.body, profile.exchange_expires_path))
  tokens.exchange = { token = token, expires_at = expires_at and math.floor(expires_at) }
  local base_url = get_nested_field(response.body, profile.exchange_base_url_path)
  if validators.URL.accepts(base_url) then
    tokens.exchange.base_url = base_url:match "^.*[^/]"
  end
  local is_saved, write_error = token_store.write_tokens(profile.name, tokens)
  return is_saved and tokens, write_error
end

--- Returns the credentials in `tokens`, or nil if they expire within `margin_seconds` or have been rejected.
---@param profile panto.AuthSession
---@param tokens panto.StoredTokens
---@param margin_seconds number
---@param rejected_credentials? panto.Credentials
---@return panto.Credentials?
local function get_valid_credentials(profile, tokens, margin_seconds, rejected_credentials)
  local credentials = { token = tokens.access_token, oauth = true, account_id = tokens.account_id }
  if profile.exchange_url then
    if not tokens.exchange or is_expiring(tokens.exchange, margin_seconds) then
      return nil
    end
    credentials.token = tokens.exchange.token
    credentials.base_url = tokens.exchange.base_url
    credentials.exchanged = true
  elseif is_expiring(tokens, margin_seconds) then
    return nil
  end
  if rejected_credentials and rejected_credentials.token == credentials.token then
    return nil
  end
  return credentials
end

--- Obtains new tokens with an exchange, a refresh or both.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param old_tokens panto.StoredTokens
---@return panto.StoredTokens? tokens
---@return string? err
local function fetch_new_tokens(profile, headers, old_tokens)
  local needs_refresh = old_tokens.refresh_token and is_expiring(old_tokens, EXPIRY_MARGIN_SECONDS)
  if profile.exchange_url and not needs_refresh then
    local tokens, err, error_code = exchange_token(profile, headers, old_tokens)
    if error_code ~= "unauthorized" or not old_tokens.refresh_token then
      return tokens, err
    end
  end
  local tokens, err = refresh_access_token(profile, headers, old_tokens)
  if tokens and profile.exchange_url then
    tokens, err = exchange_token(profile, headers, tokens)
  end
  return tokens, err
end

--- Renews the tokens under the lock. If that fails, returns the current credentials while they are still valid.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param tokens_before_lock panto.StoredTokens
---@param rejected_credentials? panto.Credentials
---@return panto.Credentials? credentials
---@return string? err
local function renew_credentials(profile, headers, tokens_before_lock, rejected_credentials)
  local _lock <close>, lock_error = token_store.acquire_lock(profile.name)
  if lock_error then
    local credentials = get_valid_credentials(profile, tokens_before_lock, 0, rejected_credentials)
    if credentials then
      return credentials
    end
    return nil, lock_error
  end
  local tokens, read_error = token_store.read_tokens(profile)
  if not tokens then
    return nil, read_error
  end
  local current_credentials = get_valid_credentials(profile, tokens, 0, rejected_credentials)
  if current_credentials and json.encode(tokens) ~= json.encode(tokens_before_lock) then
    -- Another process has renewed the tokens.
    return current_credentials
  end
  local new_tokens, renewal_error = fetch_new_tokens(profile, headers, tokens)
  if new_tokens then
    return get_valid_credentials(profile, new_tokens, -math.huge)
  elseif current_credentials then
    return current_credentials
  end
  return nil, renewal_error
end

--- Returns the credentials of `profile`, after renewing them if they are about to expire or have been rejected.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param rejected_credentials? panto.Credentials
---@return panto.Credentials? credentials
---@return string? err
function M.get_credentials(profile, headers, rejected_credentials)
  local tokens, err = token_store.read_tokens(profile)
  if not tokens then
    return nil, err
  end
  local credentials = get_valid_credentials(profile, tokens, EXPIRY_MARGIN_SECONDS, rejected_credentials)
  if credentials then
    return credentials
  end
  -- A separate task, so that cancelling the turn cannot lose a refresh token that was just issued.
  return async.spawn(renew_credentials, profile, headers, tokens, rejected_credentials):await()
end

--- Stores the tokens of a new login, and performs its first exchange.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param grant table
---@param login_fields? { client: panto.OAuthClient, scope: string? }
---@return true? ok
---@return string? err
function M.store_grant(profile, headers, grant, login_fields)
  local _lock <close>, lock_error = token_store.acquire_lock(profile.name)
  if lock_error then
    return nil, lock_error
  end
  local tokens = convert_grant(profile, grant, login_fields or {})
  local is_saved, write_error = token_store.write_tokens(profile.name, tokens)
  if not (is_saved and profile.exchange_url) then
    return is_saved, write_error
  end
  local exchanged_tokens, exchange_error = exchange_token(profile, headers, tokens)
  return exchanged_tokens and true, exchange_error
end

return M
