--- Parses the errors that servers report, in any of their shapes.
local http = require "std.system.http"
local json = require "std.json"

local M = {}

local MAX_SEARCHED_BYTES <const> = 1 << 16
local MAX_DELAY_MS <const> = 1e12
local MILLISECONDS_BY_UNIT <const> = {
  ms = 1,
  millisecond = 1,
  milliseconds = 1,
  s = 1000,
  sec = 1000,
  secs = 1000,
  second = 1000,
  seconds = 1000,
  m = 60000,
  min = 60000,
  mins = 60000,
  minute = 60000,
  minutes = 60000,
  h = 3600000,
  hour = 3600000,
  hours = 3600000,
}
local DELAY_PREFIXES <const> = { "again in ", "again after ", "retry in ", "retry after ", "wait " }

---@class panto.ErrorReport
---@field message string
---@field code string The most specific of its code and type, in lowercase; empty if it has neither.
---@field error_text string Its codes and message, in lowercase.
---@field status? integer
---@field resets_at? number
---@field paths string[] The parts of the request that it names, such as "messages.4.content.0".
---@field retry_delay_ms? integer The delay that the body requests.

---@param milliseconds? number
---@return integer?
local function clamp_delay(milliseconds)
  return milliseconds and math.ceil(math.min(math.max(milliseconds, 0), MAX_DELAY_MS))
end

--- Returns the delay that `Retry-After` or `Retry-After-Ms` requests.
---@param headers table
---@return integer? milliseconds
function M.parse_retry_headers(headers)
  local values = {}
  for name, value in pairs(headers) do
    values[tostring(name):lower()] = tostring(value)
  end
  local retry_after = values["retry-after"] or ""
  local milliseconds = tonumber(values["retry-after-ms"])
  local seconds = tonumber(retry_after)
  local date = http.parse_date(retry_after)
  if milliseconds then
    return clamp_delay(milliseconds)
  elseif seconds then
    return clamp_delay(seconds * 1000.0)
  elseif date then
    return clamp_delay((date - os.time()) * 1000.0)
  end
  return nil
end

--- Parses the duration at the start of `source`, such as "11.05s", "1m30s" or "20 seconds".
---@param source string
---@return number? milliseconds
local function parse_duration(source)
  local amount, unit, rest = source:match "^ ?(%d+%.?%d*) ?(%a+)(.*)"
  if not MILLISECONDS_BY_UNIT[unit] then
    return nil
  end
  return tonumber(amount) * 1.0 * MILLISECONDS_BY_UNIT[unit] + (parse_duration(rest) or 0)
end

---@param value any
---@return table
local function get_table(value)
  return type(value) == "table" and value or {}
end

--- Returns the delay that the fields of an error request, or else its message.
---@param fields table
---@param error_text string
---@return number? milliseconds
local function find_delay(fields, error_text)
  local metadata = get_table(fields.metadata)
  local header_delay = M.parse_retry_headers(get_table(fields.headers or metadata.headers))
  local seconds = tonumber(fields.retry_after or fields.retry_after_seconds or metadata.retry_after_seconds)
  if header_delay then
    return header_delay
  elseif seconds then
    return seconds * 1000.0
  end
  for _, detail in ipairs(get_table(fields.details)) do
    local retry_delay = get_table(detail).retryDelay
    if type(retry_delay) == "string" then
      return parse_duration(retry_delay:sub(1, 40))
    end
  end
  for _, prefix in ipairs(DELAY_PREFIXES) do
    local index = error_text:match(prefix .. "()%d")
    local delay = index and parse_duration(error_text:sub(index, index + 40))
    if delay then
      return delay
    end
  end
  return nil
end

---@param fields table
---@param message string
---@return string[]
local function list_paths(fields, message)
  local paths = {}
  for _, path in ipairs(get_table(get_table(fields.details).paths or fields.paths)) do
    table.insert(paths, tostring(path))
  end
  paths[#paths + 1] = message:match "^messages%.[%w_.]+"
  return paths
end

---@param value any A decoded body or event, or its text.
---@return panto.ErrorReport
function M.parse_error(value)
  value = json.is_array(value) and value[1] or value
  if type(value) ~= "table" then
    value = { message = tostring(value) }
  end
  local fields = value
  if type(value.error) == "table" then
    fields = value.error
  elseif type(value.detail) == "table" then
    fields = value.detail
  end
  local message = fields.message or value.detail or value.error or value.message or value
  message = type(message) == "string" and message or json.encode(message)
  -- A router forwards the message of the upstream server.
  local upstream_message = get_table(fields.metadata).raw
  if type(upstream_message) == "string" then
    message = message .. ": " .. upstream_message
  end
  local detail_code = get_table(fields.details).error_code
  local error_text = ("%s %s %s %s"):format(fields.code, fields.type, detail_code, message:sub(1, MAX_SEARCHED_BYTES))
  error_text = error_text:lower()
  local status = math.tointeger(tonumber(fields.code) or tonumber(fields.status_code))
  if status and (status < 400 or status >= 600) then
    status = nil
  end
  return {
    message = message,
    code = tostring(fields.code or fields.type or ""):lower(),
    error_text = error_text,
    status = status,
    paths = list_paths(fields, message),
    resets_at = tonumber(fields.resets_at),
    retry_delay_ms = clamp_delay(find_delay(fields, error_text)),
  }
end

return M
