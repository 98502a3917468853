--- ExtensionHost: owns everything that the extensions of one workspace register, start and show.
local lazy_require = require "std.util.lazy_require"

local ModuleLoader = lazy_require "std.extensions.module_loader"
local Registry = require "std.extensions.registry"
local ResourceScope = require "std.extensions.resource_scope"
local UiHub = require "std.extensions.ui_hub"
local PluginSet = lazy_require "std.extensions.plugins"
local activation_policy = lazy_require "std.extensions.activation_policy"
local async = require "std.system.async"
local configuration = lazy_require "std.services.config"
local current_host = require "std.extensions.current_host"
local discovery = lazy_require "std.extensions.discovery"
local hooks = lazy_require "std.agent.hooks"
local loader = lazy_require "std.extensions.loader"
local permission_store = require "std.services.permissions.store"
local tables = require "std.util.tables"

local M = {}

local SHUTDOWN_TIMEOUT_MS <const> = 2000

---@class panto.ExtensionHost
---@field registry panto.Registry
---@field resources panto.ResourceScope
---@field permissions panto.PermissionStore That of the workspace, once there is one.
---@field ui_hub panto.UiHub For front ends.
---@field ui panto.Ui For extensions.
---@field report panto.LoadReport Of the current load; empty before the first.
---@field modules? panto.ModuleLoader Nil while no source is loaded.
---@field config? panto.Config Nil until the configuration has been read.
---@field workspace? panto.Workspace Nil until a workspace has read its configuration.
---@field open_task? panto.Task In a script, the task that is opening the workspace.
---@field private has_run_shutdown_hooks? boolean Since the last load.
local ExtensionHost = {}
ExtensionHost.__index = ExtensionHost

---@return panto.LoadReport
local function create_report()
  return { entries = {}, problems = {}, conflicts = {} }
end

--- Returns the configuration. In a script that has created no agent yet, the first call reads it, and raises if it is
--- invalid or the project is not trusted.
---@return panto.Config
function ExtensionHost:get_config()
  if not self.config then
    local config, err = configuration.load_config {}
    self.config = config or error(tostring(err), 0)
  end
  return self.config
end

--- Binds the host to the configuration that `workspace` has just read.
---@param workspace panto.Workspace
function ExtensionHost:begin_load(workspace)
  self.workspace = workspace
  self.config = workspace.config
  self.has_run_shutdown_hooks = false
  for _, add_provider in ipairs(self.registry:list_items "provider") do
    add_provider(self.config)
  end
end

--- Evaluates the sources and sets `report` to the state that each entry would have. Activates none.
---@async
---@param options panto.DiscoveryOptions
---@return panto.LoadReport
function ExtensionHost:scan_sources(options)
  local config = self:get_config()
  local report = create_report()
  local entry_sources = {}
  local plugin_sources = {}
  for _, source in ipairs(discovery.discover_sources(config, options, report.problems)) do
    table.insert(source.kind == "plugin" and plugin_sources or entry_sources, source)
  end
  self.report = report
  self.modules = self.modules or ModuleLoader.new()
  loader.evaluate_sources(self, entry_sources, report)
  local activation_rules = activation_policy.collect_rules(config.layers)
  loader.resolve_states(activation_rules, report)
  if plugin_sources[1] then
    report.plugins = PluginSet.new(self, plugin_sources, report, function(name, is_users_own)
      return activation_policy.decide_activation(activation_rules, name, is_users_own)
    end)
  end
  return report
end

--- Activates the entries that `scan_sources` found, and then the plugins.
---@async
function ExtensionHost:activate_entries()
  loader.activate_entries(self, self.report)
  if self.report.plugins then
    local _ <close> = self:enter_context()
    self.report.plugins:activate_plugins()
  end
end

--- Runs the `shutdown` hooks concurrently, at most once for each load.
---@async
function ExtensionHost:run_shutdown_hooks()
  if self.has_run_shutdown_hooks then
    return
  end
  self.has_run_shutdown_hooks = true
  local calls = tables.map(self.registry:list_hooks "shutdown", function(hook)
    return function()
      local _ <close> = self:enter_context()
      local limited_hook = tables.merge(hook, { timeout_ms = SHUTDOWN_TIMEOUT_MS })
      local ctx = { cwd = self:get_config().cwd, ui = self.ui }
      local ok, err = hooks.call_hook(limited_hook, { type = "shutdown" }, ctx, function() end)
      if not ok then
        self.ui.notify(err, "warning")
      end
    end
  end)
  async.shield(async.all, calls)
end

--- Runs the `shutdown` hooks, and then removes everything that entries and plugins registered or started.
---@async
function ExtensionHost:unload_entries()
  self:run_shutdown_hooks()
  if self.report.plugins then
    self.report.plugins:unload_plugins()
  end
  self.registry:remove_by_owner()
  self.resources:release_resources()
  if self.modules then
    self.modules:unload_modules()
  end
  self.ui_hub:clear_items()
  self.modules = nil
  self.report = create_report()
end

--- Directs the running task's calls of the public API to this host until the returned value is closed.
---@return table
function ExtensionHost:enter_context()
  local task = async.get_current_task()
  if not task then
    -- The main chunk of a script runs outside any task, so it uses the default host.
    local previous_host = current_host.find_host() or self
    current_host.set_default_host(self)
    return async.defer(function()
      current_host.set_default_host(previous_host)
    end)
  end
  local previous_context = task.context
  task.context = tables.merge(previous_context, { extension_host = self, agent = false })
  return async.defer(function()
    task.context = previous_context
  end)
end

--- Unloads the entries. The host is no longer the default afterward.
---@async
function ExtensionHost:close()
  self:unload_entries()
  current_host.remove_host(self)
end

--- Creates a host, which becomes the default for code that runs outside an entry, hook, tool or command.
---@return panto.ExtensionHost
function M.new()
  local registry = Registry.new()
  local ui_hub = UiHub.new(registry)
  local self = setmetatable({
    registry = registry,
    resources = ResourceScope.new(),
    permissions = permission_store.new {},
    ui_hub = ui_hub,
    ui = ui_hub.ui,
    report = create_report(),
  }, ExtensionHost)
  current_host.set_default_host(self)
  return self
end

--- Returns the host of the running task, or the default host, which is created if there is none.
--- Only the public API calls this; other code receives its host as an argument.
---@return panto.ExtensionHost
function M.get_current()
  return current_host.find_host() or M.new()
end

return M
