--- Evaluates one capability against the rules and the approvals.
local capabilities = require "std.services.permissions.capability"
local fs = require "std.system.fs"
local glob = require "std.util.glob"
local lazy_require = require "std.util.lazy_require"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local protected = lazy_require "std.services.permissions.protected"
local shell_analysis = lazy_require "std.services.permissions.shell_analysis"

local M = {}

---@class panto.MissingCapability
---@field capability panto.Capability
---@field requested panto.Capability The capability that the tool named. For one command, that is its complete line.
---@field command_prefix? string The leading words of a command, if an approval may be based on them.
---@field directory? string The subject is this directory, so an approval covers its contents.
---@field reason? string Why the capability is missing, if that is not obvious.
---@field is_protected? boolean A grant of the parent directory does not cover the path.
---@field is_read_only? boolean Read-only mode withholds it.

---@param rules panto.Rules
---@param capability panto.Capability
---@return boolean
local function is_withheld_in_read_only_mode(rules, capability)
  if capability.kind ~= "fs:write" then
    return capability.kind == "shell:unconfined"
  end
  local directory = rules:get_read_only_mode_directory()
  return not paths.inside(capability.subject, directory)
    or path_rules.find_container(capability.subject, rules:list_read_only_exclusions(directory)) ~= nil
end

---@param context panto.PermissionContext
---@param capability_text string
---@return boolean
local function is_approved(context, capability_text)
  return context.approvals ~= nil and context.approvals.engine:allows(capability_text)
end

--- Returns whether each of `subjects` is granted with the class and action `kind`.
---@param rules panto.Rules
---@param kind string
---@param subjects string[]
---@return boolean
local function is_each_granted(rules, kind, subjects)
  for _, subject in ipairs(subjects) do
    if not rules.engine:find_rule("grant", kind .. ":" .. subject) then
      return false
    end
  end
  return true
end

--- Returns the commands of a shell line that are not granted. Approvals of a command prefix apply only in a plain line.
---@param context panto.PermissionContext
---@param requested panto.Capability
---@return panto.MissingCapability[]
local function find_missing_commands(context, requested)
  local rules = context.rules
  local kind = assert(requested.kind)
  local exact_pattern = glob.escape_literal(requested.text)
  if rules:is_kind_granted(kind) or rules.engine:has_pattern(exact_pattern) then
    return {}
  elseif context.approvals and context.approvals.engine:has_pattern(exact_pattern) then
    return {}
  end
  local line = shell_analysis.analyze_line(requested.subject)
  if line.opaque then
    return { { capability = requested, requested = requested, reason = "the line cannot be split into commands" } }
  elseif not line.plain then
    -- Outside the sandbox nothing restricts a redirection, so there it is evaluated like a command.
    local has_granted_redirections = kind ~= "shell:unconfined" or is_each_granted(rules, kind, line.redirections)
    if has_granted_redirections and is_each_granted(rules, kind, line.commands) then
      return {}
    end
    return { { capability = requested, requested = requested } }
  end
  local missing = {}
  for _, command in ipairs(line.commands) do
    local capability = capabilities.replace_subject(requested, command)
    if not (rules.engine:find_rule("grant", capability.text) or is_approved(context, capability.text)) then
      table.insert(missing, { capability = capability, requested = requested, command_prefix = line.prefixes[command] })
    end
  end
  return missing
end

--- Returns what a write to a protected path lacks, unless a grant or an approval names that path.
---@param context panto.PermissionContext
---@param capability panto.Capability
---@return panto.MissingCapability?
local function find_protected_write(context, capability)
  local path = capability.subject
  if capability.kind ~= "fs:write" or not path:find "^/" then
    return nil
  end
  local protection = protected.get_paths(context.rules):find_protection(path)
  if not protection or protected.is_granted_by_name(context, path, protection) then
    return nil
  end
  local missing = {
    capability = capability,
    requested = capability,
    reason = "the path is protected: " .. protected.get_reason(protection),
    is_protected = true,
  }
  if path == protection.root and protected.is_directory(protection) then
    missing.directory = path
  end
  return missing
end

--- Returns what `capability` lacks, without regard to the deny rules.
---@param context panto.PermissionContext
---@param capability panto.Capability Normalized.
---@return panto.MissingCapability[]
function M.find_missing(context, capability)
  local protected_write = find_protected_write(context, capability)
  if context.read_only and is_withheld_in_read_only_mode(context.rules, capability) then
    return { { capability = capability, requested = capability, is_read_only = true, reason = "panto is read-only" } }
  elseif protected_write then
    return { protected_write }
  elseif capability.class == "shell" then
    return find_missing_commands(context, capability)
  elseif context.rules.engine:find_rule("grant", capability.text) or is_approved(context, capability.text) then
    return {}
  end
  local missing = { capability = capability, requested = capability }
  if capability.kind == "fs:read" and fs.kind(capability.subject) == "directory" then
    missing.directory = capability.subject
  end
  return { missing }
end

--- Returns the decision of a deny rule that matches `capability`, or any spelling of a command in it.
---@param rules panto.Rules
---@param capability panto.Capability
---@return panto.Decision?
function M.find_denial(rules, capability)
  local candidates = { capability.text }
  if capability.class == "shell" and rules.denies_commands then
    for index, spelling in ipairs(shell_analysis.analyze_line(capability.subject).spellings) do
      candidates[index] = capability.kind .. ":" .. spelling
    end
  end
  for _, candidate in ipairs(candidates) do
    if rules.engine:find_rule("deny", candidate) then
      return rules.engine:check(candidate)
    end
  end
end

--- Returns the narrowest pattern that grants `missing`.
---@param missing panto.MissingCapability
---@return string
function M.create_grant_pattern(missing)
  local pattern = glob.escape_literal(missing.capability.text)
  if not missing.directory then
    return pattern
  end
  return pattern .. (missing.directory == "/" and "**" or "/**")
end

return M
