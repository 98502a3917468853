--- Translates permission rules into the spec of a sandbox.
local defaults = require "std.services.permissions.defaults"
local fs = require "std.system.fs"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local process = require "std.system.process"
local sandbox = require "std.services.sandbox"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- Creates the granted directories and caches that are missing, since a command could not create them.
---@param rules panto.Rules
---@param writable_directories string[]
local function create_granted_paths(rules, writable_directories)
  local installed_programs = {}
  local function is_installed(program)
    if installed_programs[program] == nil then
      installed_programs[program] = process.which(program) ~= nil
    end
    return installed_programs[program]
  end
  for _, path in ipairs(writable_directories) do
    local cache = rules.caches[path]
    local parent = paths.dirname(path)
    local is_needed = not path_rules.find_container(parent, writable_directories)
      and not uv.fs_lstat(path)
      and not rules.engine:find_rule("deny", "fs:write:" .. path)
    if is_needed and cache and cache.program then
      is_needed = is_installed(cache.program)
    end
    if is_needed and cache and cache.is_file then
      fs.write(path, "")
    elseif is_needed and (cache or uv.fs_realpath(parent) == parent) then
      fs.mkdir(path)
    end
  end
end

--- Creates the denied directories that a command could otherwise create, since a sandbox covers only what exists.
---@param writable_directories string[]
local function create_reserved_directories(writable_directories)
  for _, directory in ipairs(defaults.list_reserved_directories()) do
    if not uv.fs_lstat(directory) and path_rules.find_container(paths.resolve(directory), writable_directories) then
      fs.mkdir(directory, fs.PRIVATE_DIRECTORY)
    end
  end
end

--- Creates the paths that must exist before a sandbox is prepared for `spec`.
---@param rules panto.Rules
---@param spec panto.SandboxSpec
function M.create_missing_paths(rules, spec)
  local writable_directories = {}
  for _, rule in ipairs(spec.granted) do
    if rule.access == "write" and rule.subpattern == "**" then
      table.insert(writable_directories, rule.path)
    end
  end
  create_granted_paths(rules, writable_directories)
  create_reserved_directories(writable_directories)
end

--- Limits the write grants of `spec` to the directory that stays writable in read-only mode.
---@param spec panto.SandboxSpec
---@param rules panto.Rules
---@param shared_memory_directory? string
local function apply_read_only_mode(spec, rules, shared_memory_directory)
  local directory = rules:get_read_only_mode_directory()
  spec.granted = tables.map(spec.granted, function(rule)
    if rule.access == "read" or paths.inside(rule.path, directory) then
      return rule
    elseif rule.subpattern == "**" and paths.inside(directory, rule.path) then
      return tables.merge(rule, { path = directory })
    end
  end)
  local excluded_paths = rules:list_read_only_exclusions(directory)
  if shared_memory_directory then
    tables.extend(excluded_paths, rules:list_read_only_exclusions(shared_memory_directory))
  end
  local exclusions = tables.map(excluded_paths, function(path)
    return path_rules.create_recursive_rule("write", path)
  end)
  spec.denied = tables.concat_lists(exclusions, spec.denied)
  spec.sockets = {}
  spec.needs_private_directory = rules.project == rules.temporary_directory
end

--- Returns the rules for Unix sockets. Programs keep their sockets in the temporary directory, the caches and a project
--- that is the home directory, so a write grant for those directories does not allow connections.
---@param rules panto.Rules
---@return panto.PathRule[]
local function list_socket_rules(rules)
  local shared_directories =
    tables.concat_lists({ rules.project, rules.temporary_directory }, tables.list_keys(rules.caches))
  local socket_rules = {}
  for _, rule in ipairs(rules.granted) do
    if rule.access == "write" then
      local is_recursive = rule.subpattern == "**" and not path_rules.find_container(rule.path, shared_directories)
      table.insert(socket_rules, { access = "write", path = rule.path, subpattern = is_recursive and "**" or "" })
    end
  end
  return socket_rules
end

--- Returns the spec for `context`. The caller sets `protected_paths` after `create_missing_paths` has changed the disk.
---@param context panto.PermissionContext
---@param approved panto.PathRule[]
---@return panto.SandboxSpec
function M.create_spec(context, approved)
  local rules = context.rules
  local is_agent = not rules.exclusive_grant
  local grant_identity = is_agent and "agent" or table.concat(rules.exclusive_grant, "\n")
  local shared_memory_directory = sandbox.get_backend().SHARED_MEMORY_DIRECTORY
  ---@type panto.SandboxSpec
  local spec = {
    granted = tables.concat_lists(rules.granted, approved),
    denied = rules.denied,
    protected_paths = {},
    sockets = list_socket_rules(rules),
    network = rules.network,
    -- Builds and tests need terminals and shared memory. A plugin gets neither.
    terminals = is_agent,
    project = rules.project,
    process_group = tostring(context.read_only) .. "\0" .. grant_identity,
    temporary_directory = rules.temporary_directory,
    private_directory = rules.scratch_directory,
    needs_private_directory = false,
  }
  if context.read_only then
    apply_read_only_mode(spec, rules, shared_memory_directory)
  end
  if is_agent and shared_memory_directory then
    table.insert(spec.granted, path_rules.create_recursive_rule("read", shared_memory_directory))
    table.insert(spec.granted, path_rules.create_recursive_rule("write", shared_memory_directory))
  end
  return spec
end

return M
