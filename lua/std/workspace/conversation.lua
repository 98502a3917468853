--- One open session as the user drives it. The TUI, headless runs and ACP submit input to a Conversation and display
--- its events. It runs one input at a time and queues the rest.
local InputQueue = require "std.workspace.input_queue"
local Listeners = require "std.agent.listeners"
local async = require "std.system.async"
local input_runner = require "std.workspace.input_runner"
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local permission_flags = require "std.services.permissions.flags"
local scheduler = require "std.system.async.scheduler"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local builtin_commands = lazy_require "std.workspace.commands.builtin"
local command_input = lazy_require "std.workspace.command_input"
local session_commands = lazy_require "std.workspace.commands.sessions"
local session_settings = lazy_require "std.workspace.session_settings"

---@class panto.ConversationOptions
---@field is_terminal? boolean Enables `!command`, `@path`, the command aliases and the pickers.
---@field attaches_readable_files? boolean Enables `@path` for the paths that the agent may read.
---@field context_fields? table Copied into the `ctx` of commands and key handlers.
---@field reload_workspace? async fun(): true?, any Replaces `workspace:reload()`, such as to ask for trust.
---@field follows_default_model? boolean A reload switches to the configured default model unless one was chosen.
---@field saves_empty_sessions? boolean /new saves its session immediately, so that a later run can continue it.
---@field run_options? panto.TurnOptions Apply to every turn.
---@field omits_builtin_commands? boolean For a run that is known to call no command.

--- Listeners receive the agent's events and these:
--- `queue_changed`, `idle`, `input_started { kind, name }`, `input_returned { text }`,
--- `input_finished { kind, cancelled, failed, result, message, code, prompt_count }`,
--- `command_output { text, title, rows, is_notice }`, `command_error { message, code }`,
--- `shell_started { command }`, `shell_output { text }` and `shell_finished { command, output, outcome }`.
---@class panto.Conversation
---@field options panto.ConversationOptions
---@field workspace panto.Workspace Set by `open`.
---@field agent panto.Agent Nil until `open` succeeds.
---@field permission_flags panto.PermissionFlags The permission mode. Set by `open`.
---@field reasoning? string The level that the user last chose, which also applies after a change of model.
---@field private chosen_model? string The reference of the model, unless it is the configured default.
---@field private queue panto.InputQueue
---@field private sent_inputs panto.Input[] What extensions sent after the turn of the current input ended.
---@field private listeners panto.Listeners
---@field private current_task? panto.Task Runs the input that was last taken from the queue.
---@field private concurrent_tasks table<panto.Task, true> Key handlers and `anytime` commands.
---@field private task_context table
---@field private state "created"|"started"|"closed"
---@field private is_in_turn boolean
local Conversation = {}
Conversation.__index = Conversation

---@param options? panto.ConversationOptions
---@return panto.Conversation
function Conversation.new(options)
  local self = setmetatable({
    options = options or {},
    queue = InputQueue.new(),
    listeners = Listeners.new(),
    concurrent_tasks = {},
    sent_inputs = {},
    state = "created",
    is_in_turn = false,
  }, Conversation)
  self.task_context = tables.merge(scheduler.get_context(), { conversation = self })
  return self
end

--- Calls `listener` with every event, and returns a function that unsubscribes it. A listener must not wait.
---@param listener fun(event: panto.Event)
---@return fun() unsubscribe
function Conversation:subscribe(listener)
  return self.listeners:add_listener(listener)
end

---@param event panto.Event
function Conversation:emit_event(event)
  self.listeners:deliver_event(event)
end

--- Creates the agent. If `agent_options.session` has entries, its model and read-only mode are restored first.
---@async
---@param workspace panto.Workspace
---@param agent_options panto.InternalAgentOptions
---@return true? ok
---@return string? err
function Conversation:open(workspace, agent_options)
  if not self.workspace then
    self.workspace = workspace
    self.permission_flags = agent_options.permission_flags or workspace.permission_flags
    self.task_context.extension_host = workspace.extensions
    if not self.options.omits_builtin_commands then
      builtin_commands.register_commands(workspace)
    end
  end
  local session = agent_options.session
  if type(session) == "table" and session.entries[1] then
    session_settings.restore_read_only(session, self.permission_flags, workspace.ui)
    local restored_options, restore_error = session_commands.restore_model(self, session, agent_options)
    if not restored_options then
      return nil, restore_error
    end
    agent_options = restored_options
  end
  local agent, err = workspace:create_main_agent(agent_options)
  if not agent then
    return nil, err
  end
  self.agent = agent
  self.queue.steering_prompts = agent.queue
  self.chosen_model = agent_options.model
  self.reasoning = agent_options.reasoning
  function agent.on_idle()
    self:run_next_input()
  end
  function agent.on_model_set(model)
    self.chosen_model = model.ref
    self.reasoning = agent.reasoning
  end
  function agent.on_send(prompt)
    local input = { blocks = message.to_blocks(prompt) }
    if self.current_task and not agent:busy() then
      table.insert(self.sent_inputs, input)
    else
      self:submit(input, { mode = "queue" })
    end
  end
  agent:listen(function(event)
    if event.type == "turn_start" or event.type == "turn_end" then
      self.is_in_turn = event.type == "turn_start"
    end
    self:emit_event(event)
  end)
  return true
end

--- Starts running queued input. `session_start` is emitted first, or with `defers_session_start` by the first input.
---@param options? { defers_session_start: boolean? }
function Conversation:start(options)
  if self.state ~= "created" then
    return
  end
  self.state = "started"
  if not (options and options.defers_session_start) then
    self.queue:prepend_inputs { { is_startup = true } }
  end
  self:run_next_input()
end

--- The task inherits nothing from its caller, which may be a hook or a tool call of the agent.
---@private
---@param body async fun(...): ...
---@param ... any
---@return panto.Task
function Conversation:create_task(body, ...)
  local task = async.spawn(body, ...)
  task.context = self.task_context
  return task
end

---@private
---@param task panto.Task A task that has ended.
---@param kind panto.InputKind
function Conversation:finish_input(task, kind)
  local ok, result = task:join()
  local event = { type = "input_finished", kind = kind, cancelled = task.cancelled, failed = not ok }
  if ok then
    event = tables.merge(event, result)
  elseif not async.is_cancelled(result) then
    event.message = secrets.redact(tostring(result))
    self:emit_event { type = "command_error", message = event.message }
  end
  if kind == "prompt" and event.failed and not task.cancelled then
    self:return_queued_input()
  end
  -- An `error` hook may retry a failed turn, but nothing may restart one that the user cancelled.
  if not task.cancelled then
    for _, input in ipairs(self.sent_inputs) do
      self.queue:append_input(input)
    end
  end
  self.sent_inputs = {}
  if self.state ~= "closed" then
    self:emit_event(event)
  end
end

--- Starts the next input, or emits `idle` if there is none. Does nothing while the conversation is busy.
---@private
function Conversation:run_next_input()
  if self.state ~= "started" or self:is_busy() then
    return
  end
  local input = self.queue:remove_first()
  if not input then
    self:emit_event { type = "idle" }
    return
  end
  local action = input_runner.classify_input(self, input)
  local task = self:create_task(input_runner.run_action, self, action, input):mark_observed()
  self.current_task = task
  self:emit_event { type = "queue_changed" }
  self:emit_event { type = "input_started", kind = action.kind, name = action.name }
  task:add_done_callback(function()
    self:finish_input(task, action.kind)
    self.current_task = nil
    self:run_next_input()
  end)
end

--- Runs `body` concurrently with the current input. `cancel` stops it.
---@param body async fun(...)
---@param ... any
function Conversation:spawn_task(body, ...)
  local task = self:create_task(body, ...)
  self.concurrent_tasks[task] = true
  task:add_done_callback(function()
    self.concurrent_tasks[task] = nil
    self:emit_event { type = "queue_changed" }
    self:run_next_input()
  end)
end

--- Runs a key binding's `handler` concurrently with the current input.
---@param handler async fun(ctx: panto.CommandContext): any, any
---@param owner? string The entry that registered `handler`.
function Conversation:run_handler(handler, owner)
  self:spawn_task(command_input.run_key_handler, self, handler, owner)
end

--- Submits a prompt, a `/command` or a `!command`. A prompt steers the running turn unless `mode` is "queue".
---@param input string|panto.Input
---@param options? { mode: "steer"|"queue"|nil }
function Conversation:submit(input, options)
  if type(input) == "string" then
    input = { text = input, written_text = input }
  end
  local action = self:is_busy() and input_runner.classify_input(self, input) or {}
  local is_cancelling = self.current_task ~= nil and self.current_task.cancelled
  local can_steer = self.is_in_turn and not is_cancelling and not (options and options.mode == "queue")
  if action.command and action.command.anytime then
    self:spawn_task(input_runner.run_action, self, action, input)
  elseif action.kind == "prompt" and can_steer then
    self.agent:steer(input_runner.build_prompt(self, input))
  else
    self.queue:append_input(input)
    self:run_next_input()
  end
  self:emit_event { type = "queue_changed" }
end

--- Submits `input` and waits until the conversation is idle. Cancelling the caller cancels the conversation.
---@async
---@param input string|panto.Input
function Conversation:run_until_idle(input)
  self:wait_until_idle()
  self:submit(input)
  local finished, err = pcall(self.wait_until_idle, self)
  if not finished then
    self:cancel()
    async.shield(self.wait_until_idle, self)
    error(err, 0)
  end
end

--- Inserts `inputs` at the front of the queue.
---@param inputs panto.Input[]
function Conversation:prepend_inputs(inputs)
  self.queue:prepend_inputs(inputs)
  self:emit_event { type = "queue_changed" }
end

---@return string[] texts The queued input, in the order that it will run.
---@return integer steering_count How many of the first `texts` the running turn will consume.
function Conversation:list_queued()
  return self.queue:list_texts(), #self.queue.steering_prompts
end

--- Removes the last queued input and returns its text, or nil if the queue is empty.
---@return string? text
function Conversation:dequeue_last()
  local input_text = self.queue:remove_last()
  if input_text then
    self:emit_event { type = "queue_changed" }
  end
  return input_text
end

--- Empties the queue, emitting `input_returned` for each input from the last to the first.
function Conversation:return_queued_input()
  for input_text in self.dequeue_last, self do
    self:emit_event { type = "input_returned", text = input_text }
  end
end

--- Returns whether an input is running, or an extension is running the agent itself.
---@return boolean
function Conversation:is_busy()
  return self.current_task ~= nil or (self.agent ~= nil and self.agent:busy())
end

---@async
function Conversation:wait_until_idle()
  while self:is_busy() do
    async.wait(function(wake)
      return self:subscribe(function(event)
        if event.type == "idle" then
          wake()
        end
      end)
    end)
  end
end

--- Cancels everything that is running, and returns the queued input to the front end.
function Conversation:cancel()
  for task in pairs(self.concurrent_tasks) do
    task:cancel()
  end
  if self:is_busy() then
    self:return_queued_input()
    self.agent:cancel()
  end
  if self.current_task then
    self.current_task:cancel()
  end
end

--- Cancels everything permanently, and waits until it has ended.
---@async
function Conversation:close()
  self.state = "closed"
  self:cancel()
  local tasks = tables.merge(self.concurrent_tasks)
  if self.current_task then
    tasks[self.current_task] = true
  end
  for task in pairs(tasks) do
    task:join()
  end
end

--- Switches the agent to the model `ref`, or with nil to the configured default, from its next request.
---@param ref? string
---@param reasoning? string
---@return panto.Model? model
---@return string? err
function Conversation:apply_model(ref, reasoning)
  local model, err = self.agent:resolve_model(ref, reasoning)
  if not model then
    return nil, err
  end
  self.chosen_model = ref and model.ref
  self.reasoning = reasoning
  self.agent.reasoning = reasoning
  self.agent:replace_model(model)
  return model
end

--- Switches to the model `ref`, and records that in the session.
---@param ref string
---@return panto.Model? model
---@return string? err
function Conversation:select_model(ref)
  local model, err = self:apply_model(ref, self.reasoning)
  if model then
    self.agent.session:record_settings(self.agent)
  end
  return model, err
end

--- Sets the reasoning level, and records that in the session.
---@param level string
---@return panto.Model? model
---@return string? err
function Conversation:select_reasoning(level)
  local model, err = self:apply_model(self.agent.model.ref, level)
  if model then
    self.agent.session:record_settings(self.agent)
  end
  return model, err
end

--- Turns read-only mode on or off from the next tool call, and records that in the session.
---@param is_read_only boolean
function Conversation:set_read_only(is_read_only)
  if self.agent then
    return self.agent:set_read_only(is_read_only)
  end
  self.permission_flags.read_only = is_read_only
  self.workspace.ui.status("permissions", permission_flags.get_mode(self.workspace.config, self.permission_flags))
end

---@param mode "default"|"read-only"|"allow-all"
function Conversation:set_permission_mode(mode)
  self.permission_flags.allow_all = mode == "allow-all"
  self:set_read_only(mode == "read-only")
end

--- Reloads the workspace, and then the model's settings.
---@async
---@return true? ok
---@return any err
function Conversation:reload()
  local ok, err
  if self.options.reload_workspace then
    ok, err = self.options.reload_workspace()
  else
    ok, err = self.workspace:reload()
  end
  if ok and self.agent then
    self:refresh_model()
  end
  return ok, err
end

--- Resolves the agent's model again, after the workspace's settings have changed.
function Conversation:refresh_model()
  local current_ref = self.agent.model.ref
  local ref = current_ref ---@type string?
  if self.options.follows_default_model then
    ref = self.chosen_model
  end
  local model, select_error = self:apply_model(ref, self.reasoning)
  if not model then
    self.workspace.ui.notify(("%s keeps its previous settings: %s"):format(current_ref, select_error), "warning")
  end
end

return Conversation
