--- Resolves path rules to the files that exist now, and detects when the disk no longer matches that result.
local entry_watch = require "std.services.sandbox.entry_watch"
local fs = require "std.system.fs"
local glob = require "std.util.glob"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local system = require "panto.kernel.system"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local MAX_SEARCHED_ENTRIES <const> = 50000
--- Files that match a deny rule with wildcards appear and disappear, so the result of a search expires.
local SEARCH_LIFETIME_NS <const> = 5e9

---@param path string
---@param includes_contents? boolean
---@return string|false
local function read_fingerprint(path, includes_contents)
  return system.get_fingerprint(path, includes_contents) or false
end

--- Returns `candidates` sorted, without the paths that another of them contains.
---@param candidates string[]
---@return string[]
local function select_outermost(candidates)
  local candidate_set = tables.to_set(candidates)
  return tables.filter(tables.list_keys(candidate_set), function(path)
    return not path_rules.has_ancestor_in(path, candidate_set)
  end)
end

---@param directory string
---@param name string
---@return string
local function join_path(directory, name)
  return (directory == "/" and "" or directory) .. "/" .. name
end

---@class panto.FileLayout
---@field readable string[] The granted paths.
---@field writable string[]
---@field hidden string[] The existing paths that may be neither read nor written.
---@field read_only string[] The existing paths that may not be written.
---@field symlinks string[] The symlinks that a denied path resolves through.
---@field listed table<string, string|false> Fingerprints of the directories whose entries the layout depends on.
---@field is_search_truncated? boolean A search reached MAX_SEARCHED_ENTRIES.
---@field package kinds table<string, string|false>
---@field package watched table<string, string> Fingerprints of the existing paths that the layout depends on.
---@field package missing panto.EntryWatch The missing paths that it depends on.
---@field private expires_at? number Set once a deny rule with wildcards has been searched for.
---@field private listed_at? number When the last directory was listed; nil once `watched` has been pruned.
local FileLayout = {}
FileLayout.__index = FileLayout

--- Returns the file type of `path`, and watches it. For a missing path, the first missing directory is watched.
---@param path string
---@return string|false
function FileLayout:get_kind(path)
  if self.kinds[path] == nil then
    local stat
    if path == "/" or self:get_kind(paths.dirname(path)) then
      self.watched[path] = system.get_fingerprint(path)
      if self.watched[path] then
        stat = uv.fs_lstat(path)
      else
        self.missing:add_entry(path)
      end
    end
    self.kinds[path] = stat and stat.type or false
  end
  return self.kinds[path]
end

--- Stops watching the listed directories whose fingerprint in `listed` also detects a replacement.
---@private
function FileLayout:prune_watches()
  for directory in pairs(self.listed) do
    local stat = uv.fs_lstat(directory)
    if stat and stat.ctime.nsec ~= 0 then
      self.watched[directory] = nil
    end
  end
  self.listed_at = nil
end

--- Returns whether nothing that the layout depends on has changed.
---@return boolean
function FileLayout:is_current()
  local now = uv.hrtime()
  if (self.expires_at and now >= self.expires_at) or not self.missing:is_current() then
    return false
  end
  for path, fingerprint in pairs(self.watched) do
    if read_fingerprint(path) ~= fingerprint then
      return false
    end
  end
  for path, fingerprint in pairs(self.listed) do
    if read_fingerprint(path, true) ~= fingerprint then
      return false
    end
  end
  if self.listed_at and now > self.listed_at + entry_watch.TIMESTAMP_RESOLUTION_NS then
    self:prune_watches()
  end
  return true
end

--- Returns the paths that `rule` matches now, breadth first. An unbounded rule above `project` is searched only there.
---@package
---@param rule panto.PathRule
---@param root string The real path of `rule.path`.
---@param project string
---@return string[]
function FileLayout:search_matches(rule, root, project)
  local matchers = tables.map(path_rules.list_patterns(rule, root), glob.compile_pattern)
  local subpattern = rule.subpattern:gsub("/%*%*$", "")
  local start = { path = root, depth = text.count(subpattern, "/") + 1 }
  if subpattern:find("**", 1, true) then
    start = { path = paths.inside(project, root) and project or root, depth = math.huge }
  end
  local queue = { start }
  local matches = {}
  local entry_count = 0
  for _, directory in ipairs(queue) do
    local names, kinds = fs.list(directory.path)
    names = names or {}
    for _, name in ipairs(names) do
      local path = join_path(directory.path, name)
      local capability = ("fs:%s:%s"):format(rule.access, path)
      if matchers[1](capability) or (matchers[2] and matchers[2](capability)) then
        table.insert(matches, path)
      elseif kinds[name] == "directory" and directory.depth > 1 then
        table.insert(queue, { path = path, depth = directory.depth - 1 })
      end
    end
    entry_count = entry_count + #names
    if entry_count > MAX_SEARCHED_ENTRIES then
      self.is_search_truncated = true
      break
    end
  end
  self.expires_at = uv.hrtime() + SEARCH_LIFETIME_NS
  return matches
end

--- Returns paths that cover `roots` without `excluded`, for a mechanism that can only allow. A directory that
--- contains an excluded path is replaced by its other entries.
---@param roots string[]
---@param excluded string[]
---@return string[] expanded
---@return string[] split_roots The roots that were replaced by their entries.
function FileLayout:expand_excluding(roots, excluded)
  local is_excluded = tables.to_set(excluded)
  -- For each ancestor of an excluded path, the names of the entries that lead there.
  local branches = {}
  for _, path in ipairs(excluded) do
    while path ~= "/" do
      local directory = paths.dirname(path)
      branches[directory] = branches[directory] or {}
      branches[directory][paths.basename(path)] = true
      path = directory
    end
  end
  local expanded = {}
  local function expand_path(path)
    if is_excluded[path] then
      return
    elseif not branches[path] then
      table.insert(expanded, path)
      return
    end
    self.listed[path] = read_fingerprint(path, true)
    self.listed_at = uv.hrtime()
    for name in pairs(tables.merge(tables.to_set(fs.list(path) or {}), branches[path])) do
      expand_path(join_path(path, name))
    end
  end
  for _, root in ipairs(roots) do
    expand_path(root)
  end
  local split_roots = tables.filter(roots, function(root)
    return branches[root]
  end)
  return expanded, split_roots
end

---@package
---@param denied panto.PathRule[]
---@param project string
---@param resolve_path fun(path: string): string
function FileLayout:resolve_denied(denied, project, resolve_path)
  local paths_by_access = { read = {}, write = {} }
  for _, rule in ipairs(denied) do
    local root = resolve_path(rule.path)
    local matches = { root }
    if not path_rules.is_literal(rule) then
      matches = self:search_matches(rule, root, project)
    end
    for _, match in ipairs(matches) do
      local real_path = resolve_path(match)
      if self:get_kind(real_path) then
        table.insert(paths_by_access[rule.access], real_path)
      end
    end
  end
  self.hidden = select_outermost(paths_by_access.read)
  self.read_only = select_outermost(paths_by_access.write)
end

---@package
---@param granted panto.PathRule[]
---@param resolve_path fun(path: string): string
function FileLayout:resolve_granted(granted, resolve_path)
  local roots_by_access = { read = {}, write = {} }
  for _, rule in ipairs(granted) do
    local path = rule.path
    local roots = roots_by_access[rule.access]
    local is_needed = path_rules.is_literal(rule)
      and not path_rules.find_container(path, roots)
      and not path_rules.find_container(path, self.hidden)
      and not (rule.access == "write" and path_rules.find_container(path, self.read_only))
    local kind = is_needed and self:get_kind(path)
    -- Access to a directory extends to its contents, so a grant of the directory alone is omitted.
    if kind and (rule.subpattern == "**" or kind ~= "directory") and resolve_path(path) == path then
      table.insert(roots, path)
    end
  end
  self.readable = select_outermost(roots_by_access.read)
  self.writable = select_outermost(roots_by_access.write)
end

---@param granted panto.PathRule[]
---@param denied panto.PathRule[]
---@param project string
---@return panto.FileLayout
function M.new(granted, denied, project)
  local missing = entry_watch.new(system.get_fingerprint)
  local self = setmetatable({ kinds = {}, watched = {}, missing = missing, listed = {} }, FileLayout)
  local resolve_path, symlinks = path_rules.create_resolver()
  self:resolve_denied(denied, project, resolve_path)
  self.symlinks = tables.filter(tables.list_keys(symlinks), function(path)
    return self:get_kind(path)
  end)
  self:resolve_granted(granted, resolve_path)
  return self
end

return M
