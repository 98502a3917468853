--- Renders streamed text as final rows, each produced once, and a few live rows that may still change.
---
--- For any chunking of the text, the reader receives the same units: complete lines, and fixed-size parts of long lines.
--- The rows therefore never depend on the chunks, and the work for a frame is proportional to the new text.
local row_writer = require "std.frontends.tui.render.row_writer"
local text = require "std.util.text"

local M = {}

local UNIT_BYTES <const> = 512

---@class panto.TextReader
---@field read_units fun(self, units: string[], writer: panto.RowWriter) Writes the rows that sanitized `units` make final.
---@field write_remainder fun(self, tail: string, writer: panto.RowWriter) Writes all remaining rows.
---@field write_preview fun(self, tail: string, writer: panto.RowWriter) Like `write_remainder`, but changes no state.

---@class panto.TextStream
---@field private reader panto.TextReader
---@field private writer panto.RowWriter
---@field private queue string[]
---@field private state "open"|"ending"|"ended"
---@field private tail string The text after the last complete unit.
---@field private live_rows? panto.Row[]
local Stream = {}
Stream.__index = Stream

--- Queues text for the next `take_rows`.
---@param delta string
function Stream:push(delta)
  assert(self.state == "open", "the stream is finished")
  self.queue[#self.queue + 1] = delta
end

--- Marks the end of the text: the next `take_rows` returns all remaining rows.
function Stream:finish()
  if self.state == "open" then
    self.state = "ending"
  end
end

--- Passes each complete unit to the reader.
---@private
function Stream:process_queue()
  local source = self.tail .. table.concat(self.queue)
  local units = {}
  local offset = 1
  local line_end = 0
  while true do
    if line_end < offset then
      line_end = source:find("\n", offset, true) or math.maxinteger
    end
    local unit
    if line_end - offset <= UNIT_BYTES then
      unit = source:sub(offset, line_end)
    elseif #source - offset >= UNIT_BYTES then
      unit = text.head(source:sub(offset, offset + UNIT_BYTES), UNIT_BYTES)
    else
      break
    end
    units[#units + 1] = text.inert(unit)
    offset = offset + #unit
  end
  self.tail = source:sub(offset)
  self.queue = {}
  self.reader:read_units(units, self.writer)
end

--- Removes a suffix that the next chunk may complete: a partial UTF-8 character, or the first half of a CRLF.
---@param tail string
---@return string
local function trim_incomplete_suffix(tail)
  local start = tail:find("[\r\xC2-\xF4][\x80-\xBF]*$", -3)
  if start and (tail:byte(start) == 13 or not utf8.len(tail, start)) then
    return tail:sub(1, start - 1)
  end
  return tail
end

--- Returns the rows that have become final since the last call.
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
function Stream:take_rows(width, palette)
  local writer = self.writer
  if self.queue[1] or writer.width ~= width or writer.palette ~= palette then
    self.live_rows = nil
  end
  writer.width = width
  writer.palette = palette
  writer.rows = {}
  if self.queue[1] then
    self:process_queue()
  end
  if self.state == "ending" then
    self.reader:write_remainder(text.inert(self.tail), writer)
    self.state = "ended"
  end
  return writer.rows
end

--- Returns the rows after those of the last `take_rows`, which may still change.
---@return panto.Row[]
function Stream:get_live_rows()
  if self.state == "ended" then
    return {}
  elseif not self.live_rows then
    local preview_writer = self.writer:copy()
    self.reader:write_preview(text.inert(trim_incomplete_suffix(self.tail)), preview_writer)
    self.live_rows = preview_writer.rows
  end
  return self.live_rows
end

--- Returns the rows of a complete text.
---@param source string
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
function Stream:render_text(source, width, palette)
  self:push(source)
  self:finish()
  return self:take_rows(width, palette)
end

---@param reader panto.TextReader
---@param options? panto.RowWriterOptions
---@return panto.TextStream
function M.new(reader, options)
  return setmetatable(
    { reader = reader, writer = row_writer.new(options or {}), queue = {}, tail = "", state = "open" },
    Stream
  )
end

return M
