--- Applies a model's change to a file's bytes, preserving those that the model did not mean to change.
local diff = require "std.util.diff"
local text = require "std.util.text"

local M = {}

local BOM <const> = "\u{FEFF}"
local BINARY_PROBE_BYTES <const> = 8192
local BLANKS <const> = { [" "] = true, ["\t"] = true, ["\r"] = true, ["\u{A0}"] = true, ["\u{202F}"] = true }
local ASCII_EQUIVALENTS <const> = {
  ["\u{2018}"] = "'",
  ["\u{2019}"] = "'",
  ["\u{201C}"] = '"',
  ["\u{201D}"] = '"',
  ["\u{2010}"] = "-",
  ["\u{2011}"] = "-",
  ["\u{2013}"] = "-",
  ["\u{2014}"] = "-",
  ["\u{00A0}"] = " ",
  ["\u{202F}"] = " ",
}

--- Returns `content` with ASCII quotes, dashes and spaces, and no trailing whitespace, for a loose match. The line count
--- is unchanged.
---@param content string
---@return string
function M.normalize_text(content)
  for character, replacement in pairs(ASCII_EQUIVALENTS) do
    if text.find(content, character) then
      content = content:gsub(character, replacement)
    end
  end
  if text.find(content, " \n") or text.find(content, "\t\n") or text.find(content, "\r\n") then
    content = content:gsub("%f[ \t\r][ \t\r]+\n", "\n")
  end
  return content
end

--- Splits `content` into lines, and the line ending of each. The last line, which may be empty, has the ending "".
---@param content string
---@return string[] lines Each terminated line ends in LF here.
---@return string[] endings
local function split_lines(content)
  local lines, endings = text.split(content, "\n"), {}
  for index = 1, #lines - 1 do
    local line = lines[index]
    endings[index] = line:byte(-1) == 13 and "\r\n" or "\n"
    lines[index] = line:sub(1, -#endings[index]) .. "\n"
  end
  endings[#lines] = ""
  return lines, endings
end

---@param line string
---@param ending string
---@return string
local function set_ending(line, ending)
  return line:byte(-1) == 10 and line:sub(1, -2) .. ending or line
end

--- Splits `content` into characters. A line ending and the blanks before it are one token, as in a loose match.
---@param content string
---@return string[]
local function split_tokens(content)
  local tokens = {}
  for character in content:gmatch(utf8.charpattern) do
    local first = #tokens + 1
    tokens[first] = character
    while character == "\n" and BLANKS[tokens[first - 1]] do
      first = first - 1
    end
    if first < #tokens then
      local token = table.concat(tokens, "", first)
      table.move({}, 1, #tokens - first + 1, first, tokens)
      tokens[first] = token
    end
  end
  return tokens
end

--- Returns `original` with the hunks that turn `old` into `new` replaced by `render_hunk`'s result. The items of
--- `original` and `old` correspond by index.
---@param original string[]
---@param old string[]
---@param new string[]
---@param render_hunk fun(hunk: panto.Hunk): string
---@return string
local function apply_hunks(original, old, new, render_hunk)
  local chunks = {}
  local index = 1
  for _, hunk in ipairs(diff.compare_lists(old, new)) do
    table.insert(chunks, table.concat(original, "", index, hunk.old.index - 1))
    table.insert(chunks, render_hunk(hunk))
    index = hunk.old.index + hunk.old.count
  end
  table.insert(chunks, table.concat(original, "", index))
  return table.concat(chunks)
end

---@param items string[]
---@param range panto.HunkRange
---@return string
local function join_range(items, range)
  return table.concat(items, "", range.index, range.index + range.count - 1)
end

--- Applies the change from `old` to `new` to `original`, character by character.
---@param original string
---@param old string
---@param new string
---@return string
local function merge_characters(original, old, new)
  if original == old then
    return new
  end
  local original_tokens = split_tokens(original)
  local old_tokens = split_tokens(old)
  local new_tokens = split_tokens(new)
  return apply_hunks(original_tokens, old_tokens, new_tokens, function(hunk)
    -- Trailing blanks belong to their line, so they go when none of its characters is retained.
    local removed = (old_tokens[hunk.old.index - 1] or "\n") .. join_range(old_tokens, hunk.old)
    local next_index = hunk.old.index + hunk.old.count
    if old_tokens[next_index] == "\n" and removed:find "\n[^\n]" and removed:byte(-1) ~= 10 then
      original_tokens[next_index] = "\n"
    end
    return join_range(new_tokens, hunk.new)
  end)
end

--- Applies the change from `old` to `new` to `original`, which equals `old` except for line endings, trailing blanks
--- and lookalike characters. What `old` and `new` share keeps the bytes of `original`. A new line gets the ending of
--- the line that it replaces or precedes, or else `default_ending`.
---@param original string
---@param old string
---@param new string
---@param default_ending string
---@return string
function M.merge_change(original, old, new, default_ending)
  local original_lines, endings = split_lines(original)
  local old_lines = split_lines(old)
  local new_lines = split_lines(new)
  endings[#endings] = default_ending
  local raw_lines = {}
  for index, line in ipairs(original_lines) do
    raw_lines[index] = set_ending(line, endings[index])
  end
  return apply_hunks(raw_lines, old_lines, new_lines, function(hunk)
    local merged = merge_characters(
      join_range(original_lines, hunk.old),
      join_range(old_lines, hunk.old),
      join_range(new_lines, hunk.new)
    )
    local last_index = math.min(hunk.old.index + math.max(hunk.old.count - 1, 0), #endings)
    local index = hunk.old.index - 1
    return (
      merged:gsub("\n", function()
        index = math.min(index + 1, last_index)
        return endings[index]
      end)
    )
  end)
end

--- Returns `new` with the BOM and the line endings of `old`. If `old` has only LF, the endings of `new` stay.
---@param old string
---@param new string
---@return string
function M.preserve_format(old, new)
  if text.starts_with(old, BOM) and not text.starts_with(new, BOM) then
    new = BOM .. new
  end
  local lf_count = text.count(old, "\n")
  local crlf_count = text.count(old, "\r\n")
  if lf_count == 0 and text.find(old, "\r") then
    return (new:gsub("\r?\n", "\r"))
  elseif crlf_count == 0 then
    return new
  elseif crlf_count == lf_count then
    return (new:gsub("\r?\n", "\r\n"))
  end
  return M.merge_change(old, old, new, old:match "^.*(.)\n" == "\r" and "\r\n" or "\n")
end

--- Returns the reason that `content` cannot take UTF-8 text at all: it has a UTF-16 BOM or, unless `replaces_all` is
--- set, a NUL byte.
---@param content string
---@param replaces_all? boolean
---@return string?
function M.check_text(content, replaces_all)
  if content:find "^\xFF\xFE" or content:find "^\xFE\xFF" then
    return "the file is UTF-16, not UTF-8; convert it with iconv, change the copy, and convert that back"
  elseif not replaces_all and text.find(content:sub(1, BINARY_PROBE_BYTES), "\0") then
    return "the file contains NUL bytes, so it is binary or UTF-16, not UTF-8; change it with a command"
  end
end

--- Returns the reason that replacing `old` with `new` in `content` would mix encodings: `content` is not UTF-8, and
--- `new` has a non-ASCII character that `old` lacks.
---@param content string
---@param old string
---@param new string
---@return string?
function M.check_encoding(content, old, new)
  local _, invalid_offset = utf8.len(content)
  if not invalid_offset then
    return nil
  end
  local checked = {}
  for character in new:gmatch "[\xC2-\xF4][\x80-\xBF]*" do
    if not (checked[character] or text.find(old, character)) then
      local line = text.count(content:sub(1, invalid_offset), "\n") + 1
      local message = 'the file is not UTF-8 (byte 0x%02X on line %d), so writing "%s" would mix two encodings or lose '
        .. "those bytes; use only ASCII, or convert the file with iconv first"
      return message:format(content:byte(invalid_offset), line, character)
    end
    checked[character] = true
  end
end

return M
