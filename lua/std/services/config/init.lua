--- Loads the layered settings into a Config, which callers treat as read-only.
local assets = require "panto.kernel.assets"
local auth_profiles = require "std.services.config.auth_profiles"
local config_file = require "std.services.config.config_file"
local directories = require "std.system.directories"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local providers = require "std.services.config.providers"
local schema = require "std.services.config.schema"
local state = require "std.services.config.state"
local tables = require "std.util.tables"
local uv = require "luv"
local validators = require "std.services.config.validators"
local vendor_variables = require "std.services.config.vendor_variables"

local source_location = lazy_require "std.services.config.source_location"
local trust = lazy_require "std.services.config.trust"

local M = {}

---@class panto.ConfigOptions
---@field cwd? string
---@field trust? boolean Whether to trust the project. The default is what `panto trust` recorded.
---@field bundle? string A directory that replaces the user layer. There are then no project layers and no state.
---@field mcp_servers? table<string, table> Additional `[mcp]` blocks, which replace those of the same name.
---@field check_command? string Replaces `[check] command`.

---@class panto.ConfigError
---@field code "invalid_config"|"untrusted"|"trust_not_saved"|"extension_conflict"|"bad_usage"
---@field message string
---@field changes? panto.TrustChange[] With the code "untrusted": the items that need trust.
---@field scan? panto.TrustScan With the code "untrusted": the argument for `trust.grant_trust`.

local ERROR_METATABLE <const> = {
  __tostring = function(err)
    return err.message
  end,
}

---@param code string
---@param message string?
---@return panto.ConfigError
function M.create_error(code, message)
  return setmetatable({ code = code, message = message }, ERROR_METATABLE)
end

---@return table
local function create_defaults()
  return {
    defaults = {},
    api = { timeout = 300, retries = 3, overload_timeout = 120 },
    compaction = { keep_verbatim = 20000 },
    tui = { tools_collapsed = true },
    extensions = { allow = json.array(), deny = json.array(), paths = json.array(), rocks = json.array() },
    providers = {},
    auth = {},
  }
end

---@return panto.ConfigSource
local function read_embedded_base()
  return (assert(config_file.parse_source("(built-in)", assert(assets.read "runtime-tree/config.toml"))))
end

--- Reads a layer that needs no trust.
---@param name "base"|"user"
---@param directory string
---@return panto.Layer? layer
---@return string? err
local function read_trusted_layer(name, directory)
  local source, err = config_file.read_source(directory .. "/config.toml")
  if not source then
    return nil, err
  elseif name == "base" and not source.text then
    source = read_embedded_base()
  end
  local content_dir = name == "base" and directory .. "/agent" or directory
  return tables.merge(
    source,
    { name = name, dir = directory, content_dir = content_dir, trusted = true, rules_trusted = true }
  )
end

--- Returns the settings that a bundle inherits from the base or the user layer.
---@param layer panto.Layer
---@return panto.ConfigSource
local function extract_inherited_settings(layer)
  local values = layer.values
  local defaults = { model = validators.get_value(values, { "defaults", "model" }) }
  return {
    file = layer.file,
    text = layer.text,
    values = { auth = values.auth, providers = values.providers, defaults = defaults },
  }
end

---@param path string
---@return boolean
local function is_directory(path)
  return (uv.fs_stat(path) or {}).type == "directory"
end

--- Replaces the base and user layers with the embedded base and the bundle.
---@param metadata panto.ConfigMetadata
---@return panto.ConfigError? err
local function add_bundle_layers(metadata)
  local directory = assert(metadata.bundle)
  if not is_directory(directory) then
    return M.create_error("invalid_config", directory .. ": is not a directory")
  end
  local bundle, err = read_trusted_layer("user", directory)
  if not bundle then
    return M.create_error("invalid_config", err)
  end
  local base, user = table.unpack(metadata.layers)
  local embedded_base = tables.merge(base, read_embedded_base())
  metadata.dirs.user = directory
  metadata.layers = { embedded_base, bundle }
  metadata.sources = { embedded_base, extract_inherited_settings(base), extract_inherited_settings(user), bundle }
end

---@param metadata panto.ConfigMetadata
---@param is_trusted? boolean
---@return panto.ConfigError? err
local function add_project_layers(metadata, is_trusted)
  -- A worktree lacks the settings that are not committed, and has no trust record of its own.
  local directory = directories.map_to_origin(metadata.cwd)
  metadata.dirs.project = (directory == "/" and "" or directory) .. "/.panto"
  metadata.dirs["local"] = metadata.dirs.project .. "/local"
  if is_directory(metadata.dirs.project) then
    local layers, err = trust.load_layers(directory, is_trusted, metadata.warnings)
    if not layers then
      return setmetatable(assert(err), ERROR_METATABLE)
    end
    tables.extend(metadata.layers, layers)
  end
  metadata.sources = tables.concat_lists({ state.read_state() }, metadata.layers)
end

--- Fills in the layers, and the sources in merge order.
---@param metadata panto.ConfigMetadata
---@param is_trusted? boolean
---@return panto.ConfigError? err
local function add_layers(metadata, is_trusted)
  for _, name in ipairs { "base", "user" } do
    local layer, err = read_trusted_layer(name, metadata.dirs[name])
    if not layer then
      return M.create_error("invalid_config", err)
    end
    table.insert(metadata.layers, layer)
  end
  if metadata.bundle then
    return add_bundle_layers(metadata)
  end
  return add_project_layers(metadata, is_trusted)
end

--- Makes `extensions.paths` absolute. A project's paths are relative to the project, and any other layer's to its own
--- directory: if they followed the working directory, a cloned repository could put code there.
---@param metadata panto.ConfigMetadata
local function resolve_extension_paths(metadata)
  for _, layer in ipairs(metadata.layers) do
    local is_in_project = layer.name == "project" or layer.name == "local"
    local base_directory = is_in_project and metadata.cwd or layer.dir
    local list = validators.get_value(layer.values, { "extensions", "paths" }) or {}
    for index, path in ipairs(list) do
      list[index] = paths.absolute(path, base_directory)
    end
  end
end

--- Adds the rocks of state.toml to the base layer, where discovery finds them.
---@param metadata panto.ConfigMetadata
local function add_installed_rocks(metadata)
  local lowest_source = metadata.sources[1]
  local rocks = lowest_source.remembered and lowest_source.values.extensions.rocks
  if rocks then
    local base = metadata.layers[1]
    local values = { extensions = { rocks = tables.deep_copy(rocks) } }
    metadata.layers[1] = tables.merge(base, { values = validators.merge_settings(values, base.values, schema.CONFIG) })
  end
end

--- Replaces each block of `config[table_name]` with the result of `resolve_block`.
---@param config panto.Config
---@param table_name "auth"|"providers"
---@param resolve_block fun(name: string, block: table, auth_profiles: table): table?, panto.BlockError?
---@return string? err
local function resolve_blocks(config, table_name, resolve_block)
  local blocks = config[table_name]
  for _, name in ipairs(tables.list_keys(blocks)) do
    local resolved, err = resolve_block(name, blocks[name], config.auth)
    if err then
      return source_location.describe_merged_setting(config.sources, { table_name, name, err.field }, err.message)
    end
    blocks[name] = resolved
  end
end

--- Resolves the auth and provider blocks, and moves the providers that have no API key to `config.keyless`.
---@param config panto.Config
---@return string? err
local function resolve_providers(config)
  local err = resolve_blocks(config, "auth", auth_profiles.resolve_profile)
    or resolve_blocks(config, "providers", providers.resolve_provider)
  if err then
    return err
  end
  vendor_variables.record_origins(config)
  for name, provider in pairs(config.providers) do
    local profile = provider.auth
    if profile and profile.type == "api_key" and not (profile.key or profile.key_command) then
      config.keyless[name] = provider
      config.providers[name] = nil
    end
  end
end

---@param options? panto.ConfigOptions
---@return panto.Config? config
---@return panto.ConfigError? err
function M.load_config(options)
  options = options or {}
  local cwd = options.cwd and paths.absolute(options.cwd) or uv.cwd()
  if not cwd then
    return nil, M.create_error("invalid_config", "the working directory no longer exists")
  end
  ---@type panto.ConfigMetadata
  local metadata = {
    cwd = cwd,
    bundle = options.bundle and paths.absolute(options.bundle, cwd),
    dirs = { base = directories.get_data_directory(), user = directories.get_config_directory() },
    layers = {},
    sources = {},
    warnings = {},
    keyless = {},
  }
  local layer_error = add_layers(metadata, options.trust)
  if layer_error then
    return nil, layer_error
  end
  for _, source in ipairs(metadata.sources) do
    local ok, err = config_file.validate_source(source, schema.CONFIG, metadata.warnings)
    if not ok then
      return nil, M.create_error("invalid_config", err)
    end
  end
  resolve_extension_paths(metadata)
  vendor_variables.insert_sources(metadata.sources)

  local settings = create_defaults()
  for _, source in ipairs(metadata.sources) do
    validators.merge_settings(settings, source.values, schema.CONFIG)
  end
  if options.mcp_servers then
    settings.mcp = tables.merge(settings.mcp, options.mcp_servers)
  end
  if options.check_command then
    settings.check = tables.merge(settings.check, { command = options.check_command })
  end
  add_installed_rocks(metadata)
  -- An unknown table must not be mistaken for one of these optional fields.
  settings.bundle = nil
  settings.model_sources = nil
  settings.other_agents = nil
  local config = tables.merge(settings, metadata)
  local provider_error = resolve_providers(config)
  if provider_error then
    return nil, M.create_error("invalid_config", provider_error)
  end
  return config
end

return M
