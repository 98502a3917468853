--- The tools of one request: by name for calls, and declared for the provider.
local bytes = require "panto.kernel.bytes"
local message = require "std.services.message"
local tables = require "std.util.tables"
local token_estimate = require "std.agent.token_estimate"
local tool_schema = require "std.services.providers.tool_schema"

local M = {}

local MAX_WIRE_NAME_LENGTH <const> = 64

---@class panto.Toolset
---@field by_name table<string, panto.Tool>
---@field declarations panto.ToolDeclaration[] Sorted, so that the request's prefix is the same on every start.
---@field digest string
---@field tokens integer

-- The caches hold pure functions of their keys.
---@type table<panto.Tool, panto.ToolDeclaration>
local declaration_cache = setmetatable({}, { __mode = "k" })
---@type table<panto.Tool[], panto.Toolset>
local toolset_cache = setmetatable({}, { __mode = "k" })
---@type table<panto.Tool[], table<string, panto.Tool[]>> By the names of the omitted tools.
local selection_cache = setmetatable({}, { __mode = "k" })

--- Raises if `tool` is not a usable tool table.
---@param tool any
---@return panto.ToolDeclaration
function M.declare_tool(tool)
  if declaration_cache[tool] then
    return declaration_cache[tool]
  elseif type(tool) ~= "table" or type(tool.name) ~= "string" or tool.name == "" then
    error("a tool is a table with a `name`", 0)
  end
  local function check_field(field, expected_type, alternative_type)
    if type(tool[field]) ~= expected_type and type(tool[field]) ~= alternative_type then
      error(("the `%s` of tool %s must be a %s"):format(field, tool.name, expected_type), 0)
    end
  end
  check_field(tool.forward and "forward" or "handler", "function")
  check_field("description", "string", "nil")
  check_field("schema", "table", "nil")
  check_field("view", "function", "nil")
  check_field("is_available", "function", "nil")
  check_field("replaces", "string", "nil")
  check_field("server_tool", "table", "nil")
  check_field("grammar", "string", "nil")
  if type(tool.capabilities) ~= "function" then
    check_field("capabilities", "table", "nil")
  end
  if #message.to_wire_name(tool.name) > MAX_WIRE_NAME_LENGTH then
    error(("the name of tool %s is longer than providers allow (%d)"):format(tool.name, MAX_WIRE_NAME_LENGTH), 0)
  end
  local encoded, schema_json = pcall(tool_schema.encode_schema, tool.schema)
  if not encoded then
    error(("the `schema` of tool %s is not JSON: %s"):format(tool.name, tostring(schema_json):gsub("^.-:%d+: ", "")), 0)
  end
  declaration_cache[tool] = {
    name = tool.name,
    description = tool.description or "",
    schema_json = schema_json,
    grammar = tool.grammar,
    server_tool = tool.server_tool,
  }
  return declaration_cache[tool]
end

--- Returns `tools` without those that are unavailable to `agent` or replaced. The same selection is the same list.
---@param tools panto.Tool[]
---@param agent panto.Agent
---@return panto.Tool[]
function M.select_tools(tools, agent)
  local omitted_names = {}
  for _, tool in ipairs(tools) do
    if tool.is_available and not tool.is_available(agent, tools) then
      table.insert(omitted_names, tool.name)
    elseif tool.replaces then
      table.insert(omitted_names, tool.replaces)
    end
  end
  local key = table.concat(omitted_names, " ")
  selection_cache[tools] = selection_cache[tools] or {}
  local selections = selection_cache[tools]
  selections[key] = selections[key]
    or tables.filter(tools, function(tool)
      return not tables.find_index(omitted_names, tool.name)
    end)
  return selections[key]
end

--- Raises if two tools have the same wire name. The result is cached for the lifetime of `tools`.
---@param tools panto.Tool[]
---@return panto.Toolset
function M.get_toolset(tools)
  if toolset_cache[tools] then
    return toolset_cache[tools]
  end
  local by_name = {}
  local by_wire_name = {}
  local declarations = {}
  for index, tool in ipairs(tools) do
    declarations[index] = M.declare_tool(tool)
    local wire_name = message.to_wire_name(tool.name)
    if by_wire_name[wire_name] then
      error(("the tools %s and %s are both `%s` to the model"):format(by_wire_name[wire_name], tool.name, wire_name), 0)
    end
    by_name[tool.name] = tool
    by_wire_name[wire_name] = tool.name
  end
  table.sort(declarations, function(left, right)
    return left.name < right.name
  end)
  local texts = {}
  for index, declaration in ipairs(declarations) do
    texts[index] = declaration.name .. declaration.description .. declaration.schema_json
  end
  local full_text = table.concat(texts, "\n")
  toolset_cache[tools] = {
    by_name = by_name,
    declarations = declarations,
    digest = bytes.compute_sha256(full_text):sub(1, 16),
    tokens = token_estimate.estimate_text(full_text),
  }
  return toolset_cache[tools]
end

return M
