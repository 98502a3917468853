--- Fuzzy filtering for pickers and completion.
local kernel = require "panto.kernel.fuzzy"

local M = {}

--- Returns the texts that match `query`, best first. An empty query matches all texts in their original order.
---@param texts string[]
---@param query string
---@param limit? integer
---@return panto.Match[]
function M.find_matches(texts, query, limit)
  local list = kernel.create_list()
  list:add(texts)
  return (list:match(query, limit or #texts))
end

--- Returns `match` as a line with the matched characters highlighted.
---@param match panto.Match
---@param style? string For the whole text.
---@return panto.Line
function M.highlight_match(match, style)
  local match_style = (style or "") .. " accent bold"
  local line = {}
  local offset = 1
  local character_index = 1
  for _, match_index in ipairs(match.positions) do
    local start = utf8.offset(match.text, match_index - character_index + 1, offset)
    local next_offset = utf8.offset(match.text, 2, start)
    line[#line + 1] = { match.text:sub(offset, start - 1), style }
    line[#line + 1] = { match.text:sub(start, next_offset - 1), match_style }
    offset = next_offset
    character_index = match_index + 1
  end
  line[#line + 1] = { match.text:sub(offset), style }
  return line
end

return M
