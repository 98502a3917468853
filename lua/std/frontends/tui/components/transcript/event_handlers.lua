--- Displays the events of a conversation in its view.
local format = require "std.util.format"
local lazy_require = require "std.util.lazy_require"
local messages = require "std.services.message"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local transcript_messages = require "std.frontends.tui.components.transcript.messages"
local command_output = lazy_require "std.frontends.tui.components.transcript.command_output"
local retry_policy = lazy_require "std.services.providers.retry_policy"

local M = {}

local SESSION_REPLAY_COUNT <const> = 60
local BRANCH_REPLAY_COUNT <const> = 4
local WAITING_LABEL <const> = "Waiting for the model"

--- The state of one listener.
---@class panto.EventDisplay
---@field view panto.ConversationView
---@field transcript panto.Transcript
---@field activity panto.ActivityIndicator
---@field screen panto.Screen
---@field running_calls table<string, panto.TranscriptCall> By call id.
---@field shell_call? panto.TranscriptCall The running `!command`.
---@field session_id? string The session that the transcript last displayed.

--- Shows an extension's session entry with the view of its kind, if there is one.
---@param display panto.EventDisplay
---@param entry table A `custom` session entry, or its event.
local function append_custom_entry(display, entry)
  local view = display.view:get_conversation().workspace.registry:get_item("entry_view", entry.kind)
  if not view then
    return
  end
  local ok, content = pcall(view, entry.data)
  if not ok then
    display.transcript:append_notice(("the view of %s failed: %s"):format(entry.kind, content), "warning")
  elseif content then
    command_output.append_content(display.transcript, content)
  end
end

---@param display panto.EventDisplay
---@param session panto.Session
---@param max_count integer
local function replay_session(display, session, max_count)
  transcript_messages.replay_session(display.transcript, session, max_count, function(entry)
    append_custom_entry(display, entry)
  end)
end

--- By event type.
---@type table<string, fun(display: panto.EventDisplay, event: table)>
local HANDLERS <const> = {
  session_start = function(display)
    local conversation = display.view:get_conversation()
    local session = conversation.agent.session
    if display.session_id and session.header.forked_from == display.session_id then
      local template = "This is now the fork %s; %s is unchanged"
      display.transcript:append_notice(template:format(session.id, display.session_id))
    else
      local workspace = conversation.workspace
      local loaded = workspace:describe_content()
      transcript_messages.append_header(display.transcript, conversation.agent, workspace.prompt.files, loaded)
      replay_session(display, session, SESSION_REPLAY_COUNT)
    end
    display.session_id = session.id
  end,
  branch = function(display)
    local session = display.view:get_agent().session
    if session.view.messages[1] then
      display.transcript:append_notice "Moved in the tree; the conversation now ends like this"
    else
      display.transcript:append_notice "Went back to the start"
    end
    replay_session(display, session, BRANCH_REPLAY_COUNT)
  end,
  session_entry = append_custom_entry,
  turn_start = function(display)
    display.activity:set_label(WAITING_LABEL, true)
  end,
  user_message = function(display)
    local history = display.view:get_agent().session.view.messages
    display.transcript:finish_text()
    transcript_messages.append_user_message(display.transcript, history[#history])
    display.activity:set_label(WAITING_LABEL)
  end,
  text_delta = function(display, event)
    display.transcript:append_text("text", event.text)
    display.activity:set_label "Writing"
  end,
  thinking_delta = function(display, event)
    display.transcript:append_text("thinking", event.text)
    display.activity:set_label "Thinking"
  end,
  tool_call_delta = function(display, event)
    display.transcript:finish_text()
    local label = "Preparing " .. messages.to_wire_name(event.name or "a call")
    if event.size and event.size >= 1024 then
      label = ("%s (%s)"):format(label, text.format_byte_size(event.size))
    end
    display.activity:set_label(label)
  end,
  usage = function(display)
    display.transcript:finish_text()
  end,
  tool_call = function(display, event)
    local call = { name = event.name, input = event.input }
    display.running_calls[event.id] = call
    display.transcript:start_call(call)
    display.activity:set_label "Running tools"
  end,
  tool_progress = function(display, event)
    local call = display.running_calls[event.id]
    if call then
      display.transcript:append_progress(call, event.text)
    end
  end,
  tool_result = function(display, event)
    local call = display.running_calls[event.id] or { name = event.name, input = {} }
    display.running_calls[event.id] = nil
    call.output = event.output
    call.is_error = event.is_error
    call.details = event.details
    display.transcript:finish_call(call)
    if not next(display.running_calls) then
      display.activity:set_label(WAITING_LABEL)
    end
  end,
  waiting = function(display, event)
    display.activity:set_wait_status(event.what)
  end,
  warning = function(display, event)
    display.transcript:finish_text()
    display.transcript:append_notice(event.message, "warning")
  end,
  retry = function(display, event)
    display.transcript:finish_text()
    display.transcript:append_notice(secrets.redact(retry_policy.format_event(event)), "warning")
    display.activity:set_label(WAITING_LABEL)
    display.activity:start_retry_countdown(event.delay_ms)
  end,
  compaction = function(display, event)
    local template = "Compacted the conversation from %s to %s tokens"
    display.transcript:append_notice(
      template:format(format.format_tokens(event.before), format.format_tokens(event.after))
    )
  end,
  turn_end = function(display)
    display.transcript:finish_call_group()
    display.transcript:finish_text()
  end,
  result = function(display, event)
    display.activity:notify_completion(text.is_blank(event.text) and "The turn has ended" or event.text)
  end,
  error = function(display, event)
    if event.cancelled then
      display.transcript:append_notice("Interrupted", "warning")
    else
      display.transcript:append_notice(event.message, "error")
      display.activity:notify_completion(event.message)
    end
  end,

  queue_changed = function(display)
    display.screen:request_frame()
  end,
  input_started = function(display, event)
    display.activity:clear_activity()
    if event.kind == "startup" then
      display.activity:set_label "Starting"
    elseif event.kind == "command" then
      display.activity:set_label("Running /" .. event.name)
    elseif event.kind == "shell" then
      display.activity:set_label "Running your command"
    end
  end,
  input_finished = function(display, event)
    if event.kind == "command" and event.cancelled then
      display.transcript:append_notice("Interrupted", "warning")
    end
  end,
  input_returned = function(display, event)
    display.view.editor:prepend_paragraph(event.text)
  end,
  idle = function(display)
    display.activity:clear_activity()
  end,
  command_output = function(display, event)
    if event.rows then
      command_output.append_table(display.transcript, event.title, event.rows)
    elseif event.is_notice then
      display.transcript:append_notice(event.text)
    else
      command_output.append_content(display.transcript, event.text)
    end
  end,
  command_error = function(display, event)
    display.transcript:append_notice(event.message, "error")
  end,
  shell_started = function(display, event)
    display.shell_call = transcript_messages.create_shell_call(event.command)
    display.transcript:start_call(display.shell_call)
  end,
  shell_output = function(display, event)
    display.transcript:append_progress(display.shell_call, event.text)
  end,
  shell_finished = function(display, event)
    transcript_messages.set_shell_result(display.shell_call, event.output, event.outcome)
    display.transcript:finish_call(display.shell_call, true)
    display.shell_call = nil
  end,
}

--- Returns a listener for the events of the conversation of `view`.
---@param view panto.ConversationView
---@param screen panto.Screen
---@return fun(event: panto.Event)
function M.create_listener(view, screen)
  ---@type panto.EventDisplay
  local display =
    { view = view, transcript = view.transcript, activity = view.activity, screen = screen, running_calls = {} }
  return function(event)
    local handler = HANDLERS[event.type]
    if handler then
      handler(display, event)
    end
  end
end

return M
