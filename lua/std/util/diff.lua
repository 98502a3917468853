--- Compares sequences, and describes the region in which two texts differ.
local kernel = require "panto.kernel.diff"
local text = require "std.util.text"

local M = {}

local TIMEOUT_MS <const> = 1000
local CONTEXT_LINES <const> = 3
local CONTEXT_BYTES <const> = 2000
local BLOCK_BYTES <const> = 4096

---@alias panto.HunkRange { index: integer, count: integer }
---@alias panto.Hunk { old: panto.HunkRange, new: panto.HunkRange }

--- Returns the ranges in which two lists of byte strings differ, in order. Adjacent ranges are merged.
---@param old string[]
---@param new string[]
---@return panto.Hunk[]
function M.compare_lists(old, new)
  local tokens = {}
  local token_count = 0
  local function encode_list(list)
    local encoded = {}
    for index, item in ipairs(list) do
      if not tokens[item] then
        token_count = token_count + 1
        tokens[item] = token_count .. "\n"
      end
      encoded[index] = tokens[item]
    end
    return table.concat(encoded)
  end

  local hunks = {}
  local previous
  for _, hunk in ipairs(kernel.diff_lines(encode_list(old), encode_list(new), TIMEOUT_MS)) do
    -- The index of an empty range is unreliable, so it is derived from the other side.
    local shift = previous and previous.new.index + previous.new.count - previous.old.index - previous.old.count or 0
    if hunk.old.count == 0 then
      hunk.old.index = hunk.new.index - shift
    elseif hunk.new.count == 0 then
      hunk.new.index = hunk.old.index + shift
    end
    if previous and previous.old.index + previous.old.count == hunk.old.index then
      previous.old.count = previous.old.count + hunk.old.count
      previous.new.count = previous.new.count + hunk.new.count
    else
      table.insert(hunks, hunk)
      previous = hunk
    end
  end
  return hunks
end

--- Counts the bytes, up to `max_count`, that `old` and `new` share at their start, or with `from_end` at their end.
---@param old string
---@param new string
---@param max_count integer
---@param from_end? boolean
---@return integer
local function count_common_bytes(old, new, max_count, from_end)
  local count = 0
  for _, step in ipairs { BLOCK_BYTES, 1 } do
    while count + step <= max_count do
      local start = from_end and -count - step or count + 1
      if old:sub(start, start + step - 1) ~= new:sub(start, start + step - 1) then
        break
      end
      count = count + step
    end
  end
  return count
end

--- Moves `offset` by `step` over the context lines of `content`.
---@param content string
---@param offset integer
---@param step 1|-1
---@return integer
local function extend_over_context(content, offset, step)
  local limit = offset + step * CONTEXT_BYTES
  local line_count = 0
  while offset + step >= 1 and offset + step <= #content and offset ~= limit do
    if content:byte(offset + step) == 10 then
      line_count = line_count + 1
    end
    if line_count > CONTEXT_LINES then
      break
    end
    offset = offset + step
  end
  return offset
end

--- Returns the changed region of two texts with its context lines, or nil if a side is longer than `max_bytes`.
---@param old string
---@param new string
---@param max_bytes integer
---@return { line: integer, old: string, new: string }?
function M.find_changed_region(old, new, max_bytes)
  local min_size = math.min(#old, #new)
  local prefix_size = count_common_bytes(old, new, min_size)
  local suffix_size = count_common_bytes(old, new, min_size - prefix_size, true)
  if math.max(#old, #new) - prefix_size - suffix_size > max_bytes then
    return nil
  end
  local start = extend_over_context(old, prefix_size + 1, -1)
  local stop = extend_over_context(old, #old - suffix_size, 1)
  return {
    line = text.count(old:sub(1, start - 1), "\n") + 1,
    old = old:sub(start, stop),
    new = new:sub(start, stop + #new - #old),
  }
end

return M
