--- Renders streamed Markdown.
---
--- Only a short window of the source is parsed. Once a leaf has been written, its source is replaced by a placeholder
--- that leaves the parser in the same quotes and lists. A long leaf is written in parts in the same way, and the first
--- leaf of the window is then the remainder of the leaf that the renderer has open.
local parser = require "std.frontends.tui.render.markdown.parser"
local renderers = require "std.frontends.tui.render.markdown.renderer"
local stream = require "std.frontends.tui.render.stream"
local text = require "std.util.text"

local M = {}

local RESUME <const> = parser.RESUME
local LINE_FEED <const> = 10
local PARAGRAPH_BYTES <const> = 768
local PARAGRAPH_LINES <const> = 8
local TABLE_BYTES <const> = 6000
local TABLE_ROWS <const> = 20
--- A line that cannot be written in parts, such as a heading or a table's row, is broken at this size.
local MAX_LINE_BYTES <const> = 4096
local CODE_BATCH_BYTES <const> = 4096

---@class panto.markdown.Reader: panto.TextReader
---@field window string
---@field renderer panto.markdown.Renderer
---@field blank? string|false The quote marks of the blank line that ends the window; more like it add nothing.
---@field fence? string The start of the fence that is open, if the window ends between two of its lines.
local Reader = {}
Reader.__index = Reader

--- Writes the leaves up to `last_index`. With `is_partial`, the last of them stays open.
---@param renderer panto.markdown.Renderer
---@param writer panto.RowWriter
---@param source string
---@param leaves panto.markdown.Leaf[]
---@param last_index integer
---@param is_partial? boolean
local function write_leaves(renderer, writer, source, leaves, last_index, is_partial)
  for index = 1, last_index do
    local leaf = leaves[index]
    local _, blank_line = parser.find_opening_line(source, leaf)
    renderer:write_leaf(writer, leaf, blank_line ~= nil, is_partial and index == last_index)
  end
end

--- Returns whether no later line can extend the window's last leaf, provided that the last line is complete.
---@param source string
---@param leaf panto.markdown.Leaf
---@param last_line integer
---@return boolean
local function is_closed(source, leaf, last_line)
  if leaf.kind == "code_block" then
    return leaf.value and leaf.stop < #source
  end
  return leaf.kind == "heading" or leaf.kind == "rule" or leaf.stop < last_line
end

--- Returns where to split a long line of prose: at a space outside markup, and before any unclosed delimiter.
---@param source string
---@param leaf panto.markdown.Leaf
---@return integer
local function find_prose_split(source, leaf)
  local split_offset
  local middle = (leaf.start + #source) // 2
  for index = 1, #leaf.plain, 2 do
    local start, stop = leaf.plain[index], leaf.plain[index + 1]
    if split_offset and start > middle and source:find("^[*_`~%[<]", start) then
      break
    end
    local space = stop > middle and source:sub(start, stop):match "^.*[^ ]() "
    if space and start + space - 1 > middle then
      split_offset = start + space - 1
    end
  end
  return split_offset or source:match("^.*[^ ]() ", #source - 64) or #source + 1
end

--- Each of these returns nothing if no part of the window's last leaf is due to be written. Otherwise it returns the size
--- of the source of that part, and the next window.
---@alias panto.markdown.Splitter fun(source: string, leaf: panto.markdown.Leaf, last_line: integer): integer?, string?

---@type panto.markdown.Splitter
local function split_code_block(source, leaf, last_line)
  local is_fenced = leaf.value
  local context = parser.build_context_before(source, leaf)
  if is_fenced then
    context = context .. source:match("^[`~]*", leaf.start) .. "\n"
  end
  if source:byte(-1) == LINE_FEED then
    if is_fenced then
      return #source, context
    elseif leaf.stop >= last_line then
      return #source, context .. RESUME .. "\n"
    end
    return nil
  end
  local last_span = leaf.line[#leaf.line]
  if not last_span or last_span[1]:byte(-1) == LINE_FEED then
    return nil
  end
  if is_fenced then
    local last_line_content = last_span[1]:match "^.*\n(.*)" or last_span[1]
    context = context .. source:sub(last_line, math.max(#source - #last_line_content, 0))
  end
  return #source, context .. RESUME
end

---@type panto.markdown.Splitter
local function split_table(source, leaf)
  local is_large = #leaf.rows > TABLE_ROWS or #source - leaf.start > TABLE_BYTES
  if source:byte(-1) == LINE_FEED and #leaf.rows > 1 and is_large then
    local header = source:match("^[^\n]*\n[^\n]*\n", leaf.start)
    return #source, parser.build_context_before(source, leaf) .. header
  end
  return nil
end

---@type panto.markdown.Splitter
local function split_paragraph(source, leaf, last_line)
  if not leaf.line[1] then
    return nil
  end
  local is_large = #source - leaf.start > PARAGRAPH_BYTES
  local split_offset
  if source:byte(-1) ~= LINE_FEED then
    split_offset = is_large and find_prose_split(source, leaf)
  elseif is_large or text.count(source:sub(leaf.start), "\n") > PARAGRAPH_LINES then
    -- The last line stays in the window, because it may be the header of a table.
    split_offset = last_line > leaf.start and last_line - 1
  end
  if not split_offset then
    return nil
  end
  return split_offset - 1, parser.build_context_before(source, leaf) .. RESUME .. source:sub(split_offset)
end

local SPLITTERS <const> = { code_block = split_code_block, table = split_table, paragraph = split_paragraph }

---@param unit string
---@param writer panto.RowWriter
function Reader:read_unit(unit, writer)
  local blank = self.window:byte(-1) == LINE_FEED and unit:find(parser.BLANK_LINE) and unit:gsub("[^>]", "")
  if blank and blank == self.blank then
    return
  end
  local leaves, source = parser.parse_leaves(self.window .. unit)
  local leaf = leaves[#leaves]
  local last_line = parser.find_line_start(source, #source)
  local ends_line = unit:byte(-1) == LINE_FEED
  local is_fenced = leaf and leaf.kind == "code_block" and leaf.value
  self.window = source
  self.blank = not is_fenced and blank
  self.fence = nil

  if leaf and ends_line and is_closed(source, leaf, last_line) then
    write_leaves(self.renderer, writer, source, leaves, #leaves)
    self.window = parser.build_context_after(source, leaf) .. (leaf.stop < last_line and source:sub(last_line) or "")
    return
  end
  local size, window
  if leaf and SPLITTERS[leaf.kind] then
    size, window = SPLITTERS[leaf.kind](source, leaf, last_line)
  end
  if window then
    if is_fenced and ends_line then
      self.fence = source:sub(leaf.start, leaf.start + 2)
    end
    if size < #source then
      leaves, source = parser.parse_leaves(source:sub(1, size))
    end
    write_leaves(self.renderer, writer, source, leaves, #leaves, true)
    self.window = window
  elseif #leaves > 1 and ends_line then
    self:write_closed_leaves(writer, source, leaves)
  end
  if not ends_line and #self.window - parser.find_line_start(self.window, #self.window) > MAX_LINE_BYTES then
    self:read_unit("\n", writer)
  end
end

--- Returns whether `unit` is a complete line that cannot close `fence`. It may still end an enclosing quote or list.
---@param unit? string
---@param fence string
---@return boolean
local function is_code_line(unit, fence)
  return unit ~= nil and unit:byte(-1) == LINE_FEED and not unit:find(fence, 1, true)
end

--- Writes several lines with one parse, if they all continue the open fence. Returns whether they do.
---@param lines string
---@param writer panto.RowWriter
---@return boolean
function Reader:read_code(lines, writer)
  local leaves, source = parser.parse_leaves(self.window .. lines)
  local continues_fence = #leaves == 1 and leaves[1].stop == #source
  if continues_fence then
    write_leaves(self.renderer, writer, source, leaves, 1, true)
  end
  return continues_fence
end

function Reader:read_units(units, writer)
  local first_index = 1
  while units[first_index] do
    local next_index = first_index
    local size = 0
    while self.fence and size < CODE_BATCH_BYTES and is_code_line(units[next_index], self.fence) do
      size = size + #units[next_index]
      next_index = next_index + 1
    end
    if
      next_index == first_index or not self:read_code(table.concat(units, "", first_index, next_index - 1), writer)
    then
      next_index = math.max(next_index, first_index + 1)
      for index = first_index, next_index - 1 do
        self:read_unit(units[index], writer)
      end
    end
    first_index = next_index
  end
end

--- Writes every leaf except the last.
---@param writer panto.RowWriter
---@param source string
---@param leaves panto.markdown.Leaf[]
function Reader:write_closed_leaves(writer, source, leaves)
  local start, blank = parser.find_opening_line(source, leaves[#leaves])
  local last_written = leaves[#leaves - 1]
  write_leaves(self.renderer, writer, source, leaves, #leaves - 1)
  if blank and last_written.stop < start - #blank then
    start = start - #blank
  end
  self.window = parser.build_context_after(source, last_written) .. source:sub(start)
end

function Reader:write_remainder(tail, writer)
  local leaves, source = parser.parse_leaves(self.window .. tail .. (tail == "" and "" or "\n"))
  write_leaves(self.renderer, writer, source, leaves, #leaves)
end

--- Returns the most likely final form of an incomplete line, so that it does not flicker: a marker without text is
--- hidden, and an open code or bold span is closed.
---@param tail string
---@return string
local function predict_line(tail)
  if tail:find "^[ \t>`~|:=*_#+%d.%-]*$" or tail:find "^[ \t>]*[`~][`~][`~]" then
    return ""
  end
  local in_code = tail:gsub("`[^`]*`", ""):find("`", 1, true) ~= nil
  local prediction = tail:match(in_code and "^.*[^`]" or "^.*[^ *]") or ""
  local text_outside_code = prediction:gsub("`[^`]*`?", "x"):gsub(" %*%* ", "")
  local in_bold = select(2, text_outside_code:gsub("%*%*", "")) % 2 == 1
  if in_code and prediction == tail then
    prediction = prediction .. "`"
  end
  return in_bold and prediction .. "**" or prediction
end

function Reader:write_preview(tail, writer)
  local source = self.window .. tail
  local last_line = parser.find_line_start(source, #source + 1)
  if self.renderer.open_kind ~= "code_block" then
    source = source:sub(1, last_line - 1) .. predict_line(source:sub(last_line))
  elseif source:find("^[ \t>`~]*$", last_line) then
    source = source:sub(1, last_line - 1)
  end
  local leaves, escaped = parser.parse_leaves(source)
  write_leaves(self.renderer:copy(), writer, escaped, leaves, #leaves)
end

---@param options? panto.RowWriterOptions
---@return panto.TextStream
function M.create_stream(options)
  return stream.new(
    setmetatable({ window = parser.build_context_after "", renderer = renderers.new() }, Reader),
    options
  )
end

---@param source string
---@param width integer
---@param palette panto.Palette
---@param options? panto.RowWriterOptions
---@return panto.Row[]
function M.render_rows(source, width, palette, options)
  return M.create_stream(options):render_text(source, width, palette)
end

return M
