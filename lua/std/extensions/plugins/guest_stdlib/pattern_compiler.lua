--- Parses a Lua pattern into the items that `string_patterns` matches.
local original = ...
local char, find, sub = original.char, original.find, original.sub

local M = {}

--- The C matcher's time for a run of one class is the subject's length times the class's length.
local MAX_C_CLASS_BYTES <const> = 32
local MAX_CAPTURES <const> = 32
local QUANTIFIERS <const> = { ["*"] = true, ["+"] = true, ["-"] = true, ["?"] = true }

---@class panto.PatternItem
---@field kind "class"|"open"|"close"|"end"|"balance"|"frontier"|"backreference"
---@field class? string
---@field members table<integer, boolean> By byte.
---@field run_pattern? string Matches the longest run of the class.
---@field quantifier? string
---@field capture integer
---@field pair string

---@class panto.Pattern
---@field [integer] panto.PatternItem
---@field capture_count integer
---@field positions table<integer, true> The captures that are `()`.
---@field leading_class? string A class that every match starts with.

---@param pattern string
---@param offset integer
---@return string class
---@return integer next_offset
local function read_class(pattern, offset)
  local character = sub(pattern, offset, offset)
  local last = offset
  if character == "%" then
    if offset >= #pattern then
      error("malformed pattern (ends with '%')", 0)
    end
    last = offset + 1
  elseif character == "[" then
    last = offset + (sub(pattern, offset + 1, offset + 1) == "^" and 2 or 1)
    repeat
      last = last + (sub(pattern, last, last) == "%" and 2 or 1)
      if last > #pattern then
        error("malformed pattern (missing ']')", 0)
      end
    until sub(pattern, last, last) == "]"
  elseif find(character, "[^%w.]") then
    return "%" .. character, offset + 1
  end
  return sub(pattern, offset, last), last + 1
end

---@param class string
---@return table<integer, boolean>
local function create_member_set(class)
  return setmetatable({}, {
    __index = function(members, code)
      members[code] = find(char(code), class) ~= nil
      return members[code]
    end,
  })
end

--- Reads an item that is not a parenthesis.
---@param pattern string
---@param offset integer
---@param closed_captures table<integer, true>
---@return panto.PatternItem item
---@return integer next_offset
local function read_item(pattern, offset, closed_captures)
  local lookahead = sub(pattern, offset, offset + 1)
  if lookahead == "$" then
    return { kind = "end" }, offset + 1
  elseif lookahead == "%b" then
    assert(offset + 3 <= #pattern, "malformed pattern (missing arguments to '%b')")
    return { kind = "balance", pair = sub(pattern, offset + 2, offset + 3) }, offset + 4
  elseif lookahead == "%f" then
    assert(sub(pattern, offset + 2, offset + 2) == "[", "missing '[' after '%f' in pattern")
    local class, next_offset = read_class(pattern, offset + 2)
    return { kind = "frontier", members = create_member_set(class) }, next_offset
  elseif find(lookahead, "^%%%d") then
    local capture = tonumber(sub(lookahead, 2))
    assert(closed_captures[capture], "invalid capture index " .. lookahead .. " in pattern")
    return { kind = "backreference", capture = capture }, offset + 2
  end
  local class, next_offset = read_class(pattern, offset)
  local item = { kind = "class", class = class, members = create_member_set(class) }
  if #class <= MAX_C_CLASS_BYTES then
    item.run_pattern = "^" .. class .. "*"
  end
  local quantifier = sub(pattern, next_offset, next_offset)
  if QUANTIFIERS[quantifier] then
    item.quantifier = quantifier
    return item, next_offset + 1
  end
  return item, next_offset
end

---@param pattern string Without an anchor at its start.
---@return panto.Pattern
function M.compile_pattern(pattern)
  local items = { capture_count = 0, positions = {} }
  local open_captures = {}
  local closed_captures = {}
  local offset = 1
  while offset <= #pattern do
    local character = sub(pattern, offset, offset)
    local item
    if character == "(" then
      if items.capture_count >= MAX_CAPTURES then
        error("too many captures", 0)
      end
      items.capture_count = items.capture_count + 1
      item = { kind = "open", capture = items.capture_count }
      open_captures[#open_captures + 1] = item.capture
      offset = offset + 1
      if sub(pattern, offset, offset) == ")" then
        items.positions[item.capture] = true
      end
    elseif character == ")" then
      item = { kind = "close", capture = open_captures[#open_captures] or error("invalid pattern capture", 0) }
      open_captures[#open_captures] = nil
      closed_captures[item.capture] = true
      offset = offset + 1
    else
      item, offset = read_item(pattern, offset, closed_captures)
    end
    items[#items + 1] = item
  end
  assert(not open_captures[1], "unfinished capture")
  local first_item = items[1]
  if first_item and first_item.kind == "open" then
    first_item = items[2]
  end
  if first_item and first_item.run_pattern and (first_item.quantifier or "+") == "+" then
    items.leading_class = first_item.class
  end
  return items
end

return M
