--- `ctx.permissions`: what one tool call, or one plugin, may do.
local authorizers = require "std.services.permissions.authorizer"
local capabilities = require "std.services.permissions.capability"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local denial_messages = lazy_require "std.services.permissions.denial_messages"
local file_layout = lazy_require "std.services.sandbox.file_layout"
local hidden_patterns = lazy_require "std.services.permissions.hidden_patterns"
local paths = require "std.system.path"
local protected_watch = lazy_require "std.services.permissions.protected_watch"
local sandbox = require "std.services.sandbox"
local sandbox_cache = lazy_require "std.services.permissions.sandbox_cache"
local scopes = require "std.services.permissions.scope"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

---@class panto.Permissions
---@field package scope panto.PermissionScope
---@field package authorizer panto.Authorizer
---@field private last_sandbox? panto.Sandbox That of the last command.
local Permissions = {}
Permissions.__index = Permissions

--- Returns nil if everything is allowed.
---@return panto.PermissionContext?
function Permissions:get_context()
  return self.scope:get_context()
end

---@return panto.PermissionFlags
function Permissions:get_flags()
  return self.scope:get_flags()
end

---@return panto.Approvals
function Permissions:get_approvals()
  return self.scope:get_approvals()
end

--- Returns the existing files and directories that a deny rule makes unreadable, even under `allow_all`.
---@return string[]
function Permissions:hidden_paths()
  local rules = self.scope:get_rules()
  return file_layout.new({}, rules.denied, rules.project).hidden
end

--- Returns the same deny rules as path patterns, which also match files that do not exist yet.
---@return string[]
function Permissions:hidden_patterns()
  return hidden_patterns.list_patterns(self.scope:get_rules())
end

--- Returns whether `capability` is granted now. It never prompts.
---@param capability string
---@param resolved? boolean The path in `capability` is absolute and has no symlinks, which saves reading the disk.
---@return boolean
function Permissions:allows(capability, resolved)
  local context = self.scope:get_context()
  if not context then
    return true
  elseif resolved and text.starts_with(capability, "fs:read:") and context.rules.engine:allows(capability) then
    return true
  end
  local evaluation = self.authorizer:evaluate_capabilities(context, { capability })
  return evaluation ~= nil and not evaluation.missing[1]
end

--- Checks capabilities, and prompts the user where the rules say to. `err` is worded for the model.
---@async
---@param required string|string[]|fun(): string[]?, string? A function is called again after each prompt.
---@return true? ok
---@return string? err
function Permissions:require(required)
  if type(required) == "function" then
    return self.authorizer:authorize_capabilities(required)
  end
  return self.authorizer:authorize_capabilities(function()
    return type(required) == "table" and required or { required }
  end)
end

--- Checks the capabilities of a tool call as `require` does. If the call can write files, the user is warned at the
--- end of the turn about protected files that have changed.
---@async
---@param list_capabilities fun(): string[]?, string?
---@return true? ok
---@return string? err
function Permissions:authorize_call(list_capabilities)
  local capability_texts, list_error
  local ok, err = self:require(function()
    capability_texts, list_error = list_capabilities()
    return capability_texts, list_error
  end)
  if not ok then
    return nil, err
  end
  for _, capability_text in ipairs(capability_texts) do
    local capability = capabilities.parse(tostring(capability_text))
    if capability.class == "shell" or capability.kind == "fs:write" then
      protected_watch.watch_turn(self.scope)
      break
    end
  end
  return true
end

--- Requires `access` to `path`, and returns its real path.
---@async
---@private
---@param access "read"|"write"
---@param path string
---@return string? real_path
---@return string? err
function Permissions:authorize_path(access, path)
  local real_path = paths.resolve(path, self.scope.cwd)
  local ok, err = self:require(("fs:%s:%s"):format(access, real_path))
  if not ok then
    return nil, err
  end
  return real_path
end

--- Opens `path` for reading if that is allowed. It fails if the path resolves differently after the check.
---@async
---@param path string
---@return panto.File? file
---@return string? err
---@return string? code
function Permissions:open(path)
  local real_path, err = self:authorize_path("read", path)
  if not real_path then
    return nil, err, "EACCES"
  end
  return sandbox.get_backend().open_checked(real_path)
end

--- Writes as `panto.fs.write` does if that is allowed. It fails if the path resolves differently after the check.
---@async
---@param path string
---@param data string|string[]
---@param mode? integer The permission bits. By default an existing file keeps its own.
---@return true? ok
---@return string? err
---@return string? code
function Permissions:write(path, data, mode)
  local real_path, err = self:authorize_path("write", path)
  if not real_path then
    return nil, err, "EACCES"
  end
  return sandbox.get_backend().write_checked(real_path, data, mode)
end

--- Removes the file or empty directory that `path` resolves to, if writing it is allowed. It fails if the path resolves
--- differently after the check.
---@async
---@param path string
---@return true? ok
---@return string? err
---@return string? code
function Permissions:remove(path)
  local real_path, err = self:authorize_path("write", path)
  if not real_path then
    return nil, err, "EACCES"
  end
  return sandbox.get_backend().remove_checked(real_path)
end

--- Returns the `env` entries that remove the secret variables that are not granted.
---@private
---@param rules panto.Rules
---@return table<string, false>
function Permissions:list_withheld_variables(rules)
  local env = {}
  for name in pairs(rules:get_secret_variables()) do
    if not self:allows("env:read:" .. name) then
      env[name] = false
    end
  end
  return env
end

--- Raises unless the program and arguments in `command` may run outside the sandbox.
---@async
---@private
---@param command panto.SpawnOptions
function Permissions:require_unconfined(command)
  if self.authorizer.may_run_unconfined then
    return
  end
  local ok, err = self:require("shell:unconfined:" .. table.concat(tables.map(command, text.shell_quote), " "))
  if not ok then
    error(err, 0)
  end
end

--- Returns `options` for `panto.proc.run` or `spawn` with the sandbox added and provider keys withheld. With
--- `unconfined = true` there is no sandbox, which requires `shell:unconfined`. Raises if the command may not run.
---@async
---@generic T: panto.SpawnOptions
---@param options T
---@return T
function Permissions:confine(options)
  local context = self.scope:get_context()
  local command = tables.merge({ cwd = self.scope.cwd }, options)
  self.last_sandbox = nil
  if not context then
    return command
  end
  local withheld_variables = self:list_withheld_variables(context.rules)
  if command.unconfined or sandbox.get_backend().get_unavailable_reason(context.rules.network) then
    self:require_unconfined(command)
  else
    local command_sandbox, err = sandbox_cache.get_sandbox(self.scope, context)
    if not command_sandbox then
      error("the sandbox could not be set up, so the command did not run: " .. err, 0)
    end
    self.last_sandbox = command_sandbox
    command = command_sandbox:wrap_command(command)
    -- Without TMPDIR, a command would use a directory that the sandbox does not grant.
    withheld_variables.TMPDIR = nil
  end
  command.env = tables.merge(withheld_variables, command.env)
  return command
end

--- Returns a note for the model if the output of the last command suggests that the sandbox blocked it.
---@param output string
---@param failed boolean
---@return string?
function Permissions:explain(output, failed)
  if not self.last_sandbox or (output == "" and not failed) then
    return nil
  end
  local context = self.scope:get_context()
  if context then
    return denial_messages.describe_blocked_command(self.last_sandbox, context, output, failed, self.scope.cwd)
  end
end

--- Creates and returns a private temporary directory whose files the model may read under any grant.
---@return string? directory
---@return string? err
function Permissions:scratch()
  local directory = self.scope:get_rules().scratch_directory
  local ok, err = fs.mkdir(directory, fs.PRIVATE_DIRECTORY)
  if not ok then
    return nil, err
  end
  -- A command could replace the directory with a symlink, to make panto write where the command cannot.
  if uv.fs_realpath(directory) ~= directory then
    return nil, directory .. ": has been replaced by a symlink"
  end
  return directory
end

---@param scope panto.PermissionScope
---@param call? panto.CallDescription
---@return panto.Permissions
local function create_permissions(scope, call)
  return setmetatable({ scope = scope, authorizer = authorizers.new(scope, call) }, Permissions)
end

---@param agent panto.Agent
---@param call? panto.CallDescription
---@return panto.Permissions
function M.create_for_agent(agent, call)
  return create_permissions(scopes.create_for_agent(agent), call)
end

--- Returns permissions that are limited to `grant`, and to which the deny rules and read-only mode apply. They never
--- prompt, and `allow_all` does not affect them.
---@param store panto.PermissionStore
---@param config panto.Config
---@param grant string[]
---@return panto.Permissions
function M.create_restricted(store, config, grant)
  return create_permissions(scopes.create_restricted(store, config, grant))
end

return M
