--- Converts gitignore-style globs to the path patterns of capabilities.
local tables = require "std.util.tables"

local M = {}

local MAX_PATTERNS <const> = 256

--- Returns the alternatives for the first `{a,b}` or `**/` of `glob`, or nil if it has neither. An expanded `**/` is
--- written as a NUL byte, so that it is not expanded again.
---@param glob string
---@return string[]?
local function split_alternatives(glob)
  local prefix, choices, suffix = glob:match "^(.-){([^{}]*,[^{}]*)}(.*)$"
  if prefix then
    local alternatives = {}
    for choice in (choices .. ","):gmatch "([^,]*)," do
      table.insert(alternatives, prefix .. choice .. suffix)
    end
    return alternatives
  end
  prefix, suffix = glob:match "^(.-)%*%*/(.*)$"
  if prefix then
    return { prefix .. suffix, prefix .. "\0" .. suffix }
  end
end

--- Returns patterns that together match every path that the relative `glob` matches, and everything below such a path.
--- They can match more, because each wildcard becomes `**`: the `*` of a capability pattern matches no dot.
---@param glob string
---@return string[]? patterns
---@return string? err
function M.convert_glob(glob)
  if #glob > 1024 or glob:find "%c" then
    return nil, "the path is longer than 1024 bytes or contains a control character"
  end
  local pending = { (glob:gsub("/+$", "")) }
  local patterns = {}
  while pending[1] do
    local current = table.remove(pending, 1)
    local alternatives = split_alternatives(current)
    if alternatives then
      tables.extend(pending, alternatives)
    else
      local pattern = current:gsub("\0", "*/"):gsub("%[[^%]/]+%]", "*"):gsub("[*?]+", "**"):gsub("%${", "${$}{")
      table.insert(patterns, pattern)
      if not pattern:find "%*$" then
        table.insert(patterns, pattern .. "/**")
      end
    end
    if #pending + #patterns > MAX_PATTERNS then
      return nil, ("the path expands to more than %d patterns"):format(MAX_PATTERNS)
    end
  end
  return patterns
end

return M
