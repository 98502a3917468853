--- Measures, wraps and truncates styled lines, and encodes them as terminal rows.
---
--- A line is independent of the theme and may contain any text, which these functions sanitize. A row is a string that
--- is ready to write, fits its width and resets its styles, so two rows can be compared with `==`.
local text = require "std.util.text"
local unicode = require "panto.kernel.unicode"

local M = {}

local TAB_STOP <const> = 4
local MAX_LINK_BYTES <const> = 2000
local LINK_SCHEMES <const> = { http = true, https = true, mailto = true, file = true }

--- Text, its style and the target of its link. A style is a list of theme roles and attributes, such as "accent bold".
---@alias panto.Span { [1]: string, [2]: string?, [3]: string? }
---@alias panto.Line panto.Span[]
---@alias panto.Row string

--- Returns `source`, which starts at `column`, with tabs expanded to spaces, and the column at its end.
---@param source string
---@param column integer
---@return string
---@return integer column
local function expand_tabs(source, column)
  local expanded = source:gsub("([^\t\n]*)([\t\n]?)", function(segment, delimiter)
    column = delimiter == "\n" and 0 or column + unicode.measure_width(segment)
    if delimiter == "\t" then
      local space_count = TAB_STOP - column % TAB_STOP
      column = column + space_count
      return segment .. (" "):rep(space_count)
    end
  end)
  return expanded, column
end

--- Returns the spans of `line` with sanitized text and expanded tabs, and their concatenated text.
---@param line panto.Line
---@return panto.Line
---@return string plain_text
local function sanitize_line(line)
  local spans = {}
  local texts = {}
  -- The column at the end of the first `measured_count` spans.
  local column = 0
  local measured_count = 0
  for index, span in ipairs(line) do
    local span_text = span[1]
    if not span_text:find "^[ -~]*$" then
      span_text = text.inert(span_text)
      if span_text:find("\t", 1, true) then
        local unmeasured_text = table.concat(texts, "", measured_count + 1)
        span_text, column = expand_tabs(unmeasured_text .. span_text, column)
        span_text = span_text:sub(#unmeasured_text + 1)
        measured_count = index
      end
      if span_text ~= span[1] then
        span = { span_text, span[2], span[3] }
      end
    end
    spans[index] = span
    texts[index] = span_text
  end
  return spans, table.concat(texts)
end

--- Returns a function that returns the spans for a byte range of `line`. Ranges must be requested in ascending order.
---@param line panto.Line
---@return fun(first: integer, last: integer): panto.Line
function M.create_slicer(line)
  local index = 1
  local consumed_bytes = 0
  return function(first, last)
    local slice = {}
    while line[index] and consumed_bytes < last do
      local span = line[index]
      local stop = consumed_bytes + #span[1]
      if first <= consumed_bytes + 1 and stop <= last then
        slice[#slice + 1] = span
      elseif first <= math.min(stop, last) then
        slice[#slice + 1] =
          { span[1]:sub(math.max(first - consumed_bytes, 1), last - consumed_bytes), span[2], span[3] }
      end
      if stop > last then
        break
      end
      index = index + 1
      consumed_bytes = stop
    end
    return slice
  end
end

--- Returns the sanitized text of `line`.
---@param line panto.Line
---@return string
function M.get_plain_text(line)
  return (select(2, sanitize_line(line)))
end

---@param line panto.Line
---@return integer
function M.measure_width(line)
  return unicode.measure_width(M.get_plain_text(line))
end

--- Returns a new line with the spans of each argument in order.
---@param ... panto.Line
---@return panto.Line
function M.join_lines(...)
  local joined = {}
  for index = 1, select("#", ...) do
    local line = select(index, ...)
    table.move(line, 1, #line, #joined + 1, joined)
  end
  return joined
end

--- Returns `line` with `style` as the base style of each span.
---@param line panto.Line
---@param style string
---@return panto.Line
function M.apply_style(line, style)
  local styled = {}
  for index, span in ipairs(line) do
    styled[index] = { span[1], span[2] and style .. " " .. span[2] or style, span[3] }
  end
  return styled
end

--- Truncates `line` to `width` or at its first line break, and then appends `mark`, which is an ellipsis by default.
---@param line panto.Line
---@param width integer
---@param mark? string
---@return panto.Line
---@return integer width
function M.truncate_line(line, width, mark)
  local spans, plain = sanitize_line(line)
  local first_line = plain:match "^[^\n]*"
  local stop, used_width = unicode.fit_columns(first_line, width)
  if stop == #plain then
    return spans, used_width
  end
  mark = mark or "…"
  if width <= 0 then
    mark = ""
  end
  local mark_width = unicode.measure_width(mark)
  stop, used_width = unicode.fit_columns(first_line, width - mark_width)
  local truncated = M.create_slicer(spans)(1, stop)
  truncated[#truncated + 1] = { mark, truncated[#truncated] and truncated[#truncated][2] }
  return truncated, used_width + mark_width
end

--- Returns `line` truncated or padded to exactly `width`.
---@param line panto.Line
---@param width integer
---@param align? "left"|"center"|"right"
---@param style? string For the padding.
---@return panto.Line
function M.pad_line(line, width, align, style)
  local truncated, used_width = M.truncate_line(line, width)
  local padding_width = width - used_width
  local left_padding = 0
  if align == "right" then
    left_padding = padding_width
  elseif align == "center" then
    left_padding = padding_width // 2
  end
  return M.join_lines(
    { { (" "):rep(left_padding), style } },
    truncated,
    { { (" "):rep(padding_width - left_padding), style } }
  )
end

--- Returns the offset at which to break a row that starts at `first` and can extend to `stop`.
---@param plain string
---@param first integer
---@param stop integer
---@return integer
local function find_word_break(plain, first, stop)
  if plain:byte(stop + 1) == 32 then
    return stop
  end
  local row = plain:sub(first, stop)
  local space = row:match "^.*[^ ] +()"
  -- Unicode also breaks inside paths and flags, which are easier to read and copy unbroken.
  if space and row:find("^[!-~]*$", space) then
    return first + space - 2
  end
  local size = unicode.find_last_break(plain:sub(first, (unicode.find_next_boundary(plain, stop))), #row)
  local content_start = row:find "[^ ]" or #row
  if size and size >= content_start then
    return first + size - 1
  end
  return stop
end

--- Splits `line` at its line breaks, and wraps the results to `width`.
---@param line panto.Line
---@param width integer
---@param exact? boolean Fill each row and preserve every space.
---@return panto.Line[] lines At least one.
function M.wrap_line(line, width, exact)
  local spans, full_text = sanitize_line(line)
  if not full_text:find("\n", 1, true) and unicode.fit_columns(full_text, width) == #full_text then
    return { spans }
  end
  local slice_line = M.create_slicer(spans)
  local lines = {}
  local consumed_bytes = 0
  for plain in full_text:gmatch "[^\n]*" do
    local first = 1
    repeat
      local stop = unicode.fit_columns(plain, width, first)
      local next_first = stop + 1
      if stop < first and stop < #plain then
        lines[#lines + 1] = { { width > 0 and "…" or "" } }
        next_first = unicode.find_next_boundary(plain, stop) + 1
      else
        if stop < #plain and not exact then
          stop = find_word_break(plain, first, stop)
          next_first = plain:find("[^ ]", stop + 1) or #plain + 1
          while stop >= first and plain:byte(stop) == 32 do
            stop = stop - 1
          end
        end
        lines[#lines + 1] = slice_line(consumed_bytes + first, consumed_bytes + stop)
      end
      first = next_first
    until first > #plain
    consumed_bytes = consumed_bytes + #plain + 1
  end
  return lines
end

--- Returns `target` percent-encoded for a terminal hyperlink, or nil if it is not safe to open with a click.
---@param target string?
---@return string?
local function encode_link(target)
  if target and #target <= MAX_LINK_BYTES and LINK_SCHEMES[(target:match "^(%a+):" or ""):lower()] then
    return (target:gsub("[^!-~]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end))
  end
end

--- Encodes spans from `wrap_line`, `truncate_line` or `fit_margin`, which need no further sanitizing or measuring.
---@param spans panto.Line
---@param palette panto.Palette
---@return panto.Row
function M.encode_row(spans, palette)
  local output = {}
  local active_codes = ""
  local active_link
  for _, span in ipairs(spans) do
    if span[1] ~= "" then
      local link = span[3] and encode_link(span[3])
      if link ~= active_link then
        output[#output + 1] = "\27]8;;" .. (link or "") .. "\27\\"
        active_link = link
      end
      local codes = palette.codes[span[2] or ""]
      if codes ~= active_codes then
        local only_color_changes = palette.is_color[active_codes] and palette.is_color[codes]
        local needs_reset = active_codes ~= "" and codes ~= "" and not only_color_changes
        output[#output + 1] = (needs_reset and "\27[0;" or "\27[") .. codes .. "m"
        active_codes = codes
      end
      output[#output + 1] = span[1]
    end
  end
  if active_codes ~= "" then
    output[#output + 1] = "\27[m"
  end
  if active_link then
    output[#output + 1] = "\27]8;;\27\\"
  end
  return table.concat(output)
end

--- Renders `line` as one row, truncated to `width`.
---@param line panto.Line
---@param width integer
---@param palette panto.Palette
---@return panto.Row
function M.render_row(line, width, palette)
  return M.encode_row(M.truncate_line(line, width), palette)
end

--- Truncates `margin` so that some of `width` remains for text.
---@param margin panto.Line
---@param width integer
---@return panto.Line
---@return integer width
function M.fit_margin(margin, width)
  return M.truncate_line(margin, math.max(width - 6, width // 3), "")
end

--- Renders `line` as rows, wrapped to `width`.
---@param line panto.Line
---@param width integer
---@param palette panto.Palette
---@param prefix? panto.Line Precedes the first row; later rows are indented by its width.
---@return panto.Row[]
function M.render_rows(line, width, palette, prefix)
  local first_indent, indent_width = M.fit_margin(prefix or {}, width)
  local hanging_indent = { { (" "):rep(indent_width) } }
  local rows = {}
  for index, wrapped in ipairs(M.wrap_line(line, width - indent_width)) do
    rows[index] = M.encode_row(M.join_lines(index == 1 and first_indent or hanging_indent, wrapped), palette)
  end
  return rows
end

--- Returns the text of `row` without its style and hyperlink escapes.
---@param row panto.Row
---@return string
function M.strip_escapes(row)
  return (row:gsub("\27%[[%d;]*m", ""):gsub("\27%]8;;[^\27]*\27\\", ""))
end

return M
