--- Converts a server's tool definitions into panto tools.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local results = require(prefix .. ".results")
local schemas = require(prefix .. ".schema")
local values = require(prefix .. ".values")

local M = {}

local MAX_DESCRIPTION_BYTES <const> = 4096
local MAX_NAME_BYTES <const> = 512
local RESOURCE_TOOL_NAME <const> = "resources"
local HEADER_MISMATCH <const> = -32020

---@class panto.McpTool: panto.Tool
---@field is_declarable boolean Providers accept its schema.
---@field byte_count integer The approximate size that it adds to a request.

---@param progress table
---@return string
local function format_progress(progress)
  local completed = tonumber(progress.progress)
  local total = tonumber(progress.total)
  local line = ""
  if completed and total then
    line = ("%g/%g"):format(completed, total)
  elseif completed then
    line = ("%g"):format(completed)
  end
  if type(progress.message) == "string" then
    line = line .. " " .. panto.secrets.redact(progress.message)
  end
  return panto.text.trim(line) .. "\n"
end

---@param server panto.McpServer
---@param definition table
---@param send_call async fun(connection: panto.McpConnection, input: table, ctx: panto.ToolContext): panto.ToolResult?, any
---@return panto.McpTool
local function create_tool(server, definition, send_call)
  local schema, is_declarable = schemas.sanitize_schema(definition.inputSchema)
  local description = values.coerce_string(definition.description) or values.coerce_string(definition.title) or ""
  description = panto.text.head(panto.secrets.redact(description), MAX_DESCRIPTION_BYTES)
  local is_read_only = values.coerce_object(definition.annotations).readOnlyHint == true
  return {
    name = ("mcp.%s.%s"):format(server.name, definition.name),
    description = description,
    schema = schema,
    is_declarable = is_declarable,
    byte_count = #description + #panto.json.encode(schema),
    capabilities = { ("mcp:%s:%s"):format(server.name, definition.name) },
    effects = is_read_only and "read" or nil,
    handler = function(input, ctx)
      return server:run_request(function(connection)
        -- A server's dialog runs in the connection's task, which belongs to no call.
        local rejection_count = connection.rejection_count
        local _ <close> = panto.async.defer(function()
          if connection.rejection_count > rejection_count then
            ctx.cancel_later_calls()
          end
        end)
        return send_call(connection, input, ctx)
      end)
    end,
  }
end

---@param server panto.McpServer
---@param definition table
---@return panto.McpTool
local function create_server_tool(server, definition)
  return create_tool(server, definition, function(connection, input, ctx)
    ---@async
    local function call_tool()
      local params = { name = definition.name, arguments = input }
      return connection:send_request("tools/call", params, server.call_timeout_ms, function(progress)
        ctx.progress(format_progress(progress))
      end)
    end
    local response, err = call_tool()
    -- The server rejected the call without running it, possibly because the tool's header annotations changed.
    local is_header_mismatch = err and err.code == HEADER_MISMATCH and connection.is_stateless
    if is_header_mismatch and server:refresh_tools(server.call_timeout_ms) then
      response, err = call_tool()
    end
    return response and results.convert_call_response(response, ctx, definition.outputSchema), err
  end)
end

--- Returns the tool that reads the resources to which results link.
---@param server panto.McpServer
---@return panto.McpTool
local function create_resource_tool(server)
  local definition = {
    name = RESOURCE_TOOL_NAME,
    description = "Reads a resource of this server. With no uri, lists them.",
    annotations = { readOnlyHint = true },
    inputSchema = { properties = { uri = { type = "string" } } },
  }
  return create_tool(server, definition, function(connection, input, ctx)
    if input.uri and input.uri ~= "" then
      local response, err = connection:send_request("resources/read", { uri = input.uri }, server.call_timeout_ms)
      return response and results.convert_read_response(response, ctx), err
    end
    local resources, err = connection:list_items("resources/list", "resources", server.call_timeout_ms)
    return resources and results.convert_resource_list(resources, ctx), err
  end)
end

--- Returns the server's valid tools by name, and appends a warning for each invalid one.
---@param server panto.McpServer
---@param warnings string[]
---@return table<string, panto.McpTool>
local function convert_definitions(server, warnings)
  local tools_by_name = {}
  local invalid_name_count = 0
  for _, definition in ipairs(server.tools) do
    local name = definition.name
    local requires_tasks = values.coerce_object(definition.execution).taskSupport == "required"
    local err = server.connection and server.connection:check_tool(definition)
    if type(name) ~= "string" or not name:find "^%C+$" or #name > MAX_NAME_BYTES then
      invalid_name_count = invalid_name_count + 1
    elseif err then
      table.insert(warnings, server:format_error(("its tool %s was omitted: %s"):format(name, err)))
    elseif not tools_by_name[name] and not requires_tasks then
      tools_by_name[name] = create_server_tool(server, definition)
    end
  end
  if invalid_name_count > 0 then
    local tool_count = panto.text.format_count(invalid_name_count, "tool")
    table.insert(warnings, server:format_error(("lists %s with no valid name"):format(tool_count)))
  end
  if server.has_resources and not tools_by_name[RESOURCE_TOOL_NAME] then
    tools_by_name[RESOURCE_TOOL_NAME] = create_resource_tool(server)
  end
  return tools_by_name
end

--- Returns the server's enabled tools, sorted by name, and warnings about the omitted ones.
---@param server panto.McpServer
---@return panto.McpTool[] tools
---@return string[] warnings
function M.build_tools(server)
  local warnings = {}
  local tools_by_name = convert_definitions(server, warnings)
  local names = values.list_sorted_keys(tools_by_name)
  local enabled_names = {}
  for _, name in ipairs(server.block.tools or names) do
    enabled_names[name] = true
    if not tools_by_name[name] and server:get_state() == "ready" then
      local hint = panto.text.format_suggestion(name, names)
      table.insert(warnings, server:format_error(("has no tool %s%s"):format(name, hint)))
    end
  end
  local tools = {}
  for _, name in ipairs(names) do
    if enabled_names[name] then
      table.insert(tools, tools_by_name[name])
    end
  end
  return tools, warnings
end

return M
