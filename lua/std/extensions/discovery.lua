--- Finds the sources of entries, without running any.
local lazy_require = require "std.util.lazy_require"

local assets = require "panto.kernel.assets"
local files = require "panto.kernel.files"
local fs = require "std.system.fs"
local known_directories = lazy_require "std.extensions.plugins.known_directories"
local package_spec = lazy_require "std.services.packages.spec"
local paths = require "std.system.path"
local tables = require "std.util.tables"

local M = {}

local SHIPPED_DIRECTORY <const> = "runtime-tree/agent"
local STANDARD_DIRECTORIES <const> = { "extensions", "tools", "plugins" }
local RANKS_PER_LAYER <const> = 10
local ROCK_RANK <const> = 1
local PATHS_RANK <const> = 2
local STANDARD_DIRECTORY_RANK <const> = 3
local COMMAND_LINE_RANK <const> = 1000

---@class panto.Source
---@field kind "file"|"folder"|"rock"|"plugin"
---@field path string The file or directory, or the name of a rock.
---@field layer panto.LayerName|"command line"
---@field rank integer If two entries have the same name, the one with the higher rank is used.
---@field asset? string Its name inside the binary, if panto ships a source at this path.
---@field trusted_code? table<string, true> In a project, the SHA-256 of each file that may run.
---@field confined? boolean It is in a `plugins` directory, where nothing runs with the user's privileges.
---@field embedded? boolean It is read from the binary, not from `path`.

---@class panto.DiscoveryOptions
---@field extra_sources? string[] The sources that the command line names.
---@field is_unstaged? boolean The data directory does not contain the shipped entries.

--- A directory remains a plugin if its manifest is a broken symlink or was deleted, so that its Lua never runs with the
--- user's privileges.
---@param directory string
---@param asset? string
---@return boolean
local function is_plugin(directory, asset)
  if files.get_kind(directory .. "/plugin.toml") then
    return true
  elseif asset and assets.has(asset .. "/init.lua") then
    return false
  end
  return known_directories.get_record_path(directory) and true or false
end

---@param path string
---@param file_kind? string
---@param asset? string
---@return "file"|"folder"|"plugin"|nil
local function get_source_kind(path, file_kind, asset)
  if file_kind == "file" and path:find "%.lua$" then
    return "file"
  elseif file_kind ~= "directory" then
    return nil
  elseif is_plugin(path, asset) then
    return "plugin"
  elseif fs.kind(path .. "/init.lua") then
    return "folder"
  end
end

---@param directory string
---@param template table The fields that the sources share.
---@param errors string[] Receives the error messages.
---@return panto.Source[]? sources Nil if `directory` does not exist.
local function scan_directory(directory, template, errors)
  local names, file_kinds, code = fs.list(directory)
  if code == "ENOENT" then
    return nil
  elseif not names then
    table.insert(errors, file_kinds) -- On failure, the second result is the error message.
    return {}
  end
  return tables.map(names, function(name)
    if name:find "^%." or name:find "^_.*%.lua$" then
      return nil
    elseif template.asset and file_kinds[name .. ".lua"] then
      return nil -- Staging kept the user's edit of a shipped file that has since become this directory.
    end
    local path = directory .. "/" .. name
    local file_kind = file_kinds[name] == "link" and fs.kind(path) or file_kinds[name]
    if file_kind == "link" then
      table.insert(errors, path .. ": is a broken symlink; remove it, or install the extension again")
    end
    local asset = template.asset and template.asset .. "/" .. name
    local kind = get_source_kind(path, file_kind, asset)
    return kind and tables.merge(template, { kind = kind, path = path, asset = asset })
  end)
end

--- Replaces the staged copies of shipped sources in `sources` with those in the binary.
---@param sources panto.Source[]
---@param template table
---@return panto.Source[]
local function substitute_embedded_sources(sources, template)
  local result = tables.filter(sources, function(source)
    return not (assets.read(source.asset) or assets.read(source.asset .. "/init.lua"))
  end)
  for _, name in ipairs(assets.list(template.asset)) do
    local relative_path = name:sub(#template.asset + 2)
    local directory = relative_path:match "^([^/]+)/init%.lua$"
    if directory or relative_path:find "^[^/_][^/]*%.lua$" then
      local asset = template.asset .. "/" .. (directory or relative_path)
      local kind = directory and "folder" or "file"
      table.insert(result, tables.merge(template, { kind = kind, path = asset, asset = asset, embedded = true }))
    end
  end
  return result
end

--- Returns the strings of `[extensions] key` in `layer`.
---@param layer panto.Layer
---@param key string
---@return string[]
local function list_configured_values(layer, key)
  local settings = layer.values.extensions
  if type(settings) ~= "table" or type(settings[key]) ~= "table" then
    return {}
  end
  return tables.filter(settings[key], function(value)
    return type(value) == "string"
  end)
end

--- Returns the sources of a trusted layer, from the lowest rank to the highest.
---@param layer panto.Layer
---@param layer_index integer
---@param options panto.DiscoveryOptions
---@param errors string[]
---@return panto.Source[]
local function discover_layer_sources(layer, layer_index, options, errors)
  local sources = {}
  local function create_template(rank)
    return { layer = layer.name, rank = layer_index * RANKS_PER_LAYER + rank, trusted_code = layer.code }
  end
  for _, spec in ipairs(list_configured_values(layer, "rocks")) do
    local rock = package_spec.parse_spec(spec)
    if rock then
      table.insert(sources, tables.merge(create_template(ROCK_RANK), { kind = "rock", path = rock.name }))
    end
  end
  for _, directory in ipairs(list_configured_values(layer, "paths")) do
    -- A scan would mistake each of a source's own files for an extension.
    local kind = get_source_kind(directory, "directory")
    if kind then
      table.insert(sources, tables.merge(create_template(PATHS_RANK), { kind = kind, path = directory }))
    else
      local scanned = scan_directory(directory, create_template(PATHS_RANK), errors)
      if scanned then
        tables.extend(sources, scanned)
      else
        table.insert(errors, ("%s: extensions.paths names %s, which does not exist"):format(layer.file, directory))
      end
    end
  end
  for _, name in ipairs(STANDARD_DIRECTORIES) do
    local template = create_template(STANDARD_DIRECTORY_RANK)
    if layer.name == "base" then
      template.asset = SHIPPED_DIRECTORY .. "/" .. name
    end
    if name == "plugins" then
      template.confined = true
    end
    local scanned = scan_directory(layer.content_dir .. "/" .. name, template, errors) or {}
    if template.asset and (options.is_unstaged or assets.checkout) then
      scanned = substitute_embedded_sources(scanned, template)
    end
    for _, source in ipairs(scanned) do
      if source.kind == "plugin" or not template.confined then
        table.insert(sources, source)
      end
    end
  end
  return sources
end

--- Returns the sources from the lowest rank to the highest.
---@param config panto.Config
---@param options panto.DiscoveryOptions
---@param errors string[] Receives a message for each path that cannot be used.
---@return panto.Source[]
function M.discover_sources(config, options, errors)
  local sources = {}
  for index, layer in ipairs(config.layers) do
    if layer.trusted then
      tables.extend(sources, discover_layer_sources(layer, index, options, errors))
    end
  end
  for index, argument in ipairs(options.extra_sources or {}) do
    local path = paths.absolute(argument, config.cwd)
    local template = { layer = "command line", rank = COMMAND_LINE_RANK + index }
    local file_kind = fs.kind(path)
    local kind = file_kind == "file" and "file" or get_source_kind(path, file_kind)
    if kind then
      table.insert(sources, tables.merge(template, { kind = kind, path = path }))
    else
      tables.extend(sources, scan_directory(path, template, errors) or {})
    end
  end

  -- A source that is listed twice is used once, at its higher rank.
  local last_by_path = {}
  for _, source in ipairs(sources) do
    last_by_path[source.path] = source
  end
  return tables.filter(sources, function(source)
    return last_by_path[source.path] == source
  end)
end

return M
