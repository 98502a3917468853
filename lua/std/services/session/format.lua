--- Reads the session file format: a header line, then one entry per line. Damaged lines are skipped.
local json = require "std.json"
local message = require "std.services.message"
local text = require "std.util.text"

local M = {}

local VERSION <const> = 1
local MAX_WARNINGS <const> = 5
-- Far above any real id or timestamp, and far below the values that overflow or cannot be formatted.
local MAX_COUNT <const> = 1 << 40

local BLOCK_FIELDS <const> = {
  text = { "text" },
  thinking = {},
  image = { "media_type", "data" },
  tool_call = { "id", "name", "arguments" },
}

---@param list any
---@param is_valid fun(item: any): any
---@return boolean
local function is_list_of(list, is_valid)
  if type(list) ~= "table" then
    return false
  end
  for _, item in ipairs(list) do
    if not is_valid(item) then
      return false
    end
  end
  return true
end

---@param value any
---@return boolean
local function is_string(value)
  return type(value) == "string"
end

---@param value any
---@return boolean
local function is_count(value)
  return math.type(value) == "integer" and value >= 0 and value < MAX_COUNT
end

---@param block any
---@return boolean
local function is_block(block)
  local fields = type(block) == "table" and BLOCK_FIELDS[block.type]
  if not fields then
    return false
  end
  for index = 1, #fields do
    if type(block[fields[index]]) ~= "string" then
      return false
    end
  end
  return is_string(block.text or "")
    and is_string(block.arguments or "")
    and (not block.wire or type(block.wire) == "table")
end

---@param record table
---@return boolean
local function has_valid_usage(record)
  local usage = record.usage
  if usage ~= nil then
    for _, kind in ipairs(message.USAGE_KINDS) do
      if type(usage) ~= "table" or type(usage[kind]) ~= "number" then
        return false
      end
    end
  end
  return record.cost == nil or type(record.cost) == "number"
end

---@param value any
---@return boolean
local function is_message(value)
  if type(value) ~= "table" then
    return false
  end
  local is_tool_result = value.role == "tool" and is_string(value.call_id)
  if not (value.role == "user" or value.role == "assistant" or is_tool_result) then
    return false
  end
  return is_list_of(value.content, is_block)
    and (not value.wire or type(value.wire) == "table")
    and has_valid_usage(value)
end

---@type table<string, fun(entry: table): any>
local ENTRY_VALIDATORS <const> = {
  message = function(entry)
    return is_message(entry.message)
  end,
  system = function(entry)
    return entry.blocks == nil or is_list_of(entry.blocks, is_string)
  end,
  compaction = function(entry)
    return is_string(entry.summary) and (entry.first_kept == nil or math.type(entry.first_kept) == "integer")
  end,
  state = function(entry)
    return is_string(entry.key)
  end,
  label = function(entry)
    return is_count(entry.target) and is_string(entry.label or "")
  end,
  custom = function(entry)
    return is_string(entry.kind)
  end,
  settings = function(entry)
    return is_string(entry.model) and is_string(entry.reasoning)
  end,
}

---@param entry any
---@return boolean
local function is_entry(entry)
  return type(entry) == "table"
    and is_string(entry.type)
    and is_count(entry.id)
    and entry.id > 0
    and is_count(entry.time)
    and (entry.message == nil or entry.type == "message")
    and has_valid_usage(entry)
    and (not ENTRY_VALIDATORS[entry.type] or ENTRY_VALIDATORS[entry.type](entry))
end

--- Returns the header in the first line of `data`, or nil if that line is damaged.
---@param data string
---@return panto.SessionHeader?
function M.parse_header(data)
  local header = json.decode(data:match "^\xEF?\xBB?\xBF?([^\n]*)", true)
  local is_valid = type(header) == "table"
    and header.type == "session"
    and is_list_of({ header.id or false, header.cwd or false, header.title or "" }, is_string)
    and math.type(header.version) == "integer"
    and is_count(header.created)
  return is_valid and header or nil
end

---@class panto.SessionContent
---@field header? panto.SessionHeader
---@field entries panto.SessionEntry[]
---@field lines integer
---@field has_partial_line boolean The last line has no newline.
---@field warnings string[]

--- Calls `visit` for each line. A line with a NUL byte is not JSON, so only its start is buffered: a crash can leave
--- any number of them.
---@param read_chunk fun(): string?, string?
---@param visit_line fun(line: string, offset: integer): string? Returns an error message to stop.
---@return boolean? has_partial_line True if the last line has no newline.
---@return string? err
local function visit_lines(read_chunk, visit_line)
  local fragments = {}
  local is_damaged = false
  local line_offset = 0
  local chunk_offset = 0
  while true do
    local chunk, err = read_chunk()
    if err then
      return nil, err
    elseif not chunk or chunk == "" then
      break
    end
    local start = 1
    local newline = chunk:find("\n", 1, true)
    while newline do
      local line = chunk:sub(start, newline - 1)
      if fragments[1] then
        table.insert(fragments, line)
        line = table.concat(fragments)
        fragments = {}
        is_damaged = false
      end
      err = visit_line(line, line_offset)
      if err then
        return nil, err
      end
      line_offset = chunk_offset + newline
      start = newline + 1
      newline = chunk:find("\n", start, true)
    end
    if start <= #chunk and not is_damaged then
      table.insert(fragments, chunk:sub(start))
      is_damaged = chunk:find("\0", start, true) ~= nil
    end
    chunk_offset = chunk_offset + #chunk
  end
  if not fragments[1] then
    return false
  end
  local err = visit_line(table.concat(fragments), line_offset)
  if err then
    return nil, err
  end
  return true
end

--- Parses the file in chunks, so that a long session is never in memory twice.
---@param read_chunk fun(): string?, string? Returns nil or an empty string at the end.
---@param path string
---@param reader? panto.MessageReader With one, the payloads of messages stay in the file.
---@return panto.SessionContent? content
---@return string? err
function M.parse_file(read_chunk, path, reader)
  local content = { entries = {}, lines = 0, warnings = {} }
  local seen_ids = {}
  local previous_id
  local function add_warning(warning)
    if #content.warnings < MAX_WARNINGS then
      table.insert(content.warnings, ("%s:%d: %s"):format(path, content.lines, warning))
    end
  end

  local err
  content.has_partial_line, err = visit_lines(read_chunk, function(line, offset)
    content.lines = content.lines + 1
    local header = content.lines == 1 and M.parse_header(line)
    if header then
      content.header = header
      if header.version > VERSION then
        return ("%s: was written by a newer panto (format %d); update panto"):format(path, header.version)
      end
      return nil
    elseif text.is_blank(line) then
      return nil
    end
    local entry = json.decode(line, true)
    if not is_entry(entry) or seen_ids[entry.id] then
      return add_warning "the line is damaged and was skipped; the rest of the session is loaded"
    end
    -- Only an earlier entry can be a parent, which also rules out cycles.
    if entry.parent ~= nil and not seen_ids[entry.parent] then
      add_warning "its parent is missing or comes later, so it follows the line before it"
      entry.parent = previous_id
    end
    if reader and entry.message then
      entry.message = reader:defer_message(entry.message, offset, #line)
    end
    seen_ids[entry.id] = true
    previous_id = entry.id
    table.insert(content.entries, entry)
  end)
  if err then
    return nil, err
  end
  return content
end

return M
