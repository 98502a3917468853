--- Path rules, which grant or deny access to a part of the file system, and helpers for lists of paths.
local glob = require "std.util.glob"
local paths = require "std.system.path"
local uv = require "luv"

local M = {}

---@class panto.PathRule
---@field access "read"|"write"
---@field path string The directories before the first wildcard, or the complete path if there is no wildcard.
---@field subpattern string The pattern below `path`: empty for `path` alone, and `**` for `path` and its contents.
---@field is_unanchored? boolean The pattern starts with `**`, so `subpattern` is all of it.

--- Returns the rule for `path` and its contents.
---@param access "read"|"write"
---@param path string
---@return panto.PathRule
function M.create_recursive_rule(access, path)
  return { access = access, path = path, subpattern = "**" }
end

--- Returns whether `rule` has no wildcard other than a final `/**`.
---@param rule panto.PathRule
---@return boolean
function M.is_literal(rule)
  return rule.subpattern == "" or rule.subpattern == "**"
end

--- Returns the capability patterns that are equivalent to `rule`. `DIRECTORY/**` also covers the directory itself.
---@param rule panto.PathRule
---@param path? string Replaces `rule.path`.
---@return string[]
function M.list_patterns(rule, path)
  local prefix = "fs:" .. rule.access .. ":"
  local directory = glob.escape_literal(path or rule.path)
  if rule.subpattern == "" then
    return { prefix .. directory }
  end
  if rule.is_unanchored then
    directory = ""
  elseif directory ~= "/" then
    directory = directory .. "/"
  end
  local pattern = prefix .. directory .. rule.subpattern
  if pattern:find("^[^:]/%*%*", -4) then
    return { pattern, pattern:sub(1, -4) }
  end
  return { pattern }
end

--- Returns the first of `directories` that is `path` or contains it.
---@param path string
---@param directories string[]
---@return string?
function M.find_container(path, directories)
  for _, directory in ipairs(directories) do
    if paths.inside(path, directory) then
      return directory
    end
  end
end

--- Returns whether an ancestor of `path` is in the set `directories`, which may be too large to iterate over.
---@param path string
---@param directories table<string, true>
---@return boolean
function M.has_ancestor_in(path, directories)
  while path ~= "/" do
    path = paths.dirname(path)
    if directories[path] then
      return true
    end
  end
  return false
end

--- Returns a function that resolves normalized absolute paths with one system call for each distinct directory.
---@param on_read? fun(path: string, target: string?, code: string?) Called with the result of each `readlink`.
---@return fun(path: string): string resolve_path
---@return table<string, true> symlinks Collects the symlinks that `resolve_path` follows.
function M.create_resolver(on_read)
  local real_paths = { [""] = "" }
  local symlinks = {}
  local is_missing = {}
  local function resolve_cached(path)
    if real_paths[path] then
      return real_paths[path]
    end
    local directory, name = path:match "^(.*)(/[^/]*)$"
    local real_path = resolve_cached(directory) .. name
    if is_missing[directory] then
      is_missing[path] = true
    else
      local target, _, code = uv.fs_readlink(real_path)
      is_missing[path] = code == "ENOENT"
      if on_read then
        on_read(real_path, target, code)
      end
      if target then
        symlinks[real_path] = true
        real_path = paths.resolve(real_path):gsub("^/$", "")
      end
    end
    real_paths[path] = real_path
    return real_path
  end
  local function resolve_path(path)
    local real_path = resolve_cached(path)
    return real_path == "" and "/" or real_path
  end
  return resolve_path, symlinks
end

return M
