--- Sorts plugins after their dependencies, and finds dependencies that are missing, incompatible or circular.
local semver = require "panto.kernel.semver"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@param manifest panto.Manifest
---@param range string
---@return boolean?
local function is_version_in_range(manifest, range)
  if manifest.versioned then
    return semver.satisfies(manifest.version, range)
  end
  return text.trim(range) == "*"
end

--- Returns a failure if `dependency` does not meet `requirement`.
---@param name string
---@param requirement { version: string, optional: boolean }
---@param dependency? panto.Plugin
---@return panto.PluginFailure?
function M.check_dependency(name, requirement, dependency)
  if not dependency or dependency.status.state == "denied" then
    if requirement.optional then
      return nil
    end
    local state = dependency and "denied" or "not installed"
    local detail = ("it needs the plugin %s %s, which is %s"):format(name, requirement.version, state)
    return { reason = "MissingDependency", detail = detail }
  elseif dependency.manifest and not is_version_in_range(dependency.manifest, requirement.version) then
    local version = dependency.manifest.versioned and "is " .. dependency.manifest.version or "has no version"
    local detail = ("it needs %s %s, but %s %s"):format(name, requirement.version, dependency.directory, version)
    return { reason = "IncompatibleDependency", detail = detail }
  elseif dependency.status.state == "failed" and not requirement.optional then
    return { reason = "DependencyFailed", detail = ("it needs the plugin %s, which failed"):format(name) }
  end
end

--- Returns the active plugins, each after its dependencies and otherwise in the order of `plugins`.
---@param plugins panto.Plugin[]
---@param by_name table<string, panto.Plugin>
---@param report panto.LoadReport Receives the failures.
---@return panto.Plugin[]
function M.sort_plugins(plugins, by_name, report)
  local sorted = {}
  local name_stack = {}
  ---@type table<panto.Plugin, "visiting"|"visited">
  local visit_states = {}

  ---@param plugin panto.Plugin
  local function visit_plugin(plugin)
    local cycle_start = visit_states[plugin] == "visiting" and tables.find_index(name_stack, plugin.name)
    if cycle_start then
      local cycle = table.concat(name_stack, " -> ", cycle_start) .. " -> " .. plugin.name
      for index = cycle_start, #name_stack do
        by_name[name_stack[index]]:record_failure({ reason = "DependencyCycle", detail = cycle }, report)
      end
    end
    if visit_states[plugin] or plugin.status.state ~= "active" then
      return
    end
    visit_states[plugin] = "visiting"
    table.insert(name_stack, plugin.name)
    for _, name in ipairs(tables.list_keys(plugin.manifest.dependencies)) do
      if by_name[name] then
        visit_plugin(by_name[name])
      end
      local failure = M.check_dependency(name, plugin.manifest.dependencies[name], by_name[name])
      if failure then
        plugin:record_failure(failure, report)
      end
    end
    table.remove(name_stack)
    visit_states[plugin] = "visited"
    if plugin.status.state == "active" then
      table.insert(sorted, plugin)
    end
  end

  for _, plugin in ipairs(plugins) do
    visit_plugin(plugin)
  end
  return sorted
end

return M
