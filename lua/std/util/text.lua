--- Small helpers for strings.
local bytes = require "panto.kernel.bytes"
local uv = require "luv"

---@class std.text
local M = {
  to_valid_utf8 = bytes.to_valid_utf8,
  find = bytes.find,
  count = bytes.count,
  base64 = bytes.encode_base64,
  sha256 = bytes.compute_sha256,
}

-- Lua's own `%s` follows the C locale, which a script may change.
local NOT_SPACE <const> = "[^ \t\r\n\f\v]"
local MIN_SIMILARITY <const> = 0.5
local BYTE_UNITS <const> = {
  { size = 2 ^ 30, name = "GiB" },
  { size = 2 ^ 20, name = "MiB" },
  { size = 2 ^ 10, name = "KiB" },
}

--- Returns whether `text` is empty or contains only ASCII whitespace.
---@param text string
---@return boolean
function M.is_blank(text)
  return not text:find(NOT_SPACE)
end

--- Returns `text` without leading and trailing ASCII whitespace.
---@param text string
---@return string
function M.trim(text)
  local start = text:find(NOT_SPACE)
  return start and text:match("^.*" .. NOT_SPACE, start) or ""
end

--- Returns whether `text` starts with the literal `prefix`.
---@param text string
---@param prefix string
---@return boolean
function M.starts_with(text, prefix)
  return text:sub(1, #prefix) == prefix
end

--- Splits `text` at each occurrence of the literal `separator`. Empty fields are included.
---@param text string
---@param separator string
---@return string[]
function M.split(text, separator)
  assert(separator ~= "", "the separator is empty")
  local fields = {}
  local offset = 1
  while true do
    local start, stop = text:find(separator, offset, true)
    fields[#fields + 1] = text:sub(offset, start and start - 1)
    if not start then
      return fields
    end
    offset = stop + 1
  end
end

---@param text string
---@param offset integer
---@return boolean
local function is_continuation_byte(text, offset)
  return (text:byte(offset) or 0) & 0xC0 == 0x80
end

--- Returns the longest prefix of `text` that has at most `size` bytes and does not split a character.
---@param text string
---@param size integer
---@return string
function M.head(text, size)
  local stop = size
  while stop > 0 and stop > size - 3 and is_continuation_byte(text, stop + 1) do
    stop = stop - 1
  end
  return text:sub(1, stop)
end

--- Returns the longest suffix of `text` that has at most `size` bytes and does not split a character.
---@param text string
---@param size integer
---@return string
function M.tail(text, size)
  local min_start = math.max(#text - size + 1, 1)
  local start = min_start
  while start < min_start + 3 and is_continuation_byte(text, start) do
    start = start + 1
  end
  return text:sub(start)
end

---@param control string
---@return string
local function get_control_picture(control)
  return control == "\127" and "␡" or utf8.char(0x2400 + control:byte())
end

--- Sanitizes `text` for a terminal: control characters other than tab and line feed, and bidirectional formatting
--- characters, become visible symbols.
---@param text string
---@return string
function M.inert(text)
  if text:find "^[\t\n -~]*$" then
    return text
  end
  local safe = M.to_valid_utf8(text):gsub("\r\n", "\n"):gsub("[\0-\8\11-\31\127]", get_control_picture)
  return (safe:gsub("\xC2[\x80-\x9F]", "�"):gsub("\xE2\x80[\xAA-\xAE]", "�"):gsub("\xE2\x81[\xA6-\xA9]", "�"))
end

--- Returns `text` as one sanitized line, truncated to about `size` bytes.
---@param text string
---@param size integer
---@return string
function M.summary(text, size)
  local line = M.trim((M.head(text, size * 4):gsub("[ \t\r\n]+", " ")))
  local is_truncated = #line > size or #text > size * 4
  return M.inert(M.head(line, size)) .. (is_truncated and "…" or "")
end

--- Returns the candidate that `word` is most likely a typo of, or nil if none is similar.
---@param word string
---@param candidates string[]
---@return string?
function M.find_nearest(word, candidates)
  local best_candidate
  local best_score = MIN_SIMILARITY
  for _, candidate in ipairs(candidates) do
    local score = bytes.compute_similarity(M.head(word, 200):lower(), candidate:lower())
    if score > best_score then
      best_candidate = candidate
      best_score = score
    end
  end
  return best_candidate
end

--- Returns ` (did you mean X?)` for the nearest candidate, or an empty string.
---@param word string
---@param candidates string[]
---@return string
function M.format_suggestion(word, candidates)
  local nearest = M.find_nearest(word, candidates)
  return nearest and (" (did you mean %s?)"):format(nearest) or ""
end

--- Formats a number of bytes with a binary unit, such as `5 MiB`.
---@param size number
---@return string
function M.format_byte_size(size)
  for _, unit in ipairs(BYTE_UNITS) do
    if size >= unit.size then
      return (("%.1f"):format(size / unit.size):gsub("%.0$", "")) .. " " .. unit.name
    end
  end
  return ("%d bytes"):format(size)
end

--- Returns, for example, `1 file` or `2 files`.
---@param count integer
---@param noun string
---@return string
function M.format_count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

local IMAGE_SIGNATURES <const> = {
  ["^\x89PNG\r\n"] = "image/png",
  ["^\xFF\xD8\xFF"] = "image/jpeg",
  ["^GIF8[79]a"] = "image/gif",
  ["^RIFF....WEBP"] = "image/webp",
}

--- Returns the media type of `data` if it has the signature of an image format that models accept.
---@param data string
---@return string?
function M.detect_image_type(data)
  for signature, media_type in pairs(IMAGE_SIGNATURES) do
    if data:find(signature) then
      return media_type
    end
  end
end

--- Returns `digit_count` random lowercase hexadecimal digits.
---@param digit_count integer An even number.
---@return string
function M.generate_random_hex(digit_count)
  local random = assert(uv.random(digit_count // 2))
  return ("%02x"):rep(#random):format(random:byte(1, -1))
end

--- Quotes `word` as one argument for a POSIX shell.
---@param word string
---@return string
function M.shell_quote(word)
  return word:find "^[%w_./:=@%%+,-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

return M
