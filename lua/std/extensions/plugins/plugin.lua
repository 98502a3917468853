--- Plugin: one plugin's manifest, state and running guest.
local lazy_require = require "std.util.lazy_require"
local capability_requests = lazy_require "std.extensions.plugins.capability_requests"
local manifests = require "std.extensions.plugins.manifest"
local paths = require "std.system.path"
local text = require "std.util.text"

local M = {}

--- Why a plugin cannot load.
---@class panto.PluginFailure
---@field reason string A code, such as `MissingDependency`.
---@field detail string

---@class panto.Plugin
---@field name string That of the manifest, or of the directory if the manifest cannot be read.
---@field directory string
---@field manifest panto.Manifest Nil only if it cannot be read.
---@field requests panto.CapabilityRequest[]
---@field status panto.EntryStatus
---@field reason? string The code of its failure.
---@field approval? "approved"|"changed"
---@field real_directory? string `directory` with its symlinks resolved.
---@field hashes? table<string, string> Those of the approved files, by real path.
---@field code string The content of its entry file.
---@field guest? panto.Guest
---@field exports? table
---@field cleanups fun()[]
local Plugin = {}
Plugin.__index = Plugin

--- Marks the plugin as failed and adds the message to `report`, unless it is not active or has failed already.
---@param failure panto.PluginFailure
---@param report panto.LoadReport
function Plugin:record_failure(failure, report)
  if self.status.state ~= "active" then
    return
  end
  self.reason = failure.reason
  self.status.state = "failed"
  self.status.problem = ("plugin %s: %s: %s"):format(self.name, failure.reason, failure.detail)
  table.insert(report.problems, self.status.problem)
end

--- Runs the cleanups of its capabilities, and closes its guest.
function Plugin:release_resources()
  for _, cleanup in ipairs(self.cleanups) do
    pcall(cleanup)
  end
  self.cleanups = {}
  if self.guest then
    self.guest:close()
    self.guest = nil
  end
end

--- Reads the manifest in `directory`. With an error, the plugin may have only a name and a directory.
---@param directory string
---@return panto.Plugin plugin
---@return string? err
function M.read_plugin(directory)
  local plugin =
    setmetatable({ name = paths.basename(directory), directory = directory, requests = {}, cleanups = {} }, Plugin)
  local manifest, manifest_error = manifests.read_manifest(directory)
  if not manifest then
    return plugin, manifest_error
  elseif text.starts_with(manifest.name, "std.") then
    return plugin,
      manifests.format_error(manifest.source, { "name" }, "must not start with `std.`, which is panto's own")
  end
  plugin.name = manifest.name
  plugin.manifest = manifest
  if not next(manifest.capabilities) then
    return plugin
  end
  local requests, err = capability_requests.parse_requests(manifest)
  plugin.requests = requests or {}
  return plugin, err
end

return M
