--- Validates input against a JSON Schema, and coerces values of a nearly correct type.
---
--- Keywords that require a full validator (`$ref`, `pattern`, `format`) are left to the tool.
local json = require "std.json"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@param value any
---@return string
local function get_json_type(value)
  if value == json.null then
    return "null"
  elseif type(value) == "table" then
    return json.is_array(value) and "array" or "object"
  end
  return math.type(value) == "integer" and "integer" or type(value)
end

--- Returns `value` as `expected_type`, or nil. Models often quote a number or a boolean, or unquote a string of digits.
---@param value any
---@param expected_type string
---@return any
local function coerce_value(value, expected_type)
  if expected_type == "string" then
    return math.type(value) == "integer" and tostring(value) or nil
  elseif type(value) == "string" then
    value = json.decode(value)
  end
  if type(value) == "number" then
    if expected_type == "integer" then
      return math.tointeger(value)
    elseif expected_type == "number" then
      return value
    end
  elseif value ~= nil and get_json_type(value) == expected_type then
    return value
  end
  return nil
end

---@param value any
---@param allowed_types string[]
---@return any
local function coerce_to_allowed_type(value, allowed_types)
  if tables.find_index(allowed_types, get_json_type(value)) then
    return value
  end
  for _, allowed_type in ipairs(allowed_types) do
    local coerced = coerce_value(value, allowed_type)
    if coerced ~= nil then
      return coerced
    end
  end
  return nil
end

---@param size number
---@param minimum any
---@param maximum any
---@param unit string
---@return string? err
local function check_range(size, minimum, maximum, unit)
  if type(minimum) == "number" and size < minimum then
    return ("must be at least %s%s"):format(minimum, unit)
  elseif type(maximum) == "number" and size > maximum then
    return ("must be at most %s%s"):format(maximum, unit)
  end
  return nil
end

---@param schema table
---@param value any
---@param json_type string
---@return string? err
local function check_bounds(schema, value, json_type)
  if json_type == "string" and (schema.minLength or schema.maxLength) then
    return check_range(utf8.len(value) or #value, schema.minLength, schema.maxLength, " characters long")
  elseif json_type == "array" then
    return check_range(#value, schema.minItems, schema.maxItems, " items long")
  elseif type(value) ~= "number" then
    return nil
  elseif type(schema.exclusiveMinimum) == "number" and value <= schema.exclusiveMinimum then
    return "must be more than " .. schema.exclusiveMinimum
  elseif type(schema.exclusiveMaximum) == "number" and value >= schema.exclusiveMaximum then
    return "must be less than " .. schema.exclusiveMaximum
  end
  return check_range(value, schema.minimum, schema.maximum, "")
end

---@param schema table
---@param value any
---@return string? err
local function check_enum(schema, value)
  local allowed_values = schema.enum
  if not allowed_values and schema.const ~= nil then
    allowed_values = { schema.const }
  end
  if type(allowed_values) ~= "table" then
    return nil
  elseif tables.find_index(tables.map(allowed_values, json.encode), json.encode(value)) then
    return nil
  end
  return "must be one of " .. json.encode(allowed_values)
end

--- Names the missing fields, and the fields of `object` that the schema lacks, which may be misnamed ones.
---@param missing_names string[]
---@param properties table
---@param object table
---@param prefix string
---@return string
local function describe_missing_fields(missing_names, properties, object, prefix)
  local verb = missing_names[2] and "are" or "is"
  local message = ("`%s%s` %s missing"):format(
    prefix,
    table.concat(tables.map(missing_names, tostring), "`, `" .. prefix),
    verb
  )
  local unknown_names = tables.filter(tables.list_keys(object), function(name)
    return properties[name] == nil
  end)
  if not unknown_names[1] or not next(properties) then
    return message
  end
  local unknown_list = text.summary(table.concat(unknown_names, ", "), 200)
  local known_list = table.concat(tables.list_keys(properties), ", ")
  return ("%s (unknown fields: %s; expected fields: %s)"):format(message, unknown_list, known_list)
end

local check_value

---@param schema table
---@param object table
---@param path string
---@return table? object
---@return string? err
local function check_fields(schema, object, path)
  local properties = json.is_object(schema.properties) and schema.properties or {}
  local required = type(schema.required) == "table" and schema.required or {}
  local prefix = path == "" and "" or path .. "."
  local missing_names = tables.filter(required, function(name)
    return object[name] == nil
  end)
  if missing_names[1] then
    return nil, describe_missing_fields(missing_names, properties, object, prefix)
  end
  local checked = {}
  for _, name in ipairs(tables.list_keys(object)) do
    local field_schema = properties[name]
    if field_schema == nil and schema.additionalProperties == false and not schema.patternProperties then
      local suggestion = text.format_suggestion(name, tables.list_keys(properties))
      return nil, ("`%s%s` is not a field%s"):format(prefix, name, suggestion)
    end
    local value, err = check_value(field_schema or schema.additionalProperties, object[name], prefix .. name)
    -- Models omit an optional field by setting it to null, even if the schema does not allow null.
    local is_omitted = object[name] == json.null and not tables.find_index(required, name)
    if err and not is_omitted then
      return nil, err
    end
    checked[name] = value
  end
  return checked
end

---@param item_schema table
---@param array any[]
---@param path string
---@return any[]? array
---@return string? err
local function check_items(item_schema, array, path)
  local checked = json.array()
  for index, item in ipairs(array) do
    local value, err = check_value(item_schema, item, ("%s[%d]"):format(path, index - 1))
    if err then
      return nil, err
    end
    checked[index] = value
  end
  return checked
end

--- Prefers an alternative that accepts `value` without changing its type.
---@param alternatives table[]
---@param value any
---@param path string
---@return any value
---@return string? err
local function check_alternatives(alternatives, value, path)
  local first_coerced, first_err
  for _, alternative in ipairs(alternatives) do
    local checked, err = check_value(alternative, value, path)
    if err then
      first_err = first_err or err
    elseif get_json_type(checked) == get_json_type(value) then
      return checked
    elseif first_coerced == nil then
      first_coerced = checked
    end
  end
  if first_coerced == nil then
    return nil, first_err
  end
  return first_coerced
end

---@param schema any
---@param value any
---@param path string The location of `value` in the input, for error messages.
---@return any value
---@return string? err
function check_value(schema, value, path)
  if type(schema) ~= "table" then
    return value
  end
  local label = path == "" and "the input" or "`" .. path .. "`"
  local json_type = get_json_type(value)
  if schema.type and schema.type ~= json_type then
    local allowed_types = type(schema.type) == "table" and schema.type or { schema.type }
    value = coerce_to_allowed_type(value, allowed_types)
    if value == nil then
      local type_names = table.concat(tables.map(allowed_types, tostring), " or ")
      return nil, ("%s must be of type %s, not %s"):format(label, type_names, json_type)
    end
    json_type = get_json_type(value)
  end
  local err = check_enum(schema, value) or check_bounds(schema, value, json_type)
  if err then
    return nil, label .. " " .. err
  end
  if json_type == "object" then
    value, err = check_fields(schema, value, path)
  elseif json_type == "array" and json.is_object(schema.items) then
    value, err = check_items(schema.items, value, path)
  end
  if err then
    return nil, err
  end
  local alternatives = schema.anyOf or schema.oneOf
  if type(alternatives) == "table" and alternatives[1] then
    return check_alternatives(alternatives, value, path)
  end
  return value
end

--- Returns a copy of `input` with its values coerced to the types in `schema`, or nil and the first validation error.
---@param schema? table
---@param input any
---@return table? input
---@return string? err
function M.check(schema, input)
  if not json.is_object(input) then
    return nil, "the input must be of type object, not " .. get_json_type(input)
  end
  return check_value(schema, input, "")
end

--- Returns a copy of `input` in which each alias is renamed to its field, unless that field is set.
---@param input table
---@param aliases table<string, string[]> The alternative names of each field.
---@return table input
function M.rename_fields(input, aliases)
  local renamed = tables.merge(input)
  for field, names in pairs(aliases) do
    for _, name in ipairs(names) do
      if renamed[field] == nil or renamed[field] == json.null then
        renamed[field] = renamed[name]
      end
      renamed[name] = nil
    end
  end
  return renamed
end

return M
