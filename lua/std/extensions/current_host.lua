--- Finds the ExtensionHost that a call of the public API belongs to.
local async = require "std.system.async"
local tables = require "std.util.tables"

local M = {}

--- Process-wide, because a script's top level and a luv callback have no task context. The last is the default.
---@type panto.ExtensionHost[]
local open_hosts = {}

--- Returns the host of the running task's agent or entry, or else the default host.
---@return panto.ExtensionHost?
function M.find_host()
  local task = async.get_current_task()
  if task and task.context.agent then
    return task.context.agent.host.extensions
  end
  return task and task.context.extension_host or open_hosts[#open_hosts]
end

--- Makes `host` the default until it is removed or another one is set.
---@param host panto.ExtensionHost
function M.set_default_host(host)
  tables.remove_value(open_hosts, host)
  table.insert(open_hosts, host)
end

---@param host panto.ExtensionHost
function M.remove_host(host)
  tables.remove_value(open_hosts, host)
end

return M
