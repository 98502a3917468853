--- Collects the rows of a stream. It adds the margins, and buffers a row that is not yet full.
local layout = require "std.frontends.tui.render.layout"
local tables = require "std.util.tables"

local M = {}

local SPACE <const> = 32
-- Only zero-width text, such as a long sequence of combining marks, makes a row this large.
local MAX_PENDING_BYTES <const> = 4096

---@class panto.RowWriterOptions
---@field margin? panto.Line Precedes every row.
---@field style? string The base style of all text.

---@class panto.RowWriter
---@field rows panto.Row[]
---@field width integer
---@field palette panto.Palette
---@field has_rows boolean Whether any row has been written.
---@field pending_line? panto.Line The start of a row, which the next `write_wrapped` continues.
---@field private options panto.RowWriterOptions
---@field private next_indent panto.Line
---@field private hanging_indent panto.Line
---@field private cached_margin? { indent: panto.Line, width: integer, line: panto.Line, available_width: integer }
local RowWriter = {}
RowWriter.__index = RowWriter

--- Sets the indentation inside the margin: `next_indent` for the next row, and `hanging_indent` for later rows. Both
--- must have the same width.
---@param next_indent panto.Line
---@param hanging_indent panto.Line
function RowWriter:set_indent(next_indent, hanging_indent)
  self.next_indent = next_indent
  self.hanging_indent = hanging_indent
end

--- Returns the margin and indentation of the next row, which usually equal those of the previous row.
---@private
---@return { line: panto.Line, available_width: integer }
function RowWriter:get_margin()
  local margin = self.cached_margin
  if not (margin and margin.indent == self.next_indent and margin.width == self.width) then
    local line, line_width =
      layout.fit_margin(layout.join_lines(self.options.margin or {}, self.next_indent), self.width)
    margin = { indent = self.next_indent, width = self.width, line = line, available_width = self.width - line_width }
    self.cached_margin = margin
  end
  return margin
end

--- Returns the number of columns to the right of the margin.
---@return integer
function RowWriter:get_available_width()
  return self:get_margin().available_width
end

---@private
---@param line panto.Line Wrapped or truncated to the available width.
function RowWriter:append_row(line)
  if self.options.style then
    line = layout.apply_style(line, self.options.style)
  end
  local row = layout.encode_row(layout.join_lines(self:get_margin().line, line), self.palette)
  if row:byte(-1) == SPACE then
    row = row:match "^.*[^ ]" or ""
  end
  self.rows[#self.rows + 1] = row
  self.next_indent = self.hanging_indent
  self.has_rows = true
end

--- Writes `line` as one row, truncated to the available width.
---@param line panto.Line
function RowWriter:write_row(line)
  self:append_row((layout.truncate_line(line, self:get_available_width())))
end

--- Writes `line`, wrapped to the available width.
---@param line panto.Line
---@param exact? boolean Fill each row and preserve every space.
---@param is_partial? boolean The line continues in a later call, so its last row is buffered.
function RowWriter:write_wrapped(line, exact, is_partial)
  if self.pending_line then
    line = layout.join_lines(self.pending_line, line)
    self.pending_line = nil
  end
  local lines = layout.wrap_line(line, self:get_available_width(), exact)
  if is_partial and #layout.get_plain_text(lines[#lines]) < MAX_PENDING_BYTES then
    self.pending_line = table.remove(lines)
  end
  for _, wrapped in ipairs(lines) do
    self:append_row(wrapped)
  end
end

--- Writes the buffered row, if there is one.
function RowWriter:flush_pending_row()
  if self.pending_line then
    self:write_wrapped {}
  end
end

--- Returns a writer with the same state and no rows.
---@return panto.RowWriter
function RowWriter:copy()
  return setmetatable(tables.merge(self, { rows = {} }), RowWriter)
end

---@param options panto.RowWriterOptions
---@return panto.RowWriter
function M.new(options)
  return setmetatable(
    { rows = {}, has_rows = false, options = options, next_indent = {}, hanging_indent = {} },
    RowWriter
  )
end

return M
