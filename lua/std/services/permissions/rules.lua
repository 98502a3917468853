--- The active rules for one directory: the defaults, `[permissions]` and the flags, with every path resolved.
local defaults = require "std.services.permissions.defaults"
local directories = require "std.system.directories"
local git_directory = require "std.services.permissions.git_directory"
local lazy_require = require "std.util.lazy_require"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local patterns = require "std.services.permissions.patterns"
local policy = require "std.services.permissions.engine"
local source_location = lazy_require "std.services.config.source_location"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- Only the pattern `**` matches this subject.
local ARBITRARY_SUBJECT <const> = "\0/.\0"

---@class panto.Rules
---@field config panto.Config
---@field exclusive_grant? string[] The complete grant, if these are not the rules of an agent.
---@field project string
---@field home string
---@field temporary_directory string
---@field scratch_directory string The workspace's own directory in `temporary_directory`. It may not exist yet.
---@field written { grant: string[], ask: string[], deny: string[] } As configured, without the built-in deny rules.
---@field engine panto.Engine
---@field granted panto.PathRule[]
---@field denied panto.PathRule[]
---@field caches table<string, panto.Cache>
---@field denies_commands boolean
---@field network boolean Commands may use the network. The sandbox cannot distinguish hosts.
---@field protected_paths? panto.ProtectedPaths Read on first use.
---@field sandboxes table<boolean, panto.CachedSandbox> Indexed by whether read-only mode is on.
---@field hidden_patterns? panto.HiddenPatterns Resolved on first use.
---@field private secret_variables? table<string, true>
local Rules = {}
Rules.__index = Rules

--- Returns whether `kind`, such as `net:fetch`, is granted for every subject.
---@param kind string
---@return boolean
function Rules:is_kind_granted(kind)
  return self.engine:find_rule("grant", kind .. ":" .. ARBITRARY_SUBJECT) ~= nil
end

--- Returns the directory that stays writable in read-only mode.
---@return string
function Rules:get_read_only_mode_directory()
  return self.project == self.temporary_directory and self.scratch_directory or self.temporary_directory
end

--- Returns the directories inside the temporary `directory` that read-only mode must not write to.
---@param directory string
---@return string[]
function Rules:list_read_only_exclusions(directory)
  return tables.filter({ self.project, self.home, git_directory.find_common_directory(self.project) }, function(path)
    return path ~= directory and paths.inside(path, directory)
  end)
end

--- Returns the variables that a command receives only if `env:read:NAME` is allowed.
---@return table<string, true>
function Rules:get_secret_variables()
  if self.secret_variables then
    return self.secret_variables
  end
  local names = defaults.find_secret_variables(self.config)
  if self.written.deny[1] then
    for name in pairs(uv.os_environ()) do
      if self.engine:find_rule("deny", "env:read:" .. name) then
        names[name] = true
      end
    end
  end
  self.secret_variables = names
  return names
end

--- Returns an error message, with its file, for each invalid pattern in `[permissions]`.
---@param config panto.Config
---@return string[]
function M.list_config_errors(config)
  local errors = {}
  for _, source in ipairs(config.sources) do
    local settings = source.values.permissions or {}
    for _, key in ipairs { "grant", "extra_grant", "deny" } do
      for _, pattern in ipairs(settings[key] or {}) do
        local err = patterns.find_pattern_error(pattern)
        if err then
          local message = ("holds %q, which %s"):format(pattern, err)
          table.insert(errors, (source_location.describe_setting(source, { "permissions", key }, message)))
        end
      end
    end
  end
  return errors
end

---@param config panto.Config
---@return panto.PathRule[]
local function list_built_in_denials(config)
  local hidden_paths = defaults.list_hidden_paths(config)
  local denied = tables.map(hidden_paths, function(path)
    return path_rules.create_recursive_rule("read", path)
  end)
  for _, path in ipairs(tables.concat_lists(defaults.list_read_only_paths(config), hidden_paths)) do
    table.insert(denied, path_rules.create_recursive_rule("write", path))
  end
  return denied
end

--- Returns the values of the pattern variables in `cwd`.
---@param cwd string
---@param caches table<string, panto.Cache>
---@return table<string, string[]>
local function resolve_variables(cwd, caches)
  local project = directories.find_project_root(paths.resolve(cwd))
  return {
    project = { project },
    home = { paths.resolve(directories.get_home_directory()) },
    tmp = { paths.resolve(directories.get_temporary_directory()) },
    git = { git_directory.find_common_directory(project) },
    caches = tables.list_keys(caches),
  }
end

--- Resolves the paths of `granted` in place, and returns the engine's patterns for them.
---@param granted panto.PathRule[]
---@param variables table<string, string[]>
---@param resolve_path fun(path: string): string
---@return string[]
local function resolve_granted_rules(granted, variables, resolve_path)
  local engine_patterns = {}
  for _, rule in ipairs(granted) do
    -- Following a symlink that the model or a cloned repository can create would let them choose what is granted.
    if not (paths.inside(rule.path, variables.project[1]) or paths.inside(rule.path, variables.tmp[1])) then
      rule.path = resolve_path(rule.path)
    end
    tables.extend(engine_patterns, path_rules.list_patterns(rule))
  end
  return engine_patterns
end

--- Returns a function that expands a grant to the engine's patterns for `cwd`.
---@param cwd string
---@return fun(grant: string[]): string[]
function M.create_grant_expander(cwd)
  local variables = resolve_variables(cwd, defaults.find_caches())
  local resolve_path = path_rules.create_resolver()
  return function(grant)
    local granted, engine_patterns = patterns.expand_patterns(grant, variables, variables.project[1])
    return tables.extend(engine_patterns, resolve_granted_rules(granted, variables, resolve_path))
  end
end

---@class panto.RulesOptions
---@field scratch_name string The base name of the scratch directory.
---@field command_line_grant? string[] The values of `--grant`.
---@field extra_deny? string[] Added to the configured deny rules.
---@field exclusive_grant? string[] Replaces every other grant, and turns off prompts.

--- Sets `granted` and `written.grant`, and returns the engine's grant patterns.
---@package
---@param command_line_grant string[]
---@param variables table<string, string[]>
---@param resolve_path fun(path: string): string
---@return string[]
function Rules:expand_grant(command_line_grant, variables, resolve_path)
  local config = self.config
  local settings = config.permissions or {}
  local grant = self.exclusive_grant
    or tables.concat_lists(settings.grant or defaults.GRANT, settings.extra_grant or {})
  local granted, engine_patterns = patterns.expand_patterns(grant, variables, self.project)
  local flag_rules, flag_patterns = patterns.expand_patterns(command_line_grant, variables, paths.resolve(config.cwd))
  tables.extend(granted, flag_rules)
  tables.extend(engine_patterns, flag_patterns)
  if not self.exclusive_grant then
    local readable_paths = { self.scratch_directory, config.dirs.user .. "/skills", "~/.agents/skills" }
    local other_agents = config.other_agents
    if other_agents and other_agents.has_files then
      tables.extend(readable_paths, { other_agents.claude_home .. "/skills", other_agents.codex_home .. "/skills" })
    end
    for _, path in ipairs(readable_paths) do
      table.insert(granted, path_rules.create_recursive_rule("read", paths.absolute(path)))
    end
  end
  self.granted = granted
  self.written.grant = tables.concat_lists(grant, command_line_grant)
  return tables.extend(engine_patterns, resolve_granted_rules(granted, variables, resolve_path))
end

--- Sets `denied`, and returns the engine's deny patterns. A denied symlink is denied under both of its paths.
---@package
---@param variables table<string, string[]>
---@param resolve_path fun(path: string): string
---@return string[]
function Rules:expand_denials(variables, resolve_path)
  local denied, engine_patterns = patterns.expand_patterns(self.written.deny, variables, self.project)
  local origin = directories.map_to_origin(self.project)
  if origin ~= self.project then -- what is denied in a worktree is also denied in the original checkout
    local origin_variables = tables.merge(variables, { project = { origin } })
    tables.extend(denied, (patterns.expand_patterns(self.written.deny, origin_variables, origin)))
  end
  self.denied = tables.extend(denied, list_built_in_denials(self.config))
  tables.extend(engine_patterns, defaults.DENY_TO_TOOLS)
  for _, rule in ipairs(self.denied) do
    tables.extend(engine_patterns, path_rules.list_patterns(rule))
    local real_path = resolve_path(rule.path)
    if real_path ~= rule.path then
      tables.extend(engine_patterns, path_rules.list_patterns(rule, real_path))
    end
  end
  return engine_patterns
end

--- Returns whether the Lua pattern `lua_pattern` matches one of `engine_patterns`.
---@param engine_patterns string[]
---@param lua_pattern string
---@return boolean
local function has_match(engine_patterns, lua_pattern)
  for _, pattern in ipairs(engine_patterns) do
    if pattern:find(lua_pattern) then
      return true
    end
  end
  return false
end

---@param config panto.Config
---@param cwd string
---@param options panto.RulesOptions
---@return panto.Rules
function M.new(config, cwd, options)
  local settings = config.permissions or {}
  local resolve_path = path_rules.create_resolver()
  local caches = defaults.find_caches()
  local variables = resolve_variables(cwd, caches)
  local ask = settings.ask or defaults.ASK
  if options.exclusive_grant then
    ask = {}
  end
  local self = setmetatable({
    config = config,
    exclusive_grant = options.exclusive_grant,
    project = variables.project[1],
    home = variables.home[1],
    temporary_directory = variables.tmp[1],
    scratch_directory = paths.absolute(options.scratch_name, variables.tmp[1]),
    written = { ask = ask, deny = tables.concat_lists(settings.deny or {}, options.extra_deny or {}) },
    caches = caches,
    sandboxes = {},
  }, Rules)
  local grant_patterns = self:expand_grant(options.command_line_grant or {}, variables, resolve_path)
  local deny_patterns = self:expand_denials(variables, resolve_path)
  self.engine = policy.new { grant = grant_patterns, ask = ask, deny = deny_patterns }
  self.denies_commands = has_match(deny_patterns, "^shell:")
  self.network = not has_match(deny_patterns, "^net:[f*]") and self:is_kind_granted "net:fetch"
  return self
end

return M
