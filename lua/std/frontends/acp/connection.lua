--- What the three connections of `panto acp` share: request cancellation, and shutdown on a signal.
local async = require "std.system.async"
local exit_status = require "std.system.exit_status"
local jsonrpc = require "std.system.jsonrpc"
local signals = require "std.system.signals"

local M = {}

local CANCEL_METHOD <const> = "$/cancel_request"

--- Returns a peer whose requests either end can cancel, so that a cancellation propagates across connections.
---@param send fun(line: string): any, any
---@param handlers table<string, panto.RpcHandler>
---@return panto.RpcPeer
function M.create_peer(send, handlers)
  local peer
  handlers[CANCEL_METHOD] = function(params)
    peer:cancel(params.requestId)
  end
  peer = jsonrpc.peer {
    send = send,
    handlers = handlers,
    on_abandon = function(id)
      peer:notify(CANCEL_METHOD, { requestId = id })
    end,
  }
  return peer
end

--- Serves `input` until it ends or a signal arrives, and then cancels the running requests.
---@async
---@param peer panto.RpcPeer
---@param input panto.Stream
---@return integer? status
---@return string? err
function M.serve_requests(peer, input)
  local status = exit_status.SUCCESS
  signals.handle_stop_signals(function(signal_status)
    status = signal_status
    input:close()
  end)
  local err = peer:read(input)
  peer:close "the connection has ended"
  async.checkpoint()
  if err then
    return nil, "cannot read the input: " .. err
  end
  return status
end

return M
