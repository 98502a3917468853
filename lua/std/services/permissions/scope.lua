--- Selects the rules, the approvals and the mode that apply to an agent or a plugin.
local approvals = require "std.services.permissions.approvals"
local permission_flags = require "std.services.permissions.flags"

local M = {}

--- Everything that a permission decision depends on.
---@class panto.PermissionContext
---@field rules panto.Rules
---@field approvals? panto.Approvals Nil for a plugin.
---@field read_only boolean

--- The `grant` and `deny` options of an agent.
---@class panto.PermissionOverrides
---@field grant string[]
---@field deny string[]
---@field rules? panto.Rules Cached until the configuration is reloaded.

---@class panto.PermissionScope
---@field store panto.PermissionStore
---@field config panto.Config
---@field cwd string The base of relative paths.
---@field agent? panto.Agent
---@field restricted_rules? panto.Rules Set if `agent` is not.
local Scope = {}
Scope.__index = Scope

--- Returns the agent that a user or a script created. A child uses that agent's rules and approvals, whatever its own
--- directory is, and so never has more permissions.
---@return panto.Agent
function Scope:get_root_agent()
  local agent = assert(self.agent)
  while agent.parent do
    agent = agent.parent --[[@as panto.Agent]]
  end
  return agent
end

--- Returns whether the agent or one of its ancestors was created read-only, which no approval overrides.
---@return boolean
function Scope:has_read_only_agent()
  local agent = self.agent
  while agent do
    if agent.read_only then
      return true
    end
    agent = agent.parent
  end
  return false
end

---@return panto.Rules
function Scope:get_rules()
  local overrides = self.agent and self.agent.permission_overrides
  if overrides then
    return self.store:get_overridden_rules(self.config, self:get_root_agent().cwd, overrides)
  end
  return self.restricted_rules or self.store:get_rules(self.config, self:get_root_agent().cwd)
end

--- Returns the flags of the root agent if it has its own, and otherwise those of the run.
---@return panto.PermissionFlags
function Scope:get_flags()
  return self.agent and self:get_root_agent().permission_flags or self.store.flags
end

--- Returns the approvals of the root agent's session. They belong to the session because a reload may replace the agent.
---@return panto.Approvals
function Scope:get_approvals()
  local session = self:get_root_agent().session
  local project = self:get_rules().project
  if not session.approvals or session.approvals.project ~= project then
    session.approvals = approvals.load_approvals(project)
  end
  return session.approvals
end

--- Returns nil if everything is allowed.
---@return panto.PermissionContext?
function Scope:get_context()
  local mode = permission_flags.get_mode(self.config, self:get_flags())
  if self:has_read_only_agent() then
    mode = "read-only"
  end
  local overrides = self.agent and self.agent.permission_overrides
  if mode == "allow-all" and self.agent and not (overrides and overrides.deny[1]) then
    return nil
  end
  return { rules = self:get_rules(), approvals = self.agent and self:get_approvals(), read_only = mode == "read-only" }
end

---@param agent panto.Agent
---@return panto.PermissionScope
function M.create_for_agent(agent)
  local host = agent.host
  return setmetatable({ store = host.permissions, config = host.config, cwd = agent.cwd, agent = agent }, Scope)
end

---@param store panto.PermissionStore
---@param config panto.Config
---@param grant string[]
---@return panto.PermissionScope
function M.create_restricted(store, config, grant)
  local rules = store:create_restricted_rules(config, grant)
  return setmetatable({ store = store, config = config, cwd = config.cwd, restricted_rules = rules }, Scope)
end

return M
