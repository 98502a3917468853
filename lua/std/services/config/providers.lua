--- Resolves `[providers.<name>]` blocks.
local schema = require "std.services.config.schema"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local NETWORK_FIELDS <const> = { "style", "endpoints", "base_url", "auth", "dialect", "prompt_cache", "extra_headers" }

---@param url string
---@return string
local function strip_trailing_slashes(url)
  if url:find("?", 1, true) then
    return url
  end
  return url:match "^.*[^/]" or url
end

---@param provider panto.Provider
---@param block table
---@return panto.BlockError? err
local function fill_endpoints(provider, block)
  local styles = tables.list_keys(block.endpoints or {})
  for _, style in ipairs(styles) do
    if not tables.find_index(schema.STYLES, style) then
      local message = ("has %q, which is not a style: use %s"):format(style, table.concat(schema.STYLES, ", "))
      return { field = "endpoints", message = message }
    elseif not block.endpoints[style].base_url then
      return { field = "endpoints", message = ("needs a base_url for %s"):format(style) }
    end
    provider.endpoints[style] = strip_trailing_slashes(block.endpoints[style].base_url)
  end
  if block.style then
    provider.style = block.style
  elseif not styles[1] then
    return { message = ("needs `style` (%s), `endpoints` or `protocol`"):format(table.concat(schema.STYLES, ", ")) }
  elseif block.base_url then
    return { field = "base_url", message = "needs a `style` beside it" }
  elseif #styles == 1 then
    provider.style = styles[1]
  end
  if block.style and not provider.endpoints[block.style] then
    if not block.base_url then
      return { field = "base_url", message = "is required: the URL of the server" }
    end
    provider.endpoints[block.style] = strip_trailing_slashes(block.base_url)
  end
  local dialect_style = block.dialect == "vertex" and "anthropic_messages" or "openai_responses"
  if block.dialect and not provider.endpoints[dialect_style] then
    return { field = "dialect", message = ("needs the style %q"):format(dialect_style) }
  end
  for _, url in pairs(provider.endpoints) do
    for name, value in url:gmatch "[?&]([^=&]+)=([^&]+)" do
      if secrets.is_secret_name(name) then
        secrets.remember(value)
      end
    end
  end
end

---@param provider panto.Provider
---@param block table
---@param auth_profiles table<string, panto.AuthSession>
---@return panto.BlockError? err
local function fill_auth(provider, block, auth_profiles)
  if not block.auth then
    local message = 'is required: the name of an [auth.<name>] block; for a server with no key, one with key = "none"'
    return { field = "auth", message = message }
  end
  provider.auth = auth_profiles[block.auth]
  if not provider.auth then
    -- The message omits the value, because users paste the key itself here.
    local hint = text.format_suggestion(block.auth, tables.list_keys(auth_profiles))
    return { field = "auth", message = "must name an [auth.<name>] block" .. hint }
  end
end

--- Returns `template` with each `${env:NAME}` replaced. Sets `provider.header_error` if a variable is empty.
---@param provider panto.Provider
---@param template string
---@return string
local function expand_header(provider, template)
  return (
    template:gsub("%${env:([%w_]+)}", function(variable)
      local value = text.trim(os.getenv(variable) or "")
      if value == "" then
        local message = "%s, which extra_headers in [providers.%s] reads, is empty or not set; export it"
        provider.header_error = message:format(variable, provider.name)
      elseif secrets.is_secret_name(variable) then
        secrets.remember(value)
      end
      return value
    end)
  )
end

--- Validates the header names, expands the values, and registers the secret ones for redaction.
---@param provider panto.Provider
---@param templates table<string, string>
---@return panto.BlockError? err
local function fill_headers(provider, templates)
  for name, template in pairs(templates) do
    local value = expand_header(provider, template)
    provider.extra_headers[name] = value
    if not name:find "^[%w!#$%%&'*+.^_`|~-]+$" then
      return { field = "extra_headers", message = ("has %q, which is not a header's name"):format(name) }
    elseif secrets.is_secret_name(name) then
      secrets.remember(value:match "^%a+ (.+)" or value)
    end
  end
end

---@param name string
---@param block table
---@param auth_profiles table<string, panto.AuthSession>
---@return panto.Provider? provider
---@return panto.BlockError? err
function M.resolve_provider(name, block, auth_profiles)
  if not name:find "^[^:]+$" then
    return nil, { message = "needs a name with no colon, since that ends the provider in a model reference" }
  end
  ---@type panto.Provider
  local provider = {
    name = name,
    protocol = block.protocol,
    endpoints = {},
    dialect = block.dialect,
    prompt_cache = block.prompt_cache ~= false,
    extra_headers = {},
    model_catalog_name = block.model_catalog_name or name,
    default_model = block.default_model,
  }
  if block.protocol then
    for _, field in ipairs(NETWORK_FIELDS) do
      if block[field] ~= nil then
        return nil, { field = field, message = "cannot be set together with `protocol`" }
      end
    end
    return provider
  end
  local err = fill_endpoints(provider, block)
    or fill_auth(provider, block, auth_profiles)
    or fill_headers(provider, block.extra_headers or {})
  if err then
    return nil, err
  end
  return provider
end

return M
