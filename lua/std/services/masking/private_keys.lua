--- Finds the base64 lines of PEM, OpenSSH and PGP private keys. The lines may carry a prefix such as a line number,
--- or be joined by spaces or escaped line breaks.
local values = require "std.services.masking.values"

local M = {}

M.MARKER_PATTERN = [[PRIVATE KEY(?: BLOCK)?-----]]

local MIN_LINE_BYTES <const> = 40
-- Between two lines of a key: headers such as DEK-Info, quotes, indentation or a file name.
local MAX_GAP_BYTES <const> = 400
local MAX_LOOKBACK_BYTES <const> = 16 << 10
local MAX_LABEL_BYTES <const> = 48

--- Returns the range of the next run of base64 characters at or after `offset`.
---@param text string
---@param offset integer
---@return integer? first
---@return integer last
local function find_base64_run(text, offset)
  local first, last = text:find("[%w+/=]+", offset)
  if first and text:byte(first - 1) == 92 and first < last then -- the "n" of an escaped line break
    first = first + 1
  end
  return first, last --[[@as integer]]
end

---@param text string
---@param first integer
---@param last integer
---@return boolean
local function is_key_line(text, first, last)
  if last - first + 1 < MIN_LINE_BYTES or text:find("^[.:_-]", last + 1) and not text:find("^%-%-%-", last + 1) then
    return false
  end
  local line = text:sub(first, last)
  return line:find "%u" ~= nil and (line:find "[%d+]" ~= nil or line:find "AAAA" ~= nil or values.is_random(line))
end

--- Adds the final line of a key, which is shorter than the others, from the text that follows the last full line.
---@param text string
---@param offset integer Just after the last full line.
---@param spans panto.SecretSpan[]
local function add_final_line(text, offset, spans)
  local gap = text:sub(offset, offset + MAX_GAP_BYTES)
  local marker_offset = gap:find("-----END", 1, true)
  gap = marker_offset and gap:sub(1, marker_offset - 1) or gap:match "^[^\n]*\n?[^\n]*"
  local first, last = find_base64_run(gap, 1)
  while first do
    local ends_line = gap:find("^ ?$", last + 1) or gap:find("^[\r\n\\\"']", last + 1)
    local length = last - first + 1
    if ends_line and (marker_offset and length % 4 == 0 or values.is_random(gap:sub(first, last))) then
      spans[#spans + 1] = { first = offset + first - 1, last = offset + last - 1 }
    end
    first, last = find_base64_run(gap, last + 1)
  end
end

--- Adds the key lines that follow a BEGIN marker.
---@param text string
---@param offset integer Just after the marker.
---@param spans panto.SecretSpan[]
---@return integer next_offset
---@return boolean is_open More input could continue the key.
local function add_lines_after(text, offset, spans)
  local span_count = #spans
  local is_open = false
  local cursor = offset
  while true do
    local first, last = find_base64_run(text, cursor)
    if not first or first - offset > MAX_GAP_BYTES then
      is_open = #text - offset <= MAX_GAP_BYTES
      break
    elseif text:sub(first - 5, first - 1) == "-----" and text:find("^[BE][EN][GD]", first) then
      break
    elseif is_key_line(text, first, last) then
      spans[#spans + 1] = { first = first, last = last }
      offset = last + 1
    end
    cursor = last + 1
  end
  if #spans > span_count then
    add_final_line(text, offset, spans)
  end
  return offset, is_open
end

--- Adds the key lines that precede an END marker whose BEGIN marker is not in `text`.
---@param text string
---@param min_offset integer
---@param marker_offset integer
---@param spans panto.SecretSpan[]
local function add_lines_before(text, min_offset, marker_offset, spans)
  local key_lines = {}
  local previous_last = 0
  local first, last = find_base64_run(text, math.max(min_offset, marker_offset - MAX_LOOKBACK_BYTES))
  while first and last < marker_offset do
    if first - previous_last > MAX_GAP_BYTES or text:sub(first - 5, first + 4) == "-----BEGIN" then
      key_lines = {}
    end
    if is_key_line(text, first, last) then
      key_lines[#key_lines + 1] = { first = first, last = last }
      previous_last = last
    end
    first, last = find_base64_run(text, last + 1)
  end
  if key_lines[1] and marker_offset - previous_last <= MAX_GAP_BYTES then
    table.move(key_lines, 1, #key_lines, #spans + 1, spans)
    add_final_line(text, previous_last + 1, spans)
  end
end

--- Adds the lines of the key whose marker matched MARKER_PATTERN at `match`.
---@param text string
---@param match panto.SecretSpan
---@param min_offset integer Text before this offset has been handled.
---@param spans panto.SecretSpan[]
---@return integer next_offset
---@return boolean is_open More input could continue the key.
function M.add_spans(text, match, min_offset, spans)
  local label = text:sub(math.max(match.first - MAX_LABEL_BYTES, 1), match.first - 1)
  if label:find "%-%-%-%-%-BEGIN [%u%d ]*$" then
    return add_lines_after(text, match.last + 1, spans)
  elseif label:find "%-%-%-%-%-END [%u%d ]*$" then
    add_lines_before(text, min_offset, match.first, spans)
  end
  return match.last + 1, false
end

return M
