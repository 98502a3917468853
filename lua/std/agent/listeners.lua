--- The listeners of an event stream. One may be added or removed while an event is being delivered.
local scheduler = require "std.system.async.scheduler"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

---@class panto.Listeners
---@field private callbacks fun(event: panto.Event)[] Replaced rather than modified, newest first.
local Listeners = {}
Listeners.__index = Listeners

---@return panto.Listeners
function Listeners.new()
  return setmetatable({ callbacks = {} }, Listeners)
end

---@param listener fun(event: panto.Event)
---@return fun() unsubscribe
function Listeners:add_listener(listener)
  self.callbacks = tables.concat_lists({ listener }, self.callbacks)
  return function()
    self.callbacks = tables.filter(self.callbacks, function(other)
      return other ~= listener
    end)
  end
end

--- Calls each listener with `event`. An error in one is reported, and the others are still called.
---@param event panto.Event
function Listeners:deliver_event(event)
  for _, listener in ipairs(self.callbacks) do
    local ok, err = pcall(listener, event)
    if not ok then
      scheduler.report_error(secrets.redact("a listener failed: " .. tostring(err)))
    end
  end
end

return Listeners
