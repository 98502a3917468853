--- Renders a diff: numbered lines with context, and highlighting of the words that differ.
local kernel = require "panto.kernel.diff"
local layout = require "std.frontends.tui.render.layout"
local text = require "std.util.text"

local M = {}

local LINE_FEED <const> = 10
local CARRIAGE_RETURN <const> = 13
local CONTEXT_LINES <const> = 3
local LINE_DIFF_TIMEOUT_MS <const> = 50
local WORD_DIFF_TIMEOUT_MS <const> = 5
local MAX_WORD_DIFF_BYTES <const> = 8000
--- If more than this fraction of a change differs, word highlighting is only noise.
local MAX_CHANGED_FRACTION <const> = 0.6
local MIN_WIDTH_FOR_NUMBERS <const> = 20
local SIDES <const> = {
  old = { sign = "-", style = "removed removed_bg", word_style = "removed removed_word_bg" },
  new = { sign = "+", style = "added added_bg", word_style = "added added_word_bg" },
}

---@class panto.Diff
---@field path? string
---@field old? string
---@field new? string
---@field line? integer The number of the first line of both texts.
---@field context? integer The number of unchanged lines around each change; 3 by default.

---@class panto.DiffLine
---@field number? integer Nil for the gap between two hunks.
---@field side? "old"|"new"
---@field line panto.Line

---@class panto.Comparison
---@field old string
---@field new string
---@field first_line integer
---@field context_count integer
---@field changes panto.kernel.Change[]
---@field added integer
---@field removed integer

--- Returns `source` as valid UTF-8 in which every line has a terminator.
---@param source string?
---@return string
local function normalize_text(source)
  source = text.to_valid_utf8(source or "")
  if source == "" or source:byte(-1) == LINE_FEED then
    return source
  end
  return source .. "\n"
end

---@param diff panto.Diff
---@return panto.Comparison
function M.compare_texts(diff)
  local old = normalize_text(diff.old)
  local new = normalize_text(diff.new)
  local changes = kernel.diff_lines(old, new, LINE_DIFF_TIMEOUT_MS)
  local added = 0
  local removed = 0
  for _, change in ipairs(changes) do
    added = added + change.new.count
    removed = removed + change.old.count
  end
  return {
    old = old,
    new = new,
    first_line = diff.line or 1,
    context_count = diff.context or CONTEXT_LINES,
    changes = changes,
    added = added,
    removed = removed,
  }
end

--- Returns the word changes to highlight, which are none if the texts are too long or too different.
---@param old string
---@param new string
---@param max_bytes integer
---@return panto.kernel.Change[]
local function find_word_changes(old, new, max_bytes)
  local size = #old + #new
  if old == "" or new == "" or size >= math.min(MAX_WORD_DIFF_BYTES, max_bytes) then
    return {}
  end
  local changes = kernel.diff_words(old, new, WORD_DIFF_TIMEOUT_MS)
  local changed_bytes = 0
  for _, change in ipairs(changes) do
    changed_bytes = changed_bytes + (change.old.stop - change.old.start + 1) + (change.new.stop - change.new.start + 1)
  end
  return changed_bytes <= size * MAX_CHANGED_FRACTION and changes or {}
end

--- Returns each side of `change` as one line of spans, and as text.
---@param comparison panto.Comparison
---@param change panto.kernel.Change
---@param max_bytes integer The maximum size of each side.
---@return table<"old"|"new", panto.Line> lines
---@return table<"old"|"new", string> texts
local function highlight_words(comparison, change, max_bytes)
  local texts = {}
  for name in pairs(SIDES) do
    local range = change[name]
    texts[name] = text.head(comparison[name]:sub(range.start, math.min(range.stop, range.start + max_bytes)), max_bytes)
  end
  local word_changes = find_word_changes(texts.old, texts.new, max_bytes)
  local lines = {}
  for name, side in pairs(SIDES) do
    local line = {}
    local offset = 1
    for _, word_change in ipairs(word_changes) do
      local range = word_change[name]
      local gap = texts[name]:sub(offset, range.start - 1)
      local joins_changed_words = offset > 1 and gap == " "
      line[#line + 1] = { gap, joins_changed_words and side.word_style or side.style }
      line[#line + 1] = { texts[name]:sub(range.start, range.stop), side.word_style }
      offset = range.stop + 1
    end
    line[#line + 1] = { texts[name]:sub(offset), side.style }
    lines[name] = line
  end
  return lines, texts
end

--- Returns the offset of the line that precedes the line at `start`.
---@param source string
---@param start integer
---@return integer
local function find_previous_line(source, start)
  local offset = start - 2
  while offset > 0 and source:byte(offset) ~= LINE_FEED do
    offset = offset - 1
  end
  return offset + 1
end

--- Returns the first `max_lines` lines of the diff, and its total number of lines.
---@param comparison panto.Comparison
---@param max_lines integer
---@param max_line_bytes integer
---@return panto.DiffLine[]
---@return integer total_count
function M.list_lines(comparison, max_lines, max_line_bytes)
  local lines = {}
  local total_count = 0
  local new = comparison.new
  local number_offset = comparison.first_line - 1
  -- The index in `new` of the first line that has not been listed.
  local next_index = 1

  local function append_context(start, first_index, count)
    for index = first_index, first_index + math.min(count, max_lines - #lines) - 1 do
      local stop = new:find("\n", start, true)
      local source = new:sub(start, math.min(stop - 1, start + max_line_bytes)):gsub("\r$", "")
      lines[#lines + 1] = { number = number_offset + index, line = { { source, "muted" } } }
      start = stop + 1
    end
    total_count = total_count + count
    next_index = first_index + count
  end

  local function append_change(change)
    local highlighted, texts = highlight_words(comparison, change, (max_lines - #lines) * max_line_bytes)
    for _, name in ipairs { "old", "new" } do
      local slice_line = layout.create_slicer(highlighted[name])
      local number = number_offset + change[name].index
      local start = 1
      for source in texts[name]:gmatch "([^\n]*)\n?" do
        if #lines == max_lines or start > #texts[name] then
          break
        end
        local content_size = source:byte(-1) == CARRIAGE_RETURN and #source - 1 or #source
        local line = slice_line(start, start + math.min(content_size, max_line_bytes) - 1)
        lines[#lines + 1] = { number = number, side = name, line = line }
        number = number + 1
        start = start + #source + 1
      end
    end
  end

  local end_index = text.count(new, "\n") + 1
  for change_index, change in ipairs(comparison.changes) do
    local leading_count = math.min(change.new.index - next_index, comparison.context_count)
    if change_index > 1 and change.new.index - leading_count > next_index then
      if #lines < max_lines then
        lines[#lines + 1] = { line = {} }
      end
      total_count = total_count + 1
    end
    local start = change.new.start
    if #lines < max_lines then
      for _ = 1, leading_count do
        start = find_previous_line(new, start)
      end
    end
    append_context(start, change.new.index - leading_count, leading_count)
    if #lines < max_lines then
      append_change(change)
    end
    total_count = total_count + change.old.count + change.new.count
    local trailing_index = change.new.index + change.new.count
    local next_change = comparison.changes[change_index + 1]
    local unchanged_count = (next_change and next_change.new.index or end_index) - trailing_index
    append_context(change.new.stop + 1, trailing_index, math.min(unchanged_count, comparison.context_count))
  end
  return lines, total_count
end

--- Returns the number of digits of the highest line number that the diff can display.
---@param comparison panto.Comparison With at least one change.
---@return integer
function M.get_number_width(comparison)
  local change = comparison.changes[#comparison.changes]
  local last_index = math.max(change.old.index + change.old.count, change.new.index + change.new.count)
  return #tostring(comparison.first_line + last_index + comparison.context_count)
end

--- Returns the line number and sign that precede a row of `diff_line`.
---@param diff_line panto.DiffLine
---@param is_first_row boolean
---@param number_width integer Zero omits the number.
---@return panto.Line
function M.render_gutter(diff_line, is_first_row, number_width)
  local gutter = {}
  if number_width > 0 then
    local number = is_first_row and tostring(diff_line.number or "…") or ""
    gutter = layout.pad_line({ { number, "muted" } }, number_width, "right")
    gutter[#gutter + 1] = { " " }
  end
  local side = SIDES[diff_line.side]
  if side then
    gutter[#gutter + 1] = { is_first_row and side.sign .. " " or "  ", side.style }
  else
    gutter[#gutter + 1] = { "  " }
  end
  return gutter
end

--- Returns at most `max_lines` lines that fit `width`.
---@param comparison panto.Comparison
---@param width integer
---@param max_lines integer
---@return panto.Line[] lines
---@return integer hidden_count The number of diff lines that were omitted or truncated.
function M.render_lines(comparison, width, max_lines)
  local diff_lines, total_count = M.list_lines(comparison, max_lines, math.max(width, 1) * math.min(max_lines, 50) * 4)
  local number_width = 1
  local max_changed_width = 0
  for _, diff_line in ipairs(diff_lines) do
    number_width = math.max(number_width, #tostring(diff_line.number or ""))
    if diff_line.side then
      max_changed_width = math.max(max_changed_width, layout.measure_width(diff_line.line))
    end
  end
  local available_width = width - number_width - 3
  if width < MIN_WIDTH_FOR_NUMBERS then
    number_width = 0
    available_width = width - 2
  end
  -- The background ends with the longest line, not at the edge, where a narrower terminal would wrap it.
  local padded_width = math.min(max_changed_width + 1, available_width)
  local lines = {}
  for index, diff_line in ipairs(diff_lines) do
    local side = SIDES[diff_line.side]
    for row_index, wrapped in ipairs(layout.wrap_line(diff_line.line, available_width, true)) do
      if #lines == max_lines then
        return lines, total_count - index + 1
      end
      local padded = side and layout.pad_line(wrapped, padded_width, "left", side.style) or wrapped
      lines[#lines + 1] = layout.join_lines(M.render_gutter(diff_line, row_index == 1, number_width), padded)
    end
  end
  return lines, total_count - #diff_lines
end

return M
