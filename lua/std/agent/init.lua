--- An agent: a model, a session and tools, with one stream of events that every front end displays.
local Listeners = require "std.agent.listeners"
local async = require "std.system.async"
local budget = require "std.agent.budget"
local hooks = require "std.agent.hooks"
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local open_calls = require "std.agent.open_calls"
local permission_flags = require "std.services.permissions.flags"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_estimate = require "std.agent.token_estimate"
local toolset = require "std.agent.toolset"
local turn = require "std.agent.turn"
local argument_checks = lazy_require "std.util.argument_checks"
local compaction = lazy_require "std.agent.compaction"
local event_stream = lazy_require "std.agent.event_stream"
local model_selection = lazy_require "std.agent.model_selection"
local nested_calls = lazy_require "std.agent.nested_calls"
local permissions = lazy_require "std.services.permissions"
local prompt_cache = lazy_require "std.agent.prompt_cache"

local M = {}

---@class panto.Event
---@field type string
---@field [string] any

--- The services that the workspace provides to every agent. A reload updates it in place.
---@class panto.AgentHost
---@field config panto.Config
---@field prompt fun(): string[] The layered prompt files.
---@field tools fun(): panto.Tool[] The same list for as long as it is unchanged.
---@field hooks fun(event_type: string): panto.Hook[]
---@field protocol fun(name: string): table?
---@field ui panto.Ui
---@field extensions panto.ExtensionHost
---@field permissions panto.PermissionStore
---@field cache table Emptied by each load.
---@field main_account? panto.Account Every request of the process is charged to it.

--- The `ctx` argument of hooks, tools and commands.
---@class panto.Context
---@field agent panto.Agent
---@field session panto.Session
---@field cwd string
---@field ui panto.Ui
---@field permissions panto.Permissions
---@field send fun(prompt: string|panto.Block[], options: panto.SendOptions?) Calls `agent:send`.
---@field call_tool async fun(name: string, input: table?): panto.ToolResult Runs a tool as if the model had called it.

---@class panto.SendOptions
---@field mode? "steer"|"queue" "steer", the default, adds the prompt to a running turn; "queue" waits until it ends.

---@class panto.TurnOptions
---@field schema? table A JSON Schema. The model is asked for a matching answer, which becomes `result.value`.

---@class panto.Result
---@field text string
---@field usage panto.Usage Includes that of child agents and compaction.
---@field cost? number
---@field session? string The id of the session, if it is saved.
---@field stop? panto.Stop
---@field value? any The decoded answer, if the turn had a `schema`.

---@class panto.AgentSettings
---@field host panto.AgentHost
---@field model panto.Model May be replaced at any time; it applies from the next request.
---@field session panto.Session
---@field cwd string
---@field system? string[] Replaces the prompt files and the text that hooks add.
---@field own_tools? panto.Tool[] Replaces the registered tools.
---@field parent? panto.Agent The agent whose tool or hook created this one, and whose limits it shares.
---@field label? string The name of a child agent in a permission dialog.
---@field read_only? boolean
---@field permission_flags panto.PermissionFlags A child shares the table of its parent.
---@field max_requests? integer
---@field max_cost? number
---@field max_tokens? integer
---@field temperature? number
---@field permission_overrides? panto.PermissionOverrides Includes those of its ancestors.

---@class panto.Agent: panto.AgentSettings, panto.Account
---@field queue (string|panto.Block[])[] Prompts that steer the running turn. Removing one dequeues it.
---@field is_watching_protected_paths? boolean
---@field on_idle? fun() Called when `run` or `compact` is about to return.
---@field on_send? fun(prompt: string|panto.Block[]) Set by a Conversation, which then starts the turns of `send`.
---@field private follow_ups (string|panto.Block[])[] The prompts of `send` that wait for the end of the turn.
---@field private run_depth integer How many calls of `run` are active; a hook of a finished turn may nest one.
---@field private report_turn? async fun() Emits the `result` or `error` of the turn whose `turn_end` hooks are running.
---@field reasoning? string The level that was last chosen, which also applies after a change of model.
---@field on_model_set? fun(model: panto.Model) Called by `set_model`, before `model_change` is emitted.
---@field maskers table<string, panto.Masker> Those of this agent and its descendants, if it is a root.
---@field encoding_cache table The provider's encoded messages.
---@field repetition? panto.RepetitionDetector Created by the first tool call of each turn.
---@field private pending_result? panto.Result Listeners receive it after the `result` hooks have run.
---@field private listeners panto.Listeners
---@field private task? panto.Task
---@field private started_session? panto.Session The last one that `session_start` was emitted for.
---@field private save_error? string
local Agent = {}
Agent.__index = Agent

--- Calls `listener` with every event, and returns a function that unsubscribes it. A listener must not wait. An error
--- in a listener is reported, and the turn continues.
---@param listener fun(event: panto.Event)
---@return fun() unsubscribe
function Agent:listen(listener)
  return self.listeners:add_listener(listener)
end

--- Sends `event` to the listeners but not to hooks. Never waits.
---@param event panto.Event
function Agent:notify_listeners(event)
  self.listeners:deliver_event(event)
end

--- Emits a `warning` event.
---@param warning string
function Agent:warn(warning)
  self:notify_listeners { type = "warning", message = secrets.redact(warning) }
end

--- Emits a `waiting` event, which tells the user what the agent is waiting for.
---@param what? string Nil ends the wait.
function Agent:set_wait_status(what)
  self:notify_listeners { type = "waiting", what = what }
end

local CONTEXT_METATABLE <const> = {
  __index = function(ctx, field)
    if field == "permissions" then -- created on first use
      ctx.permissions = permissions.create_for_agent(ctx.agent)
      return ctx.permissions
    elseif field == "call_tool" then
      return function(name, input)
        return nested_calls.call_tool(ctx, name, input)
      end
    elseif field == "send" then
      return function(prompt, options)
        return ctx.agent:send(prompt, options)
      end
    end
  end,
}

---@return panto.Context
function Agent:create_context()
  return setmetatable({ agent = self, session = self.session, cwd = self.cwd, ui = self.host.ui }, CONTEXT_METATABLE)
end

--- Calls the hooks for an event in order, passing each one's result to `handle_result`, until that returns true.
---@async
---@param event panto.Event
---@param handle_result fun(ok: boolean, response: any, hook: panto.Hook): boolean?
---@param hook_type? string
function Agent:run_hooks(event, handle_result, hook_type)
  for _, hook in ipairs(self.host.hooks(hook_type or event.type)) do
    local ok, response = hooks.call_hook(hook, event, self:create_context(), function(what)
      self:set_wait_status(what)
    end)
    if handle_result(ok, response, hook) then
      return
    end
  end
end

--- Runs the hooks that are registered for a type and ignores their return values.
---@async
---@param event panto.Event
---@param hook_type string
function Agent:notify_hooks(event, hook_type)
  if self.host.hooks(hook_type)[1] then
    self:run_hooks(event, function(ok, err)
      if not ok then
        self:warn(err)
      end
    end, hook_type)
  end
end

--- Sends `event` to the listeners and to the `"*"` hooks.
---@async
---@param event panto.Event
function Agent:publish(event)
  self:notify_listeners(event)
  self:notify_hooks(event, "*")
end

--- Publishes `event`, and sends it to the hooks for its type.
---@async
---@param event panto.Event
function Agent:emit(event)
  self:publish(event)
  self:notify_hooks(event, event.type)
end

--- Returns whether the agent is in read-only mode.
---@return boolean is_read_only
function Agent:is_read_only()
  if self.read_only or self.permission_flags.read_only then
    return true
  end
  return self.parent ~= nil and self.parent:is_read_only()
end

--- Switches the conversation's read-only mode from the next tool call. An agent created with `read_only` keeps it.
---@param is_read_only boolean
function Agent:set_read_only(is_read_only)
  self.permission_flags.read_only = is_read_only
  self.session:record_settings(self)
  self.host.ui.status("permissions", permission_flags.get_mode(self.host.config, self.permission_flags))
end

--- Switches to `model` from the next request, and emits `model_change` if it or its reasoning level differs.
---@async
---@param model panto.Model
function Agent:replace_model(model)
  model_selection.replace_model(self, model)
end

--- Returns the model `ref`, or with nil the configured default, unless this agent cannot use it.
---@param ref? string
---@param reasoning? string
---@return panto.Model? model
---@return string? err
function Agent:resolve_model(ref, reasoning)
  return model_selection.resolve_model(self, ref, reasoning)
end

--- Switches to the model `ref` from the next request, and records that in the session.
---@async
---@param ref string `provider:alias`, or an alias that only one provider has.
---@param options? { reasoning: string? } The default is the reasoning level that was last chosen.
---@return panto.Model? model
---@return string? err
function Agent:set_model(ref, options)
  return model_selection.set_model(self, ref, options)
end

--- Returns the tools that the agent offers to the model.
---@return panto.Tool[] tools
function Agent:tools()
  return toolset.select_tools(self.own_tools or self.host.tools(), self)
end

---@async
---@return string[]
function Agent:build_system_prompt()
  if self.system then
    return self.system
  end
  local blocks = tables.copy_list(self.host.prompt())
  self:run_hooks({ type = "system_prompt" }, function(ok, response)
    if not ok then
      self:warn(response)
    elseif type(response) == "string" and not text.is_blank(response) then
      table.insert(blocks, text.to_valid_utf8(response))
    end
  end)
  return blocks
end

--- Returns how many tokens of the model's context are in use.
---@return integer token_count
function Agent:context_tokens()
  return token_estimate.estimate_context(self.session.view, toolset.get_toolset(self:tools()).tokens)
end

--- Returns nil unless the provider has reported a prompt cache for the last request, and it has not expired.
---@return panto.CacheStatus? status
function Agent:get_cache_status()
  return prompt_cache.get_status(self)
end

--- Repeats the last request for a reply of one token, which restarts the lifetime of the provider's prompt cache. The
--- request is billed and counted. Returns nil if the cache cannot be refreshed, or the request fails.
---@async
---@return panto.Usage? usage
---@return number? cost
function Agent:refresh_cache()
  local reply = prompt_cache.refresh_cache(self)
  return reply and reply.usage, reply and reply.cost
end

---@async
---@private
function Agent:save_session()
  self.session:sync_log()
  local err = self.session.log and self.session.log.write_error
  if err and err ~= self.save_error then
    self:warn("the session is not being saved: " .. err)
  end
  self.save_error = err
end

--- Runs `body` as the agent's only task, which `cancel` stops. Returns the results of `pcall`
--- once the session is on disk; a cancellation of the caller is left for its next wait to raise.
---@async
---@private
---@param body async fun(): ...
---@return boolean ok
---@return any ...
function Agent:run_task(body)
  local _ <close> = hooks.pause_timeout()
  local task = hooks.spawn_with_context({ agent = self, clock = { paused = 0 } }, body)
  self.task = task
  pcall(hooks.supervise_task, task)
  async.shield(self.save_session, self)
  self.task = nil
  if task.traceback and os.getenv "PANTO_DEBUG" then
    self:warn(task.traceback)
  end
  return task:join()
end

--- Returns whether a turn or a compaction is running.
---@return boolean is_busy
function Agent:busy()
  return self.task ~= nil
end

--- Cancels the running turn or compaction. Finished messages and tool results stay in the session.
function Agent:cancel()
  if self.task then
    self.task:cancel()
  end
end

--- Queues a prompt that the running turn consumes before its next request.
---@param prompt string|panto.Block[]
function Agent:steer(prompt)
  table.insert(self.queue, prompt)
end

--- Sends a prompt without waiting for the answer. If no turn is running, the prompt starts one.
---@param prompt string|panto.Block[]
---@param options? panto.SendOptions
function Agent:send(prompt, options)
  options = options or {}
  argument_checks.check_type("send", "prompt", prompt, "string|table")
  argument_checks.check_fields("send", "options", options, { mode = "string?" })
  argument_checks.check_choice("send", "options.mode", options.mode, { "steer", "queue" })
  if self:busy() and options.mode ~= "queue" then
    self:steer(prompt)
  elseif self.on_send then
    self.on_send(prompt)
  else
    table.insert(self.follow_ups, prompt)
    self:start_follow_ups()
  end
end

--- Runs a turn for each prompt that no turn has consumed. A failed turn discards the remaining ones.
---@async
---@private
function Agent:run_follow_ups()
  while not self.on_send and not self:busy() and (self.queue[1] or self.follow_ups[1]) do
    local prompt = table.remove(self.queue, 1) or table.remove(self.follow_ups, 1)
    if not self:run_turn(prompt) then
      self.follow_ups = {}
      return
    end
  end
end

--- Runs the follow-ups in a new task, unless an active `run` will.
---@private
function Agent:start_follow_ups()
  if self.follow_ups[1] and self.run_depth == 0 then
    local run_guard = self:enter_run()
    local task = async.spawn(self.run_follow_ups, self)
    task.context = { extension_host = self.host.extensions }
    task:add_done_callback(function()
      local _ <close> = run_guard
    end)
  end
end

--- Counts an active `run` until the returned value is closed.
---@private
---@return table
function Agent:enter_run()
  self.run_depth = self.run_depth + 1
  return async.defer(function()
    self.run_depth = self.run_depth - 1
  end)
end

--- Emits `session_start`, once for each session. `run` calls this.
---@async
function Agent:start()
  local session = self.session
  if self.started_session ~= session then
    self.started_session = session
    function session.on_custom_entry(entry)
      self:notify_listeners { type = "session_entry", id = entry.id, kind = entry.kind, data = entry.data }
    end
    self:emit { type = "session_start", id = session.id, model = self.model.ref }
    for _, warning in ipairs(session.warnings) do
      self:warn(warning)
    end
  end
end

--- Sends the pending result, if any, to the listeners, with the cost of the requests that its hooks made.
---@private
function Agent:flush_result()
  local result = self.pending_result
  if result then
    self.pending_result = nil
    budget.move_unreported(self, result)
    self:notify_listeners(tables.merge(result, { type = "result" }))
  end
end

---@async
---@private
---@param reply? panto.Message
---@param fields table<string, any>
---@return panto.Result
function Agent:emit_result(reply, fields)
  local result = tables.merge(fields, {
    text = reply and message.text(reply) or "",
    stop = reply and reply.stop,
    session = self.session.log and self.session.id,
  })
  budget.move_unreported(self, result)
  self.pending_result = result
  local event = tables.merge(result, { type = "result" })
  self:notify_hooks(event, "*")
  self:notify_hooks(event, "result")
  self:flush_result()
  return result
end

---@async
---@private
---@param err any
---@param code? string
---@param fields? table<string, any>
---@return nil
---@return string error_message
---@return string? code
function Agent:emit_error(err, code, fields)
  local event = tables.merge(fields, { type = "error", message = secrets.redact(tostring(err)), code = code })
  event.value = nil
  if async.is_cancelled(err) then
    event.cancelled = true
  elseif type(err) == "table" then
    event.partial_text = err.partial_text
    if not code and type(err.code) == "string" then
      event.code = err.code
    end
  end
  budget.move_unreported(self, event)
  self:emit(event)
  return nil, event.message, event.code
end

--- Returns a value for a `<close>` variable that calls `on_idle`.
---@private
---@return table
function Agent:defer_idle_callback()
  return async.defer(function()
    if self.on_idle then
      self.on_idle()
    end
    if not self:busy() then
      self:start_follow_ups()
    end
  end)
end

--- Runs one turn and emits its events, after those of the previous turn, whose hooks may be the caller.
---@async
---@private
---@param prompt string|panto.Block[]
---@param schema? table
---@return panto.Result? result
---@return string? err
---@return string? code
function Agent:run_turn(prompt, schema)
  if self.report_turn then
    self.report_turn()
  end
  self:flush_result()
  self.repetition = nil
  local previous_limit_error = self.limit_error
  local state = turn.new_state(schema)
  local ok, reply_or_err = self:run_task(function()
    self:start()
    return turn.run_turn(self, prompt, state)
  end)
  local function find_limit_error()
    if self.limit_error ~= previous_limit_error and not async.is_cancelled(reply_or_err) then
      return self.limit_error
    end
  end
  local result, err, code
  ---@async
  local function report_turn()
    self.report_turn = nil
    if ok then
      result = async.shield(self.emit_result, self, reply_or_err, state.fields)
    else
      local limit_code = (find_limit_error() or {}).code
      result, err, code = async.shield(self.emit_error, self, reply_or_err, limit_code, state.fields)
    end
  end
  self.report_turn = report_turn
  async.shield(self.emit, self, { type = "turn_end" })
  if self.report_turn == report_turn then
    report_turn()
  end
  local limit_error = ok and find_limit_error()
  if limit_error then
    return async.shield(self.emit_error, self, limit_error.message, limit_error.code)
  end
  return result, err, code
end

--- Runs one turn and returns its result, once the turns that its hooks and tools sent have also ended. The turn fails if
--- a limit of this agent rejected any request meanwhile, including that of a hook. Raises if the agent is already running.
---@async
---@param prompt string|panto.Block[]
---@param options? panto.TurnOptions
---@return panto.Result? result
---@return string? err "cancelled" after `cancel`.
---@return string? code The cause, such as "max_requests", "max_cost", "repetition" or "schema".
function Agent:run(prompt, options)
  assert(type(prompt) == "string" or type(prompt) == "table", "a prompt is a string or a list of blocks")
  if options ~= nil then
    argument_checks.check_fields("agent:run", "options", options, { schema = "table?" })
  end
  assert(not self:busy(), "the agent is already running: steer it, or create another")
  local _idle <close> = self:defer_idle_callback()
  local _run <close> = self:enter_run()
  local result, err, code = self:run_turn(prompt, options and options.schema)
  if not result then
    self.follow_ups = {}
    return nil, err, code
  elseif self.run_depth == 1 then
    self:run_follow_ups()
  end
  return result
end

--- Runs one turn and returns an iterator of its events, as in `for event in agent:stream(prompt)`. Leaving the
--- loop cancels the turn.
---@param prompt string|panto.Block[]
---@return async fun(): panto.Event? iterator
---@return nil
---@return nil
---@return table
function Agent:stream(prompt)
  return event_stream.stream_turn(self, prompt)
end

--- Compacts the history now. Returns false if all of it is recent enough to keep. Raises if the agent is running.
---@async
---@param instructions? string What the summary should focus on.
---@return boolean? compacted
---@return string? err
function Agent:compact(instructions)
  assert(not self:busy(), "the agent is already running")
  local _ <close> = self:defer_idle_callback()
  local ok, compacted, err = self:run_task(function()
    open_calls.close_open_calls(self.session)
    return compaction.compact_history(self, "manual", instructions)
  end)
  if not ok then
    return nil, secrets.redact(tostring(compacted))
  end
  return compacted, err
end

--- Continues the session after the entry `id`, or with nil from its start. Raises if the agent is running.
---@async
---@param id? integer
function Agent:branch(id)
  assert(not self:busy(), "the agent is running")
  local previous_leaf = self.session.leaf
  self.session:move_leaf(id)
  self.encoding_cache.last_request = nil
  self:emit { type = "branch", from = previous_leaf, to = id }
end

--- Closes the current session and continues in `session`.
---@async
---@param session panto.Session
function Agent:switch_session(session)
  assert(not self:busy(), "the agent is running")
  self.session:close()
  self.session = session
  self.encoding_cache = {}
  self:start()
end

---@param settings panto.AgentSettings
---@return panto.Agent
function M.new(settings)
  local state = {
    listeners = Listeners.new(),
    queue = {},
    follow_ups = {},
    run_depth = 0,
    encoding_cache = {},
    maskers = {},
    spent = budget.new_totals(),
    unreported = budget.new_totals(),
  }
  return setmetatable(tables.merge(settings, state), Agent)
end

return M
