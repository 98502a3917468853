--- Sends `session/update` notifications: the events of a session, and the history of one that the editor loads.
local async = require "std.system.async"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tool_calls = require "std.frontends.acp.tool_calls"
local retry_policy = lazy_require "std.services.providers.retry_policy"

local M = {}

local PROGRESS_INTERVAL_MS <const> = 100
local MAX_PROGRESS_BYTES <const> = 8 * 1024
local CHUNK_KINDS <const> = { user = "user_message_chunk", assistant = "agent_message_chunk" }

---@class panto.AcpCall: panto.ShownCall
---@field row_id string Its id for the editor. A model's own ids may repeat.
---@field cancel_timer? fun() Cancels the pending progress update.

---@class panto.AcpUpdates
---@field peer panto.RpcPeer
---@field ui panto.Ui
---@field session_id string
---@field cwd string
---@field features panto.AcpFeatures
---@field running_calls table<string, panto.AcpCall> By the model's id.
---@field pending_notices? { text: string, level: panto.NoticeLevel }[] Non-nil until the editor knows the session.
---@field private wait_row_id? string The row that shows what the agent is waiting for.
---@field private is_mid_message? boolean The last update was part of the agent's text.
local Updates = {}
Updates.__index = Updates

---@param kind string
---@param fields table
function Updates:send_update(kind, fields)
  self.is_mid_message = kind == "agent_message_chunk"
  local update = tables.merge(fields, { sessionUpdate = kind })
  self.peer:notify("session/update", { sessionId = self.session_id, update = update })
end

---@param kind string
---@param content string
function Updates:send_chunk(kind, content)
  self:send_update(kind, { content = { type = "text", text = content } })
end

--- Sends panto's own text as a paragraph of the agent's message.
---@param content string
function Updates:send_text(content)
  local markdown = content:find "[\n<%[*`]" and tool_calls.format_code_block(content) or text.inert(content)
  local separator = self.is_mid_message and "\n\n" or ""
  self:send_chunk("agent_message_chunk", separator .. markdown .. "\n\n")
  self.is_mid_message = false
end

---@param notice string
---@param level panto.NoticeLevel
function Updates:send_notice(notice, level)
  if self.pending_notices then
    table.insert(self.pending_notices, { text = notice, level = level })
  elseif text.is_blank(notice) then
    return -- the protocol's notices need a title
  elseif self.features.notices then
    local title, description = text.inert(text.trim(notice)):match "^([^\n]*)\n?(.*)$"
    description = description ~= "" and description or nil
    self:send_update("notice", { severity = level, title = title, description = description })
  elseif level == "info" then
    self:send_text(notice)
  else
    self:send_text(("panto %s: %s"):format(level, notice))
  end
end

--- Sends the pending notices, and from now on sends each notice immediately.
function Updates:flush_notices()
  local notices = self.pending_notices or {}
  self.pending_notices = nil
  for _, notice in ipairs(notices) do
    self:send_notice(notice.text, notice.level)
  end
end

--- Adds a row to the editor's transcript.
---@param fields table
---@return string row_id
function Updates:add_row(fields)
  local row_id = text.generate_random_hex(16)
  self:send_update("tool_call", tables.merge(fields, { toolCallId = row_id }))
  return row_id
end

---@param row_id string
---@param fields table
function Updates:update_row(row_id, fields)
  self:send_update("tool_call_update", tables.merge(fields, { toolCallId = row_id }))
end

---@param call panto.AcpCall
function Updates:update_call_row(call)
  if call.cancel_timer then
    call.cancel_timer()
    call.cancel_timer = nil
  end
  self:update_row(call.row_id, tool_calls.describe_call(call, self.cwd, self.ui))
end

---@param subject? string What the agent is waiting for, or nil if the wait is over.
function Updates:set_wait_status(subject)
  if self.wait_row_id then
    self:update_row(self.wait_row_id, { status = "completed" })
    self.wait_row_id = nil
  end
  if subject then
    self.wait_row_id = self:add_row { title = "Waiting for " .. text.summary(subject, 200), status = "in_progress" }
  end
end

--- By the event's type.
---@type table<string, fun(updates: panto.AcpUpdates, event: panto.Event)>
local EVENT_HANDLERS <const> = {
  text_delta = function(updates, event)
    updates:send_chunk("agent_message_chunk", event.text)
  end,
  thinking_delta = function(updates, event)
    updates:send_chunk("agent_thought_chunk", event.text)
  end,
  tool_call = function(updates, event)
    local call = { name = event.name, input = event.input }
    local fields = tool_calls.describe_call(call, updates.cwd, updates.ui)
    call.row_id = updates:add_row(tables.merge(fields, { name = event.name, rawInput = event.input }))
    updates.running_calls[event.id] = call --[[@as panto.AcpCall]]
  end,
  -- An update replaces a row's entire content, so updates are throttled and hold only the end of the output.
  tool_progress = function(updates, event)
    local call = updates.running_calls[event.id]
    if not call then
      return
    end
    call.progress = text.tail(secrets.redact((call.progress or "") .. event.text), MAX_PROGRESS_BYTES)
    if not call.cancel_timer then
      call.cancel_timer = async.after(PROGRESS_INTERVAL_MS, function()
        updates:update_call_row(call)
      end)
    end
  end,
  tool_result = function(updates, event)
    local call = updates.running_calls[event.id]
    if call then
      updates.running_calls[event.id] = nil
      call.output = event.output
      call.is_error = event.is_error
      call.details = event.details
      updates:update_call_row(call)
    end
  end,
  waiting = function(updates, event)
    updates:set_wait_status(event.what)
  end,
  warning = function(updates, event)
    updates:send_notice(event.message, "warning")
  end,
  retry = function(updates, event)
    updates:send_notice(secrets.redact(retry_policy.format_event(event)), "warning")
  end,
  compaction = function(updates, event)
    updates:send_notice(("Compacted the history from %d to %d tokens."):format(event.before, event.after), "info")
  end,
  command_output = function(updates, event)
    updates:send_text(event.text)
  end,
}

---@param event panto.Event
function Updates:send_event(event)
  local handler = EVENT_HANDLERS[event.type]
  if handler then
    handler(self, event)
  end
end

---@param role string
---@param block panto.Block
function Updates:replay_block(role, block)
  if block.type == "tool_call" then
    local input = json.decode(block.arguments or "") or {}
    self:send_event { type = "tool_call", id = block.id, name = block.name, input = input }
  elseif block.type == "image" then
    local content = { type = "image", mimeType = block.media_type, data = block.data }
    self:send_update(CHUNK_KINDS[role], { content = content })
  elseif (block.text or "") ~= "" then
    local kind = block.type == "thinking" and "agent_thought_chunk" or CHUNK_KINDS[role]
    self:send_chunk(kind, tostring(block.typed or block.text))
  end
end

--- Sends the entire branch, including the messages that compaction has replaced for the model.
---@param session panto.Session
function Updates:replay_session(session)
  for _, entry in ipairs(session:path()) do
    local saved_message = entry.message
    if saved_message and saved_message.role == "tool" then
      self:send_event {
        type = "tool_result",
        id = saved_message.call_id,
        output = message.text(saved_message),
        is_error = saved_message.is_error,
        details = saved_message.details,
      }
    elseif saved_message and not saved_message.notice then
      for _, block in ipairs(saved_message.content) do
        self:replay_block(saved_message.role, block)
      end
    end
  end
  for id in pairs(self.running_calls) do
    self:send_event { type = "tool_result", id = id, output = "The call was interrupted.", is_error = true }
  end
end

---@param peer panto.RpcPeer
---@param cwd string
---@param features panto.AcpFeatures
---@param ui panto.Ui
---@return panto.AcpUpdates
function M.new(peer, cwd, features, ui)
  return setmetatable({
    peer = peer,
    ui = ui,
    session_id = "",
    cwd = cwd,
    features = features,
    running_calls = {},
    pending_notices = {},
  }, Updates)
end

return M
