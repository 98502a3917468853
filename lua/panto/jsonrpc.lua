--- Implements JSON-RPC 2.0 over any transport.
local jsonrpc = require "std.system.jsonrpc"

---@class panto.api.jsonrpc
local M = {
  peer = jsonrpc.peer,
  lines_to = jsonrpc.lines_to,
  create_failure = jsonrpc.create_failure,
  --- The error code for an unknown method.
  ---@type integer
  METHOD_NOT_FOUND = jsonrpc.METHOD_NOT_FOUND,
  --- The error code for invalid parameters.
  ---@type integer
  INVALID_PARAMS = jsonrpc.INVALID_PARAMS,
  --- The error code for a failure in a handler.
  ---@type integer
  INTERNAL_ERROR = jsonrpc.INTERNAL_ERROR,
  --- The error code for a cancelled request.
  ---@type integer
  CANCELLED = jsonrpc.CANCELLED,
}

return M
