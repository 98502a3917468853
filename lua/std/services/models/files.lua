--- Finds and reads the models.toml file of each layer.
local builtin_models = require "std.services.models.builtin"
local config_file = require "std.services.config.config_file"
local directories = require "std.system.directories"
local lazy_require = require "std.util.lazy_require"
local schema = require "std.services.config.schema"
local uv = require "luv"

local index_cache = lazy_require "std.services.models.index_cache"
local trust = lazy_require "std.services.config.trust"

local M = { SIZE_LIMIT = 16 << 20 }

local MIN_INDEXED_BYTES <const> = 8 << 10

---@class panto.ModelFile
---@field path string
---@field stat? uv.fs_stat.result Nil for the models that an extension registered.
---@field index_path? string Set if the file is large enough to have an index.
---@field source? panto.ConfigSource Set once the file has been parsed.

--- Appends the file at `path` to `files`, if it exists.
---@param files panto.ModelFile[]
---@param path string
---@param index_name? string Nil for a layer that has no index.
local function append_file(files, path, index_name)
  local stat = uv.fs_stat(path)
  if not stat then
    return
  end
  local file = { path = path, stat = stat }
  if index_name and stat.size >= MIN_INDEXED_BYTES then
    file.index_path = ("%s/cache/models-%s.index"):format(directories.get_data_directory(), index_name)
  end
  table.insert(files, file)
end

--- Returns the files that exist, from the lowest layer to the highest.
---@param config panto.Config
---@return panto.ModelFile[]
function M.find_files(config)
  local files = {}
  -- A bundle also reads these two, because the providers and the default model that it imports refer to them.
  append_file(files, directories.get_data_directory() .. "/models.toml", "base")
  for _, source in ipairs(config.model_sources or {}) do
    table.insert(files, { path = source.file, source = source })
  end
  append_file(files, directories.get_config_directory() .. "/models.toml", "user")
  local first_layer_index = config.bundle and 2 or 3
  for index = first_layer_index, #config.layers do
    local layer = config.layers[index]
    local path = layer.dir .. "/models.toml"
    if trust.is_readable(config, layer, path) then
      append_file(files, path)
    end
  end
  return files
end

--- Parses and validates `file`, and caches the result in it.
---@param file panto.ModelFile
---@return panto.ConfigSource? source
---@return string? err
function M.parse_file(file)
  if not file.source then
    local source, read_error = config_file.read_source(file.path, M.SIZE_LIMIT)
    if not source then
      return nil, read_error
    end
    local is_valid, validation_error = config_file.validate_source(source, schema.MODELS, {})
    if not is_valid then
      return nil, validation_error
    end
    file.source = source
  end
  return file.source
end

--- Returns a subset of `file` with every entry whose alias or wire model is `name`. Without `name`, the subset has at
--- least two aliases of each provider that has that many. Rebuilds the file's index if it is stale.
---@param file panto.ModelFile
---@param name? string
---@return table? values
---@return string? err
function M.read_entries(file, name)
  local uses_index = file.index_path and not file.source
  local values = uses_index and index_cache.read_bucket(file.index_path, assert(file.stat), name)
  if values then
    return values
  end
  local source, err = M.parse_file(file)
  if not source then
    return nil, err
  elseif uses_index then
    index_cache.write_index(file.index_path, assert(file.stat), source.values)
  end
  return source.values
end

--- Returns the built-in aliases, followed by the result of `read_entries` for each file.
---@param files panto.ModelFile[]
---@param name? string
---@return table[]? layers
---@return string? err
function M.read_partial_layers(files, name)
  local layers = { builtin_models }
  for _, file in ipairs(files) do
    local values, err = M.read_entries(file, name)
    if not values then
      return nil, err
    end
    table.insert(layers, values)
  end
  return layers
end

--- Returns the built-in aliases, followed by all entries of each file.
---@param files panto.ModelFile[]
---@return table[]? layers
---@return string? err
function M.read_full_layers(files)
  local layers = { builtin_models }
  for _, file in ipairs(files) do
    local source, err = M.parse_file(file)
    if not source then
      return nil, err
    end
    table.insert(layers, source.values)
  end
  return layers
end

return M
