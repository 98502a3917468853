--- The one session of a worker: adapts its Workspace and its Conversation to the protocol.
local Conversation = require "std.workspace.conversation"
local Workspace = require "std.workspace"
local async = require "std.system.async"
local config_options = require "std.frontends.acp.config_options"
local content_blocks = require "std.services.message.content_blocks"
local json = require "std.json"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local STOP_REASONS <const> = { length = "max_tokens", refusal = "refusal", max_requests = "max_turn_requests" }
local TRUST_COMMAND <const> = { name = "trust", description = "Trust this project's .panto directory as it was shown" }

---@class panto.AcpSession
---@field conversation panto.Conversation Has no agent while the only model is one that an untrusted project defines.
---@field workspace panto.Workspace
---@field launch panto.AcpLaunch
---@field updates panto.AcpUpdates
---@field opened_session panto.Session The one that the editor opened. A command such as /new switches to another.
---@field private is_trust_declined? boolean
---@field private sent_updates table<string, string> The last update of each kind that is sent only when it changes.
local Session = {}
Session.__index = Session

---@async
---@package
---@return true? ok
---@return string? err
function Session:open_conversation()
  local agent_options = tables.merge(self.launch.agent, { session = self.opened_session })
  local ok, err = self.conversation:open(self.workspace, agent_options)
  if ok then
    self.conversation:start { defers_session_start = true }
  end
  return ok, err
end

---@async
---@private
---@return true? ok
---@return any err
function Session:trust_project()
  local trusted, err = self.workspace:trust_project()
  if not trusted then
    return nil, err
  elseif not self.conversation.agent then
    return self:open_conversation()
  end
  self.conversation:refresh_model()
  return true
end

--- Asks only in a form. Some editors approve every permission request unseen, which would let a clone run its code.
---@async
---@private
---@return true? ok
---@return any err
function Session:prompt_for_trust()
  local request = self.workspace.trust_request
  if not request or self.is_trust_declined or not self.updates.features.forms then
    return true
  end
  local question = ("%s/.panto could run code or redirect your keys. Trust it?"):format(self.updates.cwd)
  local choices = { "Go on without it", "Trust this project" }
  local _, index = self.workspace.ui.select(question, choices, { body = { { text = request.description } } })
  if index ~= 2 then
    self.is_trust_declined = true
    return true
  end
  return self:trust_project()
end

--- Sends an update unless the last one of its kind was identical.
---@private
---@param kind string
---@param fields table
---@param is_known? boolean The editor already has `fields` from a response, so they are only recorded.
function Session:send_if_changed(kind, fields, is_known)
  local encoded = json.encode(fields)
  if self.sent_updates[kind] ~= encoded and not is_known then
    self.updates:send_update(kind, fields)
  end
  self.sent_updates[kind] = encoded
end

--- Returns the modes and the config options, for a response.
---@return { modes: table, configOptions: table[] }
function Session:describe_options()
  local options = config_options.list_options(self.conversation)
  self:send_if_changed("config_option_update", { configOptions = options }, true)
  return { modes = config_options.describe_modes(self.conversation), configOptions = options }
end

--- Sends the context usage and the title, if they have changed.
function Session:send_usage_and_title()
  local agent = self.conversation.agent
  local session = agent and agent.session or self.opened_session
  if agent and agent.model.context_window and session.view.messages[1] then
    local cost = session.cost and { amount = session.cost, currency = "USD" }
    local usage = { used = agent:context_tokens(), size = agent.model.context_window, cost = cost }
    self:send_if_changed("usage_update", usage)
  end
  if session.header.title then
    self:send_if_changed("session_info_update", { title = session.header.title })
  end
end

--- Sends everything that a turn, a command or a reload may have changed.
---@param is_opening? boolean The editor has just received the mode in a response.
function Session:send_state(is_opening)
  local commands = tables.map(self.workspace.registry:list_items "command", function(command)
    local input = type(command.arguments) == "string" and { hint = command.arguments } or nil
    return { name = command.name, description = tostring(command.description or ""), input = input }
  end)
  if self.workspace.trust_request then
    table.insert(commands, TRUST_COMMAND)
  end
  self:send_if_changed("available_commands_update", { availableCommands = json.array(commands) })
  local mode_id = config_options.describe_modes(self.conversation).currentModeId
  self:send_if_changed("current_mode_update", { currentModeId = mode_id }, is_opening)
  self:send_if_changed("config_option_update", { configOptions = config_options.list_options(self.conversation) })
  self:send_usage_and_title()
end

--- Runs `blocks`, and the prompts that its command sends, until one of them stops early.
---@async
---@private
---@param blocks panto.Block[]
---@return string? stop_reason
---@return string? err
function Session:run_input(blocks)
  local conversation = self.conversation
  local agent = conversation.agent
  agent.max_requests = self.launch.max_requests and agent.spent.requests + self.launch.max_requests
  local previous_limit_error = agent.limit_error
  local stop_reason = "end_turn" ---@type string?
  local error_message, first_prompt
  local unsubscribe = conversation:subscribe(function(event)
    if event.type == "input_started" and event.kind == "prompt" then
      first_prompt = first_prompt or { parent_id = agent.session.leaf }
    end
    if event.type ~= "input_finished" then
      return
    elseif event.kind == "command" and agent.limit_error ~= previous_limit_error then
      event = tables.merge(agent.limit_error, { failed = true })
    end
    local cause = event.code or (event.result and event.result.stop)
    if cause == "refusal" then
      agent.session:move_leaf(first_prompt.parent_id) -- the protocol promises that a refused prompt is not sent again
    end
    if event.failed or STOP_REASONS[cause] then
      stop_reason = STOP_REASONS[cause]
      error_message = event.message
      conversation:return_queued_input()
    end
  end)
  local _ <close> = async.defer(unsubscribe)
  conversation:run_until_idle { text = message.text { role = "user", content = blocks }, blocks = blocks }
  return stop_reason, error_message
end

--- Handles `session/prompt`, and returns the protocol's stop reason.
---@async
---@param content table[] The editor's content blocks.
---@return string? stop_reason
---@return any err
function Session:run_prompt(content)
  local blocks = tables.filter(tables.map(content, content_blocks.from_content), function(block)
    return not (block.text and text.is_blank(block.text))
  end)
  if not blocks[1] then
    return nil, "the prompt is empty"
  elseif self.workspace.trust_request and text.trim(blocks[1].text or "") == "/trust" then
    -- This is not a registered command: there may be no agent to run one, and the project could override it.
    local trusted, trust_error = self:trust_project()
    if trusted and not self.workspace.trust_request then
      self.updates:send_text "Trusted."
    end
    return trusted and "end_turn", trust_error
  end
  local ok, err = self:prompt_for_trust()
  if ok and not self.conversation.agent then
    ok, err = self:open_conversation()
  end
  if not ok then
    return nil, err
  end
  return self:run_input(blocks)
end

--- Opens the project without the parts that need trust, because an editor can be asked only during a turn.
---@async
---@param launch panto.AcpLaunch
---@param host panto.ExtensionHost
---@param cwd string
---@return panto.Workspace? workspace
---@return any err
local function open_workspace(launch, host, cwd)
  local function report_untrusted(request)
    local template =
      "Omitted from %s/.panto, since it could run code or redirect your keys:\n%s\nReview it, then send /trust."
    host.ui.notify(template:format(cwd, request.description), "warning")
    return "skip"
  end
  return Workspace.open(tables.merge(launch.app, {
    cwd = cwd,
    reloadable = true,
    extensions = host,
    on_untrusted = report_untrusted,
    limits = { max_requests = launch.max_requests, max_cost = launch.agent.max_cost },
  }))
end

--- Opens the workspace, and then the saved session `id` or else a new one.
---@async
---@param launch panto.AcpLaunch
---@param host panto.ExtensionHost
---@param updates panto.AcpUpdates
---@param id? string
---@return panto.AcpSession? session
---@return any err
function M.open_session(launch, host, updates, id)
  local workspace, workspace_error = open_workspace(launch, host, updates.cwd)
  if not workspace then
    return nil, workspace_error
  end
  local opened_session, session_error = workspace:open_session(id)
  if not opened_session then
    return nil, session_error
  end
  updates.session_id = opened_session.id
  local conversation = Conversation.new {
    follows_default_model = true,
    ---@async
    reload_workspace = function()
      return async.shield(workspace.reload, workspace)
    end,
  }
  local self = setmetatable({
    conversation = conversation,
    workspace = workspace,
    launch = launch,
    updates = updates,
    opened_session = opened_session,
    sent_updates = {},
  }, Session)
  conversation:subscribe(function(event)
    updates:send_event(event)
    if event.type == "usage" then
      self:send_usage_and_title()
    end
  end)
  local ok, err = self:open_conversation()
  if not ok and not workspace.trust_request then
    return nil, err
  end
  return self
end

return M
