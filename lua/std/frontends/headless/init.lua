--- `panto -p`: submits one prompt or command to a Conversation, and prints its events until it is idle.
local Conversation = require "std.workspace.conversation"
local async = require "std.system.async"
local budget = require "std.agent.budget"
local exit_status = require "std.system.exit_status"
local lazy_require = require "std.util.lazy_require"
local output = require "std.frontends.headless.output"
local signals = require "std.system.signals"
local stdout = require "std.system.stdout"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"
local child_processes = lazy_require "std.system.child_processes"
local event_format = lazy_require "std.frontends.headless.event_format"
local json = lazy_require "std.json"

local M = {}

-- One request to stop often arrives as two signals: timeout(1) and npm forward what the process group also receives.
local DUPLICATE_SIGNAL_MS <const> = 500

---@class panto.HeadlessRun
---@field conversation panto.Conversation
---@field ui panto.Ui
---@field prints_json boolean
---@field shows_progress boolean
---@field task panto.Task
---@field status integer The exit status, unless the run is stopped.
---@field stop_status? integer Set by a signal or a failed write.
---@field stopped_at_ms? integer
---@field is_stdout_broken? boolean
---@field has_schema boolean
---@field value? any The last answer that satisfied the schema.
---@field buffered_result? panto.Event
---@field command_outputs string[] Those of the running command.
local Run = {}
Run.__index = Run

--- Cancels the run. A second signal exits immediately.
---@param status integer
function Run:request_stop(status)
  if not self.stop_status then
    self.stop_status = status
    self.stopped_at_ms = uv.now()
  elseif status ~= exit_status.FAILED and uv.now() - self.stopped_at_ms > DUPLICATE_SIGNAL_MS then
    child_processes.kill_all "sigkill"
    os.exit(status)
  end
  self.task:cancel()
end

---@param data string
function Run:write_stdout(data)
  if self.is_stdout_broken then
    return
  end
  local written, err = stdout.write_all(data)
  if not written then
    self.is_stdout_broken = true
    self.ui.notify(err --[[@as string]], "error")
    self:request_stop(exit_status.FAILED)
  end
end

---@param event panto.Event
function Run:write_event(event)
  if event.type == "result" then
    self.value = event.value
  end
  if self.prints_json then
    self:write_stdout(event_format.format_json_line(event))
  elseif event.type == "result" and not self.has_schema then
    self:write_stdout(output.format_answer(event.text))
  elseif event.partial_text then
    io.stderr:write(output.format_answer(text.inert(event.partial_text)))
  end
  if event.type == "warning" or (event.type == "error" and not self.is_stdout_broken) then
    self.ui.notify(event.cancelled and "interrupted" or event.message, event.type)
  elseif self.shows_progress or event.type == "retry" then
    io.stderr:write(event_format.format_progress(event, self.ui) or "")
  end
end

function Run:flush_result()
  local result = self.buffered_result
  if result then
    self.buffered_result = nil
    budget.move_unreported(self.conversation.agent, result)
    self:write_event(result)
  end
end

--- A JSON result is buffered until the next event or the end of the run, to include the cost of `shutdown` hooks.
---@param event panto.Event
function Run:print_event(event)
  self:flush_result()
  if self.prints_json and event.type == "result" then
    self.buffered_result = tables.merge(event)
  else
    self:write_event(event)
  end
end

--- The output of a command is the result of the run, unless the command sent a prompt or failed.
---@param event panto.Event An `input_finished` event.
function Run:print_command_output(event)
  local output_text = table.concat(self.command_outputs, "\n")
  self.command_outputs = {}
  if event.prompt_count == 0 then
    local session = self.conversation.agent.session
    local result = { type = "result", text = output_text, session = session.log and session.id }
    budget.move_unreported(self.conversation.agent, result)
    self:print_event(result)
  elseif output_text ~= "" then
    self.ui.notify(output_text)
  end
end

--- Handles the conversation's own events, none of which `--json` prints.
---@param event panto.Event
function Run:handle_conversation_event(event)
  if event.type == "command_output" then
    table.insert(self.command_outputs, event.text)
  elseif event.type == "command_error" then
    self:print_event { type = "error", message = event.message }
  elseif event.type == "input_finished" then
    self:print_command_output(event)
    if event.kind == "unknown_command" then
      self.status = exit_status.BAD_USAGE
    elseif event.failed then
      self.status = exit_status.FAILED
    end
  end
end

--- Prints the answer of a run with a schema. It is printed once, at the end, however many turns the run had.
---@return integer status
function Run:print_value()
  if self.value == nil then
    local message = "the run ended without an answer from the model, which --output-schema requires"
    self:print_event { type = "error", message = message, code = "invalid_output" }
    return exit_status.FAILED
  elseif not self.prints_json then
    self:write_stdout(output.format_answer(json.encode(self.value)))
  end
  return self.stop_status or exit_status.SUCCESS
end

---@async
---@param input panto.Input
---@return integer status
function Run:run_input(input)
  local conversation = self.conversation
  local agent = conversation.agent
  agent:listen(function(event)
    self:print_event(event)
  end)
  conversation:subscribe(function(event)
    self:handle_conversation_event(event)
  end)
  conversation:start { defers_session_start = true }
  self.task = async.spawn(conversation.run_until_idle, conversation, input)
  signals.handle_stop_signals(function(status)
    self:request_stop(status)
  end)
  self.task:join()
  conversation.workspace:run_shutdown_hooks()
  self:flush_result()
  if self.stop_status then
    return self.stop_status
  elseif self.status == exit_status.SUCCESS and agent.limit_error then
    -- The rejected request was made outside a turn, by code that ignored the error.
    self:print_event { type = "error", message = agent.limit_error.message, code = agent.limit_error.code }
    return exit_status.FAILED
  elseif self.status == exit_status.SUCCESS and self.has_schema then
    return self:print_value()
  end
  return self.status
end

---@async
---@param workspace panto.Workspace
---@param launch panto.Launch
---@param prints_json? boolean
---@return integer? status
---@return string? err Why the agent could not be created.
function M.run_headless(workspace, launch, prints_json)
  local conversation = Conversation.new {
    omits_builtin_commands = not launch.prompt:find "^/",
    saves_empty_sessions = true,
    attaches_readable_files = true,
    run_options = { schema = launch.output_schema },
  }
  local opened, err = conversation:open(workspace, launch.agent)
  if not opened then
    return nil, err
  end
  local run = setmetatable({
    conversation = conversation,
    ui = workspace.ui,
    prints_json = prints_json == true,
    has_schema = launch.output_schema ~= nil,
    shows_progress = uv.guess_handle(2) == "tty",
    status = exit_status.SUCCESS,
    command_outputs = {},
  }, Run)
  -- Piped text may call a command, but attaches no files.
  local written_text = text.is_blank(launch.argument_text) and launch.prompt:match "^/?" or launch.argument_text
  return run:run_input { text = launch.prompt, written_text = written_text }
end

return M
