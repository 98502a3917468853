--- One turn: from a prompt to the final answer, over any number of requests.
local async = require "std.system.async"
local completion = require "std.agent.completion"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local masking = require "std.agent.masking"
local message = require "std.services.message"
local model_requests = require "std.agent.model_requests"
local open_calls = require "std.agent.open_calls"
local tables = require "std.util.tables"
local token_estimate = require "std.agent.token_estimate"
local toolset = require "std.agent.toolset"
local uv = require "luv"
local Fallback = lazy_require "std.agent.fallback"
local automatic_compaction = lazy_require "std.agent.automatic_compaction"
local request_hooks = lazy_require "std.agent.request_hooks"
local tool_calls = lazy_require "std.agent.tool_calls"
local tracker = lazy_require "std.agent.editing.tracker"
local turn_end = lazy_require "std.agent.turn_end"

local M = {}

---@class panto.Turn
---@field schema? table The JSON Schema of the answer.
---@field fields table<string, any> Added to the `result` or `error` event.
---@field offered_tools? panto.ToolDeclaration[] Those of the last request, if it passed through `request` hooks.
---@field fallback? panto.Fallback
---@field compaction_count integer Counts consecutive compactions.
---@field continuation_count integer How often hooks have continued the turn.
---@field invalid_answer_count integer

--- Records what the file tools need in order to detect an external change: when the conversation started, and the
--- version of each attached file. Returns `blocks` without those versions.
---@param session panto.Session
---@param blocks panto.Block[]
---@return panto.Block[]
local function record_file_baseline(session, blocks)
  if not session.header.title then
    local seconds, microseconds = uv.gettimeofday()
    session.header.started_ms = seconds * 1000 + microseconds // 1000 + 1
  end
  return tables.map(blocks, function(block)
    if not block.file then
      return block
    end
    tracker.mark_attached(session, block.file.path, block.file.version)
    local copy = tables.merge(block)
    copy.file = nil
    return copy
  end)
end

--- Lets `input` hooks rewrite `prompt`, and records it. Returns false if a hook has handled it instead.
---@async
---@param agent panto.Agent
---@param prompt string|panto.Block[]
---@param schema? table The JSON Schema of the answer, which is appended to the prompt.
---@return boolean
local function accept_prompt(agent, prompt, schema)
  local user_message = { role = "user", content = message.to_blocks(prompt) }
  local event = { type = "input", text = message.text(user_message) }
  local is_handled = false
  agent:run_hooks(event, function(ok, response)
    if not ok then
      error(response .. "; the prompt was not sent", 0)
    elseif type(response) ~= "table" then
      return false
    elseif type(response.text) == "string" then
      event.text = response.text
      user_message.content = tables.extend(message.to_blocks(response.text), message.select(user_message, "image"))
    end
    is_handled = response.handled
    return is_handled
  end)
  if is_handled then
    return false
  end
  user_message.content = masking.redact_prompt_blocks(agent, user_message.content)
  user_message.content = record_file_baseline(agent.session, user_message.content)
  local prompt_text = message.text(user_message)
  if schema then
    table.insert(user_message.content, turn_end.create_schema_block(schema))
  end
  agent.session:add_message(user_message)
  agent:emit { type = "user_message", text = prompt_text }
  return true
end

--- Records the system prompt and the tool list whenever they differ from what the session last had.
---@param session panto.Session
---@param system string[]
---@param tools panto.Toolset
local function record_system_and_tools(session, system, tools)
  local view = session.view
  if not view.system or table.concat(view.system, "\0") ~= table.concat(system, "\0") then
    session:add_entry { type = "system", blocks = json.array(system), tools = tools.digest }
  elseif view.tools ~= tools.digest then
    session:add_entry { type = "system", tools = tools.digest }
  end
end

--- Appends the notices that `before_request` hooks return to the conversation.
---@async
---@param agent panto.Agent
local function append_notices(agent)
  agent:run_hooks({ type = "before_request" }, function(ok, response)
    if not ok then
      agent:warn(response)
    elseif type(response) == "table" and type(response.notice) == "string" then
      local content = masking.redact_prompt_blocks(agent, message.to_blocks(response.notice))
      agent.session:add_message { role = "user", content = content, notice = true }
    end
  end)
end

---@async
---@param agent panto.Agent
---@param tools panto.Toolset
---@param turn panto.Turn
---@return panto.Message? reply
---@return panto.ProviderFailure? failure
local function request_reply(agent, tools, turn)
  append_notices(agent)
  local view = agent.session.view
  local request = { system = view.system, messages = view.messages, tools = tools.declarations }
  turn.offered_tools = nil
  if agent.host.hooks("request")[1] then
    request.model = request_hooks.run_request_hooks(agent, request)
    turn.offered_tools = request.tools
  end
  request.stale_before = view.stale_before
  request.cache = agent.encoding_cache
  request.input_tokens = token_estimate.estimate_context(view, tools.tokens)
  if request.messages ~= view.messages then
    request.input_tokens = math.max(request.input_tokens, token_estimate.estimate_request(request)) -- hooks may have added input
  end
  request.api = turn.fallback and turn.fallback:get_api_settings()

  request.cache.last_request = nil
  local record = { request = request, message_count = #request.messages, sent_at = os.time() }
  local partial = {}
  local finished, reply, failure = pcall(model_requests.send_request, agent, request, true, partial)
  if finished and reply then
    agent.session:add_message(reply)
    if reply.usage and reply.usage.cache_read + reply.usage.cache_write > 0 then
      request.cache.last_request = record
    end
  elseif partial.message then
    agent.session:add_message(partial.message)
  end
  if not finished then
    error(reply, 0)
  end
  return reply, failure
end

--- Returns the next reply, compacting first if the context is over the threshold or the provider reports an overflow.
--- Returns nil if the agent has changed to a fallback model.
---@async
---@param agent panto.Agent
---@param tools panto.Toolset
---@param turn panto.Turn
---@return panto.Message?
local function fetch_next_reply(agent, tools, turn)
  local previous_count = turn.compaction_count
  local threshold = token_estimate.get_compaction_threshold(agent.model, agent.host.config.compaction)
  if threshold and agent:context_tokens() > threshold then
    automatic_compaction.compact_or_raise(agent, turn, "limit")
  end
  while true do
    local reply, failure = request_reply(agent, tools, turn)
    if reply then
      if turn.compaction_count == previous_count then
        turn.compaction_count = 0
      end
      return reply
    end
    ---@cast failure panto.ProviderFailure
    if failure.is_unavailable and turn.fallback and turn.fallback:switch_model(failure) then
      return nil
    elseif not failure.overflow then
      error(failure.message, 0)
    elseif not automatic_compaction.compact_or_raise(agent, turn, "overflow") then
      error(failure.message .. " (there is no older history to compact: shorten the prompt, or use a larger model)", 0)
    end
  end
end

--- Returns the tools that the model may call, by name, which omits those that a `request` hook removed.
---@param tools panto.Toolset
---@param turn panto.Turn
---@return table<string, panto.Tool>
local function select_offered_tools(tools, turn)
  if not turn.offered_tools then
    return tools.by_name
  end
  local offered = {}
  for _, declaration in ipairs(turn.offered_tools) do
    offered[declaration.name] = tools.by_name[declaration.name]
  end
  return offered
end

--- Records the prompts that steer the turn, and returns whether there were any that no hook handled.
---@async
---@param agent panto.Agent
---@return boolean
local function accept_steering_prompts(agent)
  local is_steered = false
  while agent.queue[1] do
    local steering_prompt = table.remove(agent.queue, 1)
    if accept_prompt(agent, steering_prompt) then
      is_steered = true
    end
  end
  return is_steered
end

--- Returns whether the schema or a `before_turn_end` hook has continued the turn after the complete `reply`.
---@async
---@param agent panto.Agent
---@param turn panto.Turn
---@param reply panto.Message
---@return boolean
local function continue_turn(agent, turn, reply)
  if not (turn.schema or agent.host.hooks("before_turn_end")[1]) then
    return false
  end
  local prompt = turn_end.find_continuation(agent, turn, reply)
  local is_continued = prompt ~= nil and accept_prompt(agent, prompt)
  return accept_steering_prompts(agent) or is_continued
end

---@param schema? table
---@return panto.Turn
function M.new_state(schema)
  return { schema = schema, fields = {}, compaction_count = 0, continuation_count = 0, invalid_answer_count = 0 }
end

--- Returns the final reply, or nil if a hook handled the prompt. Raises the error that ends the turn early.
---@async
---@param agent panto.Agent
---@param prompt string|panto.Block[]
---@param turn panto.Turn
---@return panto.Message?
function M.run_turn(agent, prompt, turn)
  open_calls.close_open_calls(agent.session)
  agent:emit { type = "turn_start" }
  if not accept_prompt(agent, prompt, turn.schema) then
    return nil
  end
  local system = tables.copy_list(agent:build_system_prompt())
  local completion_state = completion.new_state()
  local fallback_refs = agent.host.config.defaults.fallback_models
  local fallback <close> = fallback_refs and Fallback.new(agent, fallback_refs)
  turn.fallback = fallback
  -- A cancellation during a `usage` hook ends the turn after a reply is saved and before its calls start.
  local _ <close> = async.defer(function()
    open_calls.close_open_calls(agent.session)
  end)
  while true do
    local tools, reply
    repeat -- the tools depend on the model
      tools = toolset.get_toolset(agent:tools())
      agent.session:record_settings(agent)
      record_system_and_tools(agent.session, system, tools)
      reply = fetch_next_reply(agent, tools, turn)
    until reply
    ---@cast reply -nil
    if reply.usage then
      agent:emit(tables.merge(reply.usage, { type = "usage", cost = reply.cost }))
    end

    local call_blocks = message.select(reply, "tool_call")
    if call_blocks[1] then
      tool_calls.run_tool_calls(agent, call_blocks, select_offered_tools(tools, turn))
    end
    if accept_steering_prompts(agent) or call_blocks[1] then
      completion_state = completion.new_state()
    elseif completion.check_reply(completion_state, agent.session, reply) then
      if not continue_turn(agent, turn, reply) then
        return reply
      end
      completion_state = completion.new_state()
    end
  end
end

return M
