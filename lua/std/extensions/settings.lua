--- Validates the table of config.toml that an extension declares.
local json_schema = require "std.util.json_schema"
local source_location = require "std.services.config.source_location"
local tables = require "std.util.tables"

local M = {}

--- Returns the first key of `values` that is invalid by itself, so that the error can name its line.
---@param schema table
---@param values table
---@return string? key
---@return string? err
local function find_invalid_key(schema, values)
  local key_schema = { properties = schema.properties, additionalProperties = schema.additionalProperties }
  for _, key in ipairs(tables.list_keys(values)) do
    local _, err = json_schema.check(key_schema, { [key] = values[key] })
    if err then
      return key, err
    end
  end
end

--- Returns a validated copy of the table `name` of `config`, with the `default` of each missing property.
---@param config panto.Config
---@param name string
---@param schema table
---@return table? settings
---@return string? err Names the file and the line.
function M.read_settings(config, name, schema)
  local values = config[name]
  if values == nil then
    values = {}
  elseif type(values) ~= "table" then
    return nil, source_location.describe_merged_setting(config.sources, { name }, "must be a table")
  end
  values = tables.deep_copy(values)
  for key, property in pairs(schema.properties or {}) do
    if values[key] == nil and type(property) == "table" then
      values[key] = tables.deep_copy(property.default)
    end
  end
  local settings, err = json_schema.check(schema, values)
  if settings then
    return settings
  elseif config[name] == nil then
    return nil, ("config.toml needs a table [%s]: %s"):format(name, err)
  end
  local key, key_error = find_invalid_key(schema, values)
  return nil,
    source_location.describe_merged_setting(config.sources, { name, key }, "is invalid: " .. (key_error or err))
end

return M
