--- A plugin's pattern functions. Lua's own matcher backtracks in C, where nothing can stop it, so it gets only
--- the searches whose worst case is short. The others are matched here, in instructions that the hook counts.
local original, _, concat, unpack, load_module = ...
local byte, find, gsub, sub = original.byte, original.find, original.gsub, original.sub

local compiler = load_module("pattern_compiler", original)

local M = {}

local MAX_C_STEPS <const> = 2e7
--- The C matcher's time for a plain search is the subject's length times the needle's.
local MAX_C_NEEDLE_BYTES <const> = 32

--- A pure cache.
---@type table<string, panto.Pattern>
local compiled_patterns = setmetatable({}, { __mode = "v" })

--- Each choice in a pattern multiplies the worst case by the subject's length.
---@param subject string
---@param pattern string
---@param weight number What one match costs besides.
---@return boolean
local function is_cheap_search(subject, pattern, weight)
  local _, choices = gsub(pattern, "[*+?b1-9-]", "")
  return (#subject + 2) ^ (choices + 1) * (#pattern + weight) <= MAX_C_STEPS
end

---@param subject string
---@param offset integer
---@param item panto.PatternItem
---@return integer? end_offset
local function skip_balanced(subject, offset, item)
  local opener, closer = byte(item.pair, 1, 2)
  if byte(subject, offset) ~= opener then
    return nil
  end
  local depth = 1
  for index = offset + 1, #subject do
    local code = byte(subject, index)
    if code == closer then
      depth = depth - 1
    elseif code == opener then
      depth = depth + 1
    end
    if depth == 0 then
      return index + 1
    end
  end
end

--- Returns the functions that search one subject. An end offset is that of the first byte after a match.
---@param subject string
---@param pattern string
---@param is_anchored boolean
---@return fun(offset: integer, excluded_end: integer?): integer?, integer find_match Returns the start and end offsets.
---@return fun(start: integer?, end_offset: integer?): any[] list_captures Of the last match, or else the given range.
local function create_searcher(subject, pattern, is_anchored)
  local items = compiled_patterns[pattern] or compiler.compile_pattern(pattern)
  compiled_patterns[pattern] = items
  local capture_starts = {}
  local capture_ends = {}
  local length = #subject
  local match_items

  ---@param offset integer
  ---@param index integer
  ---@return integer? end_offset
  local function match_repeated(offset, index)
    local item = items[index]
    local quantifier = item.quantifier
    local members = item.members
    local run_end = offset
    if quantifier == "-" then
      local end_offset = match_items(offset, index + 1)
      while not end_offset and offset <= length and members[byte(subject, offset)] do
        offset = offset + 1
        end_offset = match_items(offset, index + 1)
      end
      return end_offset
    elseif item.run_pattern and quantifier ~= "?" then
      run_end = select(2, find(subject, item.run_pattern, offset)) + 1
    else
      while run_end <= length and members[byte(subject, run_end)] and (quantifier ~= "?" or run_end == offset) do
        run_end = run_end + 1
      end
    end
    for next_offset = run_end, quantifier == "+" and offset + 1 or offset, -1 do
      local end_offset = match_items(next_offset, index + 1)
      if end_offset then
        return end_offset
      end
    end
  end

  ---@param offset integer?
  ---@param first_index integer
  ---@return integer? end_offset
  function match_items(offset, first_index)
    for index = first_index, #items do
      local item = items[index]
      local kind = item.kind
      if not offset then
        return nil
      elseif item.quantifier then
        return match_repeated(offset, index)
      elseif kind == "class" then
        if offset > length or not item.members[byte(subject, offset)] then
          return nil
        end
        offset = offset + 1
      elseif kind == "open" then
        capture_starts[item.capture] = offset
      elseif kind == "close" then
        capture_ends[item.capture] = offset - 1
      elseif kind == "end" then
        if offset <= length then
          return nil
        end
      elseif kind == "balance" then
        offset = skip_balanced(subject, offset, item)
      elseif kind == "frontier" then
        if item.members[byte(subject, offset - 1) or 0] or not item.members[byte(subject, offset) or 0] then
          return nil
        end
      elseif items.positions[item.capture] then
        return nil
      else
        local captured = sub(subject, capture_starts[item.capture], capture_ends[item.capture])
        if sub(subject, offset, offset + #captured - 1) ~= captured then
          return nil
        end
        offset = offset + #captured
      end
    end
    return offset
  end

  local function find_match(offset, excluded_end)
    while offset and offset <= length + 1 do
      local end_offset = match_items(offset, 1)
      if end_offset and end_offset ~= excluded_end then
        return offset, end_offset
      elseif is_anchored then
        break
      end
      offset = offset + 1
      if items.leading_class then
        offset = find(subject, items.leading_class, offset)
      end
    end
    return nil, 0
  end

  local function list_captures(start, end_offset)
    if items.capture_count == 0 and start then
      return { sub(subject, start, end_offset - 1) }
    end
    local values = {}
    for index = 1, items.capture_count do
      local capture_start = capture_starts[index]
      values[index] = items.positions[index] and capture_start or sub(subject, capture_start, capture_ends[index])
    end
    return values
  end
  return find_match, list_captures
end

--- As `create_searcher`, for a pattern that may start with `^`. Also returns whether it does.
---@param subject string
---@param pattern string
local function create_anchorable_searcher(subject, pattern)
  local is_anchored = sub(pattern, 1, 1) == "^"
  local find_match, list_captures = create_searcher(subject, is_anchored and sub(pattern, 2) or pattern, is_anchored)
  return find_match, list_captures, is_anchored
end

---@param subject string
---@param init any
---@return integer
local function resolve_start_offset(subject, init)
  init = (tonumber(init or 1) or error("the position must be a number", 0)) | 0
  if init > 0 then
    return init
  elseif init == 0 or init < -#subject then
    return 1
  end
  return #subject + init + 1
end

--- Accepts a string or a number, as Lua's own functions do.
---@param value any
---@return string
local function coerce_string(value)
  if type(value) ~= "string" and type(value) ~= "number" then
    error("bad argument to a pattern function (string expected, got " .. type(value) .. ")", 3)
  end
  return value .. ""
end

---@param subject string
---@param needle string
---@param init any
local function find_plain(subject, needle, init)
  local prefix = sub(needle, 1, MAX_C_NEEDLE_BYTES)
  local start = find(subject, prefix, init, true)
  while start and #prefix < #needle and sub(subject, start, start + #needle - 1) ~= needle do
    start = find(subject, prefix, start + 1, true)
  end
  if start then
    return start, start + #needle - 1
  end
  return nil
end

function M.find(subject, pattern, init, plain)
  subject, pattern = coerce_string(subject), coerce_string(pattern)
  if plain or not find(pattern, "[%^$*+?.([%%-]") then
    return find_plain(subject, pattern, init)
  elseif is_cheap_search(subject, pattern, 0) then
    return find(subject, pattern, init)
  end
  local find_match, list_captures = create_anchorable_searcher(subject, pattern)
  local start, end_offset = find_match(resolve_start_offset(subject, init))
  if start then
    return start, end_offset - 1, unpack(list_captures())
  end
  return nil
end

function M.match(subject, pattern, init)
  subject, pattern = coerce_string(subject), coerce_string(pattern)
  if is_cheap_search(subject, pattern, 0) then
    return original.match(subject, pattern, init)
  end
  local find_match, list_captures = create_anchorable_searcher(subject, pattern)
  local start, end_offset = find_match(resolve_start_offset(subject, init))
  if start then
    return unpack(list_captures(start, end_offset))
  end
  return nil
end

function M.gmatch(subject, pattern, init)
  subject, pattern = coerce_string(subject), coerce_string(pattern)
  if is_cheap_search(subject, pattern, 0) then
    return original.gmatch(subject, pattern, init)
  end
  local find_match, list_captures = create_searcher(subject, pattern, false)
  local first_offset = resolve_start_offset(subject, init)
  local previous_end
  return function()
    local start, end_offset = find_match(previous_end or first_offset, previous_end)
    if start then
      previous_end = end_offset
      return unpack(list_captures(start, end_offset))
    end
  end
end

---@param template string
---@param matched_text string
---@param captures any[]
---@return string
local function expand_template(template, matched_text, captures)
  local expanded = gsub(template, "%%(.?)", function(character)
    if character == "%" then
      return character
    elseif character == "0" then
      return matched_text
    end
    return captures[tonumber(character)] or error("invalid use of '%" .. character .. "' in replacement string", 0)
  end)
  return expanded
end

function M.gsub(subject, pattern, replacement, limit)
  subject, pattern = coerce_string(subject), coerce_string(pattern)
  if type(replacement) == "table" then
    local lookup = replacement
    replacement = function(key)
      return lookup[key]
    end
  end
  local template = type(replacement) ~= "function" and coerce_string(replacement)
  if is_cheap_search(subject, pattern, template and #template or 0) then
    return gsub(subject, pattern, replacement, limit)
  end
  local find_match, list_captures, is_anchored = create_anchorable_searcher(subject, pattern)
  local max_count = tonumber(limit) or #subject + 1
  local fragments = {}
  local offset = 1
  local previous_end
  while #fragments < max_count and not (is_anchored and previous_end) do
    local start, end_offset = find_match(offset, previous_end)
    if not start then
      break
    end
    local matched_text = sub(subject, start, end_offset - 1)
    local captures = list_captures(start, end_offset)
    local new_text
    if template then
      new_text = expand_template(template, matched_text, captures)
    else
      new_text = replacement(unpack(captures)) or matched_text
    end
    fragments[#fragments + 1] = sub(subject, offset, start - 1) .. coerce_string(new_text)
    offset = end_offset
    previous_end = end_offset
  end
  return concat(fragments) .. sub(subject, offset), #fragments
end

return M
