--- Validates the tools and commands that a plugin declares, and registers those whose names are free.
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local source_location = lazy_require "std.services.config.source_location"
local tables = require "std.util.tables"
local text = require "std.util.text"
local toolset = require "std.agent.toolset"
local validators = require "std.services.config.validators"

local M = {}

local MAX_DECLARATIONS <const> = 64
local MAX_DECLARATION_BYTES <const> = 16 << 10
local MAX_NAME_BYTES <const> = 128

local JSON_TYPES <const> = tables.to_set { "array", "boolean", "integer", "null", "number", "object", "string" }

---@param item_rule panto.SettingRule
---@return panto.SettingRule
local function create_array_rule(item_rule)
  return validators.extend_rule(validators.create_list_rule("a list", item_rule), {
    accepts = function(value)
      return type(value) == "table" and (json.is_array(value) or not next(value))
    end,
  })
end

---@param value any
---@return boolean
local function is_valid_type(value)
  local type_names = json.is_array(value) and value or { value }
  for _, name in ipairs(type_names) do
    if not JSON_TYPES[name] then
      return false
    end
  end
  return type_names[1] ~= nil
end

--- The keywords that providers validate. One malformed schema makes them reject every request that declares its tool.
local SCHEMA_RULE <const> = validators.create_rule("a schema", json.is_object)
SCHEMA_RULE.keys = {
  type = validators.create_rule("a JSON type, or a list of them", is_valid_type),
  description = validators.STRING,
  properties = validators.create_map_rule(SCHEMA_RULE),
  required = create_array_rule(validators.STRING),
  enum = create_array_rule(validators.create_rule("a value", tostring)),
  items = SCHEMA_RULE,
  additionalProperties = validators.create_rule("a schema, true or false", function(value)
    if type(value) == "boolean" then
      return true
    end
    return json.is_object(value) and not validators.remove_invalid_values(value, SCHEMA_RULE)[1]
  end),
  anyOf = create_array_rule(SCHEMA_RULE),
  oneOf = create_array_rule(SCHEMA_RULE),
  allOf = create_array_rule(SCHEMA_RULE),
}

---@class panto.PluginDeclarations
---@field tools panto.Tool[]
---@field commands panto.Command[]

--- Raises if `declaration` has an invalid name, handler or description.
---@param declaration table
---@param kind "tool"|"command"
local function validate_declaration(declaration, kind)
  local name = declaration.name
  if type(name) ~= "string" or not name:find "^[%w_][%w_.:-]*$" or #name > MAX_NAME_BYTES then
    error(("each %s needs a `name` of ASCII letters, digits, `_`, `-` and `.`"):format(kind), 0)
  elseif text.starts_with(name, "std.") or text.starts_with(message.to_wire_name(name), "mcp__") then
    error(("the %s %s has a name that panto keeps for itself"):format(kind, name), 0)
  elseif type(declaration.handler) ~= "function" or type(declaration.description or "") ~= "string" then
    error(("the %s %s needs a `handler` function, and its `description` must be a string"):format(kind, name), 0)
  end
end

--- Returns the declarations in `value`, which is a list or a table indexed by name. Raises if one is invalid.
---@param value any
---@param kind "tool"|"command"
---@return table[]
local function list_declarations(value, kind)
  assert(value == nil or type(value) == "table", ("`%ss` must be a list"):format(kind))
  local declarations = {}
  for _, key in ipairs(tables.list_keys(value or {})) do
    local declaration = type(value[key]) == "table" and tables.merge({ name = key }, value[key]) or {}
    validate_declaration(declaration, kind)
    table.insert(declarations, declaration)
  end
  assert(#declarations <= MAX_DECLARATIONS, ("a plugin may offer at most %d %ss"):format(MAX_DECLARATIONS, kind))
  return declarations
end

--- Raises if the schema of `tool` is invalid or too large.
---@param tool panto.Tool
local function validate_schema(tool)
  local schema = type(tool.schema) == "table" and tool.schema or {}
  if json.is_array(schema) or (schema.type or "object") ~= "object" then
    error(('the `schema` of tool %s must have type "object"'):format(tool.name), 0)
  elseif #(json.try_encode(schema) or "") + #(tool.description or "") > MAX_DECLARATION_BYTES then
    local max_size = text.format_byte_size(MAX_DECLARATION_BYTES)
    error(("the description and schema of tool %s are over %s"):format(tool.name, max_size), 0)
  end
  local violation = validators.remove_invalid_values(schema, SCHEMA_RULE)[1]
  if violation then
    local key = source_location.format_key(violation.path)
    error(("in the `schema` of tool %s, %s must be %s"):format(tool.name, key, violation.expected), 0)
  end
end

--- Views and images are omitted, because a view runs while the screen is drawn and an invalid image breaks a session.
---@param declaration table
---@return panto.Tool
local function create_tool(declaration)
  local tool = {
    name = declaration.name,
    description = declaration.description,
    schema = declaration.schema,
    capabilities = declaration.capabilities,
    effects = declaration.effects,
  }
  function tool.handler(input, ctx)
    local function report_progress(output)
      ctx.progress(text.tail(tostring(output), MAX_DECLARATION_BYTES))
    end
    local value, err = declaration.handler(input, { cwd = ctx.cwd, id = ctx.id, progress = report_progress })
    if type(value) == "table" and type(value.output) == "string" then
      return { output = value.output, is_error = value.is_error == true }
    end
    return value, err
  end
  if type(declaration.capabilities) == "function" then
    function tool.capabilities(input, ctx)
      return declaration.capabilities(input, { cwd = ctx.cwd })
    end
  end
  validate_schema(tool)
  toolset.declare_tool(tool)
  return tool
end

---@param declaration table
---@return panto.Command
local function create_command(declaration)
  local command = { name = declaration.name }
  if declaration.description then
    command.description = text.summary(declaration.description, 200)
  end
  if type(declaration.arguments) == "string" then
    command.arguments = text.summary(declaration.arguments, 80)
  end
  function command.handler(arguments, ctx)
    local has_sent = false
    local function send_prompt(prompt)
      assert(type(prompt) == "string" and not has_sent, "a plugin's command may send one prompt, which is a string")
      has_sent = true
      ctx.send(prompt)
    end
    return declaration.handler(arguments, { cwd = ctx.cwd, send = send_prompt })
  end
  return command
end

--- Returns the tools and commands of `instance`. Raises if one is invalid.
---@param instance table
---@return panto.PluginDeclarations
function M.validate_declarations(instance)
  return {
    tools = tables.map(list_declarations(instance.tools, "tool"), create_tool),
    commands = tables.map(list_declarations(instance.commands, "command"), create_command),
  }
end

---@param registry panto.Registry
---@param declarations panto.PluginDeclarations
---@param plugin_name string
---@return string[] conflicts A message for each declaration that was skipped because its name is taken.
function M.register_declarations(registry, declarations, plugin_name)
  local conflicts = {}
  for _, tool in ipairs(declarations.tools) do
    local existing_tool = registry:find_tool_by_wire_name(tool.name)
    if existing_tool and not existing_tool.fallback then
      table.insert(conflicts, ("its tool %s is skipped, since %s has that name"):format(tool.name, existing_tool.name))
    else
      registry:add_overridable_item("tool", tool.name, tool, plugin_name)
    end
  end
  for _, command in ipairs(declarations.commands) do
    if registry:get_item("command", command.name) then
      table.insert(conflicts, ("its command /%s is skipped, since that name is taken"):format(command.name))
    else
      registry:add_overridable_item("command", command.name, command, plugin_name)
    end
  end
  return conflicts
end

return M
