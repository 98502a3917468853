--- Locates the hunks of one section in a file's content, and applies them.
local panto = require "panto"

local text = panto.text

local M = {}

local MAX_QUOTED_BYTES <const> = 300

--- The lines of a file, joined so that a sequence of them is found with one substring search.
---@class std.apply_patch.LineIndex
---@field normalize_line fun(line: string): string
---@field joined string Each line is between two LFs.
---@field offsets integer[] The offset of the LF before each line.
---@field line_numbers table<integer, integer> The inverse of `offsets`.

---@param line string
---@return string
local function remove_carriage_return(line)
  return line:byte(-1) == 13 and line:sub(1, -2) or line
end

---@param line string
---@return string
local function normalize_loosely(line)
  return panto.editing.normalize_text(line .. "\n"):sub(1, -2)
end

---@param lines string[]
---@param normalize_line fun(line: string): string
---@return std.apply_patch.LineIndex
local function create_index(lines, normalize_line)
  local index = { normalize_line = normalize_line, offsets = { 1 }, line_numbers = { [1] = 1 } }
  local normalized_lines = {}
  for line_number, line in ipairs(lines) do
    normalized_lines[line_number] = normalize_line(line)
    local next_offset = index.offsets[line_number] + #normalized_lines[line_number] + 1
    index.offsets[line_number + 1] = next_offset
    index.line_numbers[next_offset] = line_number + 1
  end
  index.joined = lines[1] and "\n" .. table.concat(normalized_lines, "\n") .. "\n" or ""
  return index
end

--- Returns the number of the first line, from `first_line` on, at which the first `count` of `expected_lines` occur.
---@param index std.apply_patch.LineIndex
---@param expected_lines string[]
---@param count integer
---@param first_line integer
---@return integer?
local function find_lines(index, expected_lines, count, first_line)
  local needle = {}
  for line_number = 1, count do
    needle[line_number] = index.normalize_line(expected_lines[line_number])
  end
  local offset = text.find(index.joined, "\n" .. table.concat(needle, "\n") .. "\n", index.offsets[first_line])
  return offset and index.line_numbers[offset]
end

---@class std.apply_patch.Locator
---@field lines string[] Without line endings.
---@field package indexes table<function, std.apply_patch.LineIndex> By their `normalize_line`.
local Locator = {}
Locator.__index = Locator

---@param normalize_line fun(line: string): string
---@return std.apply_patch.LineIndex
function Locator:get_index(normalize_line)
  self.indexes[normalize_line] = self.indexes[normalize_line] or create_index(self.lines, normalize_line)
  return self.indexes[normalize_line]
end

--- Returns the first line from `first_line` on that equals `anchor`, or else that starts with it, ignoring indentation.
---@param anchor string
---@param first_line integer
---@return integer?
function Locator:find_anchor(anchor, first_line)
  local index = self:get_index(text.trim)
  return find_lines(index, { anchor }, 1, first_line)
    or index.line_numbers[text.find(index.joined, "\n" .. anchor, index.offsets[first_line])]
end

--- Explains why `old_lines` do not occur from `first_line` on, by the longest prefix of them that does.
---@param old_lines string[]
---@param first_line integer
---@return string
function Locator:describe_mismatch(old_lines, first_line)
  local index = self:get_index(normalize_loosely)
  local line_number = find_lines(index, old_lines, #old_lines, 1)
  if line_number then
    local template = "its lines are at line %d, which is before the previous hunk, its `@@` line or the end of the file"
    return template:format(line_number)
  end
  line_number = find_lines(self:get_index(text.trim), old_lines, #old_lines, first_line)
  if line_number then
    return ("its lines are at line %d, but with different indentation"):format(line_number)
  end
  local matched_count = 0
  local unmatched_count = #old_lines
  while unmatched_count - matched_count > 1 do
    local count = (matched_count + unmatched_count) // 2
    local prefix_line = find_lines(index, old_lines, count, first_line)
    if prefix_line then
      matched_count = count
      line_number = prefix_line
    else
      unmatched_count = count
    end
  end
  local expected_line = text.head(old_lines[unmatched_count], MAX_QUOTED_BYTES)
  if not line_number then
    return ("there is no line `%s` from line %d on"):format(expected_line, first_line)
  end
  local differing_line = line_number + matched_count
  return ("it matches from line %d, but line %d is not `%s`"):format(line_number, differing_line, expected_line)
end

--- Returns the number of the line at which `hunk` starts: its first exact match from `first_line` on, or else its
--- first loose match.
---@param hunk std.apply_patch.Hunk
---@param first_line integer
---@return integer? line_number
---@return string? err
function Locator:locate_hunk(hunk, first_line)
  local next_line = first_line
  for _, anchor in ipairs(hunk.anchors) do
    -- Consecutive hunks may repeat an anchor, which then lies before the previous hunk.
    local anchor_line = self:find_anchor(anchor, next_line)
    if anchor_line then
      first_line = anchor_line
      next_line = anchor_line + 1
    elseif not self:find_anchor(anchor, 1) then
      return nil, ("there is no line `%s`, which its `@@` names"):format(text.head(anchor, MAX_QUOTED_BYTES))
    end
  end
  local old_lines = {}
  for _, row in ipairs(hunk.rows) do
    if not row:find "^%+" then
      table.insert(old_lines, row:sub(2))
    end
  end
  if not old_lines[1] then
    return hunk.anchors[1] and not hunk.is_at_end and next_line or #self.lines + 1
  elseif hunk.is_at_end then
    first_line = math.max(first_line, #self.lines - #old_lines + 1)
  end
  local line_number = find_lines(self:get_index(remove_carriage_return), old_lines, #old_lines, first_line)
    or find_lines(self:get_index(normalize_loosely), old_lines, #old_lines, first_line)
  if not line_number then
    return nil, self:describe_mismatch(old_lines, first_line)
  end
  return line_number
end

--- Returns the lines of `content` without its BOM and line endings, and whether its last line is terminated.
---@param content string
---@return string[] lines
---@return boolean is_terminated
local function split_lines(content)
  local line_ending = text.find(content, "\n") and "\r\n" or "\r"
  local lines = text.split((content:gsub("^\u{FEFF}", ""):gsub(line_ending, "\n")), "\n")
  local is_terminated = lines[#lines] == ""
  if is_terminated then
    table.remove(lines)
  end
  return lines, is_terminated
end

--- Applies `hunks` in order. Context lines, the BOM, line endings and a missing final line ending are preserved.
---@param content string
---@param hunks std.apply_patch.Hunk[]
---@return string? new_content
---@return integer[][]|string ranges_or_err The first and the last line that each hunk matched.
function M.apply_hunks(content, hunks)
  local lines, is_terminated = split_lines(content)
  local locator = setmetatable({ lines = lines, indexes = {} }, Locator)
  local new_lines, ranges = {}, {}
  local next_line = 1
  for hunk_index, hunk in ipairs(hunks) do
    local first_line, err = locator:locate_hunk(hunk, next_line)
    if not first_line then
      return nil, ("hunk %d does not match: %s"):format(hunk_index, err)
    end
    table.move(lines, next_line, first_line - 1, #new_lines + 1, new_lines)
    next_line = first_line
    for _, row in ipairs(hunk.rows) do
      local prefix = row:sub(1, 1)
      if prefix == "+" then
        table.insert(new_lines, remove_carriage_return(row:sub(2)))
      else
        if prefix == " " then
          table.insert(new_lines, lines[next_line])
        end
        next_line = next_line + 1
      end
    end
    ranges[hunk_index] = { first_line, next_line - 1 }
  end
  table.move(lines, next_line, #lines, #new_lines + 1, new_lines)
  local final_ending = is_terminated and new_lines[1] and "\n" or ""
  return panto.editing.preserve_format(content, table.concat(new_lines, "\n") .. final_ending), ranges
end

return M
