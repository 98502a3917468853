--- The inline screen. Finished rows are written once and scroll away. Below them is a live region, of which only the
--- rows that differ from the previous frame are redrawn.
local async = require "std.system.async"
local layout = require "std.frontends.tui.render.layout"
local unicode = require "panto.kernel.unicode"
local uv = require "luv"

local M = {}

local FRAME_INTERVAL_MS <const> = 50
local BEGIN_FRAME <const> = "\27[?2026h\27[?25l"
local END_FRAME <const> = "\27[?2026l"
local SHOW_CURSOR <const> = "\27[?25h"
local DISABLE_WRAP <const> = "\27[?7l"
local ENABLE_WRAP <const> = "\27[?7h"
local ERASE_ROW <const> = "\r\27[K"
-- Erases from the second column, because tmux saves the screen to its history when all of it is erased at once.
local ERASE_BELOW <const> = ERASE_ROW .. "\27[C\27[J\r"
local ENTER_ALTERNATE_SCREEN <const> = "\27[?1049h"
local LEAVE_ALTERNATE_SCREEN <const> = "\27[?1049l"
local SAVE_TITLE <const> = "\27[22;2t"
local RESTORE_TITLE <const> = "\27[23;2t"
local ORIGIN <const> = { row = 0, column = 0 }

--- Both coordinates are zero-based.
---@alias panto.Cursor { row: integer, column: integer }

---@class panto.Frame
---@field finished_rows panto.Row[]
---@field live_rows panto.Row[] At most the terminal's height.
---@field cursor? panto.Cursor If nil, the cursor is hidden at the top of the live region, where a resize cannot move it.
---@field fullscreen_rows? panto.Row[] Displayed on the alternate screen. The frame then has no other rows.
---@field title? string The window's title, sanitized. If nil, the terminal's previous title is restored.
---@field refresh_ms? number The delay until the next frame, if this one is animated or incomplete.

--- A final frame has no live rows.
---@alias panto.FrameComposer fun(width: integer, height: integer, is_final?: boolean): panto.Frame

---@class panto.Screen
---@field private terminal panto.Terminal
---@field private compose_frame panto.FrameComposer
---@field private live_rows panto.Row[] The live region of the previous frame.
---@field private fullscreen_rows? panto.Row[] Set while the alternate screen is active.
---@field private title? string
---@field private cursor panto.Cursor
---@field private is_cursor_visible boolean
---@field private width integer
---@field private height integer
---@field private is_invalid boolean `live_rows` may differ from what the terminal displays.
---@field private next_frame_time number
---@field private last_frame_time number
---@field private wake_draw_loop? fun()
local Screen = {}
Screen.__index = Screen

--- Returns the cursor's row in the live region after the terminal has rewrapped that region to `width`.
---@private
---@param width integer
---@return integer
function Screen:get_rewrapped_cursor_row(width)
  if os.getenv "XTERM_VERSION" and not os.getenv "TMUX" then
    return self.cursor.row -- xterm truncates rows instead of rewrapping them.
  end
  local row = self.cursor.column // width
  for index = 1, self.cursor.row do
    local row_width = unicode.measure_width(layout.strip_escapes(self.live_rows[index]))
    row = row + math.max(row_width - 1, 0) // width + 1
  end
  return row
end

--- Writes the finished rows, and the live rows that differ from the previous frame.
---@private
---@param frame panto.Frame
---@param width integer
---@param height integer
function Screen:draw_inline(frame, width, height)
  local output = {}
  local current_row = self.cursor.row
  local function move_to_row(row)
    if row < current_row then
      table.insert(output, ("\27[%dA"):format(current_row - row))
    elseif row > current_row then
      table.insert(output, ("\n"):rep(row - current_row))
    end
    current_row = row
  end

  local has_finished_rows = frame.finished_rows[1] ~= nil
  local is_resized = width ~= self.width or height ~= self.height
  -- Finished rows never reuse displayed rows, which a window that shrank before SIGWINCH arrived may have truncated.
  if self.is_invalid or is_resized or has_finished_rows then
    if is_resized then
      current_row = self:get_rewrapped_cursor_row(width)
    end
    move_to_row(0)
    table.insert(output, ERASE_BELOW)
    if has_finished_rows then
      table.insert(output, table.concat(frame.finished_rows, "\r\n") .. "\r\n")
    end
    self.live_rows = {}
    self.width, self.height = width, height
    self.is_invalid = false
  end

  -- A live row that wrapped, because the window has just shrunk, would invalidate the row count.
  local is_wrap_disabled = false
  for index, row in ipairs(frame.live_rows) do
    if row ~= self.live_rows[index] then
      move_to_row(index - 1)
      if not is_wrap_disabled then
        table.insert(output, DISABLE_WRAP)
        is_wrap_disabled = true
      end
      table.insert(output, self.live_rows[index] and ERASE_ROW or "\r")
      table.insert(output, row)
    end
  end
  if is_wrap_disabled then
    table.insert(output, ENABLE_WRAP)
  end
  if #self.live_rows > #frame.live_rows then
    move_to_row(#frame.live_rows)
    table.insert(output, ERASE_BELOW)
  end

  local cursor = frame.cursor or ORIGIN
  local is_cursor_visible = frame.cursor ~= nil
  move_to_row(cursor.row)
  if output[1] or cursor.column ~= self.cursor.column or is_cursor_visible ~= self.is_cursor_visible then
    table.insert(output, cursor.column > 0 and ("\r\27[%dC"):format(cursor.column) or "\r")
    if is_cursor_visible then
      table.insert(output, SHOW_CURSOR)
    end
    self.terminal:write(BEGIN_FRAME .. table.concat(output) .. END_FRAME)
  end
  self.live_rows = frame.live_rows
  self.cursor = cursor
  self.is_cursor_visible = is_cursor_visible
end

--- Writes the rows of the alternate screen that differ from the previous frame.
---@private
---@param rows panto.Row[]
---@param width integer
---@param height integer
function Screen:draw_fullscreen(rows, width, height)
  local output = {}
  local previous_rows = self.fullscreen_rows or {}
  if not self.fullscreen_rows then
    -- Without a live region, the main screen has nothing that a resize could displace in the meantime.
    self:draw_inline({ finished_rows = {}, live_rows = {} }, width, height)
    table.insert(output, ENTER_ALTERNATE_SCREEN)
  elseif self.is_invalid or width ~= self.width or height ~= self.height then
    previous_rows = {}
  end
  self.fullscreen_rows = {}
  for index = 1, height do
    local row = rows[index] or ""
    self.fullscreen_rows[index] = row
    if row ~= previous_rows[index] then
      table.insert(output, ("\27[%dH%s%s"):format(index, ERASE_ROW, row))
    end
  end
  self.width, self.height = width, height
  self.is_invalid = false
  if output[1] then
    self.terminal:write(BEGIN_FRAME .. DISABLE_WRAP .. table.concat(output) .. ENABLE_WRAP .. END_FRAME)
  end
end

---@private
---@param title? string
function Screen:update_title(title)
  if title and title ~= self.title then
    self.terminal:write(("%s\27]2;%s\27\\"):format(self.title and "" or SAVE_TITLE, title))
  elseif self.title and not title then
    -- A terminal without a title stack ignores RESTORE_TITLE, and shows its default title instead of an empty one.
    self.terminal:write("\27]2;\27\\" .. RESTORE_TITLE)
  end
  self.title = title
end

--- Writes the difference between the next frame and the previous one.
---@param is_final? boolean Erase the live region.
function Screen:draw_frame(is_final)
  local width, height = self.terminal:get_size()
  local frame = self.compose_frame(width, height, is_final)
  self:update_title(frame.title)
  if frame.fullscreen_rows then
    self:draw_fullscreen(frame.fullscreen_rows, width, height)
  else
    if self.fullscreen_rows then
      self.terminal:write(LEAVE_ALTERNATE_SCREEN)
      self.fullscreen_rows = nil
      self.is_invalid = true
    end
    self:draw_inline(frame, width, height)
  end
  if frame.refresh_ms then
    self.next_frame_time = math.min(self.next_frame_time, self.last_frame_time + frame.refresh_ms)
  end
end

--- Schedules a frame. Frames are throttled to one in FRAME_INTERVAL_MS, except immediate ones, which echo input.
---@param is_immediate? boolean
function Screen:request_frame(is_immediate)
  local frame_time = is_immediate and 0 or self.last_frame_time + FRAME_INTERVAL_MS
  if frame_time < self.next_frame_time then
    self.next_frame_time = frame_time
    if self.wake_draw_loop then
      self.wake_draw_loop()
    end
  end
end

--- Schedules a redraw of the whole live region, which another program may have overwritten.
function Screen:invalidate_live_region()
  self.is_invalid = true
  self:request_frame(true)
end

--- Scrolls the displayed rows into the scrollback, and redraws the live region at the top.
function Screen:clear_viewport()
  if not self.fullscreen_rows then
    self:draw_frame(true)
    self.terminal:write(("\n"):rep(self.height - 1) .. "\27[H")
  end
  self:invalidate_live_region()
end

--- Writes the finished rows and erases the live region, so that another program can use the terminal.
function Screen:erase_live_region()
  if self.terminal.is_active then
    self:draw_frame(true)
  end
end

--- Draws the requested frames until the task is cancelled.
---@async
function Screen:run_draw_loop()
  local timer = assert(uv.new_timer())
  local _ <close> = async.defer(function()
    timer:close()
  end)
  while true do
    uv.update_time()
    if self.next_frame_time > uv.now() then
      async.wait(function(wake)
        self.wake_draw_loop = wake
        if self.next_frame_time < math.huge then
          timer:start(math.ceil(self.next_frame_time - uv.now()), 0, wake)
        end
      end)
      timer:stop()
    else
      self.next_frame_time = math.huge
      self.last_frame_time = uv.now()
      if self.terminal.is_active and not self.terminal:is_congested() then
        self:draw_frame()
      end
      if self.next_frame_time <= self.last_frame_time then
        async.checkpoint()
      end
    end
  end
end

---@param terminal panto.Terminal
---@param compose_frame panto.FrameComposer
---@return panto.Screen
function M.new(terminal, compose_frame)
  return setmetatable({
    terminal = terminal,
    compose_frame = compose_frame,
    live_rows = {},
    cursor = ORIGIN,
    is_cursor_visible = false,
    width = 0,
    height = 0,
    is_invalid = false,
    next_frame_time = math.huge,
    last_frame_time = 0,
  }, Screen)
end

return M
