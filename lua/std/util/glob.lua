--- Capability patterns. The class, up to the first colon, is literal. After it, `**` matches any text, `*` matches any
--- text without `/` or `.`, and `${*}` and `${$}` match a literal asterisk and a literal dollar sign.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local regex = lazy_require "panto.kernel.regex"

local M = {}

local WILDCARD_REGEXES <const> = { ["**"] = ".*", ["*"] = "[^/.]*" }

--- Returns the pattern that matches only `text`.
---@param text string
---@return string
function M.escape_literal(text)
  if not (text:find("*", 1, true) or text:find("${", 1, true)) then
    return text
  end
  return (text:gsub("%${", "${$}{"):gsub("%*", "${*}"))
end

--- Splits `pattern`: `literals[n]` precedes `wildcards[n]`, and the last literal follows the last wildcard.
---@param pattern string
---@return string[] literals
---@return ("*"|"**")[] wildcards
function M.parse_pattern(pattern)
  local literals = {}
  local wildcards = {}
  local fragments = {}
  local offset = 1
  while offset <= #pattern do
    local asterisks = pattern:match("^%*+", offset)
    local escaped_character = pattern:match("^%${([*$])}", offset)
    if asterisks then
      literals[#literals + 1] = table.concat(fragments)
      wildcards[#wildcards + 1] = #asterisks > 1 and "**" or "*"
      fragments = {}
      offset = offset + #asterisks
    elseif escaped_character then
      fragments[#fragments + 1] = escaped_character
      offset = offset + #"${*}"
    else
      local plain_text = pattern:match("^.[^*$]*", offset)
      fragments[#fragments + 1] = plain_text
      offset = offset + #plain_text
    end
  end
  literals[#literals + 1] = table.concat(fragments)
  return literals, wildcards
end

---@param literal string
---@return string
local function escape_regex(literal)
  return (literal:gsub("[^A-Za-z0-9/]", function(character)
    return ("\\x%02x"):format(character:byte())
  end))
end

--- Converts the results of `parse_pattern` to a regular expression over bytes, in the syntax of Rust's regex crate.
---@param literals string[]
---@param wildcards string[]
---@return string
function M.build_regex(literals, wildcards)
  local fragments = { escape_regex(literals[1]) }
  for index, wildcard in ipairs(wildcards) do
    fragments[index + 1] = WILDCARD_REGEXES[wildcard] .. escape_regex(literals[index + 1])
  end
  return "\\A(?s-u:" .. table.concat(fragments) .. ")\\z"
end

--- Returns whether `text` starts with the first literal, ends with the last, and has the others in order between them.
---@param text string
---@param literals string[] At least two.
---@return boolean
local function contains_literals(text, literals)
  local prefix = literals[1]
  local suffix = literals[#literals]
  if text:sub(1, #prefix) ~= prefix then
    return false
  end
  local matched_size = #prefix
  for index = 2, #literals - 1 do
    local _, last = text:find(literals[index], matched_size + 1, true)
    if not last then
      return false
    end
    matched_size = last
  end
  return matched_size + #suffix <= #text and text:sub(#text - #suffix + 1) == suffix
end

--- Returns a predicate that tests whether a capability matches `pattern`.
---@param pattern string
---@return fun(capability: string): boolean
function M.compile_pattern(pattern)
  local class, subject_pattern = pattern:match "^([^:]*:)(.*)$"
  local literals, wildcards = M.parse_pattern(subject_pattern or "")
  literals[1] = (class or pattern) .. literals[1]
  if not wildcards[1] then
    return function(capability)
      return capability == literals[1]
    end
  end
  local needs_regex = tables.find_index(wildcards, "*") ~= nil
  local matcher
  return function(capability)
    -- Compiling a regular expression is slow, and the literals alone decide most matches.
    if not contains_literals(capability, literals) then
      return false
    elseif not needs_regex then
      return true
    end
    matcher = matcher or regex.create_pattern_set({ M.build_regex(literals, wildcards) }, { class })
    return matcher:find(capability) ~= nil
  end
end

return M
