--- Encodes a tool's JSON Schema in a form that every provider accepts.
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local schema_rewrites = lazy_require "std.services.providers.schema_rewrites"

local M = {}

local LIST_KEYWORDS <const> = tables.to_set { "required", "enum", "anyOf", "oneOf", "allOf", "prefixItems", "examples" }
local DATA_KEYWORDS <const> = tables.to_set { "default", "const", "enum", "examples" }

local normalize_schema

--- Encodes `properties` with the required ones first, in the order of `required`. Models write arguments in the order
--- of the schema, so this puts `path` before `content` and `old_text` before `new_text`.
---@param properties table<string, any>
---@param required any
---@return table raw_json
local function encode_properties(properties, required)
  local names = tables.list_keys(properties)
  if type(required) == "table" then
    names = tables.concat_lists(required, names)
  end
  local fields = {}
  local encoded_names = {}
  for _, name in ipairs(names) do
    if properties[name] ~= nil and not encoded_names[name] then
      encoded_names[name] = true
      fields[#fields + 1] = json.encode(name) .. ":" .. json.encode(normalize_schema(properties[name]))
    end
  end
  return json.raw("{" .. table.concat(fields, ",") .. "}")
end

---@param schema table
---@return boolean
local function is_array_schema(schema)
  if type(schema.type) == "table" then
    return tables.find_index(schema.type, "array") ~= nil
  end
  return schema.type == "array"
end

--- Returns a copy of `schema` in which each empty table is an object or an array, according to its keyword.
---@param schema any
---@return any
function normalize_schema(schema)
  if type(schema) ~= "table" then
    return schema
  end
  local normalized = setmetatable({}, getmetatable(schema))
  for keyword, value in pairs(schema) do
    if type(value) ~= "table" then
      normalized[keyword] = value
    elseif keyword == "properties" and json.is_object(value) then
      normalized[keyword] = encode_properties(value, schema.required)
    elseif next(value) == nil then
      local is_list = LIST_KEYWORDS[keyword] or (keyword == "default" and schema.type == "array")
      normalized[keyword] = is_list and json.array() or value
    elseif DATA_KEYWORDS[keyword] then
      normalized[keyword] = value
    else
      normalized[keyword] = normalize_schema(value)
    end
  end
  -- Gemini's schema has no exclusive bounds. Input is still validated against the tool's own schema.
  if schema.exclusiveMinimum or schema.exclusiveMaximum then
    schema_rewrites.replace_exclusive_bounds(normalized)
  end
  -- OpenAI rejects a request that has an array schema without `items`.
  if is_array_schema(schema) then
    normalized.items = normalized.items or {}
  end
  return normalized
end

---@param schema? table
---@return string
function M.encode_schema(schema)
  local root = tables.merge({ type = "object", properties = {} }, schema)
  if root.allOf ~= nil or root.anyOf ~= nil or root.oneOf ~= nil then
    schema_rewrites.flatten_root(root)
  end
  root.enum = nil
  root["not"] = nil
  return json.encode(normalize_schema(root))
end

return M
