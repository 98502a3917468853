--- Resolves and validates the OAuth fields of an `[auth.<name>]` block.
local api_key_store = require "std.services.config.api_key_store"
local schema = require "std.services.config.schema"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"

local M = {}

local REQUIRED_FIELDS_BY_TYPE <const> = {
  oauth_device = { "client_id", "device_code_url", "token_url" },
  oauth_browser = { "client_id", "authorization_url", "token_url" },
}

local CHATGPT_DEFAULTS <const> = {
  issuer = "https://auth.openai.com",
  authorization_url = "${issuer}/api/accounts/authorize",
  token_url = "${issuer}/api/accounts/oauth/token",
  client_id = "dynamic_agent_client",
  redirect_uri = "http://127.0.0.1/auth/callback",
  resource = "https://api.openai.com/v1",
  scope = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct",
}

local URL_FIELDS <const> =
  { "authorization_url", "device_code_url", "token_url", "device_poll_url", "verification_url", "exchange_url" }

---@param profile panto.AuthSession
---@param block table
---@param expand_field fun(block: table, field: string, variables: string[]): string?
---@return panto.BlockError? err
function M.fill_oauth(profile, block, expand_field)
  if not api_key_store.get_key_path(profile.name) then
    return { message = "is kept in a file of that name, so the name cannot have a slash or start with a dot" }
  end
  local is_browser_login = profile.type == "oauth_browser"
  if block.dialect == "chatgpt" and not is_browser_login then
    return { field = "dialect", message = 'requires type = "oauth_browser"' }
  elseif block.dialect == "chatgpt" then
    block = tables.merge(CHATGPT_DEFAULTS, block)
  end
  local variables_by_field = {}
  for _, field in ipairs(tables.concat_lists(schema.OAUTH_FIELDS, is_browser_login and schema.BROWSER_FIELDS or {})) do
    local next_index = #profile.variables + 1
    profile[field] = expand_field(block, field, profile.variables)
    variables_by_field[field] = profile.variables[next_index]
  end
  secrets.remember(profile.client_secret)
  profile.dialect = block.dialect or "token"
  profile.token_request_format = block.token_request_format or "form"
  profile.device_poll_url = profile.device_poll_url or profile.token_url
  profile.exchange_method = (profile.exchange_method or "GET"):upper()
  for _, field in ipairs(REQUIRED_FIELDS_BY_TYPE[profile.type]) do
    if not profile[field] then
      local cause = variables_by_field[field] and (", but %s is empty"):format(variables_by_field[field]) or ""
      return { field = field, message = "is required for OAuth" .. cause }
    end
  end
  for _, field in ipairs(URL_FIELDS) do
    if profile[field] and not validators.URL.accepts(profile[field]) then
      return { field = field, message = "must be " .. validators.URL.expected }
    end
  end
  if profile.exchange_method ~= "GET" and profile.exchange_method ~= "POST" then
    return { field = "exchange_method", message = 'must be "GET" or "POST"' }
  end
end

return M
