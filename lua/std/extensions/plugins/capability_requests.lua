--- Parses the requests in a manifest's `[capabilities]`, and evaluates whether the user has granted them.
local lazy_require = require "std.util.lazy_require"
local built_in_providers = require "std.extensions.plugins.capabilities"
local glob = require "std.util.glob"
local manifests = require "std.extensions.plugins.manifest"
local permission_patterns = lazy_require "std.services.permissions.patterns"
local permission_rules = lazy_require "std.services.permissions.rules"
local permissions = lazy_require "std.services.permissions"
local policy = lazy_require "std.services.permissions.engine"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

local M = {}

--- Substituted for the wildcards of a request. Only a wildcard that is at least as broad matches each.
local WILDCARD_PLACEHOLDERS <const> = { ["*"] = "\0", ["**"] = ("\0/."):rep(32) }

---@class panto.CapabilityProvider
---@field name string The key under `[capabilities]`, and the name of the plugin's global.
---@field capabilities? fun(params: table): string[] Returns the patterns that a request needs; `NAME:use` by default.
---@field provide async fun(params: table, plugin: panto.PluginAccess): table Returns functions and data for the plugin.

--- What a provider knows of the plugin that it serves.
---@class panto.PluginAccess
---@field name string The name of the plugin.
---@field cwd string The working directory.
---@field patterns string[] Everything that the plugin was granted.
---@field permissions panto.Permissions Limited to `patterns`, and subject to the user's deny rules.
---@field on_close fun(cleanup: fun()) Registers a function that is called when the plugin is unloaded.

---@class panto.CapabilityRequest
---@field name string
---@field params table
---@field optional boolean
---@field provider? panto.CapabilityProvider|panto.BuiltInProvider
---@field patterns? string[]
---@field granted? boolean Nil until the request has been evaluated.

--- Validates a request for a built-in capability, and sets its `patterns`.
---@param request panto.CapabilityRequest
---@param provider panto.BuiltInProvider
---@param manifest panto.Manifest
---@return string? err
local function parse_built_in_request(request, provider, manifest)
  local name = request.name
  local section =
    tables.merge(manifest.source, { values = { capabilities = { [name] = manifest.capabilities[name] } } })
  local section_rule = validators.create_table_rule { capabilities = validators.create_map_rule(provider.rule) }
  local ok, err = manifests.validate_source(section, section_rule)
  if not ok then
    return err
  end
  request.patterns = provider.capabilities(request.params)
  local key_path = { "capabilities", name }
  if not request.patterns[1] then
    return manifests.format_error(
      manifest.source,
      key_path,
      "must list its " .. table.concat(provider.list_names, " or ")
    )
  end
  for _, pattern in ipairs(request.patterns) do
    local pattern_error = name == "fs" and permission_patterns.find_pattern_error(pattern)
    if pattern_error then
      return manifests.format_error(manifest.source, key_path, pattern_error)
    end
  end
end

--- Returns the requests, sorted by name. Those that only an entry can provide have no provider or patterns yet.
---@param manifest panto.Manifest
---@return panto.CapabilityRequest[]? requests
---@return string? err
function M.parse_requests(manifest)
  local requests = {}
  for _, name in ipairs(tables.list_keys(manifest.capabilities)) do
    local params = tables.merge(manifest.capabilities[name])
    local provider = built_in_providers[name]
    local request = { name = name, params = params, optional = params.optional or false, provider = provider }
    params.optional = nil
    local err = provider and parse_built_in_request(request, provider, manifest)
    if err then
      return nil, err
    end
    table.insert(requests, request)
  end
  return requests
end

--- Returns the first pattern of `request` that is broader than `[plugins.<name>] grant`.
---@param request panto.CapabilityRequest
---@param grant string[]
---@param cwd string
---@return string?
local function find_missing_pattern(request, grant, cwd)
  if tables.find_index(grant, request.name) then
    return nil
  elseif not grant[1] then
    return request.patterns[1]
  end
  local expand_grant = permission_rules.create_grant_expander(cwd)
  local engine = policy.new { grant = expand_grant(grant) }
  for _, requested_pattern in ipairs(request.patterns) do
    for _, pattern in ipairs(expand_grant { requested_pattern }) do
      local fragments, wildcards = glob.parse_pattern(pattern)
      for index, wildcard in ipairs(wildcards) do
        fragments[index] = fragments[index] .. WILDCARD_PLACEHOLDERS[wildcard]
      end
      if not engine:allows(table.concat(fragments)) then
        return requested_pattern
      end
    end
  end
end

---@param plugin panto.Plugin
---@param missing_pattern string
---@return panto.PluginFailure
local function create_denied_failure(plugin, missing_pattern)
  local cause = plugin.approval == "changed" and "and has changed since it was approved" or "which is not granted"
  local message = "it asks for %s, %s; see `panto plugin audit %s`, then `panto plugin approve %s`"
  local detail = message:format(text.summary(missing_pattern, 200), cause, plugin.name, plugin.name)
  return { reason = "CapabilityDenied", detail = detail }
end

---@param plugin panto.Plugin
---@param name string
---@param registry panto.Registry
---@return panto.PluginFailure
local function create_unknown_failure(plugin, name, registry)
  local known_names = tables.list_keys(built_in_providers)
  for _, provider in ipairs(registry:list_items "capability") do
    table.insert(known_names, provider.name)
  end
  local message = "is provided neither by panto nor by an entry" .. text.format_suggestion(name, known_names)
  local detail = manifests.format_error(plugin.manifest.source, { "capabilities", name }, message)
  return { reason = "UnknownCapability", detail = detail }
end

--- Sets the provider and the patterns of `request`, if an entry has registered a provider for it.
---@param request panto.CapabilityRequest
---@param registry panto.Registry
local function attach_provider(request, registry)
  local provider = registry:get_item("capability", request.name)
  if not provider then
    return
  end
  request.provider = provider
  local patterns = provider.capabilities and provider.capabilities(tables.deep_copy(request.params))
  if not (patterns and patterns[1]) then
    patterns = { request.name .. ":use" }
  end
  request.patterns = patterns
end

--- Evaluates the requests that have not been evaluated, and returns a failure if a required one is not granted.
---@param plugin panto.Plugin
---@param config panto.Config
---@param registry? panto.Registry Passed once the entries are active. Until then, a request with no provider is skipped.
---@return panto.PluginFailure?
function M.evaluate_requests(plugin, config, registry)
  local grant = validators.get_value(config, { "plugins", plugin.name, "grant" }) or {}
  for _, request in ipairs(plugin.requests) do
    if registry and not request.provider then
      attach_provider(request, registry)
    end
    if request.provider and request.granted == nil then
      local missing_pattern = plugin.approval ~= "approved" and find_missing_pattern(request, grant, config.cwd)
      request.granted = not missing_pattern
      if missing_pattern and not request.optional then
        return create_denied_failure(plugin, missing_pattern)
      end
    elseif registry and not (request.provider or request.optional) then
      return create_unknown_failure(plugin, request.name, registry)
    end
  end
end

---@param plugin panto.Plugin
---@param host panto.ExtensionHost
---@param granted_patterns string[]
---@return panto.PluginAccess
local function create_access(plugin, host, granted_patterns)
  local config = host:get_config()
  local access = { name = plugin.name, cwd = config.cwd, patterns = granted_patterns }
  function access.on_close(cleanup)
    table.insert(plugin.cleanups, cleanup)
  end
  return setmetatable(access, {
    -- Building the rules reads the disk, so it is deferred until after start-up.
    __index = function(_, key)
      if key == "permissions" then
        access.permissions = permissions.create_restricted(host.permissions, config, access.patterns)
      end
      return rawget(access, key)
    end,
  })
end

--- Returns the plugin's global for each granted request.
---@async
---@param plugin panto.Plugin
---@param host panto.ExtensionHost
---@return table<string, table>
function M.create_globals(plugin, host)
  local granted_requests = {}
  local granted_patterns = {}
  for _, request in ipairs(plugin.requests) do
    if request.granted then
      table.insert(granted_requests, request)
      tables.extend(granted_patterns, request.patterns)
    end
  end
  local access = create_access(plugin, host, granted_patterns)
  local globals = {}
  for _, request in ipairs(granted_requests) do
    local built_in_provider = built_in_providers[request.name]
    if built_in_provider then
      globals[request.name] = built_in_provider.module.create_api(access, host)
    else
      globals[request.name] = request.provider.provide(request.params, access)
    end
  end
  return globals
end

return M
