--- The path patterns that deny rules make unreadable, cached until a symlink in one of their paths changes.
local entry_watch = require "std.services.sandbox.entry_watch"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

---@class panto.HiddenPatterns
---@field patterns string[]
---@field watch panto.EntryWatch The entries that were read to resolve the rules.
---@field real_paths table<string, string> For each symlink among them, since its target may contain more symlinks.

--- Distinguishes a missing entry, because the entries below it are not watched.
---@param target? string
---@param code? string
---@return string?
local function encode_link_state(target, code)
  return target and "target:" .. target or code
end

---@param path string
---@return string?
local function read_link_state(path)
  local target, _, code = uv.fs_readlink(path)
  return encode_link_state(target, code)
end

---@param denied panto.PathRule[]
---@return panto.HiddenPatterns
local function resolve_patterns(denied)
  local hidden = { patterns = {}, watch = entry_watch.new(read_link_state), real_paths = {} }
  local resolve_path = path_rules.create_resolver(function(path, target, code)
    hidden.watch:add_entry(path, encode_link_state(target, code))
    if target then
      hidden.real_paths[path] = paths.resolve(path)
    end
  end)
  for _, rule in ipairs(denied) do
    if rule.access == "read" then
      for _, pattern in ipairs(path_rules.list_patterns(rule, resolve_path(rule.path))) do
        table.insert(hidden.patterns, pattern:sub(#"fs:read:" + 1))
      end
    end
  end
  return hidden
end

---@param hidden panto.HiddenPatterns
---@return boolean
local function is_current(hidden)
  for symlink, real_path in pairs(hidden.real_paths) do
    if paths.resolve(symlink) ~= real_path then
      return false
    end
  end
  return hidden.watch:is_current()
end

--- Returns a new list of the patterns of `rules`, with symlinks resolved as they are now.
---@param rules panto.Rules
---@return string[]
function M.list_patterns(rules)
  if not (rules.hidden_patterns and is_current(rules.hidden_patterns)) then
    rules.hidden_patterns = resolve_patterns(rules.denied)
  end
  return tables.copy_list(rules.hidden_patterns.patterns)
end

return M
