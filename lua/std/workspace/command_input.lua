--- Runs a `/command` or a key binding in a Conversation, and emits its output.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local commands = lazy_require "std.workspace.commands"

local M = {}

--- Emits the output or the error of a handler, and queues the prompts that it sent.
---@param conversation panto.Conversation
---@param result? panto.CommandResult
---@param err? string
---@param input panto.Input The files and images of this input are attached to the first prompt.
---@return panto.InputResult
local function apply_handler_result(conversation, result, err, input)
  if not result then
    local error_message = secrets.redact(tostring(err))
    if not assert(async.get_current_task()).cancelled then
      conversation:emit_event { type = "command_error", message = error_message }
    end
    return { failed = true, message = error_message }
  end
  if result.output then
    conversation:emit_event { type = "command_output", text = secrets.redact(result.output) }
  end
  local inputs = tables.map(result.prompts, function(prompt)
    return { blocks = tables.copy_list(message.to_blocks(prompt)) }
  end)
  if inputs[1] then
    inputs[1].written_text = input.written_text
    tables.extend(inputs[1].blocks, message.select({ role = "user", content = input.blocks or {} }, "image"))
    conversation:prepend_inputs(inputs)
  end
  return { prompt_count = #result.prompts }
end

---@async
---@param conversation panto.Conversation
---@param handler async fun(ctx: panto.CommandContext): any, any
---@param owner? string
function M.run_key_handler(conversation, handler, owner)
  local result, err = commands.invoke_handler(conversation, owner, handler)
  apply_handler_result(conversation, result, err, {})
end

---@async
---@param conversation panto.Conversation
---@param action panto.InputAction
---@param input panto.Input
---@return panto.InputResult
function M.run_command(conversation, action, input)
  local agent = conversation.agent
  agent:start()
  local result, err = commands.run_command(conversation, action.command, action.arguments)
  async.shield(agent.session.sync_log, agent.session)
  return apply_handler_result(conversation, result, err, input)
end

---@param conversation panto.Conversation
---@param line string
---@return panto.InputResult
function M.reject_unknown_command(conversation, line)
  local error_message = commands.describe_unknown_command(conversation, line)
  conversation:emit_event { type = "command_error", message = error_message, code = "unknown_command" }
  conversation:emit_event { type = "input_returned", text = line }
  return { failed = true, message = error_message, code = "unknown_command" }
end

return M
