--- The protected paths: files that make git, a shell or an agent run code later, outside the sandbox.
local defaults = require "std.services.permissions.defaults"
local fs = require "std.system.fs"
local git_config = require "std.services.permissions.git_config"
local git_directories = require "std.services.permissions.git_directory"
local glob = require "std.util.glob"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local protected_names = require "std.services.permissions.protected_names"
local sandbox = require "std.services.sandbox"
local system = require "panto.kernel.system"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local MAX_CONFIG_BYTES <const> = 1 << 20
local MAX_INCLUDE_DEPTH <const> = 10
local MAX_SEARCH_DEPTH <const> = 3
local MAX_SEARCHED_DIRECTORIES <const> = 200

local REASONS <const> = {
  hooks = "git runs its hooks outside the sandbox",
  config = "git's config can name programs that run outside the sandbox",
  pointer = "it tells git where to find hooks and config",
  settings = "these settings can run code outside the sandbox",
  startup = "it runs outside the sandbox when a shell or a session starts",
}

---@class panto.Protection
---@field kind "hooks"|"config"|"pointer"|"settings"|"startup"
---@field root string The protected file, or the protected directory that contains the path.
---@field owner? string The git directory, or the directory whose settings these are. Nil for a fixed path.

---@class panto.ProtectedPaths
---@field rules panto.Rules
---@field roots table<string, panto.Protection> The fixed paths, including the targets of protected symlinks.
---@field inodes table<integer, string> The protected files that have another hard link.
---@field private nested_work_trees? string[] Those that existed at first. One that a command clones can be deleted.
---@field private entry_identities? string
---@field git_directory? string That of the project.
---@field private resolve_path fun(path: string): string
---@field private fingerprints table<string, string|false> The files and directories that `roots` was read from.
local ProtectedPaths = {}
ProtectedPaths.__index = ProtectedPaths

---@param protection panto.Protection
---@return string
function M.get_reason(protection)
  return REASONS[protection.kind]
end

--- Returns whether `protection` is in a directory that nobody works in: a temporary one, a cache or a dependency.
---@param protection panto.Protection
---@return boolean
function ProtectedPaths:is_exempt(protection)
  local rules = self.rules
  local directory = assert(protection.owner)
  if paths.inside(rules.project, (directory:gsub("/%.git$", ""))) then
    return false
  end
  local is_settings = protection.kind == "settings"
  local shared_memory_directory = sandbox.get_backend().SHARED_MEMORY_DIRECTORY
  while directory ~= "/" do
    if directory == rules.project or directory == rules.home or directory == self.git_directory then
      return false
    elseif
      directory == rules.temporary_directory
      or directory == shared_memory_directory
      or rules.caches[directory]
    then
      return true
    elseif is_settings and defaults.DEPENDENCIES[paths.basename(directory)] then
      return not paths.inside(rules.config.cwd, directory)
    end
    directory = paths.dirname(directory)
  end
  return false
end

--- Protects `path`, and what it resolves to. The symlinks directly inside it are followed too.
---@param path string
---@param kind string
function ProtectedPaths:add_root(path, kind)
  local real_path = self.resolve_path(path)
  for _, root in ipairs { path, real_path } do
    -- A hooks directory that contains the project would make all work ask.
    if not paths.inside(self.rules.project, root) then
      self.roots[root] = { kind = kind, root = root }
    end
  end
  local stat = uv.fs_stat(real_path)
  if stat and stat.type == "file" and stat.nlink > 1 then
    self.inodes[stat.ino] = real_path
  elseif stat and stat.type == "directory" and self.fingerprints[real_path] == nil then
    self:record_fingerprint(real_path)
    for _, name in ipairs(fs.list(real_path) or {}) do
      local entry = uv.fs_lstat(real_path .. "/" .. name)
      if entry and (entry.type == "link" or (entry.type == "file" and entry.nlink > 1)) then
        self:add_root(real_path .. "/" .. name, kind)
      end
    end
  end
end

---@private
---@param path string
function ProtectedPaths:record_fingerprint(path)
  self.fingerprints[path] = system.get_fingerprint(path, true) or false
end

--- Protects the hooks directory and the included files that the git config `config_file` names.
---@private
---@param config_file string
---@param work_tree string
---@param depth integer
function ProtectedPaths:add_config_targets(config_file, work_tree, depth)
  self:record_fingerprint(config_file)
  for _, setting in ipairs((git_config.parse_settings(fs.read(config_file, MAX_CONFIG_BYTES) or ""))) do
    if setting.name == "core.hookspath" and setting.value ~= "/dev/null" then
      local hooks_directory = paths.resolve(setting.value, work_tree)
      self:add_root(paths.absolute(setting.value, work_tree), "hooks")
      -- Each of husky's generated hooks runs the file of the same name one directory up.
      self:add_root(hooks_directory:match "^(.*/%.husky)/_$" or hooks_directory, "hooks")
    elseif setting.name:find "^include.*%.path$" and depth < MAX_INCLUDE_DEPTH then
      local included_file = paths.resolve(setting.value, paths.dirname(config_file))
      self:add_root(included_file, "config")
      self:add_config_targets(included_file, work_tree, depth + 1)
    end
  end
end

--- Protects what the repository of `work_tree` refers to outside its git directory.
---@private
---@param work_tree string
function ProtectedPaths:add_repository(work_tree)
  local git_directory = git_directories.find_common_directory(work_tree)
  if fs.kind(work_tree .. "/.git") == "file" then
    self:add_root(work_tree .. "/.git", "pointer")
  end
  if not git_directory or self.fingerprints[git_directory .. "/config"] ~= nil then
    return
  end
  for _, name in ipairs { "config", "config.worktree" } do
    self:add_root(git_directory .. "/" .. name, "config")
    self:add_config_targets(git_directory .. "/" .. name, work_tree, 0)
  end
  self:add_root(git_directory .. "/hooks", "hooks")
  self:add_root(git_directory .. "/commondir", "pointer")
  local submodules = git_config.parse_settings(fs.read(work_tree .. "/.gitmodules", MAX_CONFIG_BYTES) or "")
  for _, setting in ipairs(submodules) do
    if setting.pattern == "submodule.*.path" then
      self:add_repository(paths.resolve(setting.value, work_tree))
    end
  end
end

--- Returns the work trees in the first levels of the project. A deeper one is found when a tool writes in it.
---@param project string
---@return string[]
local function find_nested_work_trees(project)
  local work_trees = {}
  local queue = { { path = project, depth = 0 } }
  for _, directory in ipairs(queue) do
    local names, kinds = fs.list(directory.path)
    for _, name in ipairs(names or {}) do
      local is_searched = kinds[name] == "directory" and not (name:find "^%." or defaults.DEPENDENCIES[name])
      if name == ".git" and directory.depth > 0 then
        table.insert(work_trees, directory.path)
      elseif is_searched and directory.depth < MAX_SEARCH_DEPTH and #queue < MAX_SEARCHED_DIRECTORIES then
        table.insert(queue, { path = directory.path .. "/" .. name, depth = directory.depth + 1 })
      end
    end
  end
  return work_trees
end

--- Returns text that changes when `.git` or a settings entry appears or is replaced, in the project or the home
--- directory. The directories' own times would change with every ordinary file.
---@private
---@return string
function ProtectedPaths:read_entry_identities()
  local identities = { system.get_fingerprint(self.rules.project .. "/.git") }
  for _, directory in ipairs { self.rules.project, self.rules.home } do
    for name in pairs(defaults.SETTINGS) do
      local identity = system.get_fingerprint(directory .. "/" .. name)
      if identity then
        table.insert(identities, identity)
      end
    end
  end
  return table.concat(identities, "\n")
end

--- Reads the fixed paths again if a file that they depend on has changed. `roots` is then a new table.
function ProtectedPaths:refresh_roots()
  local is_current = self.entry_identities == self:read_entry_identities()
  for path, fingerprint in pairs(self.fingerprints) do
    is_current = is_current and (system.get_fingerprint(path, true) or false) == fingerprint
  end
  if is_current then
    return
  end
  local project = self.rules.project
  self.roots = {}
  self.inodes = {}
  self.fingerprints = {}
  self.resolve_path = path_rules.create_resolver()
  self.git_directory = git_directories.find_common_directory(project)
  self:record_fingerprint(project .. "/.gitmodules")
  self.entry_identities = self:read_entry_identities()
  self:add_repository(project)
  self.nested_work_trees = self.nested_work_trees or find_nested_work_trees(project)
  for _, work_tree in ipairs(self.nested_work_trees) do
    self:add_repository(work_tree)
  end
  for _, path in ipairs(defaults.list_git_config_files()) do
    self:add_root(path, "startup")
    self:add_config_targets(self.resolve_path(path), project, 0)
  end
  for _, path in ipairs(defaults.list_startup_files()) do
    self:add_root(path, "startup")
  end
  for _, directory in ipairs { project, self.rules.home } do
    for name, children in pairs(defaults.SETTINGS) do
      local path = directory .. "/" .. name
      if children == true and uv.fs_lstat(path) then
        self:add_root(path, "settings")
      elseif children ~= true and uv.fs_lstat(path) then
        self:record_fingerprint(path)
        for _, child in ipairs(children) do
          self:add_root(path .. "/" .. child, "settings")
        end
      end
    end
  end
end

--- Protects the hooks directories of the nested repositories that contain `path`.
---@private
---@param path string
function ProtectedPaths:add_enclosing_repositories(path)
  local directory = paths.dirname(path)
  while directory ~= self.rules.project and paths.inside(directory, self.rules.project) do
    self:add_repository(directory)
    directory = paths.dirname(directory)
  end
end

--- Returns why `path` is protected, or nil.
---@param path string Absolute, with no symlink before its last component.
---@return panto.Protection?
function ProtectedPaths:find_protection(path)
  self:add_enclosing_repositories(path)
  local project = self.rules.project
  local protection = protected_names.match_path(path, paths.inside(path, project) and project or "/")
  if protection and not self:is_exempt(protection) then
    return protection
  end
  local outermost
  local entry = path
  while entry ~= "/" do
    outermost = self.roots[entry] or outermost
    entry = paths.dirname(entry)
  end
  if outermost then
    return outermost
  end
  local stat = next(self.inodes) and uv.fs_lstat(path)
  local original = stat and stat.nlink > 1 and self.inodes[stat.ino]
  if original then
    return self.roots[original]
  end
end

--- Returns the settings of the git config at `path` that are more than data, or nil if it has none.
---@param path string
---@return string?
function M.describe_config(path)
  local content = fs.read(path, MAX_CONFIG_BYTES) or ""
  local settings = git_config.find_active_settings(content)
  if not settings then
    return content
  end
  local lines = tables.map(settings, function(setting)
    return setting.name .. "=" .. setting.value
  end)
  return lines[1] and table.concat(lines, "\n")
end

--- Returns whether `protection` covers a directory, or is about to.
---@param protection panto.Protection
---@return boolean
function M.is_directory(protection)
  local kind = fs.kind(protection.root)
  if kind then
    return kind == "directory"
  end
  local name = paths.basename(protection.root)
  return name == ".panto" or (not name:find("[.]", 1) and protection.kind ~= "config")
end

--- Returns whether `rule` grants a write to `path` by naming a protected path.
---@param rule panto.PathRule
---@param path string
---@param protection panto.Protection
---@return boolean
local function is_named_by_rule(rule, path, protection)
  if rule.access ~= "write" or not paths.inside(path, rule.path) then
    return false
  end
  local is_specific = rule.subpattern == ""
    or paths.inside(rule.path, protection.root)
    or protected_names.match_path(rule.path:gsub("/$", "") .. "/" .. rule.subpattern, rule.path)
  if not is_specific then
    return false
  end
  for _, pattern in ipairs(path_rules.list_patterns(rule)) do
    if glob.compile_pattern(pattern)("fs:write:" .. path) then
      return true
    end
  end
  return false
end

--- Returns whether a grant or an approval names the protected `path`. A grant of the whole project does not.
---@param context panto.PermissionContext
---@param path string
---@param protection panto.Protection
---@return boolean
function M.is_granted_by_name(context, path, protection)
  for _, rules in ipairs { context.rules.granted, context.approvals and context.approvals.path_rules } do
    for _, rule in ipairs(rules) do
      if is_named_by_rule(rule, path, protection) then
        return true
      end
    end
  end
  return false
end

--- Returns the protected paths of `rules` as they are now.
---@param rules panto.Rules
---@return panto.ProtectedPaths
function M.get_paths(rules)
  if not rules.protected_paths then
    rules.protected_paths = setmetatable({ rules = rules, fingerprints = {} }, ProtectedPaths)
  end
  rules.protected_paths:refresh_roots()
  return rules.protected_paths
end

return M
