--- Parses tool calls in the markup of a chat template, which a server without a parser for it leaves in the text.
local identifiers = require "std.services.providers.identifiers"
local json = require "std.json"
local text = require "std.util.text"

local M = {}

---@class panto.InlineCall
---@field name string The wire name of the tool.
---@field arguments string JSON text.

--- The tags around the arguments of one template.
---@class panto.ArgumentSyntax
---@field opening string A pattern that captures the argument's name and the offset of its value.
---@field closing string

---@type panto.ArgumentSyntax
local QWEN_SYNTAX <const> = { opening = "^%s*<parameter=([%w_.-]+)>\n?()", closing = "</parameter>" }
---@type panto.ArgumentSyntax
local GLM_SYNTAX <const> = { opening = "^%s*<arg_key>([%w_.-]+)</arg_key>%s*<arg_value>()", closing = "</arg_value>" }

--- Returns the schema of the tool with `wire_name`, or nil if the request has no such tool.
---@param tools panto.ToolDeclaration[]
---@param wire_name string
---@return table?
local function find_schema(tools, wire_name)
  for _, tool in ipairs(tools) do
    if identifiers.encode_tool_name(tool.name) == wire_name then
      return json.decode(tool.schema_json, true)
    end
  end
  return nil
end

--- The markup does not quote strings, so only the schema distinguishes the text `12` from the number.
---@param source string
---@param property any The schema of the argument.
---@return any
local function convert_value(source, property)
  local value_type = json.is_object(property) and property.type ---@type any
  if value_type == "string" or json.is_array(value_type) and value_type[1] == "string" then
    return source
  end
  local value = json.decode(source == "True" and "true" or source)
  if source == "False" then
    return false
  elseif value == nil then
    return source
  end
  return value
end

--- Returns the offset of the closing tag that ends the value at `offset`. A value may itself contain that tag.
---@param source string
---@param offset integer
---@param syntax panto.ArgumentSyntax
---@return integer?
local function find_value_end(source, offset, syntax)
  local tag_offset = source:find(syntax.closing, offset, true)
  while tag_offset do
    local next_offset = tag_offset + #syntax.closing
    local ends_call = source:find("^%s*</function>", next_offset) or source:find("^%s*</tool_call>", next_offset)
    if ends_call or source:find(syntax.opening, next_offset) then
      return tag_offset
    end
    tag_offset = source:find(syntax.closing, next_offset, true)
  end
  return nil
end

---@param source string
---@param offset integer
---@param syntax panto.ArgumentSyntax
---@param schema? table
---@return string arguments
---@return integer next_offset
local function parse_tagged_arguments(source, offset, syntax, schema)
  local properties = schema and schema.properties or {}
  local arguments = {}
  while true do
    local name, value_offset = source:match(syntax.opening, offset)
    local end_offset = name and find_value_end(source, value_offset, syntax)
    if not end_offset then
      return json.encode(arguments), offset
    end
    local value = source:sub(value_offset, end_offset - 1)
    if syntax == QWEN_SYNTAX and value:sub(-1) == "\n" then
      value = value:sub(1, -2)
    end
    arguments[name] = convert_value(value, properties[name])
    offset = end_offset + #syntax.closing
  end
end

--- Converts `{ name, arguments }`, or a list of such objects, and appends the result to `calls`.
---@param value any
---@param calls panto.InlineCall[]
---@return boolean is_valid
local function add_json_calls(value, calls)
  for _, item in ipairs(json.is_array(value) and value or { value or false }) do
    local arguments = json.is_object(item) and (item.arguments or item.parameters)
    if not arguments or type(item.name) ~= "string" then
      return false
    end
    table.insert(
      calls,
      { name = item.name, arguments = type(arguments) == "string" and arguments or json.encode(arguments) }
    )
  end
  return true
end

--- Returns the JSON object or array at `offset` and the offset after it, or nil if there is none.
---@param source string
---@param offset integer
---@return table? value
---@return integer? next_offset
local function parse_json(source, offset)
  local depth = 0
  local is_in_string = false
  local index = source:match("^%s*()[{[]", offset)
  while index do
    local character = source:sub(index, index)
    if character == "\\" then
      index = index + 1
    elseif character == '"' then
      is_in_string = not is_in_string
    elseif not is_in_string then
      depth = depth + (character:find "[{[]" and 1 or -1)
    end
    if depth == 0 then
      return (json.decode(source:sub(offset, index))), index + 1
    end
    index = source:find('[][{}"\\]', index + 1)
  end
  return nil
end

--- Parses the markup at `offset`, and appends its calls to `calls`. Returns the offset after it, or nil if it is invalid.
---@param source string
---@param offset integer
---@param tools panto.ToolDeclaration[]
---@param calls panto.InlineCall[]
---@return integer?
local function parse_element(source, offset, tools, calls)
  local wrapped_offset = source:match("^%s*<tool_call>()", offset) or source:match("^%s*%[TOOL_CALLS%]()", offset)
  offset = wrapped_offset or offset
  local syntax = QWEN_SYNTAX
  local name, arguments_offset = source:match("^%s*<function=([%w_.-]+)>()", offset)
  if not name and wrapped_offset then
    syntax = GLM_SYNTAX
    name, arguments_offset = source:match("^%s*([%w_.-]+)()", offset)
  end
  local json_offset = name and source:match("^%[ARGS%]()", arguments_offset) or arguments_offset or offset
  local value, end_offset = parse_json(source, json_offset)
  if name and value then
    table.insert(calls, { name = name, arguments = json.encode(value) })
  elseif name then
    local arguments
    arguments, end_offset = parse_tagged_arguments(source, arguments_offset, syntax, find_schema(tools, name))
    if not (source:find("^%s*</function>", end_offset) or source:find("^%s*</tool_call>", end_offset)) then
      return nil
    end
    table.insert(calls, { name = name, arguments = arguments })
  elseif not add_json_calls(value, calls) then
    return nil
  elseif not wrapped_offset and not (calls[1] and find_schema(tools, calls[#calls].name)) then
    return nil -- JSON without tags is an ordinary answer unless it names a tool
  end
  end_offset = source:match("^%s*</function>()", end_offset) or end_offset
  return source:match("^%s*</tool_call>()", end_offset) or end_offset
end

--- Returns the calls in `source`, or nil unless it consists of nothing but calls.
---@param source string
---@param tools panto.ToolDeclaration[]
---@return panto.InlineCall[]? calls
---@return boolean? is_malformed `source` starts and ends like a call, but cannot be parsed.
function M.parse_calls(source, tools)
  local calls = {}
  local offset = 1 ---@type integer?
  while offset and source:find("%S", offset) do
    offset = parse_element(source, offset, tools, calls)
  end
  if offset then
    return calls[1] and calls
  end
  local ending = text.trim(source):sub(-20)
  local starts_like_call = source:find "^<function=" or source:find "^<tool_call>%s*[<{]"
  local ends_like_call = ending:find "</tool_call>$" or ending:find "</function>$"
  return nil, (starts_like_call and ends_like_call) ~= nil
end

return M
