--- Determines from their manifests which plugins can load. None of their code runs.
local lazy_require = require "std.util.lazy_require"
local manifests = require "std.extensions.plugins.manifest"
local paths = require "std.system.path"
local plugin_files = require "std.extensions.plugins.files"
local plugin_reader = require "std.extensions.plugins.plugin"
local tables = require "std.util.tables"
local approvals = lazy_require "std.extensions.plugins.approvals"
local capability_requests = lazy_require "std.extensions.plugins.capability_requests"
local known_directories = lazy_require "std.extensions.plugins.known_directories"
local requirements = lazy_require "std.services.packages.requirements"

local M = {}

--- Applies `[extensions] allow` and `deny` to a name, and returns the rule that decided.
---@alias panto.ActivationDecider fun(name: string, is_users_own: boolean): boolean, panto.EntryRule?

--- Assigns each name to one plugin: that of the highest rank, or within a rank the one whose directory has the name.
---@param plugins panto.Plugin[]
---@param report panto.LoadReport
---@return table<string, panto.Plugin>
local function resolve_names(plugins, report)
  local entry_sources = {}
  for _, status in ipairs(report.entries) do
    entry_sources[status.name] = status.source
  end
  local by_name = {}
  for _, plugin in ipairs(plugins) do
    local existing = by_name[plugin.name]
    by_name[plugin.name] = plugin
    if entry_sources[plugin.name] then
      local detail = entry_sources[plugin.name].path .. " has an entry of that name"
      plugin:record_failure({ reason = "DuplicateName", detail = detail }, report)
    elseif existing and existing.status.source.rank < plugin.status.source.rank then
      existing.status.state = "shadowed"
      plugin.status.shadows = tables.concat_lists({ existing.status.source }, existing.status.shadows)
    elseif existing then
      local detail = ("%s and %s both have that name; remove one"):format(existing.directory, plugin.directory)
      for _, candidate in ipairs { existing, plugin } do
        if paths.basename(candidate.directory) == plugin.name then
          by_name[plugin.name] = candidate
        else
          candidate:record_failure({ reason = "DuplicateName", detail = detail }, report)
        end
      end
    end
  end
  return by_name
end

---@param manifest panto.Manifest
---@return panto.PluginFailure?
local function check_rocks(manifest)
  for _, name in ipairs(tables.list_keys(manifest.rocks)) do
    local is_satisfied, version, err = requirements.satisfies_requirement(name, manifest.rocks[name])
    if not is_satisfied then
      local cause = err or "none is installed"
      if version then
        cause = version .. " is installed"
      end
      local detail = ("it needs the rock %s %s, but %s; see `panto rocks install`"):format(
        name,
        manifest.rocks[name],
        cause
      )
      return { reason = "MissingRock", detail = detail }
    end
  end
end

--- Reads the approval and the entry file of `plugin`, and returns why it cannot load, without regard to other plugins.
---@param plugin panto.Plugin
---@param config panto.Config
---@return panto.PluginFailure?
local function prepare_plugin(plugin, config)
  local manifest = plugin.manifest
  if plugin.requests[1] then
    plugin.approval = approvals.check_approval(plugin)
  end
  local code, err = plugin_files.read_file(plugin, manifest.entry)
  if not code then
    return {
      reason = "Manifest",
      detail = manifests.format_error(manifest.source, { "entry" }, "cannot be read: " .. err),
    }
  end
  plugin.code = manifest.plugin_type == "lua" and plugin_files.decode_source(code) or code
  local failure = check_rocks(manifest)
  if failure or not plugin.requests[1] then
    return failure
  end
  return capability_requests.evaluate_requests(plugin, config)
end

--- Reads the plugin of each source, and adds its status to `report`, which already has the entries.
---@param config panto.Config
---@param sources panto.Source[]
---@param report panto.LoadReport
---@param decide_activation panto.ActivationDecider
---@return panto.Plugin[] plugins In the order of `sources`.
---@return table<string, panto.Plugin> by_name
function M.resolve_plugins(config, sources, report, decide_activation)
  local plugins = {}
  local valid_plugins = {}
  for _, source in ipairs(sources) do
    local plugin, err = plugin_reader.read_plugin(source.path)
    -- A bundle is trusted as a whole, and may be unpacked in a new directory each time.
    if not (source.confined or (config.bundle and source.layer == "user")) then
      known_directories.record_directory(source.path)
    end
    local is_allowed, rule = decide_activation(plugin.name, source.layer == "user" or source.layer == "command line")
    plugin.status = {
      name = plugin.name,
      entry = { name = plugin.name },
      source = source,
      state = is_allowed and "active" or "denied",
      rule = rule,
      shadows = {},
    }
    table.insert(plugins, plugin)
    if err then
      plugin:record_failure({ reason = "Manifest", detail = err }, report)
    else
      table.insert(valid_plugins, plugin)
    end
  end
  local by_name = resolve_names(valid_plugins, report)
  for _, plugin in ipairs(plugins) do
    by_name[plugin.name] = by_name[plugin.name] or plugin
    table.insert(report.entries, plugin.status)
    local failure = plugin.status.state == "active" and prepare_plugin(plugin, config)
    if failure then
      plugin:record_failure(failure, report)
    end
  end
  return plugins, by_name
end

return M
