--- One end of a JSON-RPC 2.0 connection, over any transport. Either end may make requests.
local async = require "std.system.async"
local json = require "std.json"
local text = require "std.util.text"

---@class std.jsonrpc
local M = {
  PARSE_ERROR = -32700,
  INVALID_REQUEST = -32600,
  METHOD_NOT_FOUND = -32601,
  INVALID_PARAMS = -32602,
  INTERNAL_ERROR = -32603,
  CANCELLED = -32800,
}

---@class panto.RpcError
---@field code integer
---@field message string
---@field data? any
---@field unanswered? boolean The connection failed; this is not a response from the remote peer.

---@alias panto.RpcId string|number
---@alias panto.RpcHandler async fun(params: table, method: string): any, panto.RpcError|string|nil

---@class panto.RpcOptions
---@field send async fun(line: string, message: table): any, panto.RpcError|string|nil Sends one encoded message.
---@field handlers? table<string, panto.RpcHandler> By method, or "*". Each runs in a task, started in order of arrival.
---@field on_abandon? fun(id: integer, method: string) A request's caller was cancelled. Must not wait.
---@field on_invalid? fun(line: string) Receives invalid messages, which otherwise get an error response.
---@field cancels_silently? boolean A request whose handler is cancelled gets no response, rather than `CANCELLED`.

---@class panto.RpcPeer
---@field closed? string The reason why the connection was closed.
---@field private options panto.RpcOptions
---@field private last_id integer
---@field private pending table<panto.RpcId, { wake: function?, result: any, err: panto.RpcError? }>
---@field private handler_tasks table<panto.RpcId, panto.Task>
local Peer = {}
Peer.__index = Peer

--- Returns the results of a failed handler: `return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, "...")`.
---@param code integer
---@param message any
---@return nil
---@return panto.RpcError
function M.create_failure(code, message)
  return nil, { code = code, message = tostring(message) }
end

---@param err any
---@return panto.RpcError
local function to_rpc_error(err)
  if type(err) == "table" and type(err.message) == "string" then
    return { code = math.tointeger(err.code) or M.INTERNAL_ERROR, message = err.message, data = err.data }
  end
  return { code = async.is_cancelled(err) and M.CANCELLED or M.INTERNAL_ERROR, message = tostring(err) }
end

---@param cause any
---@return panto.RpcError
local function create_transport_error(cause)
  local err = to_rpc_error(cause)
  err.unanswered = true
  return err
end

---@async
---@private
---@param message table
---@return true? ok
---@return panto.RpcError? err
function Peer:send_message(message)
  if self.closed then
    return nil, create_transport_error(self.closed)
  end
  message.jsonrpc = "2.0"
  local line, json_err = json.try_encode(message)
  if not line then
    return nil, create_transport_error(json_err)
  end
  local sent, err = self.options.send(line, message)
  if not sent then
    return nil, create_transport_error(err)
  end
  return true
end

--- Sends a notification, which has no response.
---@async
---@param method string
---@param params? table
---@return true? ok
---@return panto.RpcError? err
function Peer:notify(method, params)
  return self:send_message { method = method, params = params }
end

--- Sends a request and waits for its response. Use `async.timeout` to limit the wait.
---@async
---@param method string
---@param params? table
---@return any result
---@return panto.RpcError? err
function Peer:request(method, params)
  self.last_id = self.last_id + 1
  local id = self.last_id
  local call = {}
  self.pending[id] = call
  local _ <close> = async.defer(function()
    if self.pending[id] and self.options.on_abandon then
      self.options.on_abandon(id, method)
    end
    self.pending[id] = nil
  end)
  local sent, err = self:send_message { id = id, method = method, params = params }
  if not sent then
    self.pending[id] = nil
    call.err = call.result == nil and err or nil
  elseif self.pending[id] then
    async.wait(function(wake)
      call.wake = wake
    end)
  end
  return call.result, call.err
end

--- Returns whether the outgoing request `id` still awaits its response.
---@param id integer
---@return boolean
function Peer:is_request_pending(id)
  return self.pending[id] ~= nil
end

---@private
---@param id panto.RpcId
---@param result any
---@param err? panto.RpcError
function Peer:resolve_request(id, result, err)
  local call = self.pending[id]
  if call then
    self.pending[id] = nil
    call.result = result
    call.err = err
    if call.wake then
      call.wake()
    end
  end
end

---@param _ table
---@param method string
---@return nil
---@return panto.RpcError
local function reject_unknown_method(_, method)
  return M.create_failure(M.METHOD_NOT_FOUND, "there is no method " .. text.head(method, 200))
end

---@async
---@private
---@param message table
---@param handler panto.RpcHandler
function Peer:handle_request(message, handler)
  local ok, result, err = pcall(handler, message.params, message.method)
  self.handler_tasks[message.id] = nil
  local response = { id = message.id }
  if not ok then
    if async.is_cancelled(result) and self.options.cancels_silently then
      return
    end
    response.error = to_rpc_error(result)
  elseif err then
    response.error = to_rpc_error(err)
  else
    local encoded, encode_err = json.try_encode(result == nil and {} or result)
    if encoded then
      response.result = json.raw(encoded)
    else
      response.error = to_rpc_error(encode_err)
    end
  end
  async.shield(self.send_message, self, response)
end

--- Cancels the handler of the incoming request `id`.
---@param id any
function Peer:cancel(id)
  if self.handler_tasks[id] then
    self.handler_tasks[id]:cancel()
  end
end

---@private
---@param message any
---@return boolean valid
function Peer:dispatch_message(message)
  if not json.is_object(message) then
    return false
  end
  local has_id = type(message.id) == "string" or type(message.id) == "number"
  if type(message.method) == "string" then
    local handlers = self.options.handlers or {}
    local handler = handlers[message.method] or handlers["*"]
    message.params = type(message.params) == "table" and message.params or {}
    if has_id then
      self.handler_tasks[message.id] = async.spawn(self.handle_request, self, message, handler or reject_unknown_method)
    elseif handler then
      async.spawn(handler, message.params, message.method)
    end
  elseif message.error ~= nil and message.error ~= json.null then
    local has_message = type(message.error) == "table" and type(message.error.message) == "string"
    self:resolve_request(message.id, nil, to_rpc_error(has_message and message.error or json.encode(message.error)))
  elseif message.result ~= nil then
    self:resolve_request(message.id, message.result)
  else
    return false
  end
  return true
end

--- Handles one encoded message or batch. Never waits.
---@param line string
function Peer:receive(line)
  if self.closed or text.is_blank(line) then
    return
  end
  local value, json_err = json.decode((line:gsub("^\xEF\xBB\xBF", "")))
  local messages = { value or false }
  if json.is_array(value) and value[1] then
    messages = value
  end
  for _, message in ipairs(messages) do
    if not self:dispatch_message(message) then
      if self.options.on_invalid then
        return self.options.on_invalid(line)
      end
      local err = { code = M.INVALID_REQUEST, message = "not a JSON-RPC message" }
      if json_err then
        err = { code = M.PARSE_ERROR, message = "not JSON: " .. json_err }
      end
      async.spawn(self.send_message, self, { id = json.null, error = err })
      return
    end
  end
end

--- Receives one message per line until `stream` ends. Returns the stream's error, if there is one.
---@async
---@param stream panto.Stream
---@return string? err
function Peer:read(stream)
  while true do
    local line, err = stream:read_line()
    if not line then
      async.checkpoint() -- lets the handlers of the last messages start
      return err
    end
    self:receive(line)
  end
end

--- Fails the requests that await a response, and cancels the handlers that are running.
---@param reason string
function Peer:close(reason)
  self.closed = self.closed or reason
  for id in pairs(self.pending) do
    self:resolve_request(id, nil, create_transport_error(reason))
  end
  for id in pairs(self.handler_tasks) do
    self:cancel(id)
  end
end

--- Returns a `send` function that writes one message per line to `stream`. It never waits, so that neither peer can
--- block the other; a broken connection is detected on the next read.
---@param stream panto.Stream
---@return fun(line: string): true
function M.lines_to(stream)
  return function(line)
    if not stream.handle:is_closing() then
      stream.handle:write { line, "\n" }
    end
    return true
  end
end

--- Creates one end of a JSON-RPC connection.
---@param options panto.RpcOptions
---@return panto.RpcPeer
function M.peer(options)
  assert(type(options) == "table" and type(options.send) == "function", "options.send must be a function")
  return setmetatable({ options = options, last_id = 0, pending = {}, handler_tasks = {} }, Peer)
end

return M
