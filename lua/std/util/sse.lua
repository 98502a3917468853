--- An incremental parser of server-sent events. Chunk boundaries do not affect the result.
---@class std.sse
local M = { EVENT_LIMIT = 16 << 20 }

local find = string.find
local sub = string.sub
local byte = string.byte

local LINE_FEED <const> = 10
-- Some servers number or pad each event, so that no two can be coalesced. Further attempts would only slow the parser.
local MAX_COALESCE_MISSES <const> = 4

--- Receives the data of an event. If the parser has a coalescer, a value that this returns is passed to it as `field`.
---@alias panto.SseHandler fun(data: string, is_error: boolean?): string?

--- Merges the events at `offset` in `buffer` that continue the event `data`. `prefix` precedes each event's data.
--- Returns the data of the merged event, or nil if there is none, and the offset of the first event that it left.
---@alias panto.SseCoalescer fun(buffer: string, offset: integer, prefix: string, data: string, field: string): string?, integer

---@class panto.SseParser
---@field has_events boolean
---@field last_id? string The id from which an interrupted stream can be resumed.
---@field retry_ms? number The reconnection delay that the server requested.
---@field private on_event panto.SseHandler
---@field private coalesce_events? panto.SseCoalescer
---@field private pending_chunks string[] The chunks of an incomplete event.
---@field private pending_size integer
---@field private follows_cr boolean
local Parser = {}
Parser.__index = Parser

--- Parses one event line by line. `error:` is not a standard field, but some servers end a stream with it.
---@private
---@param block string
function Parser:read_fields(block)
  local data_lines = {}
  local is_error
  for line in block:gsub("^\xEF\xBB\xBF", ""):gmatch "[^\n]+" do
    local field, value = line:match "^(%l+): ?(.*)"
    if field == "data" or field == "error" then
      data_lines[#data_lines + 1] = value
    elseif field == "id" then
      self.last_id = value ~= "" and value or nil
    elseif field == "retry" and find(value, "^%d+$") then
      self.retry_ms = tonumber(value)
    end
    if not is_error then
      is_error = field == "error" or (field == "event" and value == "error")
    end
  end
  if data_lines[1] then
    self.has_events = true
    self.on_event(table.concat(data_lines, "\n"), is_error)
  end
end

--- Dispatches the complete events in `buffer`, and returns the offset of the remainder.
---@private
---@param buffer string
---@return integer
function Parser:read_events(buffer)
  local on_event = self.on_event
  local coalesce_events = self.coalesce_events
  local offset = 1
  local miss_count = 0
  -- The fast path: nearly every event is one `data: ` line, perhaps after the same `event:` line as the previous event.
  local prefix = "data: "
  while true do
    local data_offset = offset + #prefix
    local line_end = sub(buffer, offset, data_offset - 1) == prefix and find(buffer, "\n", data_offset, true)
    if line_end and byte(buffer, line_end + 1) == LINE_FEED then
      local data = sub(buffer, data_offset, line_end - 1)
      local field = on_event(data)
      offset = line_end + 2
      self.has_events = true
      if field and coalesce_events and miss_count < MAX_COALESCE_MISSES then
        local merged_data
        merged_data, offset = coalesce_events(buffer, offset, prefix, data, field)
        if merged_data then
          miss_count = 0
          on_event(merged_data)
        else
          miss_count = miss_count + 1
        end
      end
    else
      local block_end = find(buffer, "\n\n", offset, true)
      if not block_end then
        return offset
      end
      local block = sub(buffer, offset, block_end)
      prefix = not find(block, "^event: error") and block:match "^event: [^\n]*\ndata: " or "data: "
      self:read_fields(block)
      offset = block_end + 2
    end
  end
end

--- Parses the next chunk. Pass nil at the end of the stream.
---@param chunk? string
---@return boolean is_within_limit False if an event is larger than `EVENT_LIMIT`.
function Parser:feed(chunk)
  local pending_chunks = self.pending_chunks
  if not chunk then
    -- The last event may lack its blank line, but one that lacks its own line terminator was truncated.
    local remainder = table.concat(pending_chunks)
    if byte(remainder, -1) == LINE_FEED or remainder == "data: [DONE]" then
      self:read_fields(remainder)
    end
    return true
  end
  if self.follows_cr and byte(chunk) == LINE_FEED then
    chunk = sub(chunk, 2)
  end
  self.follows_cr = sub(chunk, -1) == "\r"
  if find(chunk, "\r", 1, true) then
    chunk = chunk:gsub("\r\n?", "\n")
  end

  local previous_chunk = pending_chunks[#pending_chunks] or ""
  local completes_blank_line = byte(chunk) == LINE_FEED and byte(previous_chunk, -1) == LINE_FEED
  if chunk ~= "" then
    pending_chunks[#pending_chunks + 1] = chunk
    self.pending_size = self.pending_size + #chunk
  end
  if completes_blank_line or find(chunk, "\n\n", 1, true) then
    local buffer = pending_chunks[2] and table.concat(pending_chunks) or chunk
    local remainder = sub(buffer, self:read_events(buffer))
    self.pending_chunks = remainder ~= "" and { remainder } or {}
    self.pending_size = #remainder
  end
  return self.pending_size <= M.EVENT_LIMIT
end

--- Creates a parser that calls `on_event` with the data of each event.
---@param on_event panto.SseHandler
---@param coalesce_events? panto.SseCoalescer
---@return panto.SseParser
function M.parser(on_event, coalesce_events)
  return setmetatable({
    on_event = on_event,
    coalesce_events = coalesce_events,
    has_events = false,
    pending_chunks = {},
    pending_size = 0,
    follows_cr = false,
  }, Parser)
end

return M
