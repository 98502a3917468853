--- The lines that the viewer displays. Only the lines that are displayed are highlighted and wrapped.
local diff_renderer = require "std.frontends.tui.render.diff"
local highlight = require "std.frontends.tui.render.highlight"
local layout = require "std.frontends.tui.render.layout"
local tables = require "std.util.tables"
local text = require "std.util.text"
local view_parts = require "std.frontends.tui.render.view_parts"

local M = {}

--- The number of lines of a diff that are listed before the user has scrolled past them.
local INITIAL_DIFF_LINES <const> = 500
local MAX_DIFF_LINE_BYTES <const> = 1 << 30
local MAX_HEADING_BYTES <const> = 200
local MATCH_STYLE <const> = "warning reverse"
local INDENT <const> = { { "  " } }

--- The lines of one part.
---@class panto.DocumentBlock
---@field part panto.ViewPart
---@field first_index integer
---@field line_count integer
---@field source_lines? string[] Of any part but a diff.
---@field comparison? panto.Comparison
---@field diff_lines panto.DiffLine[]
---@field highlighter? panto.Highlighter In its initial state.

---@class panto.DocumentSection
---@field label panto.Line
---@field first_index integer

---@class panto.ViewerDocument
---@field line_count integer
---@field sections panto.DocumentSection[]
---@field private blocks panto.DocumentBlock[]
local Document = {}
Document.__index = Document

--- Returns the index of the last of `items` that starts at or before `line_index`, or 1 if none does.
---@param items { first_index: integer }[]
---@param line_index integer
---@return integer
function M.find_item_index(items, line_index)
  local low = 1
  local high = #items
  while low < high do
    local middle = (low + high + 1) // 2
    if items[middle].first_index <= line_index then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

---@package
---@param part panto.ViewPart
function Document:append_part(part)
  if part.is_heading and self.line_count > 0 then
    self:append_part { text = "\n" }
  end
  ---@type panto.DocumentBlock
  local block = { part = part, first_index = self.line_count + 1, line_count = 0, diff_lines = {} }
  if part.is_heading then
    local label = { { text.summary(part.text or "", MAX_HEADING_BYTES) } }
    table.insert(self.sections, { label = label, first_index = block.first_index })
  end
  local source = part.code or part.markdown or part.text or ""
  if part.diff then
    local comparison = diff_renderer.compare_texts(part.diff)
    block.comparison = comparison
    block.line_count = select(2, diff_renderer.list_lines(comparison, 0, 0))
    local section = self.sections[#self.sections]
    if section then
      tables.extend(section.label, { { " +" .. comparison.added, "added" }, { " -" .. comparison.removed, "removed" } })
    end
  elseif source ~= "" then
    block.source_lines = text.split(source:sub(-1) == "\n" and source:sub(1, -2) or source, "\n")
    block.line_count = #block.source_lines
  end
  if block.line_count > 0 then
    table.insert(self.blocks, block)
    self.line_count = self.line_count + block.line_count
  end
end

--- Returns the line at `index` without syntax highlighting.
---@private
---@param index integer
---@return panto.Line line
---@return panto.DocumentBlock block
---@return panto.DiffLine? diff_line
function Document:get_line(index)
  local block = self.blocks[M.find_item_index(self.blocks, index)]
  local block_index = index - block.first_index + 1
  if block.source_lines then
    return { { view_parts.strip_terminal_effects(block.source_lines[block_index]), block.part.role } }, block
  elseif not block.diff_lines[block_index] then
    local max_lines = block_index <= INITIAL_DIFF_LINES and INITIAL_DIFF_LINES or block.line_count
    block.diff_lines = diff_renderer.list_lines(assert(block.comparison), max_lines, MAX_DIFF_LINE_BYTES)
  end
  local diff_line = block.diff_lines[block_index]
  return diff_line.line, block, diff_line
end

---@param line panto.Line
---@return string
local function join_spans(line)
  local texts = {}
  for index, span in ipairs(line) do
    texts[index] = span[1]
  end
  return table.concat(texts)
end

--- Returns `line` in the colors of its language. Each span retains its background, which marks the changed words.
--- Every line is parsed on its own, because the lines before it may be thousands, or not part of the diff.
---@param line panto.Line
---@param block panto.DocumentBlock
---@return panto.Line
local function highlight_syntax(line, block)
  local part = block.part
  local path = (part.diff or part).path
  local language = part.markdown and "md" or part.language
  local source = join_spans(line)
  if not (language or path) or text.inert(source) ~= source then
    return line
  end
  block.highlighter = block.highlighter or highlight.new(language or highlight.detect_language(assert(path)))
  local slice_line = layout.create_slicer(block.highlighter:copy():highlight_line(source))
  local highlighted = {}
  local offset = 1
  for _, span in ipairs(line) do
    local background = (span[2] or ""):match "%S+_bg" or "text"
    tables.extend(highlighted, layout.apply_style(slice_line(offset, offset + #span[1] - 1), background))
    offset = offset + #span[1]
  end
  return highlighted
end

--- Returns the text of `line` to search for `query`. A query without capitals ignores case.
---@param line panto.Line
---@param query string
---@return string
local function get_search_text(line, query)
  local source = join_spans(line)
  return query:find "%u" and source or source:lower()
end

---@param line panto.Line
---@param query string Not empty.
---@return panto.Line
local function highlight_matches(line, query)
  local source = get_search_text(line, query)
  local slice_line = layout.create_slicer(line)
  local highlighted = {}
  local offset = 1
  local first, last = source:find(query, 1, true)
  while first and last do
    tables.extend(highlighted, slice_line(offset, first - 1))
    table.insert(highlighted, { join_spans(slice_line(first, last)), MATCH_STYLE })
    offset = last + 1
    first, last = source:find(query, offset, true)
  end
  return tables.extend(highlighted, slice_line(offset, #source))
end

---@param index integer
---@param query string
---@return boolean
function Document:has_match(index, query)
  return get_search_text(self:get_line(index), query):find(query, 1, true) ~= nil
end

--- Returns the line at `index` wrapped to `width`, and the index of the first wrapped line that contains `query`.
---@param index integer
---@param width integer
---@param query string Empty for no search.
---@return panto.Line[] lines
---@return integer? match_index
function Document:wrap_line(index, width, query)
  local line, block, diff_line = self:get_line(index)
  local part = block.part
  line = highlight_syntax(line, block)
  if query ~= "" then
    line = highlight_matches(line, query)
  end
  local margin = part.is_heading and {} or INDENT
  local number_width = 0
  if block.comparison and diff_line then
    number_width = diff_renderer.get_number_width(block.comparison)
    margin = diff_renderer.render_gutter(diff_line, true, number_width)
  end
  local lines =
    layout.wrap_line(line, math.max(width - layout.measure_width(margin), 2), (part.code or part.diff) ~= nil)
  local match_index
  for row_index, wrapped in ipairs(lines) do
    for _, span in ipairs(wrapped) do
      if span[2] == MATCH_STYLE and not match_index then
        match_index = row_index
      end
    end
    if diff_line and row_index == 2 then
      margin = diff_renderer.render_gutter(diff_line, false, number_width)
    end
    lines[row_index] = layout.join_lines(margin, wrapped)
  end
  return lines, match_index
end

---@param parts panto.ViewPart[]
---@return panto.ViewerDocument
function M.new(parts)
  local document = setmetatable({ blocks = {}, sections = {}, line_count = 0 }, Document)
  for _, part in ipairs(parts) do
    document:append_part(part)
  end
  if document.line_count == 0 then
    document:append_part { text = "Nothing to show", role = "muted" }
  end
  return document
end

return M
