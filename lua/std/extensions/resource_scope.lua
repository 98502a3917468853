--- Tracks the tasks, timers, processes and luv handles that extensions start, so that a reload can end them.
local lazy_require = require "std.util.lazy_require"
local luv_tracking = lazy_require "std.extensions.luv_tracking"

local M = {}

local WEAK_KEYS <const> = { __mode = "k" }

---@class panto.ResourceScope
---@field private releasers? table<any, fun(resource: any)> By resource. Nil until tracking is enabled.
local ResourceScope = {}
ResourceScope.__index = ResourceScope

--- A run that never reloads does not call this, and so pays nothing for tracking.
function ResourceScope:enable_tracking()
  self.releasers = self.releasers or setmetatable({}, WEAK_KEYS)
  luv_tracking.wrap_luv_constructors()
end

--- Returns `resource`. `release_resources` passes it to `release`, unless it has been garbage collected.
---@generic T
---@param resource T
---@param release fun(resource: T)
---@return T
function ResourceScope:track_resource(resource, release)
  if self.releasers and resource then
    self.releasers[resource] = release
  end
  return resource
end

function ResourceScope:release_resources()
  local releasers = self.releasers
  if not releasers then
    return
  end
  self.releasers = setmetatable({}, WEAK_KEYS)
  for resource, release in pairs(releasers) do
    release(resource)
  end
end

---@return panto.ResourceScope
function M.new()
  return setmetatable({}, ResourceScope)
end

return M
