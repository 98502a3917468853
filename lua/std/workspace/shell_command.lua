--- `!command`: runs the user's own command, unconfined. It is added to the session unless it is `!!command`.
local agent_masking = require "std.agent.masking"
local argument_checks = require "std.util.argument_checks"
local hooks = require "std.agent.hooks"
local masking = require "std.services.masking"
local open_calls = require "std.agent.open_calls"
local process = require "std.system.process"
local text = require "std.util.text"
local tool_results = require "std.agent.tool_results"

local M = {}

--- Longer output keeps this many bytes of its start and of its end.
local RETAINED_BYTES <const> = 16 << 10

--- Runs `command`, emitting its masked output as it arrives.
---@async
---@param conversation panto.Conversation
---@param command string
---@param masker panto.Masker
---@return string output
---@return string? outcome Why the command failed.
local function capture_output(conversation, command, masker)
  local head = ""
  local tail = ""
  local byte_count = 0
  ---@param masked_text string
  local function append_output(masked_text)
    if #head < 2 * RETAINED_BYTES then
      head = head .. masked_text
    end
    tail = text.tail(tail .. masked_text, RETAINED_BYTES)
    byte_count = byte_count + #masked_text
    conversation:emit_event { type = "shell_output", text = masked_text }
  end
  local stream = masker:create_stream()
  local script, cwd = process.prepare_shell_directory(command, conversation.agent.cwd)
  local finished, result, err = pcall(process.run, {
    process.which(os.getenv "SHELL" or "bash") or "sh",
    "-c",
    script,
    cwd = cwd,
    stderr = "stdout",
    on_output = function(chunk)
      append_output(stream:push(chunk))
      append_output(stream:flush())
    end,
  })
  append_output(stream:finish())

  local output = head
  if byte_count > 2 * RETAINED_BYTES then
    local omitted_size = text.format_byte_size(byte_count - 2 * RETAINED_BYTES)
    output = ("%s\n[%s cut here]\n%s"):format(text.head(head, RETAINED_BYTES), omitted_size, tail)
  end
  if not finished then
    return output, "interrupted"
  elseif not result then
    return output, err
  elseif result.code and result.code ~= 0 then
    return output, "exit status " .. result.code
  end
  return output
end

---@param session panto.Session
---@param command string
---@param output string
---@param outcome? string
local function record_command(session, command, output, outcome)
  local suffix = outcome and (" (%s)"):format(outcome) or ""
  local content = { { type = "text", text = ("I ran this command myself%s:\n$ %s"):format(suffix, command) } }
  if not text.is_blank(output) then
    table.insert(content, { type = "text", text = output })
  end
  open_calls.close_open_calls(session)
  session:add_message { role = "user", content = content, details = { command = command, outcome = outcome } }
end

--- Lets `user_shell` hooks replace `event.command`. Returns the output of a hook that ran the command itself, and
--- raises if one blocks it or fails.
---@async
---@param agent panto.Agent
---@param event panto.Event
---@return string? output
local function run_shell_hooks(agent, event)
  local output
  agent:run_hooks(event, function(ok, response, hook)
    if not ok then
      error("Blocked, because " .. response, 0)
    end
    response = response or {}
    local field_types = { command = "string?", output = "string?", block = "string|boolean?" }
    local err = argument_checks.find_fields_error("result", response, field_types)
    if err or response.block then
      error(hooks.describe_block(hook, err or response.block), 0)
    end
    event.command = response.command or event.command
    output = response.output
    return output ~= nil
  end)
  return output
end

---@async
---@param conversation panto.Conversation
---@param line string Starts with `!` or `!!`.
function M.run_shell_line(conversation, line)
  local agent = conversation.agent
  local prefix, command = line:match "^(!!?)%s*(.*)$"
  local is_recorded = prefix == "!"
  local event = { type = "user_shell", command = command, is_recorded = is_recorded }
  local output = run_shell_hooks(agent, event)
  command = event.command
  local masker
  if is_recorded then
    masker = agent_masking.prepare_masker(agent, { command = command })
  else
    masker = masking.create_minimal_masker(agent.cwd)
  end
  conversation:emit_event { type = "shell_started", command = command }
  local outcome
  if output then
    output = tool_results.truncate_output(output, 2 * RETAINED_BYTES)
  else
    output, outcome = capture_output(conversation, command, masker)
  end
  masker:scan_project(command)
  output = masker:redact(text.to_valid_utf8(output))
  conversation:emit_event { type = "shell_finished", command = command, output = output, outcome = outcome }
  if is_recorded then
    record_command(agent.session, masker:redact(command), output, outcome)
  end
end

return M
