--- Explains why `old_text` is not in a file, and shows the lines that are closest to it.
local text = require("panto").text

local M = {}

local MAX_COMPARED_BYTES <const> = 4 << 20
local MAX_REPEATS <const> = 8
local MAX_EXCERPT_LINES <const> = 30
local MAX_LINE_BYTES <const> = 400
local MIN_SIMILARITY <const> = 0.5
local DEFAULT_HINT <const> = "Read the file again and copy the text exactly."

---@param content string
---@return string[]
local function split_lines(content)
  return text.split((content:gsub("\r\n", "\n"):gsub("\n$", "")), "\n")
end

--- Returns the line of `lines` at which `old_lines` would start to have the most bytes in equal lines. Indentation
--- is ignored, and so are lines without a letter or a digit, which occur anywhere.
---@param lines string[]
---@param old_lines string[]
---@return integer? first_line
local function align_equal_lines(lines, old_lines)
  local indexes_by_text = {}
  for index, line in ipairs(old_lines) do
    local key = text.trim(line)
    local indexes = indexes_by_text[key] or {}
    if key:find "[%w\x80-\xFF]" and #indexes < MAX_REPEATS then
      table.insert(indexes, index)
      indexes_by_text[key] = indexes
    end
  end
  local scores = {}
  local best_line
  for line_number, line in ipairs(lines) do
    local key = text.trim(line)
    for _, index in ipairs(indexes_by_text[key] or {}) do
      local first_line = line_number - index + 1
      scores[first_line] = (scores[first_line] or 0) + #key
      if not best_line or scores[first_line] > scores[best_line] then
        best_line = first_line
      end
    end
  end
  return best_line
end

--- Aligns the longest of `old_lines` with the line that shares the most byte pairs with it.
---@param lines string[]
---@param old_lines string[]
---@return integer? first_line
local function align_similar_line(lines, old_lines)
  local longest_index = 1
  for index, line in ipairs(old_lines) do
    if #line > #old_lines[longest_index] then
      longest_index = index
    end
  end
  local target = text.trim(old_lines[longest_index])
  local target_pairs = {}
  for offset = 1, math.min(#target - 1, MAX_LINE_BYTES) do
    target_pairs[target:sub(offset, offset + 1)] = 0
  end
  local best_line
  local best_score = MIN_SIMILARITY
  for line_number, line in ipairs(lines) do
    local candidate = text.trim(line)
    local shared_count = 0
    for offset = 1, math.min(#candidate - 1, MAX_LINE_BYTES) do
      local pair = candidate:sub(offset, offset + 1)
      if (target_pairs[pair] or line_number) < line_number then
        target_pairs[pair] = line_number
        shared_count = shared_count + 1
      end
    end
    -- `old_text` may be part of a line, so a longer candidate is penalized only slightly.
    local extra_bytes = math.max(#candidate - #target, 0)
    local score = shared_count / (math.min(#target, MAX_LINE_BYTES) + extra_bytes / 10)
    if score > best_score then
      best_score = score
      best_line = line_number - longest_index + 1
    end
  end
  return best_line
end

---@param line string
---@return string
local function describe_indentation(line)
  local indentation = line:match "^[ \t]*"
  local parts = {}
  for _, unit in ipairs { { "\t", "tab" }, { " ", "space" } } do
    local count = text.count(indentation, unit[1])
    if count > 0 then
      table.insert(parts, text.format_count(count, unit[2]))
    end
  end
  return parts[1] and table.concat(parts, " and ") or "no indentation"
end

--- Describes the first line that differs. `old_text` may start and end inside a line.
---@param lines string[]
---@param old_lines string[]
---@param first_line integer
---@return string description
---@return integer line_number
local function describe_difference(lines, old_lines, first_line)
  for index, old_line in ipairs(old_lines) do
    local line_number = first_line + index - 1
    local line = lines[line_number] or ""
    local is_partial_match = (index == 1 and line:sub(#line - #old_line + 1) == old_line)
      or (index == #old_lines and text.starts_with(line, old_line))
    local is_indentation_only = text.starts_with(text.trim(line), text.trim(old_line)) and not text.is_blank(old_line)
    if not is_partial_match and line:match "^.*%S" ~= old_line:match "^.*%S" then
      if is_indentation_only and line:match "^%s*" ~= old_line:match "^%s*" then
        local message = "The indentation differs: line %d has %s, and old_text has %s."
        return message:format(line_number, describe_indentation(line), describe_indentation(old_line)), line_number
      end
      return ("The first difference is in line %d."):format(math.max(line_number, 1)), line_number
    end
  end
  return "The whitespace at the end differs.", first_line
end

--- Returns the sentences that follow "old_text is not in the file".
---@param content string
---@param input std.edit.Input
---@param masker panto.Masker Secrets must be masked before lines are truncated.
---@return string
function M.describe_mismatch(content, input, masker)
  if input.old_text:find "^ *%d+\t" then
    return "It starts with a line number from read, which is not part of the file. Omit each number and its tab."
  elseif #content > MAX_COMPARED_BYTES then
    return DEFAULT_HINT
  end
  local lines = split_lines(masker:redact(content, input.path))
  local old_lines = split_lines(input.old_text)
  local start_line = align_equal_lines(lines, old_lines) or align_similar_line(lines, old_lines)
  if not start_line then
    return DEFAULT_HINT
  end
  local difference, line_number = describe_difference(lines, old_lines, start_line)
  local first_line = math.max(start_line, math.min(line_number, #lines) - MAX_EXCERPT_LINES // 2, 1)
  local last_line = math.min(start_line + #old_lines - 1, first_line + MAX_EXCERPT_LINES - 1, #lines)
  local output = { difference .. " The closest match is:" }
  for index = first_line, last_line do
    local line = text.head(lines[index], MAX_LINE_BYTES)
    table.insert(output, ("%d\t%s%s"):format(index, line, #line < #lines[index] and "[…]" or ""))
  end
  return table.concat(output, "\n")
end

return M
