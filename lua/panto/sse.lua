--- Parses server-sent events.
local sse = require "std.util.sse"

---@class panto.api.sse
local M = {
  parser = sse.parser,
  --- The maximum size of one event, in bytes.
  ---@type integer
  EVENT_LIMIT = sse.EVENT_LIMIT,
}

return M
