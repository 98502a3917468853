--- Registers a server's prompts as the commands `/SERVER:PROMPT`.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local values = require(prefix .. ".values")

local M = {}

local MAX_DESCRIPTION_BYTES <const> = 100
-- Less than the default `start_timeout`, so that a server that ignores the request still starts in time.
local LIST_TIMEOUT_MS <const> = 10000

---@class panto.McpPromptArgument
---@field name string
---@field is_required boolean

---@param definition table
---@return panto.McpPromptArgument[]
local function list_arguments(definition)
  local arguments = {}
  for _, item in ipairs(values.coerce_array(definition.arguments)) do
    local argument = values.coerce_object(item)
    if values.coerce_string(argument.name) then
      table.insert(arguments, { name = argument.name, is_required = argument.required == true })
    end
  end
  return arguments
end

---@param arguments panto.McpPromptArgument[]
---@return string?
local function format_usage(arguments)
  local placeholders = {}
  for index, argument in ipairs(arguments) do
    placeholders[index] = (argument.is_required and "%s" or "[%s]"):format(argument.name:upper())
  end
  return placeholders[1] and panto.text.summary(table.concat(placeholders, " "), MAX_DESCRIPTION_BYTES)
end

--- Assigns one word or quoted string of `line` to each argument, and the remainder to the last.
---@param arguments panto.McpPromptArgument[]
---@param line string
---@return table<string, string>? values_by_name
---@return string? err
local function assign_arguments(arguments, line)
  local values_by_name = {}
  line = panto.text.trim(line)
  for index, argument in ipairs(arguments) do
    local _, value, remainder = line:match "^([\"'])(.-)%1%f[%s%z]%s*(.*)"
    if index == #arguments and remainder ~= "" then
      value, remainder = line, ""
    elseif not value then
      value, remainder = line:match "^(%S*)%s*(.*)"
    end
    line = remainder
    if value ~= "" then
      values_by_name[argument.name] = value
    elseif argument.is_required then
      return nil, ("the argument %s is missing; expected %s"):format(argument.name, format_usage(arguments))
    end
  end
  if line ~= "" then
    return nil, "this prompt accepts no arguments"
  end
  return values_by_name
end

--- A prompt is one user message, so each change of role is labeled.
---@param messages any
---@return panto.Block[]
local function convert_messages(messages)
  local blocks = {}
  local previous_role = "user"
  for _, item in ipairs(values.coerce_array(messages)) do
    local message = values.coerce_object(item)
    local role = message.role == "assistant" and "assistant" or "user"
    if role ~= previous_role then
      table.insert(blocks, { type = "text", text = ("[%s]"):format(role) })
    end
    previous_role = role
    local block = panto.blocks.from_content(message.content)
    if not (block.text and panto.text.is_blank(block.text)) then
      table.insert(blocks, block)
    end
  end
  return blocks
end

---@param server panto.McpServer
---@param definition table
---@return panto.Command
local function create_command(server, definition)
  local arguments = list_arguments(definition)
  local description = values.coerce_string(definition.description) or values.coerce_string(definition.title) or ""
  return {
    name = (server.name .. ":" .. definition.name):gsub("%s+", "-"),
    description = panto.text.summary(panto.secrets.redact(description), MAX_DESCRIPTION_BYTES),
    arguments = format_usage(arguments),
    fallback = true,
    ---@async
    handler = function(line, ctx)
      local values_by_name, usage_error = assign_arguments(arguments, line)
      if not values_by_name then
        return nil, usage_error
      end
      local response, err = server:run_request(function(connection)
        local params = { name = definition.name, arguments = values_by_name }
        return connection:send_request("prompts/get", params, server.call_timeout_ms)
      end)
      local blocks = convert_messages(response and response.messages)
      if not blocks[1] then
        return nil, err or server:format_error "returned an empty prompt"
      end
      ctx.send(blocks)
    end,
  }
end

--- Lists the server's prompts and replaces its commands. A failure is only logged, since its tools may still work.
---@async
---@param server panto.McpServer
---@param connection panto.McpConnection
function M.refresh_commands(server, connection)
  local definitions, err = connection:list_items("prompts/list", "prompts", LIST_TIMEOUT_MS)
  if not definitions then
    connection.options.append_log(("could not list the prompts: %s\n"):format(assert(err).message))
    return
  end
  for _, unregister in ipairs(server.unregister_commands) do
    unregister()
  end
  server.unregister_commands = {}
  server.prompt_commands = {}
  for _, definition in ipairs(definitions) do
    if values.coerce_string(definition.name) then
      local command = create_command(server, definition)
      server.prompt_commands[command.name] = command
      local ok, result = pcall(panto.ext.register_command, command)
      if ok then
        table.insert(server.unregister_commands, result)
      else
        connection.options.append_log(("omitted a prompt: %s\n"):format(result))
      end
    end
  end
end

return M
