--- Classifies and runs one input of a Conversation: a prompt, a `/command` or a `!command`.
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local tables = require "std.util.tables"
local attachments = lazy_require "std.workspace.attachments"
local command_input = lazy_require "std.workspace.command_input"
local commands = lazy_require "std.workspace.commands"
local shell_command = lazy_require "std.workspace.shell_command"

local M = {}

---@class panto.Input
---@field text? string The full text. Input without it is always a prompt.
---@field written_text? string The part of `text` that may call a command or mention files; all of it by default.
---@field blocks? panto.Block[] Sent to the model instead of `text`.
---@field is_startup? boolean Only emits `session_start`.

---@alias panto.InputKind "startup"|"prompt"|"command"|"unknown_command"|"shell"

---@class panto.InputAction
---@field kind panto.InputKind
---@field name? string The command's name.
---@field command? panto.Command
---@field arguments? string

--- The fields that an action adds to the `input_finished` event.
---@class panto.InputResult
---@field failed? boolean
---@field result? panto.Result
---@field message? string
---@field code? string
---@field prompt_count? integer How many prompts the command queued.

---@param conversation panto.Conversation
---@param input panto.Input
---@return panto.InputAction
function M.classify_input(conversation, input)
  if input.is_startup then
    return { kind = "startup" }
  elseif not input.text then
    return { kind = "prompt" }
  end
  local prefix = (input.written_text or input.text):sub(1, 1)
  if prefix == "/" then
    return commands.classify_line(conversation, input.text)
  elseif prefix == "!" and conversation.options.is_terminal then
    return { kind = "shell" }
  end
  return { kind = "prompt" }
end

--- Returns the blocks to send for `input`, including the files that it mentions.
---@param conversation panto.Conversation
---@param input panto.Input
---@return panto.Block[]
function M.build_prompt(conversation, input)
  local blocks = tables.copy_list(input.blocks or message.to_blocks(input.text))
  local written_text = input.written_text or input.text or ""
  local options = conversation.options
  if (options.is_terminal or options.attaches_readable_files) and written_text:find("@", 1, true) then
    local attached_blocks, warnings = attachments.attach_mentions(written_text, conversation.agent.cwd, function(path)
      -- A script may have built its argument from text that the user did not write.
      if options.is_terminal or conversation.agent:create_context().permissions:allows("fs:read:" .. path) then
        return true
      end
      return nil, path .. ": the permissions do not allow reading it; pipe it in instead"
    end)
    for _, warning in ipairs(warnings) do
      conversation.agent:warn(warning)
    end
    tables.extend(blocks, attached_blocks)
  end
  return blocks
end

---@async
---@param conversation panto.Conversation
---@param action panto.InputAction
---@param input panto.Input
---@return panto.InputResult?
function M.run_action(conversation, action, input)
  if action.kind == "prompt" then
    local result, err, code =
      conversation.agent:run(M.build_prompt(conversation, input), conversation.options.run_options)
    return { failed = not result, result = result, message = err, code = code }
  elseif action.kind == "command" then
    return command_input.run_command(conversation, action, input)
  elseif action.kind == "unknown_command" then
    return command_input.reject_unknown_command(conversation, input.text)
  elseif action.kind == "shell" then
    shell_command.run_shell_line(conversation, input.text)
  else
    conversation.agent:start()
  end
end

return M
