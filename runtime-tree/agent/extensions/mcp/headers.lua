--- The HTTP headers in which a stateless request repeats parts of its body, so that gateways can route it.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local values = require(prefix .. ".values")

local M = {}

local ANNOTATION <const> = "x-mcp-header"
local HEADER_NAME_PATTERN <const> = "^[A-Za-z0-9!#$%%&'*+.^_`|~-]+$"
local PRIMITIVE_TYPES <const> = { string = true, integer = true, boolean = true, null = true }
-- The values of these keywords are data, so they contain no annotations.
local DATA_KEYWORDS <const> = { const = true, default = true, enum = true, examples = true }

---@param value string|number|boolean
---@return string
local function encode_header_value(value)
  local text = tostring(type(value) == "number" and math.tointeger(value) or value)
  if text:find "[^ -~]" or text:find "^ " or text:find " $" or text:find "^=%?base64%?.*%?=$" then
    return ("=?base64?%s?="):format(panto.text.base64(text))
  end
  return text
end

---@param schema table
---@return boolean
local function has_primitive_type(schema)
  if not panto.json.is_array(schema.type) then
    return PRIMITIVE_TYPES[schema.type] == true
  end
  for _, type_name in ipairs(schema.type) do
    if not PRIMITIVE_TYPES[type_name] then
      return false
    end
  end
  return true
end

--- Adds the header that the annotation of `schema` names. The header is false if `value` is absent.
---@param schema table
---@param value any
---@param is_property boolean Only `properties` keywords lead from the root to `schema`.
---@param headers table<string, string|false>
---@return string? err
local function add_header(schema, value, is_property, headers)
  local annotation = schema[ANNOTATION]
  if type(annotation) ~= "string" or not annotation:find(HEADER_NAME_PATTERN) then
    return "is not a valid header name"
  end
  local name = "mcp-param-" .. annotation:lower()
  if headers[name] ~= nil then
    return "is used twice"
  elseif not is_property or not has_primitive_type(schema) then
    return "is not on a property that is a string, an integer or a boolean"
  end
  headers[name] = value ~= nil and value ~= panto.json.null and encode_header_value(value)
end

--- Adds a header for each annotation in `schema` and its subschemas.
---@param schema any
---@param value any The part of the call's arguments that `schema` describes.
---@param is_property boolean
---@param headers table<string, string|false>
---@return string? err
local function collect_headers(schema, value, is_property, headers)
  if type(schema) ~= "table" then
    return nil
  elseif schema[ANNOTATION] ~= nil then
    local err = add_header(schema, value, is_property, headers)
    if err then
      return ("its %s %s %s"):format(ANNOTATION, panto.text.summary(panto.json.encode(schema[ANNOTATION]), 80), err)
    end
  end
  for keyword, keyword_value in pairs(schema) do
    local err
    if keyword == "properties" and panto.json.is_object(keyword_value) then
      for name, subschema in pairs(keyword_value) do
        err = err or collect_headers(subschema, values.coerce_object(value)[name], is_property, headers)
      end
    elseif not DATA_KEYWORDS[keyword] then
      err = collect_headers(keyword_value, nil, false, headers)
    end
    if err then
      return err
    end
  end
end

--- Returns the reason that the protocol forbids using a tool over HTTP, or nil.
---@param definition table
---@return string? err
function M.check_annotations(definition)
  return collect_headers(definition.inputSchema, nil, true, {})
end

---@param message table
---@param definitions table[] The server's latest tool list.
---@return table<string, string|false>
function M.build_headers(message, definitions)
  local params = message.params
  local subject = params.name or params.uri
  local headers = { ["mcp-method"] = message.method, ["mcp-name"] = subject and encode_header_value(subject) }
  if message.method ~= "tools/call" then
    return headers
  end
  for _, definition in ipairs(definitions) do
    if definition.name == params.name then
      collect_headers(definition.inputSchema, params.arguments, true, headers)
      break
    end
  end
  return headers
end

return M
