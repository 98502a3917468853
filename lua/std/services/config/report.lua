--- Formats settings as flat rows for display, with secrets masked.
local json = require "std.json"
local schema = require "std.services.config.schema"
local secrets = require "std.system.secrets"
local source_location = require "std.services.config.source_location"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"

local M = {}

---@class panto.SettingRow
---@field key string
---@field path string[]
---@field value any
---@field file? string

--- Returns whether the value at `path` may be a secret. Any unknown field of an auth block could be part of its key.
---@param path (string|integer)[]
---@return boolean
local function is_secret(path)
  ---@type panto.SettingRule?
  local rule = schema.CONFIG
  for _, key in ipairs(path) do
    rule = validators.get_child_rule(rule, key)
    if rule and rule.secret then
      return true
    elseif not rule and (path[1] == "auth" or secrets.is_secret_name(tostring(key))) then
      return true
    end
  end
  return false
end

---@param value string
---@param path (string|integer)[]
---@return string
local function mask_string(value, path)
  if value == "" or value:find "^%a* ?%${[%w_:]+}$" then
    return value
  elseif not is_secret(path) then
    return secrets.redact_setting(value)
  end
  -- A user who reviews a project's settings must see which environment variables they would send.
  local parts = { secrets.MASK }
  for reference in value:gmatch "%${env:[%w_]+}" do
    table.insert(parts, reference)
  end
  return table.concat(parts, " ")
end

--- Masks the values of `--token VALUE` and `--token=VALUE` in a list of command arguments.
---@param arguments any[]
---@param masked any[] A copy of `arguments`, which is changed in place.
local function mask_secret_arguments(arguments, masked)
  local follows_secret_flag = false
  for index, argument in ipairs(arguments) do
    local flag, separator = tostring(argument):match "^(%-[%w_-]+)(.?)"
    local is_secret_flag = flag and secrets.is_secret_name(flag)
    if follows_secret_flag and not flag then
      masked[index] = secrets.MASK
    elseif is_secret_flag and separator == "=" then
      masked[index] = flag .. "=" .. secrets.MASK
    end
    follows_secret_flag = is_secret_flag and separator == ""
  end
end

--- Returns a copy of `value` that has no secrets and can be encoded as JSON.
---@param value any
---@param path (string|integer)[]
---@return any
local function mask_value(value, path)
  if type(value) == "string" then
    return mask_string(value, path)
  elseif type(value) == "table" then
    local masked = setmetatable({}, getmetatable(value))
    for key, item in pairs(value) do
      masked[key] = mask_value(item, tables.concat_lists(path, { key }))
    end
    mask_secret_arguments(value, masked)
    return masked
  elseif value ~= value or value == math.huge or value == -math.huge then
    return tostring(value)
  end
  return value
end

--- Returns a row for each scalar, array and empty table in `value`, sorted by key.
---@param value any
---@param path string[] The key path of `value` in config.toml.
---@param rows? panto.SettingRow[] The list to append to.
---@return panto.SettingRow[]
function M.flatten_settings(value, path, rows)
  rows = rows or {}
  if json.is_object(value) and (next(value) or not path[1]) then
    for _, key in ipairs(tables.list_keys(value)) do
      M.flatten_settings(value[key], tables.concat_lists(path, { key }), rows)
    end
  else
    table.insert(rows, { key = source_location.format_key(path), path = path, value = mask_value(value, path) })
  end
  return rows
end

---@param row panto.SettingRow
---@return string
function M.format_row(row)
  return ("%s = %s"):format(row.key, json.encode(row.value))
end

--- Returns the merged settings as they were written, each with its file. An accumulating list has a row for each file.
---@param config panto.Config
---@return panto.SettingRow[]
function M.list_merged_settings(config)
  local merged = {}
  for _, source in ipairs(config.sources) do
    validators.merge_settings(merged, source.values, schema.CONFIG)
  end
  local rows = {}
  for _, row in ipairs(M.flatten_settings(merged, {})) do
    local table_rule = validators.get_child_rule(schema.CONFIG, row.path[1])
    local rule = validators.get_child_rule(table_rule, row.path[2])
    if rule and rule.accumulates and row.value[1] then
      for _, source in ipairs(config.sources) do
        local list = validators.get_value(source.values, row.path)
        if list and list[1] then
          table.insert(rows, tables.merge(row, { value = mask_value(list, row.path), file = source.file }))
        end
      end
    elseif row.path[2] or not table_rule then
      row.file = assert(source_location.find_source(config.sources, row.path)).file
      table.insert(rows, row)
    end
  end
  return rows
end

return M
