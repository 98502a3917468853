--- Splits a unified diff into hunks, and reverts a subset of them byte for byte.
local panto = require "panto"

local M = {}

--- The lines `first` to `last`, inclusive. In an empty range, `last` is `first - 1`.
---@class panto.LineRange
---@field first integer
---@field last integer

---@class std.undo.Hunk
---@field old_range panto.LineRange
---@field new_range panto.LineRange
---@field text string The header and the body as valid UTF-8, without a final line feed.

---@param header_field string "START" or "START,COUNT".
---@return panto.LineRange
local function parse_range(header_field)
  local first = assert(math.tointeger(tonumber(header_field:match "^%d+")))
  local line_count = math.tointeger(tonumber(header_field:match ",(%d+)$" or "1"))
  -- A header names the line before an empty range.
  if line_count == 0 then
    return { first = first + 1, last = first }
  end
  return { first = first, last = first + line_count - 1 }
end

--- Returns no hunks if the texts are equal or either is binary.
---@async
---@param old_text string
---@param new_text string
---@return std.undo.Hunk[]
function M.list_hunks(old_text, new_text)
  local hunks = {}
  local unified_diff = assert(panto.snapshots.hunks(old_text, new_text)):gsub("\n$", "")
  for _, fragment in ipairs(panto.text.split("\n" .. unified_diff, "\n@@ ")) do
    local old_field, new_field = fragment:match "^%-([%d,]+) %+([%d,]+) @@"
    if old_field then
      table.insert(hunks, {
        old_range = parse_range(old_field),
        new_range = parse_range(new_field),
        text = panto.text.to_valid_utf8("@@ " .. fragment),
      })
    end
  end
  return hunks
end

--- Returns the lines of `text` with their terminators.
---@param text string
---@return string[]
local function split_lines(text)
  local lines = panto.text.split(text, "\n")
  for index = 1, #lines - 1 do
    lines[index] = lines[index] .. "\n"
  end
  return lines
end

--- Returns `new_text` with `hunks` reverted.
---@param old_text string
---@param new_text string
---@param hunks std.undo.Hunk[] A subset of the hunks between the two texts, in order.
---@return string
function M.revert_hunks(old_text, new_text, hunks)
  local old_lines = split_lines(old_text)
  local new_lines = split_lines(new_text)
  local chunks = {}
  local next_line = 1
  for _, hunk in ipairs(hunks) do
    table.insert(chunks, table.concat(new_lines, "", next_line, hunk.new_range.first - 1))
    table.insert(chunks, table.concat(old_lines, "", hunk.old_range.first, hunk.old_range.last))
    next_line = hunk.new_range.last + 1
  end
  table.insert(chunks, table.concat(new_lines, "", next_line))
  return table.concat(chunks)
end

--- Returns the two sides of `hunk` for display.
---@param hunk std.undo.Hunk
---@return panto.Diff
function M.build_diff(hunk)
  local old_lines = {}
  local new_lines = {}
  for marker, line in hunk.text:gmatch "\n([ +-])([^\n]*)" do
    if marker ~= "+" then
      table.insert(old_lines, line .. "\n")
    end
    if marker ~= "-" then
      table.insert(new_lines, line .. "\n")
    end
  end
  return { old = table.concat(old_lines), new = table.concat(new_lines), line = hunk.new_range.first }
end

return M
