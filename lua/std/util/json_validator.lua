--- Validates a value against a JSON Schema exactly: unlike `std.util.json_schema`, it coerces and ignores nothing.
--- `format` is an annotation, as the specification says.
local json = require "std.json"
local json_schema = require "std.util.json_schema"
local regex = require "panto.kernel.regex"
local tables = require "std.util.tables"

local M = {}

local MAX_DEPTH <const> = 150
-- stylua: ignore
local SCALAR_KEYWORDS <const> = {
  "enum", "const", "minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum",
  "exclusiveMaximum",
}
-- stylua: ignore
local SUBSCHEMA_KEYWORDS <const> = {
  "items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames", "allOf", "anyOf",
  "oneOf", "not", "if", "then", "else",
}
local SUBSCHEMA_MAP_KEYWORDS <const> = { "properties", "patternProperties", "dependentSchemas", "$defs", "definitions" }
local UNSUPPORTED_KEYWORDS <const> =
  { "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef", "dependencies" }
-- ECMAScript's classes are ASCII, and Rust's are Unicode.
local ASCII_CLASSES <const> =
  { ["\\d"] = "[0-9]", ["\\D"] = "[^0-9]", ["\\w"] = "[[:word:]]", ["\\W"] = "[[:^word:]]", ["\\b"] = "(?-u:\\b)" }
-- A pattern set needs a literal prefix, so each text gets one that is not UTF-8.
local TEXT_PREFIX <const> = "\xFF"

--- Raises if the syntax of `pattern` is not supported.
---@param pattern string
---@param subject string
---@return boolean
local function matches_pattern(pattern, subject)
  local is_in_class = false
  local translated = pattern:gsub("\\?.", function(token)
    if token == "[" or token == "]" then
      is_in_class = token == "["
    elseif token == "^" and not is_in_class then
      return [[(?-u:\A\xFF)]]
    end
    return ASCII_CLASSES[token]
  end)
  local pattern_set = regex.create_pattern_set({ [[\A(?:\xFF(?s:.)*?)?(?u-m:]] .. translated .. ")" }, { TEXT_PREFIX })
  return pattern_set:find(TEXT_PREFIX .. subject) ~= nil
end

--- Returns the schema that `reference`, a JSON pointer into `root`, names.
---@param root table
---@param reference any
---@return any
local function resolve_reference(root, reference)
  if reference ~= "#" and not tostring(reference):find "^#/" then
    return nil
  end
  local target = root ---@type any
  for token in reference:gmatch "/([^/]*)" do
    local key = token:gsub("~1", "/"):gsub("~0", "~")
    if json.is_array(target) then
      target = target[(tonumber(key) or -1) + 1]
    elseif type(target) == "table" then
      target = target[key]
    else
      return nil
    end
  end
  return target
end

---@param value any
---@param type_name string
---@return boolean
local function has_type(value, type_name)
  if type_name == "integer" then
    return type(value) == "number" and value % 1 == 0
  elseif type_name == "array" then
    return json.is_array(value)
  elseif type_name == "object" then
    return json.is_object(value)
  elseif type_name == "null" then
    return value == json.null
  end
  return type(value) == type_name
end

--- Checks the keywords that have no subschema.
---@param schema table
---@param value any
---@param path string
---@return string? err
local function check_scalar_keywords(schema, value, path)
  local type_names = type(schema.type) == "table" and schema.type or { schema.type }
  local matching_types = tables.filter(type_names, function(type_name)
    return has_type(value, type_name)
  end)
  if type_names[1] and not matching_types[1] then
    return ("`%s` must be of type %s"):format(path, table.concat(type_names, " or "))
  elseif type(value) == "string" and schema.pattern and not matches_pattern(schema.pattern, value) then
    return ("`%s` must match the pattern %s"):format(path, schema.pattern)
  elseif type(value) == "number" and schema.multipleOf then
    local quotient = value / schema.multipleOf
    if math.abs(quotient - math.floor(quotient + 0.5)) > 1e-9 then
      return ("`%s` must be a multiple of %s"):format(path, schema.multipleOf)
    end
  end
  local scalar_schema = {}
  for _, keyword in ipairs(SCALAR_KEYWORDS) do
    scalar_schema[keyword] = schema[keyword]
  end
  local wrapper_schema = { properties = { [path] = scalar_schema }, required = { path } }
  return (select(2, json_schema.check(wrapper_schema, { [path] = value })))
end

---@alias panto.SchemaCheck fun(schema: any, value: any, path: string): string?

---@param check panto.SchemaCheck
---@param schema table
---@param array any[]
---@param path string
---@return string? err
local function check_array(check, schema, array, path)
  local tuple_schemas = schema.prefixItems or {}
  local item_schema = schema.items
  if json.is_array(item_schema) then -- the syntax before draft 2020-12
    tuple_schemas = item_schema
    item_schema = schema.additionalItems
  end
  local seen_items = {}
  local contained_count = 0
  for index, item in ipairs(array) do
    local item_path = ("%s[%d]"):format(path, index - 1)
    local err
    if index <= #tuple_schemas then
      err = check(tuple_schemas[index], item, item_path)
    else
      err = check(item_schema, item, item_path)
    end
    if err then
      return err
    elseif schema.uniqueItems then
      local encoded = json.encode(item)
      if seen_items[encoded] then
        return ("`%s` repeats an earlier item"):format(item_path)
      end
      seen_items[encoded] = true
    end
    if not check(schema.contains, item, item_path) then
      contained_count = contained_count + 1
    end
  end
  local is_in_range = contained_count >= (schema.minContains or 1) and contained_count <= (schema.maxContains or #array)
  if schema.contains ~= nil and not is_in_range then
    return ("`%s` has the wrong number of items that match `contains`"):format(path)
  end
end

--- Returns the schemas that apply to the field `name`.
---@param schema table
---@param name string
---@return any[]
local function list_field_schemas(schema, name)
  local field_schemas = { (schema.properties or {})[name] }
  for pattern, field_schema in pairs(schema.patternProperties or {}) do
    if matches_pattern(pattern, name) then
      table.insert(field_schemas, field_schema)
    end
  end
  return #field_schemas > 0 and field_schemas or { schema.additionalProperties }
end

---@param check panto.SchemaCheck
---@param schema table
---@param object table
---@param path string
---@return string? err
local function check_object(check, schema, object, path)
  local names = tables.list_keys(object)
  if #names < (schema.minProperties or 0) or #names > (schema.maxProperties or #names) then
    return ("`%s` has too few or too many fields"):format(path)
  end
  local required_names = tables.extend({}, schema.required or {})
  for _, name in ipairs(names) do
    local field_path = path .. "." .. name
    local err = check(schema.propertyNames, name, field_path)
      or check((schema.dependentSchemas or {})[name], object, path)
    for _, field_schema in ipairs(list_field_schemas(schema, name)) do
      err = err or check(field_schema, object[name], field_path)
    end
    if err then
      return err
    end
    tables.extend(required_names, (schema.dependentRequired or {})[name] or {})
  end
  for _, name in ipairs(required_names) do
    if object[name] == nil then
      return ("`%s.%s` is missing"):format(path, name)
    end
  end
end

---@param check panto.SchemaCheck
---@param schema table
---@param value any
---@param path string
---@return string? err
local function check_combinators(check, schema, value, path)
  for _, keyword in ipairs { "allOf", "anyOf", "oneOf" } do
    local subschemas = schema[keyword] or {}
    local errors = tables.map(subschemas, function(subschema)
      return check(subschema, value, path)
    end)
    if errors[1] and (keyword == "allOf" or #errors == #subschemas) then
      return errors[1]
    elseif keyword == "oneOf" and #subschemas - #errors > 1 then
      return ("`%s` matches more than one schema of `oneOf`"):format(path)
    end
  end
  if schema["not"] ~= nil and not check(schema["not"], value, path) then
    return ("`%s` must not match the schema of `not`"):format(path)
  elseif schema["if"] ~= nil then
    local branch = check(schema["if"], value, path) and "else" or "then"
    return check(schema[branch], value, path)
  end
end

--- Returns the first reason that `root_value` does not satisfy `root`. Raises if `find_schema_error` rejects `root`.
---@param root table
---@param root_value any
---@param root_path string The name of `root_value` in the message.
---@return string? err
function M.find_value_error(root, root_value, root_path)
  local depth = 0
  ---@type panto.SchemaCheck
  local function check(schema, value, path)
    if schema == false then
      return ("`%s` is not allowed"):format(path)
    elseif type(schema) ~= "table" then
      return nil
    elseif depth == MAX_DEPTH then
      error(("the schema or the value is nested more than %d levels deep"):format(MAX_DEPTH), 0)
    end
    depth = depth + 1
    local err = check_scalar_keywords(schema, value, path)
    if not err and schema["$ref"] then
      err = check(resolve_reference(root, schema["$ref"]), value, path)
    end
    if not err and json.is_array(value) then
      err = check_array(check, schema, value, path)
    elseif not err and json.is_object(value) then
      err = check_object(check, schema, value, path)
    end
    err = err or check_combinators(check, schema, value, path)
    depth = depth - 1
    return err
  end
  local schema_error = M.find_schema_error(root)
  if schema_error then
    error("the schema cannot be checked: " .. schema_error, 0)
  end
  return check(root, root_value, root_path)
end

--- Returns the first reason that values cannot be validated against `schema`.
---@param schema any
---@param root? table The document that contains `schema`.
---@return string? err
function M.find_schema_error(schema, root)
  if type(schema) ~= "table" then
    return nil
  end
  root = root or schema
  for _, keyword in ipairs(UNSUPPORTED_KEYWORDS) do
    if schema[keyword] ~= nil then
      return ("the keyword `%s` is not supported"):format(keyword)
    end
  end
  if schema["$ref"] and resolve_reference(root, schema["$ref"]) == nil then
    return ("the $ref %s is not a JSON pointer to a part of this schema"):format(schema["$ref"])
  end
  for _, pattern in ipairs(tables.extend({ schema.pattern }, tables.list_keys(schema.patternProperties or {}))) do
    if not pcall(matches_pattern, pattern, "") then
      return ("the pattern %s is invalid, or uses look-around or a backreference"):format(pattern)
    end
  end
  local subschemas = json.is_array(schema) and tables.extend({}, schema) or {}
  for _, keyword in ipairs(SUBSCHEMA_KEYWORDS) do
    table.insert(subschemas, schema[keyword] or false)
  end
  for _, keyword in ipairs(SUBSCHEMA_MAP_KEYWORDS) do
    for _, subschema in pairs(schema[keyword] or {}) do
      table.insert(subschemas, subschema)
    end
  end
  for _, subschema in ipairs(subschemas) do
    local err = M.find_schema_error(subschema, root)
    if err then
      return err
    end
  end
end

return M
