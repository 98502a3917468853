--- Determines the provider and alias when there is no `provider:alias` reference, or explains why that fails.
local aliases = require "std.services.models.aliases"
local auth_profiles = require "std.services.config.auth_profiles"
local model_files = require "std.services.models.files"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.ModelName
---@field provider string
---@field alias string

---@param config panto.Config
---@param provider_name string
---@return string
local function describe_keyless_provider(config, provider_name)
  local profile = assert(config.keyless[provider_name].auth)
  return ("provider %s has no key: %s"):format(provider_name, auth_profiles.describe_missing_key(profile))
end

--- Returns the error message for a configuration without a usable provider.
---@param config panto.Config
---@return string
function M.describe_missing_provider(config)
  local variables = {}
  for _, provider in pairs(config.keyless) do
    tables.extend(variables, provider.auth.variables)
  end
  local hint = ("add [providers.<name>] and [auth.<name>] to %s/config.toml"):format(config.dirs.user)
  if variables[1] then
    hint = ("export %s, or %s"):format(table.concat(tables.list_keys(tables.to_set(variables)), " or "), hint)
  end
  return "no provider is set up: " .. hint
end

--- Returns the sorted names of the `providers` that define `alias`.
---@param providers table<string, panto.Provider>
---@param layers table[]
---@param alias string
---@return string[]
local function find_providers(providers, layers, alias)
  return tables.filter(tables.list_keys(providers), function(provider_name)
    return aliases.merge_aliases(layers, provider_name)[alias]
  end)
end

---@param config panto.Config
---@param provider_name string
---@return string
local function describe_unknown_provider(config, provider_name)
  local known_names = tables.list_keys(tables.merge(config.providers, config.keyless))
  local hint
  if next(config.providers) then
    hint = "the providers are " .. table.concat(tables.list_keys(config.providers), ", ")
  else
    hint = M.describe_missing_provider(config)
  end
  return ("there is no provider %q%s; %s"):format(
    provider_name,
    text.format_suggestion(provider_name, known_names),
    hint
  )
end

---@param config panto.Config
---@param files panto.ModelFile[]
---@param alias string
---@return string
local function describe_unknown_alias(config, files, alias)
  local provider_names = tables.list_keys(config.providers)
  local layers = model_files.read_full_layers(files) or {}
  local known_aliases = {}
  for _, provider_name in ipairs(provider_names) do
    tables.extend(known_aliases, tables.list_keys(aliases.merge_aliases(layers, provider_name)))
  end
  local template = "no provider has the model %q%s; see `panto models list`, or name the provider, as in %s:%s"
  return template:format(alias, text.format_suggestion(alias, known_aliases), provider_names[1], alias)
end

--- Resolves a reference that does not start with a usable provider, and so can only be an alias.
---@param config panto.Config
---@param files panto.ModelFile[]
---@param ref string
---@return panto.ModelName? name
---@return string? err
function M.resolve_bare_alias(config, files, ref)
  local prefix = ref:match "^([^:]*):"
  if config.keyless[prefix] then
    return nil, describe_keyless_provider(config, prefix)
  end
  local layers, err = model_files.read_partial_layers(files, ref)
  if not layers then
    return nil, err
  end
  local provider_names = find_providers(config.providers, layers, ref)
  if #provider_names == 1 then
    return { provider = provider_names[1], alias = ref }
  elseif #provider_names > 1 then
    local refs = table.concat(provider_names, ":" .. ref .. ", ") .. ":" .. ref
    return nil, ("more than one provider has the model %s; name one of %s"):format(ref, refs)
  end
  local keyless_name = find_providers(config.keyless, layers, ref)[1]
  if keyless_name then
    return nil, describe_keyless_provider(config, keyless_name)
  elseif prefix then
    return nil, describe_unknown_provider(config, prefix)
  elseif not next(config.providers) then
    return nil, M.describe_missing_provider(config)
  end
  return nil, describe_unknown_alias(config, files, ref)
end

--- Returns the model to use if none is configured: the only alias of the only provider, or else the `default_model`
--- of a provider. The highest layer that sets one wins, and within a layer the first provider by name.
---@param config panto.Config
---@param files panto.ModelFile[]
---@return panto.ModelName? name
---@return string? err
function M.infer_default(config, files)
  local provider_names = tables.list_keys(config.providers)
  local first_provider = provider_names[1]
  if not first_provider then
    return nil, M.describe_missing_provider(config)
  elseif #provider_names == 1 then
    local layers, err = model_files.read_partial_layers(files)
    if not layers then
      return nil, err
    end
    local alias_names = tables.list_keys(aliases.merge_aliases(layers, first_provider))
    if #alias_names == 1 then
      return { provider = first_provider, alias = alias_names[1] }
    end
  end
  for source_index = #config.sources, 1, -1 do
    local provider_tables = config.sources[source_index].values.providers or {}
    for _, provider_name in ipairs(provider_names) do
      local alias = provider_tables[provider_name] and provider_tables[provider_name].default_model
      if alias then
        return { provider = provider_name, alias = alias }
      end
    end
  end
  local template =
    'no model is chosen: pass --model %s:MODEL, or set model = "%s:MODEL" under [defaults] in %s/config.toml'
  return nil, template:format(first_provider, first_provider, config.dirs.user)
end

return M
