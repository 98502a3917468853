--- PluginSet: the plugins of one load of an ExtensionHost. It starts those that can load, and stops them again.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"
local capability_requests = lazy_require "std.extensions.plugins.capability_requests"
local dependencies = require "std.extensions.plugins.dependencies"
local hooks = require "std.agent.hooks"
local host_functions = lazy_require "std.extensions.plugins.host_functions"
local guests = lazy_require "std.extensions.plugins.guest"
local lua_runtime = lazy_require "std.extensions.plugins.runtimes.lua"
local plugin_exports = lazy_require "std.extensions.plugins.exports"
local resolver = require "std.extensions.plugins.resolver"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"
local wasm_runtime = lazy_require "std.extensions.plugins.runtimes.wasm"

local M = {}

local RUNTIMES <const> = { lua = lua_runtime, wasm = wasm_runtime }

local START_TIMEOUT_MS <const> = 10000
--- Each running call needs a thread, which costs more to create than a small plugin costs to start. So a start beyond
--- this number waits briefly for an earlier one to release its thread.
local MAX_CONCURRENT_STARTS <const> = 3
local THREAD_WAIT_MS <const> = 2

--- What a runtime needs to start a plugin.
---@class panto.PluginEnvironment
---@field budget panto.Budget
---@field config table
---@field deps table<string, table> The exports of its direct dependencies.
---@field globals table<string, table> Its capabilities.
---@field ui panto.Ui Shows what it prints.
---@field call_costs table<table, integer> Shared by the guests of one PluginSet.

---@class panto.PluginSet
---@field all panto.Plugin[] From the lowest rank to the highest.
---@field by_name table<string, panto.Plugin>
---@field ordered panto.Plugin[] Those that can load, each after its dependencies.
---@field package host panto.ExtensionHost
---@field package report panto.LoadReport
---@field package call_costs table<table, integer>
local PluginSet = {}
PluginSet.__index = PluginSet

--- Returns the budget in `[sandbox]`, lowered by the manifest.
---@param manifest panto.Manifest
---@param config panto.Config
---@return panto.Budget
local function compute_budget(manifest, config)
  local budget = tables.merge(guests.DEFAULT_BUDGET, config.sandbox)
  for key, limit in pairs(manifest.budget or {}) do
    budget[key] = math.min(budget[key], limit)
  end
  return budget
end

--- Runs the plugin's `new` function. Raises if the plugin's own code fails.
---@async
---@private
---@param plugin panto.Plugin
---@param deps table<string, table>
---@return panto.PluginDeclarations? declarations
---@return panto.PluginFailure? failure
function PluginSet:instantiate_plugin(plugin, deps)
  local host = self.host
  local config = host:get_config()
  local manifest = plugin.manifest
  local globals = {}
  if plugin.requests[1] then
    local failure = capability_requests.evaluate_requests(plugin, config, host.registry)
    if failure then
      return nil, failure
    end
    globals = capability_requests.create_globals(plugin, host)
  end
  local config_overrides = validators.get_value(config, { "plugins", plugin.name, "config" }) or {}
  local instance, err = RUNTIMES[manifest.plugin_type].start_plugin(plugin, {
    budget = compute_budget(manifest, config),
    config = validators.merge_settings(tables.deep_copy(manifest.config), config_overrides),
    deps = deps,
    globals = globals,
    ui = host.ui,
    call_costs = self.call_costs,
  })
  if not instance then
    error(err, 0)
  end
  assert(instance.exports == nil or type(instance.exports) == "table", "`exports` must be a table")
  plugin.exports = instance.exports or {}
  return plugin_exports.validate_declarations(instance)
end

--- Waits for the dependencies of `plugin`, and returns their exports.
---@async
---@private
---@param plugin panto.Plugin
---@param tasks table<panto.Plugin, panto.Task>
---@return table<string, table>? deps
---@return panto.PluginFailure? failure
function PluginSet:await_dependencies(plugin, tasks)
  local deps = {}
  for _, name in ipairs(tables.list_keys(plugin.manifest.dependencies)) do
    local dependency = self.by_name[name]
    if tasks[dependency] and tasks[dependency]:await() then
      deps[name] = dependency.exports
    end
    local failure = dependencies.check_dependency(name, plugin.manifest.dependencies[name], dependency)
    if failure then
      return nil, failure
    end
  end
  return deps
end

--- Instantiates `plugin` within START_TIMEOUT_MS, and turns an error into a failure.
---@async
---@private
---@param plugin panto.Plugin
---@param deps table<string, table>
---@return panto.PluginDeclarations? declarations
---@return panto.PluginFailure? failure
function PluginSet:instantiate_with_timeout(plugin, deps)
  local task = assert(async.get_current_task())
  local cancel_timer = async.after(START_TIMEOUT_MS, function()
    task:cancel()
  end)
  local ok, result, failure = pcall(self.instantiate_plugin, self, plugin, deps)
  cancel_timer()
  if ok then
    return result, failure
  elseif async.is_cancelled(result) then
    return nil, { reason = "StartFailed", detail = ("still starting after %d s"):format(START_TIMEOUT_MS // 1000) }
  end
  return nil, { reason = "StartFailed", detail = host_functions.format_error(result) }
end

--- Starts `plugin` after its dependencies. Returns nil, and records the failure, if it cannot start.
---@async
---@private
---@param plugin panto.Plugin
---@param tasks table<panto.Plugin, panto.Task>
---@return panto.PluginDeclarations?
function PluginSet:start_plugin(plugin, tasks)
  local deps, dependency_failure = self:await_dependencies(plugin, tasks)
  if not deps then
    plugin:record_failure(assert(dependency_failure), self.report)
    return nil
  end
  local declarations, failure = self:instantiate_with_timeout(plugin, deps)
  if failure then
    plugin:release_resources()
    self.host.registry:remove_by_owner(plugin.name)
    plugin:record_failure(failure, self.report)
  end
  return declarations
end

--- Waits until `task` ends, or for THREAD_WAIT_MS.
---@async
---@param task panto.Task
local function wait_for_thread(task)
  async.wait(function(wake)
    task:add_done_callback(wake)
    return async.after(THREAD_WAIT_MS, wake)
  end)
end

--- Starts the plugins concurrently, and registers their tools and commands in order. The entries must be active.
---@async
function PluginSet:activate_plugins()
  local tasks = {}
  local _ <close> = async.defer(function()
    async.cancel_tasks(tables.map(self.ordered, function(plugin)
      return tasks[plugin]
    end))
  end)
  for index, plugin in ipairs(self.ordered) do
    local earlier_task = tasks[self.ordered[index - MAX_CONCURRENT_STARTS]]
    if earlier_task and not earlier_task.done then
      wait_for_thread(earlier_task)
    end
    tasks[plugin] = hooks.spawn_with_context({ owner = plugin.name }, self.start_plugin, self, plugin, tasks)
  end
  for _, plugin in ipairs(self.ordered) do
    local declarations = tasks[plugin]:await()
    if declarations then
      for _, conflict in ipairs(plugin_exports.register_declarations(self.host.registry, declarations, plugin.name)) do
        table.insert(self.report.problems, ("plugin %s: %s"):format(plugin.name, conflict))
      end
    end
  end
end

--- Stops every plugin that was started.
function PluginSet:unload_plugins()
  for _, plugin in ipairs(self.ordered) do
    plugin:release_resources()
  end
end

--- Reads the manifests of `sources`, and adds the plugins to `report`, which already has the entries. No code runs.
---@param host panto.ExtensionHost
---@param sources panto.Source[]
---@param report panto.LoadReport
---@param decide_activation panto.ActivationDecider
---@return panto.PluginSet
function M.new(host, sources, report, decide_activation)
  local all, by_name = resolver.resolve_plugins(host:get_config(), sources, report, decide_activation)
  local ordered = dependencies.sort_plugins(all, by_name, report)
  return setmetatable(
    { all = all, by_name = by_name, ordered = ordered, host = host, report = report, call_costs = {} },
    PluginSet
  )
end

return M
