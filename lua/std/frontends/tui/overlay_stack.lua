--- The components that temporarily replace the editor, such as dialogs. The top one receives the input, unless it is
--- blocked to keep keys that were meant for the draft from answering it.
local async = require "std.system.async"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local TYPING_PAUSE_MS <const> = 1000
local DEBOUNCE_MS <const> = 400

---@class panto.Overlay
---@field component panto.Component
---@field close fun(result: any)

---@class panto.OverlayStack
---@field is_blocked boolean The user was typing when the top overlay opened, so input goes to the editor until they pause.
---@field private screen panto.Screen
---@field private overlays panto.Overlay[] From the bottom to the top.
---@field private last_input_time number
---@field private last_close_time number
---@field private has_draft boolean
---@field private cancel_unblock_timer? fun()
local OverlayStack = {}
OverlayStack.__index = OverlayStack

---@return panto.Component?
function OverlayStack:get_top_component()
  local overlay = self.overlays[#self.overlays]
  return overlay and overlay.component
end

--- Returns whether the top overlay, and not the editor, receives the input. A full-screen one always does.
---@return boolean
function OverlayStack:has_focus()
  local component = self:get_top_component()
  return component ~= nil and (component.is_fullscreen or not self.is_blocked)
end

---@private
---@param duration_ms integer
function OverlayStack:block_input(duration_ms)
  if self.cancel_unblock_timer then
    self.cancel_unblock_timer()
  end
  self.is_blocked = true
  self.cancel_unblock_timer = async.after(duration_ms, function()
    self.is_blocked = false
    self.screen:request_frame(true)
  end)
end

--- Records an input that went to the editor.
---@param has_draft boolean The draft is not empty.
---@param ends_typing boolean The input submitted the draft or ran an action, so no further typing is expected.
function OverlayStack:record_editor_input(has_draft, ends_typing)
  self.last_input_time = ends_typing and -math.huge or uv.now()
  self.has_draft = has_draft and not ends_typing
  if self.overlays[1] then
    self:block_input(TYPING_PAUSE_MS)
  end
end

--- Pushes a component, and waits until it calls `close`, the user dismisses it or the task is cancelled.
---@async
---@param create_component fun(close: fun(result: any)): panto.Component
---@param should_debounce? boolean Keep a repeat of the key that closed the previous overlay from reaching this one.
---@return any result The argument of `close`, or nil if the overlay was dismissed.
function OverlayStack:show_component(create_component, should_debounce)
  local overlay = {}
  local _ <close> = async.defer(function()
    tables.remove_value(self.overlays, overlay)
    self.screen:request_frame()
  end)
  local result = async.wait(function(wake)
    table.insert(self.overlays, overlay)
    overlay.close = function(value)
      -- The overlay is removed immediately, so that the rest of a chunk of input does not reach it.
      tables.remove_value(self.overlays, overlay)
      self.last_input_time = -math.huge
      self.last_close_time = uv.now()
      self.screen:request_frame(true)
      wake(value)
    end
    overlay.component = create_component(overlay.close)
    self.is_blocked = false
    if self.has_draft or uv.now() < self.last_input_time + TYPING_PAUSE_MS then
      self:block_input(TYPING_PAUSE_MS)
    elseif should_debounce and uv.now() < self.last_close_time + DEBOUNCE_MS then
      self:block_input(DEBOUNCE_MS)
    end
    self.screen:request_frame(true)
  end)
  return result
end

--- Dismisses the top overlay.
function OverlayStack:dismiss_top()
  self.overlays[#self.overlays].close(nil)
end

--- Passes `input` to the top overlay. An `interrupt` or `clear` action that the overlay does not consume dismisses it.
---@param input panto.TerminalInput
---@param action? string
function OverlayStack:handle_input(input, action)
  local overlay = self.overlays[#self.overlays]
  self.last_input_time = uv.now()
  local is_consumed = overlay.component:handle_input(input, action)
  if not is_consumed and (action == "interrupt" or action == "clear") then
    overlay.close(nil)
  end
end

---@param screen panto.Screen
---@return panto.OverlayStack
function M.new(screen)
  return setmetatable({
    screen = screen,
    overlays = {},
    is_blocked = false,
    last_input_time = -math.huge,
    last_close_time = -math.huge,
    has_draft = false,
  }, OverlayStack)
end

return M
