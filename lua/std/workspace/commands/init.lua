--- Parses and runs slash commands.
local hooks = require "std.agent.hooks"
local message = require "std.services.message"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Names that other terminal agents use. A registered command with the same name takes priority.
local COMMAND_ALIASES <const> = { exit = "quit", clear = "new" }

--- Returns whether `line` calls a registered command, calls an unknown one, or is a prompt such as "/etc/hosts is bad".
---@param conversation panto.Conversation
---@param line string
---@return panto.InputAction
function M.classify_line(conversation, line)
  local name, arguments = line:match "^/([^/%s]+)(.*)$"
  if not name or arguments:find "^/" then
    return { kind = "prompt" }
  end
  arguments = text.trim(arguments)
  local registry = conversation.workspace.registry
  local command = registry:get_item("command", name)
  if not command and conversation.options.is_terminal and arguments == "" and COMMAND_ALIASES[name] then
    command = registry:get_item("command", COMMAND_ALIASES[name])
  end
  if command then
    return { kind = "command", name = command.name, command = command, arguments = arguments }
  elseif name:find "^%w" then
    return { kind = "unknown_command", name = name }
  end
  return { kind = "prompt" }
end

---@param conversation panto.Conversation
---@param line string A line that `classify_line` reports as an unknown command.
---@return string error_message
function M.describe_unknown_command(conversation, line)
  local name = line:match "^%S+"
  local names = tables.map(conversation.workspace.registry:list_items "command", function(command)
    return "/" .. command.name
  end)
  local template = "There is no command %s%s. To send this as a prompt, put a space before it."
  return template:format(name, text.format_suggestion(name, names))
end

---@class panto.CommandResult
---@field output? string For the user.
---@field prompts (string|panto.Block[])[] For the agent.

--- Runs the handler of a command or a key binding in its own task.
---@async
---@param conversation panto.Conversation
---@param owner? string
---@param handler async fun(ctx: panto.CommandContext): any, any
---@return panto.CommandResult? result
---@return string? err
function M.invoke_handler(conversation, owner, handler)
  local agent = conversation.agent
  local ctx = agent:create_context() --[[@as panto.CommandContext]]
  for field, value in pairs(conversation.options.context_fields or {}) do
    ctx[field] = value
  end
  local prompts = {}
  local has_returned = false
  function ctx.send(prompt, options)
    if has_returned or options ~= nil then
      return agent:send(prompt, options)
    end
    assert(type(prompt) == "string" or type(prompt) == "table", "a prompt is a string or a list of blocks")
    table.insert(prompts, prompt)
  end
  local task = hooks.spawn_with_context({ agent = agent, owner = owner }, handler, ctx)
  local ok, output, err = hooks.supervise_task(task)
  has_returned = true
  if not ok then
    return nil, tostring(output)
  elseif not output and err then
    return nil, tostring(err)
  end
  return { output = type(output) == "string" and output or nil, prompts = prompts }
end

--- Runs `command`. The first prompt that it sends stores the command line, which a transcript displays instead.
---@async
---@param conversation panto.Conversation
---@param command panto.Command
---@param arguments string
---@return panto.CommandResult? result
---@return string? err
function M.run_command(conversation, command, arguments)
  local _, owner = conversation.workspace.registry:get_item("command", command.name)
  local result, err = M.invoke_handler(conversation, owner, function(ctx)
    return command.handler(arguments, ctx)
  end)
  if not result then
    return nil, ("/%s: %s"):format(command.name, err)
  end
  local blocks = tables.copy_list(message.to_blocks(result.prompts[1] or {}))
  if type(blocks[1]) == "table" then
    local line = text.trim(("/%s %s"):format(command.name, arguments))
    blocks[1] = tables.merge(blocks[1], { typed = secrets.redact(line) })
    result.prompts[1] = blocks
  end
  return result
end

return M
