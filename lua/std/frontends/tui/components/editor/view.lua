--- Wraps a buffer into rows and locates its cursor in them. Only the text near the cursor is processed.
local layout = require "std.frontends.tui.render.layout"
local text = require "std.util.text"
local unicode = require "panto.kernel.unicode"

local M = {}

--- The text is wrapped in three blocks of this size: the cursor's block and its two neighbors.
local BLOCK_BYTES <const> = 4096
local PREFIX_WIDTH <const> = 2

---@class panto.EditorRow
---@field offset integer The byte offset of the row in the buffer.
---@field text string

--- Appends the rows of `line` to `rows`. Each row leaves one column for the cursor, and a space at a line break stays
--- on the row before it.
---@param line string
---@param offset integer
---@param width integer
---@param rows panto.EditorRow[]
local function wrap_line(line, offset, width, rows)
  local start_index = 1
  repeat
    local end_index =
      math.max(unicode.fit_columns(line, width - 1, start_index), (unicode.find_next_boundary(line, start_index - 1)))
    if end_index < #line then
      local after_space = line:sub(start_index, end_index + 1):match "^.* ()"
      if after_space then
        end_index = start_index + after_space - 2
      end
    end
    rows[#rows + 1] = { offset = offset + start_index - 1, text = line:sub(start_index, end_index) }
    start_index = end_index + 1
  until start_index > #line
end

---@param buffer panto.Buffer
---@param width integer
---@return panto.EditorRow[] rows
---@return integer cursor_index The index of the cursor's row.
---@return integer cursor_column
local function wrap_buffer(buffer, width)
  local offset = math.max(buffer.cursor // BLOCK_BYTES - 1, 0) * BLOCK_BYTES
  if offset > 0 then
    offset = utf8.offset(buffer.text, 0, offset + 1) - 1
  end
  local window = text.head(buffer.text:sub(offset + 1, offset + 3 * BLOCK_BYTES + 4), 3 * BLOCK_BYTES)
  -- Each control character is replaced by one byte, so that offsets stay valid.
  window = window:gsub("\t", " "):gsub("[\0-\9\11-\31\127]", "?")
  local rows = {}
  for line_index, line in window:gmatch "()([^\n]*)" do
    wrap_line(line, offset + line_index - 1, width, rows)
  end
  local cursor_index = #rows
  while rows[cursor_index].offset > buffer.cursor do
    cursor_index = cursor_index - 1
  end
  local cursor_row = rows[cursor_index]
  return rows, cursor_index, layout.measure_width { { cursor_row.text:sub(1, buffer.cursor - cursor_row.offset) } }
end

---@class panto.EditorView
---@field buffer panto.Buffer
---@field private width integer
---@field private scroll_offset integer The byte offset of the first visible row.
---@field private goal? { cursor: integer, column: integer } The column that consecutive vertical motions preserve.
local EditorView = {}
EditorView.__index = EditorView

--- Moves the cursor down by `row_count` rows, or up if it is negative. Returns false if no row is in that direction.
---@param row_count integer
---@return boolean
function EditorView:move_by_rows(row_count)
  local rows, cursor_index, column = wrap_buffer(self.buffer, self.width)
  local target_index = math.max(1, math.min(cursor_index + row_count, #rows))
  if target_index == cursor_index then
    return false
  end
  if self.goal and self.goal.cursor == self.buffer.cursor then
    column = self.goal.column
  end
  local row = rows[target_index]
  local next_row = rows[target_index + 1]
  local byte_count = unicode.fit_columns(row.text, column)
  if next_row and row.offset + byte_count == next_row.offset then
    byte_count = unicode.find_previous_boundary(row.text, byte_count)
  end
  self.buffer:move_cursor(row.offset + byte_count)
  self.goal = { cursor = self.buffer.cursor, column = column }
  return true
end

---@class panto.EditorStyle
---@field prefix panto.Span Precedes the first row, and is two columns wide.
---@field placeholder? string
---@field is_secret? boolean

--- Renders the one row of an empty or secret buffer.
---@private
---@param width integer
---@param palette panto.Palette
---@param style panto.EditorStyle
---@return panto.Row[]
---@return panto.Cursor
function EditorView:render_without_text(width, palette, style)
  local bullet_count = math.max(math.min(utf8.len(self.buffer.text) or 0, width - PREFIX_WIDTH - 1), 0)
  local span = { style.placeholder or "", "muted" }
  if bullet_count > 0 then
    span = { ("•"):rep(bullet_count) }
  end
  local cursor = { row = 0, column = math.min(PREFIX_WIDTH + bullet_count, width - 1) }
  return { layout.render_row({ style.prefix, span }, width, palette) }, cursor
end

---@param width integer
---@param height integer
---@param palette panto.Palette
---@param style panto.EditorStyle
---@return panto.Row[]
---@return panto.Cursor
function EditorView:render(width, height, palette, style)
  local buffer = self.buffer
  if style.is_secret or buffer.text == "" then
    return self:render_without_text(width, palette, style)
  end
  self.width = math.max(width - PREFIX_WIDTH, 2)
  local rows, cursor_index, cursor_column = wrap_buffer(buffer, self.width)
  local min_first = math.max(cursor_index - height + 1, 1)
  local first = cursor_index
  while first > min_first and (rows[first].offset > self.scroll_offset or first + height - 1 > #rows) do
    first = first - 1
  end
  self.scroll_offset = rows[first].offset
  local last = math.min(first + height - 1, #rows)

  local rendered_rows = {}
  for index = first, last do
    local prefix = { "  ", "muted" }
    if rows[index].offset == 0 then
      prefix = style.prefix
    elseif index == first then
      prefix = { "↑ ", "muted" }
    elseif index == last and rows[last + 1] then
      prefix = { "↓ ", "muted" }
    end
    local line = layout.join_lines({ prefix }, buffer:highlight_folds(rows[index].text))
    table.insert(rendered_rows, layout.render_row(line, width, palette))
  end
  return rendered_rows, { row = cursor_index - first, column = math.min(PREFIX_WIDTH + cursor_column, width - 1) }
end

---@param buffer panto.Buffer
---@return panto.EditorView
function M.new(buffer)
  return setmetatable({ buffer = buffer, width = 78, scroll_offset = 0 }, EditorView)
end

return M
