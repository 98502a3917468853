--- Expands and validates the capability patterns that users write.
local glob = require "std.util.glob"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local VARIABLES <const> = { "caches", "git", "home", "project", "tmp" }
local ACTIONS_BY_CLASS <const> = { fs = { "read", "write" }, shell = { "exec", "unconfined" } }

--- Returns `path` as an absolute path in which each `..` removes the previous component, whatever symlinks exist.
---@param path string
---@param base_directory string
---@return string
local function normalize_path(path, base_directory)
  if path:find "^/[^/]" and not (path:find("//", 1, true) or path:find "/%.%.?%f[/\0]") then
    return path:sub(-1) == "/" and path:sub(1, -2) or path
  end
  local components = {}
  for component in paths.absolute(path, base_directory):gmatch "[^/]+" do
    if component == ".." then
      table.remove(components)
    else
      table.insert(components, component)
    end
  end
  return "/" .. table.concat(components, "/")
end

--- Appends one pattern to `results` for each value of the variables in `pattern`, and so none if one has no value.
---@param pattern string
---@param variables table<string, string[]>
---@param results string[]
---@param offset? integer Where the search for variables starts.
---@return string[] results
local function substitute_variables(pattern, variables, results, offset)
  local first, last, name = pattern:find("%${(%a+)}", offset)
  if not first then
    table.insert(results, pattern)
  elseif not variables[name] then
    substitute_variables(pattern, variables, results, last)
  else
    for _, value in ipairs(variables[name]) do
      local prefix = pattern:sub(1, first - 1) .. glob.escape_literal(value)
      substitute_variables(prefix .. pattern:sub(last + 1), variables, results, #prefix + 1)
    end
  end
  return results
end

---@param access "read"|"write"
---@param path_pattern string
---@param base_directory string
---@return panto.PathRule
local function create_path_rule(access, path_pattern, base_directory)
  if path_pattern:find "^%*%*" then
    return { access = access, path = "/", subpattern = path_pattern, is_unanchored = true }
  end
  local literals, wildcards = glob.parse_pattern(path_pattern)
  local path = literals[1]
  if wildcards[1] then
    path = path:match "^.*/" or ""
  end
  local fragments = { glob.escape_literal(literals[1]:sub(#path + 1)) }
  for index, wildcard in ipairs(wildcards) do
    table.insert(fragments, wildcard .. glob.escape_literal(literals[index + 1]))
  end
  return { access = access, path = normalize_path(path, base_directory), subpattern = table.concat(fragments) }
end

--- Returns the accesses and the path pattern of an `fs:` pattern. `fs:*:PATH` and `fs:**` cover both accesses.
---@param pattern string
---@return string[]? accesses Nil for a pattern that is not about files.
---@return string? path_pattern
local function parse_file_pattern(pattern)
  local access, path_pattern = pattern:match "^fs:(%a+):(.*)$"
  if access == "read" or access == "write" then
    return { access }, path_pattern
  end
  path_pattern = pattern:match "^fs:%*+:(.*)$" or pattern:match "^fs:(%*%*.*)$"
  if path_pattern then
    return ACTIONS_BY_CLASS.fs, path_pattern
  end
end

--- Splits `user_patterns` into path rules and engine patterns. `git push **` also covers plain `git push`.
---@param user_patterns string[]
---@param variables table<string, string[]>
---@param base_directory string The base of relative paths.
---@return panto.PathRule[] path_rules
---@return string[] other_patterns
function M.expand_patterns(user_patterns, variables, base_directory)
  local substituted_patterns = {}
  for _, pattern in ipairs(user_patterns) do
    substitute_variables(pattern, variables, substituted_patterns)
  end
  local path_rules = {}
  local other_patterns = {}
  for _, pattern in ipairs(substituted_patterns) do
    local accesses, path_pattern = parse_file_pattern(pattern)
    if accesses then
      for _, access in ipairs(accesses) do
        table.insert(path_rules, create_path_rule(access, assert(path_pattern), base_directory))
      end
    else
      table.insert(other_patterns, pattern)
      local without_arguments = pattern:match "^(shell:.*) %*%*?$"
      if without_arguments then
        table.insert(other_patterns, without_arguments)
      end
    end
  end
  return path_rules, other_patterns
end

--- Returns why `pattern` is invalid, as the predicate of a sentence about it, or nil if it is valid.
---@param pattern string
---@return string?
function M.find_pattern_error(pattern)
  if pattern == "" or pattern:find "\0" or pattern:find "^[^:]*[*/ ]" then
    return "is not a capability pattern; write one such as fs:write:/some/directory/** or shell:unconfined:git push **"
  end
  local class, action, subject = pattern:match "^(%a+):([^:]*):?(.*)$"
  local actions = ACTIONS_BY_CLASS[class]
  if actions and not action:find "^%*" and not (tables.find_index(actions, action) and subject ~= "") then
    return ("must start with %s:%s: or %s:%s:, followed by a pattern"):format(class, actions[1], class, actions[2])
  end
  if class ~= "fs" then
    return nil
  end
  for name in subject:gmatch "%${([%w_]+)}" do
    if not tables.find_index(VARIABLES, name) then
      local hint = text.format_suggestion(name, VARIABLES)
      return ("has ${%s}, which is not one of %s%s"):format(name, table.concat(VARIABLES, ", "), hint)
    end
  end
end

return M
