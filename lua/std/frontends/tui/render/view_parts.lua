--- Renders the parts of a tool's view. Only the text that can fit in the row limit is processed.
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"

local diff_renderer = lazy_require "std.frontends.tui.render.diff"
local highlight = lazy_require "std.frontends.tui.render.highlight"
local markdown = lazy_require "std.frontends.tui.render.markdown"

local M = {}

local BYTES_PER_COLUMN <const> = 4
--- Styles and erasing, hiding the cursor, the character set that `tput sgr0` selects, and links with either ending.
local IGNORED_ESCAPES <const> =
  { "\27%[[%d;:]*[mK]", "\27%[%?25[hl]", "\27%(B", "\27%]8;[^\a\27]*\a", "\27%]8;[^\a\27]*\27\\" }

---@class panto.ViewPart
---@field text? string
---@field role? string The style of `text`; muted by default.
---@field tail? boolean When `text` is too long, show its end rather than its start.
---@field code? string
---@field language? string
---@field path? string Determines the language of `code`.
---@field markdown? string
---@field diff? panto.Diff
---@field is_heading? boolean In the viewer, `text` starts a section.

---@class panto.PartArea
---@field width integer
---@field limit integer The maximum number of rows.
---@field palette panto.Palette
---@field margin panto.Line
---@field wraps_words? boolean Break rows between words, instead of filling them.

--- Removes the escapes with which programs style their output, and the text that a progress bar overwrote. Any other
--- control character is sanitized later.
---@param line string
---@return string
function M.strip_terminal_effects(line)
  if line:find("\27", 1, true) then
    for _, pattern in ipairs(IGNORED_ESCAPES) do
      line = line:gsub(pattern, "")
    end
  end
  line = line:gsub("\27%[[01]?G", "\r"):match "^.*[^\r]" or ""
  return line:match "^.*\r(.+)" or line
end

--- Returns the lines at one end of `source` that can fill `area`, and the number of other lines.
---@param source string
---@param area panto.PartArea
---@param from_end? boolean
---@return string[]
---@return integer hidden_count
local function extract_lines(source, area, from_end)
  local size = area.limit * (area.width + 1) * BYTES_PER_COLUMN
  local excerpt = from_end and text.tail(source, size) or text.head(source, size)
  local hidden_count = 0
  if #excerpt < #source then
    hidden_count = math.max(text.count(source, "\n") - text.count(excerpt, "\n"), 1)
  end
  local content = excerpt:match "^.*[^\r\n]"
  return content and text.split(content, "\n") or {}, hidden_count
end

--- Wraps lines, from either end, until `area` is full.
---@param source string
---@param area panto.PartArea
---@param from_end boolean?
---@param style_line fun(line: string): panto.Line
---@return panto.Line[]
---@return integer hidden_count
local function fill_area(source, area, from_end, style_line)
  local source_lines, hidden_count = extract_lines(source, area, from_end)
  local lines = {}
  for count = 1, #source_lines do
    local source_index = from_end and #source_lines + 1 - count or count
    local wrapped = layout.wrap_line(style_line(source_lines[source_index]), area.width, not area.wraps_words)
    for row_index = 1, #wrapped do
      if #lines == area.limit then
        return lines, hidden_count + #source_lines - count + 1
      end
      if from_end then
        table.insert(lines, 1, wrapped[#wrapped + 1 - row_index])
      else
        table.insert(lines, wrapped[row_index])
      end
    end
  end
  return lines, hidden_count
end

---@type panto.Comparison?, panto.Diff?
local last_comparison, last_diff

--- A running tool is rendered in every frame, so the last comparison is cached.
---@param diff panto.Diff
---@return panto.Comparison
function M.get_comparison(diff)
  local has_same_texts = last_diff and last_diff.old == diff.old and last_diff.new == diff.new
  if not (last_diff and has_same_texts and last_diff.line == diff.line and last_diff.context == diff.context) then
    last_comparison = diff_renderer.compare_texts(diff)
    last_diff = { old = diff.old, new = diff.new, line = diff.line, context = diff.context }
  end
  return assert(last_comparison)
end

---@param part panto.ViewPart
---@param area panto.PartArea
---@return panto.Line[]
---@return integer hidden_count
local function render_lines(part, area)
  if part.diff then
    return diff_renderer.render_lines(M.get_comparison(part.diff), area.width, area.limit)
  elseif part.code then
    local path_language = part.path and highlight.detect_language(part.path)
    local highlighter = highlight.new(part.language or path_language)
    return fill_area(part.code, area, false, function(line)
      return highlighter:highlight_line(text.inert((line:gsub("\r$", ""))))
    end)
  end
  return fill_area(part.text or "", area, part.tail, function(line)
    return { { M.strip_terminal_effects(line), part.role or "muted" } }
  end)
end

---@param part panto.ViewPart
---@param area panto.PartArea
---@return panto.Row[] rows
---@return integer hidden_count The number of lines that were omitted or truncated.
function M.render_rows(part, area)
  local width = area.width + layout.measure_width(area.margin)
  if part.markdown then
    local source_lines, hidden_count = extract_lines(part.markdown, area)
    local rows = markdown.render_rows(table.concat(source_lines, "\n"), width, area.palette, { margin = area.margin })
    return table.move(rows, 1, math.min(#rows, area.limit), 1, {}), hidden_count + math.max(#rows - area.limit, 0)
  end
  local lines, hidden_count = render_lines(part, area)
  local rows = {}
  for index, line in ipairs(lines) do
    rows[index] = layout.render_row(layout.join_lines(area.margin, line), width, area.palette)
  end
  return rows, hidden_count
end

return M
