--- Project trust: a cloned repository must not be able to run code or redirect a key.
local config_file = require "std.services.config.config_file"
local directories = require "std.system.directories"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local symlinks = require "std.system.symlinks"
local tables = require "std.util.tables"
local uv = require "luv"

local trust_diff = lazy_require "std.services.config.trust.diff"
local trust_scan = lazy_require "std.services.config.trust.scan"
local trust_store = lazy_require "std.services.config.trust.store"

local M = {}

local PROJECT_LAYERS <const> = { { name = "project", path = ".panto" }, { name = "local", path = ".panto/local" } }

--- Returns the directory that the project's symlinks must resolve within. A git work tree that contains the home
--- directory does not count as one project.
---@param cwd string A real path.
---@return string
local function get_project_root(cwd)
  local root = directories.find_project_root(cwd)
  local home = paths.resolve(directories.get_home_directory())
  return paths.inside(home, root) and cwd or root
end

--- Returns whether `path` exists, and a symlink makes it resolve outside the project.
---@param cwd string
---@param path string
---@return boolean
local function resolves_outside_project(cwd, path)
  local real_path = uv.fs_realpath(path)
  if not real_path or real_path == path then
    return false
  end
  return symlinks.find_outside_target(real_path, get_project_root(paths.resolve(cwd))) ~= nil
end

--- Returns whether a text file of `layer` may be read. A symlink that resolves outside the project is followed only if
--- the project is trusted and had that symlink when trust was checked.
---@param config panto.Config
---@param layer panto.Layer
---@param path string
---@return boolean
function M.is_readable(config, layer, path)
  local allows_any_symlink = layer.trusted and not layer.links
  if allows_any_symlink or not resolves_outside_project(directories.map_to_origin(config.cwd), path) then
    return true
  elseif not layer.trusted then
    return false
  end
  for symlink, target in pairs(layer.links) do
    if paths.inside(path, symlink) and paths.resolve(symlink) == target then
      return true
    end
  end
  return false
end

--- Reads the project and local layers, with all their values.
---@param cwd string
---@param follow_symlinks boolean Whether to read a config.toml that resolves outside the project.
---@return panto.Layer[]? layers
---@return string? err
local function read_layers(cwd, follow_symlinks)
  local layers = {}
  for _, definition in ipairs(PROJECT_LAYERS) do
    local directory = paths.absolute(definition.path, cwd)
    local file = directory .. "/config.toml"
    local source, err
    if follow_symlinks or not resolves_outside_project(cwd, file) then
      source, err = config_file.read_source(file)
    else
      source = { file = file, values = {} }
    end
    if not source then
      return nil, err
    end
    table.insert(layers, tables.merge(source, { name = definition.name, dir = directory, content_dir = directory }))
  end
  return layers
end

---@param cwd string
---@param layers panto.Layer[]
---@return panto.TrustScan? scan
---@return string? err
local function scan_layers(cwd, layers)
  local real_cwd = paths.resolve(cwd)
  local scan, err = trust_scan.scan_layers(real_cwd, get_project_root(real_cwd), layers)
  if not scan then
    return nil, ("cannot check the project for trust: %s; --trust or --no-trust skips the check"):format(err)
  end
  return scan
end

--- Returns the items of a project that need trust.
---@param cwd string
---@return panto.TrustScan? scan
---@return string? err
function M.scan_project(cwd)
  local layers, err = read_layers(cwd, true)
  if not layers then
    return nil, err
  end
  return scan_layers(cwd, layers)
end

--- Sets the trust fields of `layers`, and removes each guarded setting that `is_approved` rejects.
---@param layers panto.Layer[]
---@param is_trusted boolean
---@param is_approved fun(item_name: string): boolean
---@return string[] omitted_names
local function restrict_layers(layers, is_trusted, is_approved)
  local omitted_names = {}
  for _, layer in ipairs(layers) do
    layer.trusted = is_trusted
    layer.rules_trusted = is_approved(trust_scan.get_rules_name(layer))
    layer.left_out = {}
    for _, setting in ipairs(trust_scan.list_guarded_settings(layer)) do
      if not is_approved(setting.name) then
        local parent = setting.path[2] and layer.values[setting.path[1]] or layer.values
        parent[setting.path[#setting.path]] = nil
        table.insert(omitted_names, setting.name)
        table.insert(layer.left_out, setting.path)
      end
    end
  end
  return omitted_names
end

--- Restricts `layers` to what `record` covers.
---@param cwd string
---@param layers panto.Layer[]
---@param scan panto.TrustScan
---@param record? panto.TrustRecord
---@param warnings string[]
local function apply_record(cwd, layers, scan, record, warnings)
  local omitted_names = restrict_layers(layers, record ~= nil, function(name)
    return record ~= nil and (scan.items[name] or {}).digest == (record.items[name] or {}).digest
  end)
  local targets_by_symlink = {}
  for name, item in pairs(scan.items) do
    if item.symlink_target then
      targets_by_symlink[paths.absolute(name, cwd)] = item.symlink_target
    end
  end
  for _, layer in ipairs(layers) do
    layer.links = targets_by_symlink
    layer.code = scan.code_hashes
  end
  if record and omitted_names[1] then
    table.sort(omitted_names)
    table.insert(warnings, "omitted until you run `panto trust` again: " .. table.concat(omitted_names, ", "))
  end
end

--- Returns the project and local layers, without the settings that lack trust.
---@param cwd string
---@param is_trusted? boolean Overrides the trust record.
---@param warnings string[]
---@return panto.Layer[]? layers
---@return panto.ConfigError? err
function M.load_layers(cwd, is_trusted, warnings)
  local layers, read_error = read_layers(cwd, is_trusted ~= false)
  if not layers then
    return nil, { code = "invalid_config", message = assert(read_error) }
  elseif is_trusted ~= nil then
    restrict_layers(layers, is_trusted, function()
      return is_trusted
    end)
    return layers
  end

  local scan, scan_error = scan_layers(cwd, layers)
  if not scan then
    return nil, { code = "invalid_config", message = assert(scan_error) }
  end
  local record = trust_store.read_record(scan.directory)
  local changes = trust_diff.list_changes(scan, record)
  if changes[1] then
    return nil, trust_diff.create_untrusted_error(scan, changes)
  end
  apply_record(cwd, layers, scan, record, warnings)
  return layers
end

--- Returns an item outside `.panto` that is skipped without trust, and that only `panto trust` adds to the record.
---@param key_path string[] The key under which `value` is shown to the user.
---@param value table
---@return panto.TrustItem
function M.create_optional_item(key_path, value)
  return { digest = trust_scan.compute_digest(value), quiet = true, setting = { path = key_path, value = value } }
end

---@param cwd string
---@param name string
---@param item panto.TrustItem
---@return boolean
function M.is_item_trusted(cwd, name, item)
  local record = trust_store.read_record(paths.resolve(cwd))
  local recorded_item = record and record.items[name] or {}
  return recorded_item.digest == item.digest
end

--- Records trust in a project.
---@param cwd string
---@param scan? panto.TrustScan The content that the user reviewed. The default is the current content.
---@return true? ok
---@return string? err
function M.grant_trust(cwd, scan)
  local err
  if not scan then
    scan, err = M.scan_project(cwd)
  end
  if not scan then
    return nil, err
  end
  return trust_store.write_record(scan)
end

return M
