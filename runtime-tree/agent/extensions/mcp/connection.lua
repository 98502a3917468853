--- One connection to a server: requests with timeouts, pagination and the notification stream.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local handlers = require(prefix .. ".handlers")
local http_transport = panto.lazy_require(prefix .. ".http")
local routing_headers = panto.lazy_require(prefix .. ".headers")
local stdio_transport = panto.lazy_require(prefix .. ".stdio")
local values = require(prefix .. ".values")
local versions = require(prefix .. ".version_negotiation")

local M = {}

local MAX_PAGES <const> = 1000
local MAX_ITEMS <const> = 10000
local MAX_INVALID_LINES <const> = 10000
local MAX_ROUNDS <const> = 32
-- Progress extends a request only up to this multiple of its timeout.
local MAX_TIMEOUT_FACTOR <const> = 30
local POLL_INTERVAL_MS <const> = 250
local MIN_BACKOFF_MS <const> = 1000
local MAX_BACKOFF_MS <const> = 30000

---@class panto.McpConnectionOptions
---@field name string
---@field settings panto.McpSettings
---@field root string The directory that `roots/list` reports to the server.
---@field append_log fun(output: string)
---@field on_tools_changed fun()
---@field on_prompts_changed fun()

--- Reads one stream of notifications to its end.
---@alias panto.McpStreamReader async fun(connection: any): (err: any, is_unsupported: boolean?, retry_ms: number?)

---@class panto.McpTransport
---@field send async fun(line: string, message: table): any, any
---@field read_notifications? panto.McpStreamReader Used in the protocol versions that have a handshake.
---@field close async fun()

---@class panto.McpConnection
---@field options panto.McpConnectionOptions
---@field peer panto.RpcPeer
---@field version? string The negotiated protocol version.
---@field is_stateless? boolean The version has no handshake and no session.
---@field tools table[] The server's latest tool list.
---@field capabilities table The server's capabilities.
---@field info table The server's name and version.
---@field instructions? string
---@field is_subscribed? boolean A stateless server has acknowledged the subscription to tool changes.
---@field has_subscription_gap? boolean A subscription has ended, so a notification may have been lost.
---@field input_handlers table<string, panto.RpcHandler>
---@field progress_listeners table<integer, fun(progress: table)> By progress token.
---@field rejection_count integer The number of elicitations that the user dismissed or declined.
---@field open_dialog_count integer The number of elicitations and logins that wait for the user.
---@field package transport panto.McpTransport
---@field private last_progress_token integer
---@field private notification_task? panto.Task
---@field private close_task? panto.Task
local Connection = {}
Connection.__index = Connection

---@param message string
---@return nil
---@return panto.RpcError
local function create_internal_failure(message)
  return panto.jsonrpc.create_failure(panto.jsonrpc.INTERNAL_ERROR, message)
end

--- Stops the timeouts of all requests while a dialog is open. Store the result in a `<close>` variable.
---@return table
function Connection:pause_timeouts()
  self.open_dialog_count = self.open_dialog_count + 1
  return panto.async.defer(function()
    self.open_dialog_count = self.open_dialog_count - 1
  end)
end

--- Sends one request. It times out after `timeout_ms` without progress, or `MAX_TIMEOUT_FACTOR` times that in total.
--- Time in a dialog does not count.
---@async
---@private
---@param method string
---@param params table
---@param timeout_ms number
---@param on_progress? fun(progress: table)
---@return table? result
---@return panto.RpcError? err
function Connection:send_round(method, params, timeout_ms, on_progress)
  local idle_ms = 0
  local total_ms = 0
  local max_total_ms = timeout_ms * MAX_TIMEOUT_FACTOR
  self.last_progress_token = self.last_progress_token + 1
  local token = self.last_progress_token
  if self.is_stateless then
    params._meta = versions.build_request_meta()
  end
  if on_progress then
    params._meta = params._meta or {}
    params._meta.progressToken = token
    self.progress_listeners[token] = function(progress)
      idle_ms = 0
      on_progress(progress)
    end
  end
  local _ <close> = panto.async.defer(function()
    self.progress_listeners[token] = nil
  end)
  local function wait_for_response()
    local was_closed = self.peer.closed
    local result, err = self.peer:request(method, params)
    if err and was_closed then
      err.data = { expired = true }
    end
    return result, err
  end
  local function wait_for_timeout()
    while idle_ms < timeout_ms and total_ms < max_total_ms do
      panto.async.sleep(POLL_INTERVAL_MS)
      if self.open_dialog_count > 0 then
        idle_ms = 0
      else
        idle_ms = idle_ms + POLL_INTERVAL_MS
        total_ms = total_ms + POLL_INTERVAL_MS
      end
    end
  end
  local winner_index, result, err = panto.async.race { wait_for_response, wait_for_timeout }
  if winner_index == 2 then
    local limit_ms = idle_ms < timeout_ms and max_total_ms or timeout_ms
    local message = ("did not answer %s within %g s"):format(method, limit_ms / 1000)
    return nil, { code = panto.jsonrpc.CANCELLED, message = message, unanswered = true, data = { timed_out = true } }
  elseif not err and not panto.json.is_object(result) then
    return create_internal_failure(("its response to %s is not an object"):format(method))
  end
  return result, err
end

--- Returns the responses to the `inputRequests` of a result.
---@async
---@private
---@param input_requests table
---@return table? responses
---@return panto.RpcError? err
function Connection:resolve_input_requests(input_requests)
  local responses = {}
  for _, key in ipairs(values.list_sorted_keys(input_requests)) do
    local request = values.coerce_object(input_requests[key])
    local handler = self.input_handlers[request.method]
    if not handler then
      local message = ("requests %s, which panto does not support"):format(
        panto.text.summary(tostring(request.method), 80)
      )
      return panto.jsonrpc.create_failure(panto.jsonrpc.METHOD_NOT_FOUND, message)
    end
    local response, err = handler(values.coerce_object(request.params), request.method)
    if err then
      return nil, err --[[@as panto.RpcError]]
    end
    responses[key] = response
  end
  return responses
end

--- Sends a request. If a stateless server's result requires input, sends the request again with the responses.
---@async
---@param method string
---@param params table
---@param timeout_ms number For each round.
---@param on_progress? fun(progress: table)
---@return table? result
---@return panto.RpcError? err With `data.timed_out` or `data.expired` if `unanswered`.
function Connection:send_request(method, params, timeout_ms, on_progress)
  for _ = 1, MAX_ROUNDS do
    local result, err = self:send_round(method, params, timeout_ms, on_progress)
    if not result or not self.is_stateless then
      return result, err
    end
    local result_type = result.resultType or "complete"
    if result_type == "complete" then
      return result
    elseif result_type ~= "input_required" then
      local type_text = panto.text.summary(panto.json.encode(result_type), 80)
      return create_internal_failure("returned a result of the unknown type " .. type_text)
    end
    local responses, input_error = self:resolve_input_requests(values.coerce_object(result.inputRequests))
    if not responses then
      return nil, input_error
    elseif next(responses) then
      params.inputResponses = responses
    else
      -- With no input requests, the server expects to be polled.
      params.inputResponses = nil
      panto.async.sleep(POLL_INTERVAL_MS)
    end
    params.requestState = values.coerce_string(result.requestState)
  end
  return create_internal_failure(("still requires input after %d rounds"):format(MAX_ROUNDS))
end

--- Returns the items of every page of a list.
---@async
---@param method string
---@param field string The result field that contains the items.
---@param timeout_ms number For each page.
---@return table[]? items
---@return panto.RpcError? err
---@return number? ttl_ms For a stateless server, the time for which the list is valid.
function Connection:list_items(method, field, timeout_ms)
  local items, seen_cursors = {}, {}
  local ttl_ms = math.huge
  local cursor
  for _ = 1, MAX_PAGES do
    local page, err = self:send_request(method, { cursor = cursor }, timeout_ms)
    if not page then
      return nil, err
    end
    for _, item in ipairs(values.coerce_array(page[field])) do
      table.insert(items, values.coerce_object(item))
    end
    cursor = page.nextCursor
    ttl_ms = math.min(ttl_ms, tonumber(page.ttlMs) or 0)
    if #items > MAX_ITEMS then
      break
    elseif type(cursor) ~= "string" or seen_cursors[cursor] then
      return items, nil, self.is_stateless and ttl_ms or nil
    end
    seen_cursors[cursor] = true
  end
  return create_internal_failure(
    ("its %s exceed the limit of %d items or %d pages"):format(field, MAX_ITEMS, MAX_PAGES)
  )
end

--- Returns the reason that a listed tool cannot be called on this connection, or nil.
---@param definition table
---@return string? err
function Connection:check_tool(definition)
  if self.is_stateless and self.options.settings.url then
    return routing_headers.check_annotations(definition)
  end
end

--- Subscribes to a stateless server's tool changes, and returns when the subscription ends.
---@async
---@private
---@return any err
---@return boolean? is_unsupported
function Connection:read_subscription()
  local params = { notifications = { toolsListChanged = true }, _meta = versions.build_request_meta() }
  local _, err = self.peer:request("subscriptions/listen", params)
  local is_unsupported = err and err.code == panto.jsonrpc.METHOD_NOT_FOUND
  local was_subscribed = self.is_subscribed
  self.is_subscribed = false
  self.has_subscription_gap = true
  if was_subscribed then
    return nil, is_unsupported
  end
  return err or "not acknowledged", is_unsupported
end

--- Reopens the notification stream whenever it ends, unless the server does not support one.
---@async
---@private
---@param read_stream panto.McpStreamReader
function Connection:run_notification_loop(read_stream)
  local backoff_ms = MIN_BACKOFF_MS
  while not self.peer.closed do
    local err, is_unsupported, retry_ms = read_stream(self)
    if is_unsupported then
      return
    end
    backoff_ms = err and math.min(backoff_ms * 2, MAX_BACKOFF_MS) or MIN_BACKOFF_MS
    panto.async.sleep(math.max(retry_ms or 0, backoff_ms))
  end
end

--- Negotiates the protocol version, records the server's capabilities and starts reading notifications.
---@async
---@param timeout_ms number
---@param skips_probe? boolean Start with the handshake.
---@return true? ok
---@return panto.RpcError? err
function Connection:initialize_session(timeout_ms, skips_probe)
  local negotiation, err = versions.negotiate_version(self, timeout_ms, skips_probe)
  if not negotiation then
    return nil, err
  end
  self.version = negotiation.version
  self.is_stateless = negotiation.version == versions.STATELESS_VERSION
  self.capabilities = values.coerce_object(negotiation.capabilities)
  self.info = values.coerce_object(negotiation.info)
  self.instructions = values.coerce_string(negotiation.instructions)
  local read_stream
  if not self.is_stateless then
    local _, notify_error = self.peer:notify "notifications/initialized"
    if notify_error then
      return nil, notify_error
    end
    read_stream = self.transport.read_notifications
  elseif values.coerce_object(self.capabilities.tools).listChanged == true then
    read_stream = self.read_subscription
  end
  if read_stream then
    self.notification_task = panto.async.spawn(self.run_notification_loop, self, read_stream)
  end
  return true
end

--- Ends the session and the server's process. The returned task ends when both have ended.
---@param reason string
---@return panto.Task
function Connection:close(reason)
  self.peer:close(reason)
  if self.notification_task then
    self.notification_task:cancel()
  end
  self.close_task = self.close_task or panto.async.spawn(self.transport.close)
  return self.close_task
end

---@param connection panto.McpConnection
---@return panto.RpcPeer
local function create_peer(connection)
  local options = connection.options
  local invalid_line_count = 0
  return panto.jsonrpc.peer {
    send = function(line, message)
      return connection.transport.send(line, message)
    end,
    handlers = handlers.create_message_handlers(connection),
    cancels_silently = true,
    on_abandon = function(id)
      -- No message may precede the handshake. Over stateless HTTP, closing the response cancels the request.
      if connection.version and not (connection.is_stateless and options.settings.url) then
        panto.async.spawn(connection.peer.notify, connection.peer, "notifications/cancelled", { requestId = id })
      end
    end,
    -- Servers often print banners and logs to stdout.
    on_invalid = function(line)
      options.append_log(line .. "\n")
      invalid_line_count = invalid_line_count + 1
      if invalid_line_count > MAX_INVALID_LINES and not connection.version then
        connection:close "writes only lines that are not MCP; check its `command` and `args`"
      end
    end,
  }
end

--- Opens the transport, which starts the process of a stdio server. Call `initialize_session` next.
---@param options panto.McpConnectionOptions
---@return panto.McpConnection? connection
---@return string? err
function M.open_connection(options)
  local connection = setmetatable({
    options = options,
    tools = {},
    progress_listeners = {},
    last_progress_token = 0,
    open_dialog_count = 0,
    rejection_count = 0,
  }, Connection)
  connection.input_handlers = handlers.create_input_handlers(connection)
  connection.peer = create_peer(connection)
  local transport_module = options.settings.url and http_transport or stdio_transport
  local transport, err = transport_module.open_transport(options.settings, connection)
  if not transport then
    return nil, err
  end
  connection.transport = transport
  return connection
end

return M
