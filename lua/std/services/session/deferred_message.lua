--- Messages of a large session whose payload stays in the file until it is read.
local json = require "std.json"

local M = {}

local PAYLOAD_FIELDS <const> = { content = true, details = true, wire = true }
--- The key of a deferred message's `panto.LineLocation`. It is a table so that it collides with no stored field.
local LOCATION <const> = {}

---@class panto.LineLocation
---@field reader panto.MessageReader
---@field offset integer
---@field length integer

--- Reads messages from one session file, and caches the latest.
---@class panto.MessageReader
---@field private file panto.File
---@field private cached_offset? integer
---@field private cached_message? panto.Message
local MessageReader = {}
MessageReader.__index = MessageReader

--- Raises if the line is no longer in the file.
---@package
---@param offset integer
---@param length integer
---@return panto.Message
function MessageReader:read_message(offset, length)
  if self.cached_offset ~= offset then
    local line, err = self.file:read(length, offset)
    local entry = line and json.decode(line, true)
    if type(entry) ~= "table" or not entry.message then
      error(err or ("%s: the file was changed at byte %d while it was open"):format(self.file.path, offset), 0)
    end
    self.cached_offset = offset
    self.cached_message = entry.message
  end
  return self.cached_message
end

--- Returns the complete form of `message`, which is `message` itself unless it is deferred.
---@param message panto.Message
---@return panto.Message
function M.load_message(message)
  local location = rawget(message, LOCATION)
  if not location then
    return message
  end
  return location.reader:read_message(location.offset, location.length)
end

local DEFERRED_MESSAGE <const> = {
  __json = M.load_message,
  __index = function(message, field)
    if PAYLOAD_FIELDS[field] then
      return M.load_message(message)[field]
    end
  end,
  __pairs = function(message)
    return pairs(M.load_message(message))
  end,
}

--- Returns a message that reads like `message`, but holds only its small fields in memory.
---@param message panto.Message
---@param offset integer The offset of the message's line in the file.
---@param length integer
---@return panto.Message
function MessageReader:defer_message(message, offset, length)
  local deferred = { [LOCATION] = { reader = self, offset = offset, length = length } }
  for field, value in pairs(message) do
    if not PAYLOAD_FIELDS[field] then
      deferred[field] = value
    end
  end
  return setmetatable(deferred, DEFERRED_MESSAGE)
end

---@param file panto.File Stays open until the last deferred message is collected.
---@return panto.MessageReader
function M.create_reader(file)
  return setmetatable({ file = file }, MessageReader)
end

return M
