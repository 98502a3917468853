--- Matches and ranks the patterns of `[extensions] allow` and `deny`.
local text = require "std.util.text"

local M = {}

--- `*` matches exactly one segment, and `**` one or more. Any other segment is literal, even if it contains `*`.
---@param pattern string[]
---@param name string[]
---@return boolean
function M.matches_segments(pattern, name)
  -- matched[n] is true if the pattern so far can consume exactly n segments of the name.
  local matched = { [0] = true }
  for _, segment in ipairs(pattern) do
    local next_matched = {}
    for count = 1, #name do
      if segment == "**" then
        next_matched[count] = matched[count - 1] or next_matched[count - 1]
      else
        next_matched[count] = matched[count - 1] and (segment == "*" or segment == name[count])
      end
    end
    matched = next_matched
  end
  return matched[#name] == true
end

---@param pattern string
---@param name string
---@return boolean
function M.matches_pattern(pattern, name)
  return M.matches_segments(text.split(pattern, "."), text.split(name, "."))
end

---@param segments string[]
---@return integer literal_count
---@return integer double_wildcard_count
function M.count_segment_kinds(segments)
  local literal_count = 0
  local double_wildcard_count = 0
  for _, segment in ipairs(segments) do
    if segment == "**" then
      double_wildcard_count = double_wildcard_count + 1
    elseif segment ~= "*" then
      literal_count = literal_count + 1
    end
  end
  return literal_count, double_wildcard_count
end

---@param a panto.EntryRule
---@param b panto.EntryRule
---@return boolean
function M.has_lower_priority(a, b)
  for index, value in ipairs(a.priority) do
    if value ~= b.priority[index] then
      return value < b.priority[index]
    end
  end
  return false
end

return M
