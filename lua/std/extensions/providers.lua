--- Adds the providers of `register_provider` to the active configuration, below the user's layer.
local auth_profiles = require "std.services.config.auth_profiles"
local config_file = require "std.services.config.config_file"
local providers = require "std.services.config.providers"
local schema = require "std.services.config.schema"
local source_location = require "std.services.config.source_location"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"

local M = {}

local SOURCE_NAME <const> = "register_provider"

--- The keys of `[providers.NAME]`, and these.
---@class panto.ProviderDefinition
---@field auth? table|string The keys of an `[auth.NAME]` block, or the name of a configured one.
---@field models? table<string, table> By alias, each with the keys of an entry of models.toml.
---@field [string] any

--- Returns whether a layer above the base layer has the block `[table_name.name]`.
---@param config panto.Config
---@param table_name string
---@param name string
---@return boolean
local function is_configured_by_user(config, table_name, name)
  local source = source_location.find_source(config.sources, { table_name, name })
  return source ~= nil and source.file ~= config.layers[1].file
end

--- Returns a source with `values`, or the violations of `rule`, including those that a file may have.
---@param values table
---@param rule panto.SettingRule
---@return panto.ConfigSource? source
---@return string? err
local function create_valid_source(values, rule)
  local source = { file = SOURCE_NAME, values = tables.deep_copy(values) }
  local warnings = {}
  local _, err = config_file.validate_source(source, rule, warnings)
  if err or warnings[1] then
    return nil, err or warnings[1]
  end
  return source
end

--- Returns the provider and its auth profile, which is the user's `[auth.NAME]` if there is one.
---@param config panto.Config
---@param name string
---@param definition panto.ProviderDefinition
---@return panto.Provider? provider
---@return string? err
local function resolve_definition(config, name, definition)
  local block = tables.merge(definition)
  block.models = nil
  local block_rule = validators.get_child_rule(schema.CONFIG.keys.providers, name)
  for key in pairs(block) do
    if not validators.get_child_rule(block_rule, key) then
      return nil, ("%s: providers.%s.%s is not a key of a provider"):format(SOURCE_NAME, name, key)
    end
  end
  local auth_blocks = {}
  if type(block.auth) == "table" then
    auth_blocks[name] = block.auth
    block.auth = name
  end
  local source, err = create_valid_source({ providers = { [name] = block }, auth = auth_blocks }, schema.CONFIG)
  if not source then
    return nil, err
  end
  local profiles = tables.merge(config.auth)
  if auth_blocks[name] and not is_configured_by_user(config, "auth", name) then
    local profile, auth_error = auth_profiles.resolve_profile(name, source.values.auth[name])
    if auth_error then
      return nil, source_location.describe_setting(source, { "auth", name, auth_error.field }, auth_error.message)
    end
    profiles[name] = profile
  end
  local provider, block_error = providers.resolve_provider(name, source.values.providers[name], profiles)
  if block_error then
    return nil, source_location.describe_setting(source, { "providers", name, block_error.field }, block_error.message)
  end
  return provider
end

--- Makes `provider` active, and returns a function that restores what it replaced.
---@param config panto.Config
---@param provider panto.Provider
---@return fun() restore
local function install_provider(config, provider)
  local name = provider.name
  local previous = { provider = config.providers[name], keyless = config.keyless[name], auth = config.auth[name] }
  local auth = provider.auth
  config.providers[name] = nil
  config.keyless[name] = nil
  if auth and auth.type == "api_key" and not (auth.key or auth.key_command) then
    config.keyless[name] = provider
  else
    config.providers[name] = provider
  end
  if auth and auth.name == name then
    config.auth[name] = auth
  end
  return function()
    config.providers[name] = previous.provider
    config.keyless[name] = previous.keyless
    config.auth[name] = previous.auth
  end
end

--- Adds the provider `name` and its models to `config`. The user's `[providers.NAME]` replaces all but its models.
---@param config panto.Config
---@param name string
---@param definition panto.ProviderDefinition
---@return fun()? remove
---@return string? err
local function add_provider(config, name, definition)
  local provider, err = resolve_definition(config, name, definition)
  if not provider then
    return nil, err
  end
  local model_source, models_error = create_valid_source({ [name] = definition.models }, schema.MODELS)
  if not model_source then
    return nil, models_error
  end
  config.model_sources = tables.concat_lists(config.model_sources or {}, { model_source })
  local restore_provider
  if not is_configured_by_user(config, "providers", name) then
    restore_provider = install_provider(config, provider)
  end
  return function()
    tables.remove_value(config.model_sources, model_source)
    if restore_provider then
      restore_provider()
      restore_provider = nil
    end
  end
end

--- Adds a provider to the configuration of `host`. An entry registers it again after a reload; a script's is retained.
---@param host panto.ExtensionHost
---@param name string
---@param definition panto.ProviderDefinition
---@return fun()? unregister
---@return string? err
function M.register_provider(host, name, definition)
  local remove, err = add_provider(host:get_config(), name, definition)
  if not remove then
    return nil, err
  end
  local unregister = host.registry:add_item("provider", name, function(config)
    remove = add_provider(config, name, definition) or remove
  end)
  return function()
    unregister()
    remove()
  end
end

return M
