--- Describes what a plugin requests, without running any of its code.
local capabilities = require "std.services.permissions.capability"
local json = require "std.json"
local plugin_reader = require "std.extensions.plugins.plugin"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local ACTION_DESCRIPTIONS <const> = {
  ["net:fetch"] = "send to and fetch from",
  ["fs:read"] = "read",
  ["fs:write"] = "write",
  ["shell:exec"] = "run",
  ["env:read"] = "read the variable",
  ["events:watch"] = "watch the conversation's event",
}

--- Returns all of `description` as one indented line, whatever characters the manifest put in it.
---@param description string
---@param is_optional boolean
---@return string
local function format_item(description, is_optional)
  local line = text.inert(description):gsub("\n", "␊"):gsub("%s%s+", " … ")
  return "  " .. line .. (is_optional and "  [optional]" or "")
end

--- Returns the manifest as data for a listing.
---@param plugin panto.Plugin
---@return table
function M.get_metadata(plugin)
  local manifest = plugin.manifest or {}
  return {
    name = plugin.name,
    path = plugin.directory,
    version = manifest.version,
    plugin_type = manifest.plugin_type,
    entry = manifest.entry,
    dependencies = manifest.dependencies,
    rocks = manifest.rocks,
    budget = manifest.budget,
    requests = json.array(tables.map(plugin.requests, function(request)
      return {
        name = request.name,
        optional = request.optional,
        params = json.try_encode(request.params) and request.params or nil,
        capabilities = request.patterns and json.array(request.patterns),
        granted = request.granted,
      }
    end)),
  }
end

---@param request panto.CapabilityRequest
---@return string[]
local function describe_request(request)
  if request.patterns then
    return tables.map(request.patterns, function(pattern)
      local capability = capabilities.parse(pattern)
      return ("%s %s (%s)"):format(
        ACTION_DESCRIPTIONS[capability.kind] or "use",
        capability.subject or pattern,
        pattern
      )
    end)
  end
  local params = ""
  if next(request.params) then
    params = " with " .. (json.try_encode(request.params) or "numbers that are not finite")
  end
  return { ("use %s%s, if an entry provides that"):format(request.name, params) }
end

---@param plugin panto.Plugin
---@return string
function M.describe_plugin(plugin)
  local manifest = plugin.manifest
  local heading = ("%s %s, a sandboxed %s plugin, asks"):format(plugin.name, manifest.version, manifest.plugin_type)
  local lines = { heading .. (plugin.requests[1] and " to:" or " for no capability") }
  for _, request in ipairs(plugin.requests) do
    for _, description in ipairs(describe_request(request)) do
      table.insert(lines, format_item(description, request.optional))
    end
  end
  if next(manifest.dependencies) or next(manifest.rocks) then
    table.insert(lines, "It depends on:")
  end
  for _, name in ipairs(tables.list_keys(manifest.dependencies)) do
    local requirement = manifest.dependencies[name]
    local description = ("the plugin %s %s, and can call all that it exports"):format(name, requirement.version)
    table.insert(lines, format_item(description, requirement.optional))
  end
  for _, name in ipairs(tables.list_keys(manifest.rocks)) do
    table.insert(lines, format_item(("the rock %s %s"):format(name, manifest.rocks[name]), false))
  end
  return table.concat(lines, "\n")
end

--- Returns the description for a user who is about to install the plugin in `directory`.
---@param directory string
---@return string? description
---@return string? err
function M.describe_directory(directory)
  local plugin, err = plugin_reader.read_plugin(directory)
  if err then
    return nil, err
  end
  local description = M.describe_plugin(plugin)
  if not plugin.requests[1] then
    return description
  end
  return ("%s\nIt gets none of that until you run `panto plugin approve %s`."):format(description, plugin.name)
end

return M
