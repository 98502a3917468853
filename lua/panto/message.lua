--- Reads the messages of a conversation.
local message = require "std.services.message"

---@class panto.api.message
local M = {
  text = message.text,
  select = message.select,
  words = message.words,
  to_wire_name = message.to_wire_name,
}

return M
