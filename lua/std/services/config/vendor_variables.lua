--- Applies the environment variables with which Anthropic's and OpenAI's SDKs are pointed at a gateway.
local lazy_require = require "std.util.lazy_require"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

local source_location = lazy_require "std.services.config.source_location"

local M = {}

local VENDORS <const> = {
  { provider = "anthropic", variable = "ANTHROPIC_BASE_URL", default_url = "https://api.anthropic.com" },
  { provider = "openai", variable = "OPENAI_BASE_URL", default_url = "https://api.openai.com/v1" },
}
local TOKEN_VARIABLE <const> = "ANTHROPIC_AUTH_TOKEN"
local KEY_VARIABLE <const> = "ANTHROPIC_API_KEY"
-- The sources up to this index are the saved state and the base file, or in a bundle the two base files.
local BASE_SOURCE_INDEX <const> = 2

--- Returns the trimmed value of the variable `name`. As in the SDKs, a blank value counts as unset.
---@param name string
---@return string?
local function read_variable(name)
  local value = text.trim(os.getenv(name) or "")
  return value ~= "" and value or nil
end

--- Inserts a source for each base URL variable directly above the base file, so that it replaces the generated
--- `base_url` and no other. A value that is not a URL fails that provider's requests, and no other provider's.
---@param sources panto.ConfigSource[]
function M.insert_sources(sources)
  for _, vendor in ipairs(VENDORS) do
    local url = read_variable(vendor.variable)
    local base_url
    for index = 1, BASE_SOURCE_INDEX do
      base_url = validators.get_value(sources[index].values, { "providers", vendor.provider, "base_url" }) or base_url
    end
    if url and base_url == vendor.default_url then
      local values = { providers = { [vendor.provider] = { base_url = url } } }
      table.insert(sources, BASE_SOURCE_INDEX + 1, { file = vendor.variable, values = values, is_variable = true })
    end
  end
end

--- Uses `ANTHROPIC_AUTH_TOKEN` as a bearer token for a profile that reads `ANTHROPIC_API_KEY`. If both are set, both
--- are sent, as in the SDKs.
---@param profile panto.AuthSession
function M.apply_auth_token(profile)
  local token = read_variable(TOKEN_VARIABLE)
  if not token or profile.name ~= "anthropic_api" or profile.variables[1] ~= KEY_VARIABLE then
    return
  end
  secrets.remember(token)
  if profile.key then
    profile.bearer_token = token
  else
    profile.key = token
    profile.is_bearer = true
    profile.variables = { TOKEN_VARIABLE }
  end
end

--- Sets `base_url_variable` on each provider whose `base_url` comes from the environment.
---@param config panto.Config
function M.record_origins(config)
  for _, vendor in ipairs(VENDORS) do
    local provider = config.providers[vendor.provider]
    if provider and read_variable(vendor.variable) then
      local source = source_location.find_source(config.sources, { "providers", vendor.provider, "base_url" })
      if source and source.is_variable then
        provider.base_url_variable = vendor.variable
      end
    end
  end
end

return M
