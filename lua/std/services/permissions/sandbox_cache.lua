--- Keeps the sandbox of a set of rules until the approvals, the protected paths or the disk change.
local protected = require "std.services.permissions.protected"
local sandbox = require "std.services.sandbox"
local spec_builder = require "std.services.permissions.spec_builder"
local tables = require "std.util.tables"

local M = {}

---@class panto.CachedSandbox
---@field sandbox panto.Sandbox
---@field approved panto.PathRule[] The approvals that it was built with.
---@field protected_roots? table<string, panto.Protection> The roots that `protected_paths` was selected from.
---@field protected_paths string[] Those that are not granted by name.

--- Returns the protected paths that are not granted by name. It is the same table until they change.
---@param entry panto.CachedSandbox
---@param context panto.PermissionContext
---@return string[]
local function refresh_protected_paths(entry, context)
  local roots = protected.get_paths(context.rules).roots
  if roots ~= entry.protected_roots then
    entry.protected_roots = roots
    entry.protected_paths = tables.filter(tables.list_keys(roots), function(path)
      return not protected.is_granted_by_name(context, path, roots[path])
    end)
  end
  return entry.protected_paths
end

---@param entry panto.CachedSandbox
---@param context panto.PermissionContext
---@param approved panto.PathRule[]
---@return boolean
local function is_current(entry, context, approved)
  local has_same_approvals = entry.approved == approved or not (entry.approved[1] or approved[1])
  return has_same_approvals and entry.sandbox:is_current(refresh_protected_paths(entry, context))
end

---@param store panto.PermissionStore
---@param context panto.PermissionContext
---@param approved panto.PathRule[]
---@return panto.CachedSandbox? entry
---@return string? err
local function create_entry(store, context, approved)
  local entry = { approved = approved }
  local spec = spec_builder.create_spec(context, approved)
  spec_builder.create_missing_paths(context.rules, spec)
  spec.protected_paths = refresh_protected_paths(entry, context)
  local new_sandbox, err = sandbox.get_backend().prepare(spec, store.sandbox_state)
  if not new_sandbox then
    return nil, err
  end
  entry.sandbox = new_sandbox
  return entry
end

--- Returns the sandbox for `context`, and warns the user once about a rule that it cannot enforce.
---@param scope panto.PermissionScope
---@param context panto.PermissionContext
---@return panto.Sandbox? sandbox
---@return string? err
function M.get_sandbox(scope, context)
  local approved = context.approvals and context.approvals.path_rules or {}
  local entries = context.rules.sandboxes
  local entry = entries[context.read_only]
  if not (entry and is_current(entry, context, approved)) then
    local new_entry, err = create_entry(scope.store, context, approved)
    entries[context.read_only] = new_entry
    if not new_entry then
      return nil, err
    end
    entry = new_entry
  end
  local limitation = entry.sandbox.limitation
  if limitation and scope.agent and not scope.store.reported_limitations[limitation] then
    scope.store.reported_limitations[limitation] = true
    scope:get_root_agent():warn(limitation)
  end
  return entry.sandbox
end

return M
