--- Merges consecutive stream events that differ only in one JSON string. Comparing an event's bytes costs a fraction
--- of decoding it.
local M = {}

local find, sub, byte = string.find, string.sub, string.byte

local BACKSLASH <const> = 92

--- Merges the events at `offset` in `buffer` that equal `template` except for the string in `field`.
---@param buffer string
---@param offset integer
---@param prefix string The text that precedes the data of each event.
---@param template string The data of the previous event.
---@param field string
---@return string? data The data of one event with the concatenated strings, or nil if no event matches.
---@return integer next_offset
function M.coalesce_events(buffer, offset, prefix, template, field)
  local key_pattern = '"' .. field .. '": ?"'
  local _, opening_quote = find(template, key_pattern)
  local closing_quote = opening_quote and find(template, '"', opening_quote + 1, true)
  if not closing_quote or byte(template, closing_quote - 1) == BACKSLASH then
    return nil, offset
  elseif find(template, key_pattern, closing_quote) then
    return nil, offset
  end
  local head = prefix .. sub(template, 1, opening_quote)
  local tail = sub(template, closing_quote) .. "\n\n"
  local head_size = #head
  local tail_size = #tail
  local fragments = {}
  local fragment_count = 0
  while sub(buffer, offset, offset + head_size - 1) == head do
    local quote = find(buffer, '"', offset + head_size, true)
    if not quote or sub(buffer, quote, quote + tail_size - 1) ~= tail then
      break
    end
    fragment_count = fragment_count + 1
    fragments[fragment_count] = sub(buffer, offset + head_size, quote - 1)
    offset = quote + tail_size
  end
  if fragment_count == 0 then
    return nil, offset
  end
  return sub(template, 1, opening_quote) .. table.concat(fragments) .. sub(template, closing_quote), offset
end

return M
