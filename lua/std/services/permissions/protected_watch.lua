--- Warns about protected files that changed during a turn, since a sandbox protects only those that already exist.
local fs = require "std.system.fs"
local paths = require "std.system.path"
local protected = require "std.services.permissions.protected"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- Returns the state of each protected file.
---@param rules panto.Rules
---@return table<string, string>
local function read_states(rules)
  local states = {}
  local function record_file(path)
    local stat = not path:find "%.sample$" and uv.fs_stat(path)
    if stat and stat.type ~= "directory" then
      states[path] = ("%d %d %d.%d"):format(stat.ino, stat.size, stat.ctime.sec, stat.ctime.nsec)
    elseif stat then
      states[path] = "directory"
    end
  end
  for root, protection in pairs(protected.get_paths(rules).roots) do
    local names = fs.list(root)
    if not names then
      record_file(root)
    end
    for _, name in ipairs(names or {}) do
      record_file(root .. "/" .. name)
    end
    if protection.kind == "config" and states[root] then
      states[root] = protected.describe_config(root)
    end
  end
  return states
end

--- Returns the display paths of the protected files that differ from `old_states` and are not granted by name.
---@param context panto.PermissionContext
---@param old_states table<string, string>
---@return string[]
local function list_changed_paths(context, old_states)
  local rules = context.rules
  local new_states = read_states(rules)
  return tables.map(tables.list_keys(new_states), function(path)
    local protection = new_states[path] ~= old_states[path] and protected.get_paths(rules):find_protection(path)
    if protection and not protected.is_granted_by_name(context, path, protection) then
      return paths.display(path, rules.project)
    end
  end)
end

--- Warns at the end of the running turn if a protected file appears or changes from now on.
---@param scope panto.PermissionScope
function M.watch_turn(scope)
  local context = scope:get_context()
  local agent = scope:get_root_agent()
  if not agent:busy() then
    agent = assert(scope.agent)
  end
  if not context or agent.is_watching_protected_paths then
    return
  end
  agent.is_watching_protected_paths = true
  local old_states = read_states(context.rules)
  local unsubscribe
  unsubscribe = agent:listen(function(event)
    if event.type ~= "turn_end" then
      return
    end
    unsubscribe()
    agent.is_watching_protected_paths = nil
    local changed_paths = list_changed_paths(context, old_states)
    if changed_paths[1] then
      agent:warn(
        "protected files changed during this turn, and can run code outside the sandbox: "
          .. table.concat(changed_paths, ", ")
      )
    end
  end)
end

return M
