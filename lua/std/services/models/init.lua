--- Selects and lists models.
local aliases = require "std.services.models.aliases"
local lazy_require = require "std.util.lazy_require"
local model_files = require "std.services.models.files"
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"
local listing = lazy_require "std.services.models.listing"
local reasoning = lazy_require "std.services.models.reasoning"
local resolver = lazy_require "std.services.models.resolve"
local source_location = lazy_require "std.services.config.source_location"

local M = {}

local DEFAULT_MODEL_PATH <const> = { "defaults", "model" }

---@param config panto.Config
---@param files panto.ModelFile[]
---@param ref string
---@return panto.ModelName? name
---@return string? err
local function resolve_reference(config, files, ref)
  local provider_name, alias = ref:match "^([^:]*):(.*)$"
  if not config.providers[provider_name] then
    return resolver.resolve_bare_alias(config, files, ref)
  elseif alias == "" then
    return nil, ("%s names no model; write %sMODEL"):format(ref, ref)
  end
  return { provider = provider_name, alias = alias }
end

---@param config panto.Config
---@param files panto.ModelFile[]
---@return panto.ModelName? name
---@return string? err
local function resolve_default(config, files)
  local ref = config.defaults.model
  if ref then
    local name, err = resolve_reference(config, files, ref)
    if name then
      return name
    end
    -- A model from state.toml is skipped if its provider has been removed, because it would block every start.
    local is_from_state = assert(source_location.find_source(config.sources, DEFAULT_MODEL_PATH)).remembered
    if not is_from_state or config.keyless[ref:match "^[^:]*"] then
      return nil, source_location.describe_merged_setting(config.sources, DEFAULT_MODEL_PATH, "cannot be used: " .. err)
    end
  end
  return resolver.infer_default(config, files)
end

--- Returns the resolved entry of a model. Reads only the parts of `files` that mention its alias or its wire model.
---@param files panto.ModelFile[]
---@param name panto.ModelName
---@return table? entry
---@return string? err
local function load_entry(files, name)
  local provider_name = name.provider
  local layers, err = model_files.read_partial_layers(files, name.alias)
  if not layers then
    return nil, err
  end
  local alias_entry = aliases.merge_aliases(layers, provider_name)[name.alias]
  local model_id = alias_entry and alias_entry.model or name.alias
  if model_id ~= name.alias and files[1] then
    for index, model_layer in ipairs(model_files.read_partial_layers(files, model_id) or {}) do
      layers[index] = { [provider_name] = tables.merge(layers[index][provider_name], model_layer[provider_name]) }
    end
  end
  return aliases.resolve_entry(aliases.merge_entries(layers, provider_name), name.alias)
end

---@param provider panto.Provider
---@param alias string
---@param entry table
---@return panto.Model? model
---@return string? err
local function build_model(provider, alias, entry)
  local ref = provider.name .. ":" .. alias
  local style
  if not provider.protocol then
    style = entry.style or provider.style
    if not provider.endpoints[style] then
      local styles = table.concat(tables.list_keys(provider.endpoints), ", ")
      if style then
        return nil, ("%s has the style %s in models.toml, but its provider has only %s"):format(ref, style, styles)
      end
      return nil, ("%s could use any of %s; set `style` for it in models.toml, or for its provider"):format(ref, styles)
    end
  end
  return {
    ref = ref,
    provider = provider,
    alias = alias,
    id = entry.model,
    style = style,
    base_url = provider.endpoints[style],
    context_window = entry.context_window,
    max_input_tokens = entry.max_input_tokens,
    max_tokens = entry.max_tokens,
    reasoning_levels = tables.deep_copy(entry.reasoning_levels),
    edit_tool = entry.edit_tool,
    api_version = entry.api_version,
    pricing = tables.deep_copy(entry.pricing),
  }
end

--- Returns the model that `ref` names, or the default model if `ref` is nil.
---@param config panto.Config
---@param ref? string Either `provider:alias`, or an alias that only one provider has.
---@param reasoning_level? string Overrides the level of the alias and `[defaults].reasoning`.
---@return panto.Model? model
---@return string? err
function M.select_model(config, ref, reasoning_level)
  if reasoning_level and not schema.LEVEL.accepts(reasoning_level) then
    return nil, ("the reasoning level must be %s, not %q"):format(schema.LEVEL.expected, reasoning_level)
  end
  local files = model_files.find_files(config)
  local name, name_error
  if ref then
    name, name_error = resolve_reference(config, files, ref)
  else
    name, name_error = resolve_default(config, files)
  end
  if not name then
    return nil, name_error
  end
  local entry, entry_error = load_entry(files, name)
  if not entry then
    return nil, entry_error
  end
  local model, model_error = build_model(config.providers[name.provider], name.alias, entry)
  if not model then
    return nil, model_error
  end
  if reasoning_level or config.defaults.reasoning or entry.reasoning or entry.thinking or entry.effort then
    reasoning.configure_model(model, entry, reasoning_level, config.defaults.reasoning)
  end
  return model
end

--- Returns the reasoning levels that `model` supports, in ascending order. The list may be empty.
---@param model panto.Model
---@return string[]
function M.list_reasoning_levels(model)
  return reasoning.list_levels(model)
end

---@class panto.ModelRow
---@field ref string
---@field provider string
---@field alias string
---@field id string The wire model.
---@field style? panto.Style
---@field context_window? integer
---@field max_tokens? integer
---@field reasoning_levels? string[]
---@field pricing? panto.Pricing

--- Returns the models of the usable providers, sorted by provider and alias.
---@param config panto.Config
---@return panto.ModelRow[] rows
---@return string? err Set if a models.toml is invalid. `rows` then has only the models that config.toml names.
function M.list_models(config)
  return listing.list_models(config)
end

return M
