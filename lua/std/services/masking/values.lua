--- Classifies a value by its shape: a placeholder, a reference, ordinary words or random characters.
local fs = require "std.system.fs"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local M = {}

local MIN_DISTINCTIVE_BYTES <const> = 8
local MIN_DISTINCTIVE_WORD_BYTES <const> = 12
local MIN_RANDOM_RUN_BYTES <const> = 12
local MIN_MEAN_WORD_BYTES <const> = 2.4
local KEY_FILE_EXTENSIONS <const> =
  tables.to_set { "crt", "jks", "json", "key", "p12", "p8", "pem", "pfx", "pub", "txt" }
local UUID_PATTERN <const> = "%x%x%x%x%x%x%x%x%-%x%x%x%x%-%x%x%x%x%-%x%x%x%x%-%x+"

--- Syntax that refers to a value stored elsewhere, or that marks where one belongs.
local REFERENCE_PATTERNS <const> = {
  "%$[{(]",
  "^%$[%a_][%a_]*$",
  "^%$[%u%d_]+$",
  "{{",
  "^{.*}$",
  "^<.*>$",
  "^%[.*%]$",
  "^`",
  "^%%.*[%%s]$",
  "^@.*@$",
  "^op://",
  "%.%.%.",
  "…",
  "^%W*$",
}

---@param value string
---@return boolean
local function is_path(value)
  if value:find "^[%w_./~-]+$" and KEY_FILE_EXTENSIONS[value:match "%.(%w+)$"] then
    return true
  end
  return value:find "^[~.]*/" ~= nil and (not value:find "%u" or value:find "%." ~= nil or fs.kind(value) ~= nil)
end

--- Returns whether `value` contains a run of characters that no person would choose as a word or an identifier.
---@param value string
---@return boolean
function M.is_random(value)
  for run in value:gmatch "[%w+/]+" do
    if #run >= MIN_RANDOM_RUN_BYTES then
      local _, digit_group_count = run:gsub("%a%d", "")
      local _, word_count = run:gsub("%l+", "")
      local _, lower_case_count = run:gsub("%l", "")
      if digit_group_count >= 3 or (word_count >= 4 and lower_case_count / word_count < MIN_MEAN_WORD_BYTES) then
        return true
      end
    end
  end
  return value:find(UUID_PATTERN) ~= nil
end

--- Returns whether `value` is specific enough to be masked wherever it occurs without matching ordinary text.
---@param value string
---@return boolean
function M.is_distinctive(value)
  if secrets.is_word_like(value) or not value:find "%D" then
    return #value >= MIN_DISTINCTIVE_WORD_BYTES
  end
  return #value >= MIN_DISTINCTIVE_BYTES
end

--- Returns whether `value` is literal data, as opposed to a placeholder or a reference.
---@param value string
---@return boolean
function M.is_literal(value)
  for _, pattern in ipairs(REFERENCE_PATTERNS) do
    if value:find(pattern) then
      return false
    end
  end
  return not secrets.is_placeholder(value)
end

--- Returns whether `value`, assigned to a name of `kind`, is a secret.
---@param kind panto.SecretNameKind
---@param value string
---@return boolean
function M.is_secret(kind, value)
  if not M.is_literal(value) or is_path(value) then
    return false
  elseif value:find "^https?://" then
    return M.is_random(value)
  elseif kind == "password" then
    return #value > 1
  elseif kind == "key" or not value:find "%D" then
    return M.is_distinctive(value)
  end
  return #value > 3
end

return M
