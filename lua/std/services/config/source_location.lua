--- Finds the file and line that set a key. Only errors and listings need this module.
local json = require "std.json"
local text = require "std.util.text"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local M = {}

local MAX_HEADER_BYTES <const> = 500

--- Formats a key path in TOML syntax: `providers."my.host".style`, `extensions.deny[2]`.
---@param path (string|integer)[]
---@return string
function M.format_key(path)
  local parts = {}
  for index, key in ipairs(path) do
    if type(key) == "number" then
      parts[index] = ("[%d]"):format(key)
    else
      local separator = index > 1 and "." or ""
      parts[index] = separator .. (key:find "^[A-Za-z0-9_-]+$" and key or json.encode(key))
    end
  end
  return table.concat(parts)
end

--- Returns how many leading keys of `path` are in `values`, and whether `values` has no key that diverges from `path`.
---@param values any
---@param path (string|integer)[]
---@return integer depth
---@return boolean is_on_path
local function match_path(values, path)
  for depth, key in ipairs(path) do
    if not json.is_object(values) then
      return depth - 1, true
    elseif values[key] == nil then
      return depth - 1, next(values) == nil
    end
    values = values[key]
  end
  return #path, true
end

--- Returns the number of the line that sets `path`, or its longest prefix. The parser records no positions, so each
--- line that could start a statement is parsed again under its table header.
---@param content string
---@param path (string|integer)[]
---@return integer?
local function find_line_number(content, path)
  local header = ""
  local best_line_number
  local best_depth = 0
  for line_number, line in ipairs(text.split(content, "\n")) do
    local values
    if line:find "^%s*%[" then
      values = toml.decode(line)
      if values then
        header = text.head(line, MAX_HEADER_BYTES)
      end
    elseif line:find("=", 1, true) then
      values = toml.decode(header .. "\n" .. line) or toml.decode(header .. "\n" .. line:match "^[^=]*" .. "= 0")
    end
    local depth, is_on_path = match_path(values, path)
    if is_on_path and depth > best_depth then
      best_line_number = line_number
      best_depth = depth
    end
  end
  return best_line_number
end

--- Returns `file:line: key message`.
---@param source panto.ConfigSource
---@param path (string|integer)[]
---@param message string
---@return string
function M.describe_setting(source, path, message)
  local line_number = source.text and find_line_number(source.text, path)
  local location = line_number and ("%s:%d"):format(source.file, line_number) or source.file
  return ("%s: %s %s"):format(location, M.format_key(path), message)
end

---@param source panto.ConfigSource
---@param violation panto.SettingViolation
---@return string
function M.describe_violation(source, violation)
  local suffix = violation.lenient and "; it is ignored" or ""
  return M.describe_setting(source, violation.path, "must be " .. violation.expected .. suffix)
end

--- Returns the highest source that sets `path`.
---@param sources panto.ConfigSource[]
---@param path (string|integer)[]
---@return panto.ConfigSource? source
---@return integer index 0 if no source sets it.
function M.find_source(sources, path)
  for index = #sources, 1, -1 do
    if validators.get_value(sources[index].values, path) ~= nil then
      return sources[index], index
    end
  end
  return nil, 0
end

--- Describes an error in the merged settings, located in the highest file that sets `path` or else its table.
---@param sources panto.ConfigSource[]
---@param path (string|integer)[]
---@param message string
---@return string
function M.describe_merged_setting(sources, path, message)
  local source = M.find_source(sources, path) or M.find_source(sources, { table.unpack(path, 1, #path - 1) })
  return M.describe_setting(assert(source), path, message)
end

return M
