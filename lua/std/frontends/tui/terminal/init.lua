--- The terminal device: its modes, its input, and its replies to queries.
local async = require "std.system.async"
local input_decoder = require "std.frontends.tui.terminal.input_decoder"
local uv = require "luv"

local M = {}

-- Bracketed paste, focus reports, and keys with modifiers in xterm's and kitty's encodings. Kitty's
-- flag 4 adds the key's code in the US layout.
local ENABLE_MODES <const> = "\27[?2004h\27[?1004h\27[>4;2m\27[>5u"
local DISABLE_MODES <const> = "\27[<u\27[>4m\27[?1004l\27[?2004l\27[?7h\27[?25h"
local QUERY_BACKGROUND <const> = "\27]11;?\27\\"
-- Every terminal replies to this query, and replies in order, so its reply shows that no other reply is pending.
local QUERY_ATTRIBUTES <const> = "\27[c"
local READY_TIMEOUT_MS <const> = 150
local DRAIN_TIMEOUT_MS <const> = { congested = 15000, responsive = 2000, unresponsive = 500 }
local NORMAL_MODE <const> = 0
local RAW_MODE <const> = 1

---@class panto.TerminalHandlers
---@field on_input fun(input: panto.TerminalInput)
---@field on_change fun() Called when the terminal has replied to a query, or can accept more output.
---@field on_disconnect fun()

---@class panto.Terminal
---@field is_active boolean The terminal is in raw mode, with panto's input modes enabled.
---@field is_ready boolean The terminal has replied to the initial queries, or they have timed out.
---@field background? string `#rrggbb`, once the terminal has reported it.
---@field is_focused? boolean Nil until the terminal has reported it.
---@field private tty uv.uv_tty_t
---@field private descriptor integer
---@field private handlers panto.TerminalHandlers
---@field private decoder panto.InputDecoder
---@field private pending_query_count integer
---@field private has_replied boolean
---@field private is_disconnected boolean
---@field private cancel_flush_timer? fun()
---@field private on_drained? fun()
local Terminal = {}
Terminal.__index = Terminal

---@private
function Terminal:handle_attributes_reply()
  self.pending_query_count = math.max(self.pending_query_count - 1, 0)
  self.has_replied = true
  self.is_ready = true
  if self.pending_query_count == 0 and self.on_drained then
    self.on_drained()
  end
  self.handlers.on_change()
end

---@private
---@param inputs panto.TerminalInput[]
function Terminal:dispatch_inputs(inputs)
  for _, input in ipairs(inputs) do
    if input.attributes then
      self:handle_attributes_reply()
    elseif input.background then
      self.background = input.background
    elseif input.focus ~= nil then
      self.is_focused = input.focus
    elseif self.is_active then
      self.handlers.on_input(input)
    end
  end
end

---@private
---@param chunk? string Nil at the end of the input.
function Terminal:handle_chunk(chunk)
  if self.cancel_flush_timer then
    self.cancel_flush_timer()
    self.cancel_flush_timer = nil
  end
  if not chunk then
    self.is_disconnected = true
    self.tty:read_stop()
    local callback = self.on_drained or self.handlers.on_disconnect
    return callback()
  end
  local inputs, timeout_ms = self.decoder:feed(chunk)
  if timeout_ms then
    self.cancel_flush_timer = async.after(timeout_ms, function()
      self:dispatch_inputs(self.decoder:flush())
    end)
  end
  self:dispatch_inputs(inputs)
end

--- Never blocks: the part of `data` that the terminal cannot accept yet is queued.
---@param data string
function Terminal:write(data)
  if self.is_disconnected then
    return
  end
  local written_count = self.tty:try_write(data) or 0
  if written_count < #data then
    self.tty:write(data:sub(written_count + 1), self.handlers.on_change)
  end
end

--- Returns whether earlier output is still queued for a slow terminal.
---@return boolean
function Terminal:is_congested()
  return self.tty:get_write_queue_size() > 0
end

---@return integer columns
---@return integer rows
function Terminal:get_size()
  local columns, rows = self.tty:get_winsize()
  if not columns or columns == 0 or rows == 0 then
    return 80, 24
  end
  return columns, rows --[[@as integer]]
end

function Terminal:enter_raw_mode()
  -- luv skips a change to the mode that it last set, although a shell may have changed the mode since.
  self.tty:set_mode(NORMAL_MODE)
  self.tty:set_mode(RAW_MODE)
  self.tty:read_start(function(_, chunk)
    self:handle_chunk(chunk)
  end)
  local reset = self.is_active and DISABLE_MODES or ""
  self:write(reset .. ENABLE_MODES .. QUERY_BACKGROUND .. QUERY_ATTRIBUTES)
  self.is_active = true
  self.pending_query_count = self.pending_query_count + 1
end

--- Restores the terminal's modes immediately, for callers that cannot wait.
function Terminal:restore_modes()
  if self.is_active then
    self.is_active = false
    self:write(DISABLE_MODES)
  end
  self.tty:read_stop()
  self.tty:set_mode(NORMAL_MODE)
end

---@private
---@return integer
function Terminal:get_drain_timeout_ms()
  if self:is_congested() then
    return DRAIN_TIMEOUT_MS.congested
  end
  return self.has_replied and DRAIN_TIMEOUT_MS.responsive or DRAIN_TIMEOUT_MS.unresponsive
end

--- Restores the terminal's modes after discarding the input that it sent in panto's modes, which the next program
--- could not decode.
---@async
function Terminal:leave_raw_mode()
  if self.is_active and not self.is_disconnected then
    self.is_active = false
    self.pending_query_count = self.pending_query_count + 1
    self:write(DISABLE_MODES .. QUERY_ATTRIBUTES)
    async.shield(async.wait, function(wake)
      self.on_drained = wake
      return async.after(self:get_drain_timeout_ms(), wake)
    end)
    self.on_drained = nil
    self.pending_query_count = 0
  end
  self:restore_modes()
end

--- Returns a descriptor for a child process's standard input. The caller closes it.
---@return integer
function Terminal:open_child_stdin()
  return uv.fs_open("/dev/tty", "r+", 0) or assert(uv.fs_open("/dev/fd/" .. self.descriptor, "r+", 0))
end

--- Opens the controlling terminal and enters raw mode.
---@param handlers panto.TerminalHandlers
---@return true? ok
---@return string? err
function Terminal:open_device(handlers)
  -- luv makes its descriptor non-blocking, so a private descriptor is better than one that child processes inherit.
  local descriptor = uv.fs_open("/dev/tty", "r+", 0)
  if not descriptor and uv.guess_handle(0) == "tty" then
    descriptor = 0
  end
  if not descriptor or os.getenv "TERM" == "dumb" then
    return nil, 'the terminal interface needs a terminal that can move its cursor; use panto -p "PROMPT" here'
  end
  self.tty = assert(uv.new_tty(descriptor, true))
  self.descriptor = descriptor
  self.handlers = handlers
  self:enter_raw_mode()
  async.after(READY_TIMEOUT_MS, function()
    self.is_ready = true
    handlers.on_change()
  end)
  return true
end

---@return panto.Terminal
function M.new()
  return setmetatable({
    is_active = false,
    is_ready = false,
    decoder = input_decoder.new(),
    pending_query_count = 0,
    has_replied = false,
    is_disconnected = false,
  }, Terminal)
end

return M
