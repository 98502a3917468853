--- Finds auth profiles, logs in and out of them, and reports their status.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local api_key_store = lazy_require "std.services.config.api_key_store"
local auth_profiles = lazy_require "std.services.config.auth_profiles"
local browser_flow = lazy_require "std.services.auth.browser_flow"
local chatgpt = lazy_require "std.services.auth.chatgpt"
local device_flow = lazy_require "std.services.auth.device_flow"
local token_refresh = lazy_require "std.services.auth.token_refresh"
local token_store = lazy_require "std.services.auth.token_store"

local M = {}

--- Returns the auth profile `name`, or else the profile of the provider `name`.
---@param config panto.Config
---@param name string
---@return panto.AuthSession? profile
---@return string? err
function M.find_profile(config, name)
  local provider = config.providers[name] or config.keyless[name]
  if config.auth[name] then
    return config.auth[name]
  elseif provider and provider.auth then
    return provider.auth
  end
  local profile_names = tables.list_keys(config.auth)
  local suggestion = text.format_suggestion(name, profile_names)
  return nil, ("there is no [auth.%s]%s; there are: %s"):format(name, suggestion, table.concat(profile_names, ", "))
end

--- Returns the merged `extra_headers` of the providers that use `profile`.
---@param config panto.Config
---@param profile panto.AuthSession
---@return table<string, string>
local function collect_headers(config, profile)
  local headers = {}
  for _, provider_name in ipairs(tables.list_keys(config.providers)) do
    local provider = config.providers[provider_name]
    if provider.auth == profile then
      headers = tables.merge(headers, provider.extra_headers)
    end
  end
  return headers
end

--- Logs in to `profile`, which need not be in the configuration yet.
---@async
---@param profile panto.AuthSession
---@param headers table<string, string>
---@param show_prompt panto.BrowserPromptHandler
---@return true? ok
---@return string? err
function M.run_browser_login(profile, headers, show_prompt)
  ---@type panto.BrowserLogin
  local login = {
    authorization_url = profile.authorization_url,
    scope = profile.scope,
    redirect_uri = profile.redirect_uri,
    client = {
      client_id = profile.client_id,
      client_secret = profile.client_secret,
      token_url = profile.token_url,
      token_request_format = profile.token_request_format,
      resource = profile.resource,
      issuer = profile.issuer,
    },
  }
  if profile.dialect == "chatgpt" then
    local err = chatgpt.extend_login(login, profile)
    if err then
      return nil, err
    end
  end
  return browser_flow.log_in(profile, login, headers, show_prompt)
end

--- Runs the device flow or the browser flow, and stores its tokens.
---@async
---@param config panto.Config
---@param name string The name of an auth profile, or of a provider that uses one.
---@param show_prompt panto.DevicePromptHandler
---@param show_browser_prompt panto.BrowserPromptHandler
---@return true? ok
---@return string? err
function M.log_in(config, name, show_prompt, show_browser_prompt)
  local profile, profile_error = M.find_profile(config, name)
  if not profile then
    return nil, profile_error
  elseif profile.type == "api_key" then
    local hint = M.get_status(profile).ready and "it is set" or auth_profiles.describe_missing_key(profile)
    return nil, ("[auth.%s] is an API key and needs no login: %s"):format(profile.name, hint)
  end
  local headers = collect_headers(config, profile)
  if profile.type == "oauth_browser" then
    return M.run_browser_login(profile, headers, show_browser_prompt)
  end
  local grant, grant_error = device_flow.obtain_grant(profile, headers, show_prompt)
  if not grant then
    return nil, grant_error
  end
  return token_refresh.store_grant(profile, headers, grant)
end

--- Deletes the stored tokens or the saved key of `profile`.
---@async
---@param profile panto.AuthSession
---@return true? ok
---@return string? err
function M.log_out(profile)
  return token_store.remove_tokens(profile.name)
end

---@class panto.AuthStatus
---@field name string
---@field type panto.AuthType
---@field ready boolean
---@field detail string
---@field expires_at? integer The expiry time of the access token, in Unix seconds.

---@param profile panto.AuthSession
---@return string
local function describe_api_key(profile)
  if profile.key_command then
    return "the key comes from key_command"
  elseif not profile.key then
    return auth_profiles.describe_missing_key(profile)
  end
  local origin = "the config file" ---@type string?
  if profile.saved then
    origin = api_key_store.get_key_path(profile.name)
  elseif profile.variables[1] then
    origin = table.concat(profile.variables, ", ")
  end
  return "the key is set, from " .. origin
end

--- Returns the status of `profile` without contacting a server. The result contains no secret.
---@param profile panto.AuthSession
---@return panto.AuthStatus
function M.get_status(profile)
  if profile.type == "api_key" then
    local has_key = (profile.key or profile.key_command) ~= nil
    return { name = profile.name, type = profile.type, ready = has_key, detail = describe_api_key(profile) }
  end
  local tokens, err = token_store.read_tokens(profile)
  local expires_at = tokens and tokens.expires_at
  if tokens and not tokens.refresh_token and (expires_at or math.huge) <= os.time() then
    err = "the login has expired; " .. token_store.get_login_hint(profile)
  end
  return {
    name = profile.name,
    type = profile.type,
    ready = not err,
    detail = err or "logged in",
    expires_at = expires_at,
  }
end

return M
