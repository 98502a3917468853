--- A conversation on the screen, with its transcript, activity indicator, queue, widgets, editor and footer.
local activity_indicators = require "std.frontends.tui.components.activity_indicator"
local editors = require "std.frontends.tui.components.editor"
local footers = require "std.frontends.tui.components.footer"
local input_areas = require "std.frontends.tui.components.input_area"
local lazy_require = require "std.util.lazy_require"
local queue_lists = require "std.frontends.tui.components.queue_list"
local transcripts = require "std.frontends.tui.components.transcript"
local widget_lists = require "std.frontends.tui.components.widget_list"

local Conversation = lazy_require "std.workspace.conversation"
local event_handlers = lazy_require "std.frontends.tui.components.transcript.event_handlers"
local extension_api = lazy_require "std.frontends.tui.extension_api"

local M = {}

---@class panto.ConversationView
---@field transcript panto.Transcript
---@field activity panto.ActivityIndicator
---@field widgets panto.WidgetList
---@field editor panto.Editor
---@field footer panto.Footer
---@field regions panto.Region[] From top to bottom.
---@field conversation? panto.Conversation Nil until `get_conversation` is first called.
---@field private tui panto.Tui
local ConversationView = {}
ConversationView.__index = ConversationView

--- Returns the conversation. It is created on first use, so that the first frame does not wait for its modules.
---@return panto.Conversation
function ConversationView:get_conversation()
  if not self.conversation then
    local tui = self.tui
    self.conversation = Conversation.new {
      is_terminal = true,
      context_fields = { tui = extension_api.create_api(tui) },
      reload_workspace = function()
        return tui.workspace_loader:load_workspace()
      end,
    }
    self.conversation:subscribe(event_handlers.create_listener(self, tui.screen))
  end
  return self.conversation
end

--- Returns nil until startup has finished.
---@return panto.Agent?
function ConversationView:get_agent()
  return self.conversation and self.conversation.agent
end

---@return boolean
function ConversationView:is_busy()
  return self.conversation ~= nil and self.conversation:is_busy()
end

--- Moves the last queued input to the editor. Returns false if the queue is empty.
---@return boolean
function ConversationView:dequeue_to_editor()
  local input_text = self:get_conversation():dequeue_last()
  if input_text then
    self.editor:prepend_paragraph(input_text)
  end
  return input_text ~= nil
end

---@param tui panto.Tui
---@return panto.ConversationView
function M.new(tui)
  local self = setmetatable({
    tui = tui,
    transcript = transcripts.new(tui.screen, tui.keymap, tui.extensions),
    widgets = widget_lists.new(tui.extensions.ui_hub),
    editor = editors.new(tui.screen, tui.history, tui.extensions.registry),
  }, ConversationView)
  self.activity = activity_indicators.new(tui, self)
  self.footer = footers.new(tui, self)
  self.regions = {
    { self.transcript },
    { self.activity, queue_lists.new(self, tui.keymap), self.widgets },
    { input_areas.new(self, tui.overlays) },
  }
  return self
end

return M
