--- Finds `old_text` in a file, tolerating the differences in punctuation and whitespace that models often introduce.
local panto = require "panto"
local text = panto.text

local M = { MAX_LISTED_MATCHES = 20 }

local LF <const> = 10
local CR <const> = 13

---@class std.edit.Span
---@field start integer
---@field stop integer

---@param content string
---@param needle string
---@param step integer The minimum distance between the starts of two matches.
---@param max_matches integer
---@return std.edit.Span[]
local function find_occurrences(content, needle, step, max_matches)
  local spans = {}
  local start = text.find(content, needle)
  while start and #spans ~= max_matches do
    spans[#spans + 1] = { start = start, stop = start + #needle - 1 }
    start = text.find(content, needle, start + step)
  end
  return spans
end

--- Returns the number of bytes at `offset` that `normalize_text` converts to one byte.
---@param content string
---@param offset integer
---@return integer
local function get_source_length(content, offset)
  local character = content:match("^\xE2..", offset) or content:match("^\xC2.", offset)
  if character and #panto.editing.normalize_text(character) == 1 then
    return #character
  end
  return 1
end

--- Returns the byte range of `content` that corresponds to the byte at `target_offset` in `normalized`.
---@param content string
---@param normalized string
---@param target_offset integer
---@return integer start
---@return integer stop
local function map_to_source(content, normalized, target_offset)
  local offset, normalized_offset = 1, 1
  while true do
    local line_end = normalized:find("\n", normalized_offset, true)
    if not line_end or line_end >= target_offset then
      break
    end
    offset = content:find("\n", offset, true) + 1
    normalized_offset = line_end + 1
  end
  for _ = normalized_offset, target_offset - 1 do
    offset = offset + get_source_length(content, offset)
  end
  if normalized:byte(target_offset) ~= LF then
    return offset, offset + get_source_length(content, offset) - 1
  end
  local line_end = content:find("\n", offset, true) --[[@as integer]]
  if content:byte(line_end - 1) == CR then
    return line_end - 1, line_end
  end
  return line_end, line_end
end

--- Returns a function that tests whether the line at an offset ends in CRLF. Offsets must be passed in ascending
--- order. An unterminated last line uses the line ending of the first line.
---@param content string
---@return fun(offset: integer): boolean
function M.create_crlf_predicate(content)
  local scanned_offset = 0
  local is_crlf = false
  return function(offset)
    if offset > scanned_offset then
      local next_line_end = content:find("\n", offset, true)
      local line_end = next_line_end or content:find("\n", 1, true) or 1
      scanned_offset = next_line_end or #content
      is_crlf = line_end > 1 and content:byte(line_end - 1) == CR
    end
    return is_crlf
  end
end

--- Returns the matches of `old_text` and of its CRLF form, sorted by offset.
---@param content string
---@param old_text string
---@param max_matches? integer
---@return std.edit.Span[]
local function find_exact_matches(content, old_text, max_matches)
  local needles = { old_text }
  local crlf_text = old_text:gsub("\r?\n", "\r\n")
  if crlf_text ~= old_text then
    needles = { crlf_text, old_text }
  end
  local spans = {}
  for _, needle in ipairs(needles) do
    local step = max_matches and #needle or 1
    for _, span in ipairs(find_occurrences(content, needle, step, max_matches or M.MAX_LISTED_MATCHES + 1)) do
      -- An LF that is the end of a CRLF belongs to the match of the CRLF form.
      local splits_crlf = needle:byte() == LF and span.start > 1 and content:byte(span.start - 1) == CR
      if not splits_crlf then
        spans[#spans + 1] = span
      end
    end
  end
  table.sort(spans, function(a, b)
    return a.start < b.start
  end)
  return spans
end

--- Returns the spans to replace: up to `max_matches` for each kind of line ending, or by default enough to
--- report an ambiguity. Fuzzy matches are returned only if there is no exact match.
---@param content string
---@param old_text string
---@param max_matches? integer
---@return std.edit.Span[] spans
---@return boolean is_fuzzy
function M.find_matches(content, old_text, max_matches)
  local spans = find_exact_matches(content, old_text, max_matches)
  if spans[1] then
    return spans, false
  end
  local normalized = panto.editing.normalize_text(content)
  spans = find_occurrences(normalized, panto.editing.normalize_text(old_text), 1, M.MAX_LISTED_MATCHES + 1)
  for _, span in ipairs(spans) do
    span.start = map_to_source(content, normalized, span.start)
    span.stop = select(2, map_to_source(content, normalized, span.stop))
  end
  return spans, true
end

return M
