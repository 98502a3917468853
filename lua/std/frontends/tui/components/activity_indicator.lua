--- The row that shows what panto is doing or waiting for, and the desktop notifications that call the user back.
local async = require "std.system.async"
local format = require "std.util.format"
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local uv = require "luv"

local renderers = lazy_require "std.frontends.tui.renderers"

local M = {}

local SPINNER_INTERVAL_MS <const> = 100
-- Work that ends within this delay displays no row, so that quick commands do not shift the screen.
local DISPLAY_DELAY_MS <const> = 150
local MAX_NOTIFICATION_BYTES <const> = 100
local SPINNER_FRAMES <const> = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }

---@class panto.ActivityIndicator: panto.Component
---@field private tui panto.Tui
---@field private view panto.ConversationView
---@field private start_time? integer Nil while no work is running.
---@field private display_time integer
---@field private label string
---@field private wait_status? string Replaces `label`.
---@field private retry_time? integer
---@field private notification_delay_ms number Work that has run this long sends a notification when it ends.
local ActivityIndicator = {}
ActivityIndicator.__index = ActivityIndicator

--- Sets the label, and starts the timer unless it is running.
---@param label string
---@param is_immediate? boolean Skip DISPLAY_DELAY_MS.
function ActivityIndicator:set_label(label, is_immediate)
  if not self.start_time then
    self.start_time = uv.now()
    self.display_time = uv.now() + DISPLAY_DELAY_MS
  end
  if is_immediate then
    self.display_time = 0
  end
  self.label = label
  self.retry_time = nil
  self.tui.screen:request_frame()
end

---@param wait_status? string What the agent is waiting for.
function ActivityIndicator:set_wait_status(wait_status)
  self.wait_status = wait_status
  self.tui.screen:request_frame()
end

--- Displays a countdown until the delay has elapsed or the label changes.
---@param delay_ms integer
function ActivityIndicator:start_retry_countdown(delay_ms)
  self.retry_time = uv.now() + delay_ms
end

function ActivityIndicator:clear_activity()
  self.start_time = nil
  self.wait_status = nil
  self.retry_time = nil
  self.tui.screen:request_frame()
end

---@param delay_ms number `math.huge` disables notifications.
function ActivityIndicator:set_notification_delay(delay_ms)
  self.notification_delay_ms = delay_ms
end

--- Sends a desktop notification (OSC 9) and a bell, unless the terminal reports that it has the focus.
---@private
---@param message string
function ActivityIndicator:send_notification(message)
  local terminal = self.tui.terminal
  if terminal.is_active and not terminal.is_focused then
    terminal:write(("\27]9;panto: %s\27\\\a"):format(text.summary(message, MAX_NOTIFICATION_BYTES)))
  end
end

--- Sends a notification if the work has run for the notification delay.
---@param message string
function ActivityIndicator:notify_completion(message)
  if self.start_time and uv.now() - self.start_time >= self.notification_delay_ms then
    self:send_notification(message)
  end
end

--- Sends a notification once the work has run for the notification delay, or immediately if the terminal reports that
--- it does not have the focus.
---@param message string
---@return fun() cancel_timer
function ActivityIndicator:schedule_notification(message)
  local delay_ms = (self.start_time or uv.now()) + self.notification_delay_ms - uv.now()
  if self.tui.terminal.is_focused == false and self.notification_delay_ms < math.huge then
    delay_ms = 0
  end
  return async.after(delay_ms, function()
    self:send_notification(message)
  end)
end

--- Returns whether work is running and no overlay hides the indicator.
---@private
---@return boolean
function ActivityIndicator:is_animating()
  return self.start_time ~= nil and not self.tui.overlays:get_top_component()
end

--- Returns the delay until the spinner's next frame, or nil if it is not animating.
---@return integer?
function ActivityIndicator:get_refresh_ms()
  return self:is_animating() and SPINNER_INTERVAL_MS or nil
end

---@param line panto.Line
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
local function render_line(line, width, palette)
  return { layout.render_row(line, width, palette) }
end

function ActivityIndicator:render(width, _, palette)
  local now = uv.now()
  if not self:is_animating() or now < self.display_time then
    return {}
  end
  local label = self.label
  if self.retry_time and self.retry_time > now then
    label = "Trying again in " .. format.format_duration(self.retry_time - now + 999)
  elseif self.wait_status then
    label = "Waiting for " .. self.wait_status
  end
  local details = " · " .. format.format_duration(now - self.start_time)
  if self.view:get_agent() then
    details = ("%s · %s to interrupt"):format(details, self.tui.keymap:get_label "interrupt")
  end
  local spinner = SPINNER_FRAMES[now // SPINNER_INTERVAL_MS % #SPINNER_FRAMES + 1]
  local line = { { spinner .. " ", "accent" }, { label }, { details, "muted" } }
  local extensions = self.tui.extensions
  local renderer = extensions.registry:get_item("renderer", "activity")
  local rows
  if renderer then
    local state = { agent = self.view:get_agent(), width = width, label = label, elapsed_ms = now - self.start_time }
    rows = renderers.render_spans(renderer, extensions.ui, state, line, palette, render_line)
  end
  return rows or render_line(line, width, palette)
end

---@param tui panto.Tui
---@param view panto.ConversationView
---@return panto.ActivityIndicator
function M.new(tui, view)
  local fields = { tui = tui, view = view, label = "", display_time = 0, notification_delay_ms = math.huge }
  return setmetatable(fields, ActivityIndicator)
end

return M
