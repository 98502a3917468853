--- Provides the credentials of a request: an API key or an OAuth access token.
local lazy_require = require "std.util.lazy_require"
local auth_profiles = lazy_require "std.services.config.auth_profiles"
local key_command = lazy_require "std.services.auth.key_command"
local token_refresh = lazy_require "std.services.auth.token_refresh"

local M = {}

---@async
---@param provider panto.Provider
---@param rejected_credentials? panto.Credentials What the server has just rejected. It is renewed if possible.
---@return panto.Credentials? credentials
---@return string? err
function M.get_credentials(provider, rejected_credentials)
  local profile = assert(provider.auth, "a protocol provider has no credentials")
  if provider.header_error then
    return nil, provider.header_error
  elseif profile.type ~= "api_key" then
    return token_refresh.get_credentials(profile, provider.extra_headers, rejected_credentials)
  elseif profile.key_command then
    local key, err = key_command.get_key(profile, rejected_credentials and rejected_credentials.token)
    return key and { token = key, oauth = false, is_from_command = true }, err
  elseif not profile.key then
    return nil, auth_profiles.describe_missing_key(profile)
  elseif profile.key:find "[^ -~]" then
    return nil, ("the key of [auth.%s] has a line break or a character that is not ASCII"):format(profile.name)
  end
  return { token = profile.key, oauth = false, is_bearer = profile.is_bearer, bearer_token = profile.bearer_token }
end

return M
