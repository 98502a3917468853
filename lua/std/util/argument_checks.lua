--- Validates the arguments of public functions. Each check raises at the caller of the function that calls it.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Returns an error message unless `value` has `expected_type`, such as "string", "string|table" or "integer?".
---@param label string
---@param value any
---@param expected_type string
---@return string? err
local function find_type_error(label, value, expected_type)
  if value == nil and expected_type:find "%?$" then
    return nil
  end
  for type_name in expected_type:gmatch "%a+" do
    if type(value) == type_name or (type_name == "integer" and math.type(value) == "integer") then
      return nil
    end
  end
  local type_names = expected_type:gsub("%?$", ""):gsub("|", " or ")
  return ("`%s` must be of type %s, not %s"):format(label, type_names, type(value))
end

--- Raises unless the argument `name` has `expected_type`.
---@param function_name string
---@param name string
---@param value any
---@param expected_type string
function M.check_type(function_name, name, value, expected_type)
  local err = find_type_error(name, value, expected_type)
  if err then
    error(("%s: %s"):format(function_name, err), 3)
  end
end

--- Returns an error message unless `value` is a table that has the fields of `field_types` and no others.
---@param name string
---@param value any
---@param field_types table<string, string>
---@return string? err
function M.find_fields_error(name, value, field_types)
  if type(value) ~= "table" then
    return find_type_error(name, value, "table")
  end
  local field_names = tables.list_keys(field_types)
  for field in pairs(value) do
    if not field_types[field] then
      return ("`%s` has no field `%s`%s"):format(name, field, text.format_suggestion(tostring(field), field_names))
    end
  end
  for _, field in ipairs(field_names) do
    local err = find_type_error(name .. "." .. field, value[field], field_types[field])
    if err then
      return err
    end
  end
  return nil
end

--- Raises the error of `find_fields_error`, if there is one.
---@param function_name string
---@param name string
---@param value any
---@param field_types table<string, string>
function M.check_fields(function_name, name, value, field_types)
  local err = M.find_fields_error(name, value, field_types)
  if err then
    error(("%s: %s"):format(function_name, err), 3)
  end
end

--- Raises unless the argument `name` is nil or one of `choices`.
---@param function_name string
---@param name string
---@param value any
---@param choices string[]
function M.check_choice(function_name, name, value, choices)
  if value ~= nil and not tables.find_index(choices, value) then
    error(("%s: `%s` must be one of %s, not %s"):format(function_name, name, table.concat(choices, ", "), value), 3)
  end
end

return M
