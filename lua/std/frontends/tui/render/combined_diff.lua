--- Combines successive diffs of one file, each of which contains only a region of it, into their net change.
local text = require "std.util.text"

local M = {}

--- Stands for a line outside all regions.
local UNKNOWN_LINE <const> = "…"
local MAX_LINE_NUMBER <const> = 100000

--- A line that no diff has changed is the same table in both lists, so that its text is learned for both.
---@class panto.CombinedDiff
---@field private old_lines { text: string? }[]
---@field private new_lines { text: string? }[]
---@field private first_line number The first line that any region contains.
local CombinedDiff = {}
CombinedDiff.__index = CombinedDiff

---@param source string
---@return string[]
local function split_lines(source)
  if source == "" then
    return {}
  end
  return text.split((source:gsub("\n$", "")), "\n")
end

--- Applies `diff`. Returns false, with the net change unaltered, if it contradicts the earlier diffs, as it does after
--- another program has changed the file, or if it starts after MAX_LINE_NUMBER.
---@param diff panto.Diff
---@return boolean
function CombinedDiff:add_diff(diff)
  local first_line = diff.line or 1
  if first_line < 1 or first_line > MAX_LINE_NUMBER then
    return false
  end
  local removed_texts = split_lines(diff.old or "")
  local lines = self.new_lines
  for index = #lines + 1, first_line + #removed_texts - 1 do
    lines[index] = {}
    table.insert(self.old_lines, lines[index])
  end
  for index, removed_text in ipairs(removed_texts) do
    if (lines[first_line + index - 1].text or removed_text) ~= removed_text then
      return false
    end
  end
  for index, removed_text in ipairs(removed_texts) do
    lines[first_line + index - 1].text = removed_text
  end
  local new_lines = table.move(lines, 1, first_line - 1, 1, {})
  for _, added_text in ipairs(split_lines(diff.new or "")) do
    table.insert(new_lines, { text = added_text })
  end
  self.new_lines = table.move(lines, first_line + #removed_texts, #lines, #new_lines + 1, new_lines)
  self.first_line = math.min(self.first_line, first_line)
  return true
end

---@param lines { text: string? }[]
---@param first_line integer
---@return string
local function join_lines(lines, first_line)
  local texts = {}
  for index = first_line, #lines do
    table.insert(texts, (lines[index].text or UNKNOWN_LINE) .. "\n")
  end
  return table.concat(texts)
end

--- Returns the net change of the diffs, of which there must be at least one.
---@param context integer The number of unchanged lines to display around each change.
---@return panto.Diff
function CombinedDiff:get_diff(context)
  local line = math.floor(self.first_line)
  return {
    old = join_lines(self.old_lines, line),
    new = join_lines(self.new_lines, line),
    line = line,
    context = context,
  }
end

---@return panto.CombinedDiff
function M.new()
  return setmetatable({ old_lines = {}, new_lines = {}, first_line = math.huge }, CombinedDiff)
end

return M
