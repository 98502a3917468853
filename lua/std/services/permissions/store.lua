--- The permission state of one workspace. It survives reloads, and loads the rules only when a call needs them.
local async = require "std.system.async"
local directories = require "std.system.directories"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local permission_rules = lazy_require "std.services.permissions.rules"
local sandbox = lazy_require "std.services.sandbox"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

---@class panto.PermissionStore
---@field flags panto.PermissionFlags Those of the run. They apply to plugins, and to agents that have none of their own.
---@field prompt_mutex panto.Mutex A call waits while another prompts, because that response may authorize it too.
---@field sandbox_state table Belongs to the sandbox back end.
---@field reported_limitations table<string, true> The sandbox limitations that the user has been warned about.
---@field private scratch_name? string
---@field private rules_config? panto.Config The config that `rules_by_directory` was built from.
---@field private rules_by_directory table<string, panto.Rules>
local PermissionStore = {}
PermissionStore.__index = PermissionStore

---@private
---@return string
function PermissionStore:get_scratch_name()
  self.scratch_name = self.scratch_name or ("panto-" .. text.generate_random_hex(12))
  return self.scratch_name
end

--- Returns the rules of agents in `cwd`, which are built once for each config.
---@param config panto.Config
---@param cwd string
---@return panto.Rules
function PermissionStore:get_rules(config, cwd)
  if self.rules_config ~= config then
    self.rules_config = config
    self.rules_by_directory = {}
  end
  if not self.rules_by_directory[cwd] then
    local options = { scratch_name = self:get_scratch_name(), command_line_grant = self.flags.grant }
    self.rules_by_directory[cwd] = permission_rules.new(config, cwd, options)
  end
  return self.rules_by_directory[cwd]
end

--- Returns the rules of an agent in `cwd` that has its own `grant` or `deny` option.
---@param config panto.Config
---@param cwd string
---@param overrides panto.PermissionOverrides
---@return panto.Rules
function PermissionStore:get_overridden_rules(config, cwd, overrides)
  if not overrides.rules or overrides.rules.config ~= config then
    overrides.rules = permission_rules.new(config, cwd, {
      scratch_name = self:get_scratch_name(),
      command_line_grant = tables.concat_lists(self.flags.grant or {}, overrides.grant),
      extra_deny = overrides.deny,
    })
  end
  return overrides.rules
end

--- Returns rules that allow only `grant`, and that include the deny rules of `config`.
---@param config panto.Config
---@param grant string[]
---@return panto.Rules
function PermissionStore:create_restricted_rules(config, grant)
  return permission_rules.new(config, config.cwd, { scratch_name = self:get_scratch_name(), exclusive_grant = grant })
end

--- Returns what this system can enforce of the rules in `config`.
---@param config panto.Config
---@return panto.SandboxSupport
function PermissionStore:get_sandbox_support(config)
  return sandbox.get_backend().get_support(self:get_rules(config, config.cwd).network)
end

--- Returns an error message if `path`, a file of instructions for the model, is a symlink in the project whose target
--- the model may not read. The model can create such a symlink anywhere in the project, which may contain denied paths.
---@param config panto.Config
---@param path string
---@return string? err
function PermissionStore:check_symlink(config, path)
  local real_path = uv.fs_realpath(path)
  if not real_path or real_path == path then
    return nil
  end
  local root = directories.find_project_root(config.cwd)
  if not (paths.inside(path, root) or paths.inside(path, directories.map_to_origin(root))) then
    return nil
  end
  if self:get_rules(config, config.cwd).engine:find_rule("deny", "fs:read:" .. real_path) then
    return ("%s: is a link to %s, which the model may not read; remove the link"):format(path, real_path)
  end
end

---@param flags panto.PermissionFlags
---@return panto.PermissionStore
function M.new(flags)
  return setmetatable(
    { flags = flags, prompt_mutex = async.mutex(), sandbox_state = {}, reported_limitations = {} },
    PermissionStore
  )
end

return M
