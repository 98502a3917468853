--- Sanitizes a server's JSON Schema, because a schema that the provider rejects fails every request.
local json = require("panto").json

local M = {}

local MAX_DEPTH <const> = 32
local MAX_PROPERTY_NAME_BYTES <const> = 64
local TYPE_NAMES <const> =
  { string = true, number = true, integer = true, boolean = true, object = true, array = true, null = true }
-- Anthropic and OpenAI reject these at the root of a tool's schema.
local FORBIDDEN_ROOT_KEYWORDS <const> = { "anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref" }

--- Returns the valid part of a keyword's value, or nil to remove the keyword.
---@alias panto.McpSanitizer fun(value: any, root: table, depth: integer): any

local sanitize_node

---@param expected_type string A Lua type.
---@return panto.McpSanitizer
local function create_type_sanitizer(expected_type)
  return function(value)
    if type(value) == expected_type then
      return value
    end
  end
end

--- Returns a sanitizer for an array, which removes invalid and duplicate items, and the array if none remain.
---@param sanitize_item panto.McpSanitizer
---@return panto.McpSanitizer
local function create_array_sanitizer(sanitize_item)
  return function(value, root, depth)
    if not json.is_array(value) then
      return nil
    end
    local items, seen_items = {}, {}
    for _, item in ipairs(value) do
      local sanitized_item = not seen_items[item] and sanitize_item(item, root, depth)
      if sanitized_item then
        table.insert(items, sanitized_item)
      end
      seen_items[item] = true
    end
    return items[1] and items or nil
  end
end

---@type panto.McpSanitizer
local function sanitize_count(value)
  if math.type(value) == "integer" and value >= 0 then
    return value
  end
end

---@type panto.McpSanitizer
local function sanitize_subschema(value, root, depth)
  return sanitize_node(value, root, depth + 1)
end

---@type panto.McpSanitizer
local function sanitize_schema_map(value, root, depth)
  if json.is_object(value) then
    local schemas = {}
    for name, schema in pairs(value) do
      schemas[name] = sanitize_subschema(schema, root, depth)
    end
    return schemas
  end
end

---@type panto.McpSanitizer
local function sanitize_type_name(value)
  if type(value) == "string" and TYPE_NAMES[value:lower()] then
    return value:lower()
  end
end

--- Retains only a reference that resolves within `root`.
---@type panto.McpSanitizer
local function sanitize_reference(value, root)
  if type(value) ~= "string" or not (value == "#" or value:find "^#/") then
    return nil
  end
  local target = root
  for token in value:gmatch "/([^/]*)" do
    local key = token:gsub("~1", "/"):gsub("~0", "~")
    if not target[key] and key:find "^%d+$" then
      target = target[tonumber(key) + 1]
    else
      target = target[key]
    end
    if type(target) ~= "table" then
      return nil
    end
  end
  return value
end

---@type panto.McpSanitizer
local function retain_value(value)
  return value
end

local sanitize_string = create_type_sanitizer "string"
local sanitize_number = create_type_sanitizer "number"
local sanitize_subschemas = create_array_sanitizer(sanitize_subschema)
local sanitize_type_names = create_array_sanitizer(sanitize_type_name)

--- A keyword that is not listed here is removed.
---@type table<string, panto.McpSanitizer>
local SANITIZERS <const> = {
  title = sanitize_string,
  description = sanitize_string,
  format = sanitize_string,
  default = retain_value,
  const = retain_value,
  minimum = sanitize_number,
  maximum = sanitize_number,
  exclusiveMinimum = sanitize_number,
  exclusiveMaximum = sanitize_number,
  minLength = sanitize_count,
  maxLength = sanitize_count,
  minItems = sanitize_count,
  maxItems = sanitize_count,
  uniqueItems = create_type_sanitizer "boolean",
  required = create_array_sanitizer(sanitize_string),
  properties = sanitize_schema_map,
  definitions = sanitize_schema_map,
  ["$defs"] = sanitize_schema_map,
  ["$ref"] = sanitize_reference,
  anyOf = sanitize_subschemas,
  oneOf = sanitize_subschemas,
  allOf = sanitize_subschemas,
  prefixItems = sanitize_subschemas,
  ["not"] = sanitize_subschema,
  items = sanitize_subschema,
  type = function(value, root, depth)
    return sanitize_type_name(value, root, depth) or sanitize_type_names(value, root, depth)
  end,
  enum = function(value)
    if json.is_array(value) and value[1] ~= nil then
      return value
    end
  end,
  additionalProperties = function(value, root, depth)
    return value ~= false and sanitize_subschema(value, root, depth)
  end,
}

--- Adds the keywords that providers require: `items` of an array, and `properties` of an object.
---@param schema table
local function add_required_keywords(schema)
  local type_names = type(schema.type) == "table" and schema.type or { schema.type }
  for _, type_name in ipairs(type_names) do
    if type_name == "array" then
      schema.items = schema.items or {}
    elseif type_name == "object" then
      schema.properties = schema.properties or {}
    end
  end
  if schema.properties and schema.required then
    for _, name in ipairs(schema.required) do
      schema.properties[name] = schema.properties[name] or {}
    end
  end
end

---@param schema any
---@param root table
---@param depth integer
---@return table
function sanitize_node(schema, root, depth)
  local sanitized = {}
  if not json.is_object(schema) or depth > MAX_DEPTH then
    return sanitized
  end
  for keyword, value in pairs(schema) do
    if SANITIZERS[keyword] then
      sanitized[keyword] = SANITIZERS[keyword](value, root, depth)
    end
  end
  if not next(sanitized) then
    return sanitized
  end
  -- Each provider compiles `pattern` in its own regex dialect, and rejects a pattern that does not compile.
  if type(schema.pattern) == "string" then
    sanitized.description = ("%s Matches %s"):format(sanitized.description or "", schema.pattern):gsub("^ ", "")
  end
  if schema.patternProperties then
    sanitized.additionalProperties = nil
  end
  if sanitized.prefixItems and next(sanitized.items or {}) then
    sanitized.items = {}
  end
  add_required_keywords(sanitized)
  return sanitized
end

--- Returns `schema` without its malformed parts, and whether the result can be declared to a provider.
---@param schema any
---@return table schema
---@return boolean is_declarable
function M.sanitize_schema(schema)
  local sanitized = sanitize_node(schema, schema, 1)
  -- The second pass removes references to what the first pass removed.
  sanitized = sanitize_node(sanitized, sanitized, 1)
  sanitized.type = "object"
  sanitized.items = nil
  sanitized.properties = sanitized.properties or {}
  for _, keyword in ipairs(FORBIDDEN_ROOT_KEYWORDS) do
    if sanitized[keyword] ~= nil then
      return sanitized, false
    end
  end
  for name in pairs(sanitized.properties) do
    if #name > MAX_PROPERTY_NAME_BYTES or not name:find "^[A-Za-z0-9_.-]+$" then
      return sanitized, false
    end
  end
  return sanitized, true
end

return M
