--- The streamable HTTP transport: each message is a POST, whose response is JSON or an event stream.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local Authorizer = panto.lazy_require(prefix .. ".authorization")
local routing_headers = panto.lazy_require(prefix .. ".headers")
local values = require(prefix .. ".values")
local versions = require(prefix .. ".version_negotiation")

local M = {}

local EVENT_STREAM_TYPE <const> = "text/event-stream"
local DEFAULT_RETRY_MS <const> = 1000
local MAX_RETRY_MS <const> = 30000
local MAX_EMPTY_RESUMES <const> = 3
local NOTIFICATION_TIMEOUT_MS <const> = 30000
local DELETE_TIMEOUT_MS <const> = 1000
local MAX_ERROR_BODY_BYTES <const> = 64 * 1024
local MAX_ERROR_TEXT_BYTES <const> = 300
local CREDENTIALS_HINT <const> = "check its credentials"
local URL_HINT <const> = "check its `url`"
local HINTS_BY_STATUS <const> =
  { [401] = CREDENTIALS_HINT, [403] = CREDENTIALS_HINT, [404] = URL_HINT, [405] = URL_HINT }

---@class panto.McpHttpClient
---@field package settings panto.McpSettings
---@field package connection panto.McpConnection
---@field package authorizer? panto.McpAuthorizer
---@field package session_id? string
local Client = {}
Client.__index = Client

--- The position from which an event stream can be resumed.
---@class panto.McpCursor
---@field last_id? string
---@field retry_ms? number

---@async
---@param request { method: string, body: string?, message: table?, last_id: string?, timeout_ms: number? }
---@return panto.HttpResponse? response
---@return string? err
function Client:send_request(request)
  local headers = {}
  for name, value in pairs(self.settings.headers) do
    headers[name] = value
  end
  headers.accept = request.method == "GET" and EVENT_STREAM_TYPE or "application/json, " .. EVENT_STREAM_TYPE
  headers["content-type"] = request.body and "application/json"
  headers["mcp-session-id"] = self.session_id
  headers["mcp-protocol-version"] = self.connection.version
  headers["last-event-id"] = request.last_id
  if request.message and versions.is_stateless(request.message) then
    headers["mcp-protocol-version"] = versions.STATELESS_VERSION
    for name, value in pairs(routing_headers.build_headers(request.message, self.connection.tools)) do
      headers[name] = value or nil
    end
  end
  local http_request = {
    url = self.settings.url,
    method = request.method,
    headers = headers,
    body = request.body,
    timeout_ms = request.timeout_ms or 0,
    -- A GET that is redirected to another origin loses its headers, and with them the session.
    on_redirect = function(url)
      return url.origin == assert(panto.http.parse_url(self.settings.url)).origin
    end,
  }
  if self.authorizer then
    return self.authorizer:send_request(http_request, request.message and request.message.method)
  end
  return panto.http.request(http_request)
end

---@param response panto.HttpResponse
---@return string
local function get_media_type(response)
  return (response.headers["content-type"] or ""):lower():match "^[^;%s]*"
end

--- Converts a response with an error status into a JSON-RPC error.
---@async
---@param response panto.HttpResponse
---@return panto.RpcError
function Client:read_error(response)
  local body = response:read_all(MAX_ERROR_BODY_BYTES) or ""
  local rpc_error = values.coerce_object(values.coerce_object(panto.json.decode(body)).error)
  local reason = values.coerce_string(rpc_error.message) or body
  reason = panto.text.summary(panto.secrets.redact(reason), MAX_ERROR_TEXT_BYTES)
  local data = { supported = values.coerce_object(rpc_error.data).supported }
  -- The protocol specifies 404 for an expired session, but many servers built on the SDK's examples return 400.
  local is_session_error = response.status == 400 and reason:lower():find "session"
  if self.session_id and (response.status == 404 or is_session_error) then
    data.expired = true
  end
  local message = ("HTTP %d"):format(response.status)
  if reason ~= "" then
    message = message .. ": " .. reason
  end
  local hint = self.authorizer and self.authorizer:get_hint(response) or HINTS_BY_STATUS[response.status]
  if hint then
    message = message .. "; " .. hint
  end
  return { code = rpc_error.code, message = message, data = data }
end

--- Passes the events of `response` to the peer while `should_continue` returns true.
---@async
---@param response panto.HttpResponse
---@param cursor panto.McpCursor
---@param should_continue fun(): boolean
---@return string? err
function Client:read_events(response, cursor, should_continue)
  local parser = panto.sse.parser(function(data)
    self.connection.peer:receive(data)
  end)
  repeat
    local chunk, err = response:read()
    if not parser:feed(chunk) then
      cursor.last_id = nil
      return "sent a message of more than " .. panto.text.format_byte_size(panto.sse.EVENT_LIMIT)
    end
    cursor.last_id = parser.last_id or cursor.last_id
    cursor.retry_ms = parser.retry_ms or cursor.retry_ms
    if not chunk then
      return err
    end
  until not should_continue()
end

--- Opens an event stream with GET and reads it, resuming after `cursor.last_id` if that is set.
---@async
---@param cursor panto.McpCursor
---@param should_continue fun(): boolean
---@return string? err
---@return boolean? is_unsupported The server does not provide such a stream.
function Client:fetch_events(cursor, should_continue)
  local response <close>, err = self:send_request { method = "GET", last_id = cursor.last_id }
  if not response then
    return err
  elseif response.status ~= 200 or get_media_type(response) ~= EVENT_STREAM_TYPE then
    return self:read_error(response).message, response.status < 500 and response.status ~= 409
  end
  return self:read_events(response, cursor, should_continue)
end

--- Reads the event stream of a POST. A server that numbers its events may end the stream early and send the response
--- on a resumed one, except in the stateless version.
---@async
---@param response panto.HttpResponse
---@param is_pending fun(): boolean
---@return string? err
function Client:read_response_stream(response, is_pending)
  local cursor = {}
  local err = self:read_events(response, cursor, is_pending)
  if self.connection.is_stateless then
    return err
  end
  local empty_resume_count = 0
  local is_unsupported
  while is_pending() and cursor.last_id and not is_unsupported and empty_resume_count < MAX_EMPTY_RESUMES do
    panto.async.sleep(math.min(cursor.retry_ms or DEFAULT_RETRY_MS, MAX_RETRY_MS))
    local previous_id = cursor.last_id
    err, is_unsupported = self:fetch_events(cursor, is_pending)
    empty_resume_count = cursor.last_id == previous_id and empty_resume_count + 1 or 0
  end
  return err
end

---@async
---@param line string The encoded `message`.
---@param message table
---@return true? ok
---@return string|panto.RpcError|nil err
function Client:post_message(line, message)
  local request_id = message.method and message.id
  local request = { method = "POST", body = line, message = message }
  if not request_id then
    request.timeout_ms = NOTIFICATION_TIMEOUT_MS
  end
  local response <close>, err = self:send_request(request)
  if not response then
    return nil, err
  elseif response.status >= 300 then
    return nil, self:read_error(response)
  elseif not request_id then
    return true
  elseif message.method == "initialize" then
    self.session_id = response.headers["mcp-session-id"]
  end

  local function is_pending()
    return self.connection.peer:is_request_pending(request_id)
  end
  local media_type = get_media_type(response)
  if media_type == EVENT_STREAM_TYPE then
    err = self:read_response_stream(response, is_pending)
  elseif media_type == "application/json" then
    local body
    body, err = response:read_all()
    self.connection.peer:receive(body or "")
  else
    local description = media_type ~= "" and media_type or "no content type"
    err = ("responded with %s, not JSON or an event stream; %s"):format(description, URL_HINT)
  end
  if is_pending() then
    return nil, err or "ended its HTTP response without a result"
  end
  return true
end

---@param settings panto.McpSettings
---@param connection panto.McpConnection
---@return panto.McpTransport
function M.open_transport(settings, connection)
  local client = setmetatable({ settings = settings, connection = connection }, Client)
  client.authorizer = settings.oauth_server and Authorizer.new(settings.oauth_server, connection)
  local cursor = {}
  return {
    send = function(line, message)
      return client:post_message(line, message)
    end,
    read_notifications = function()
      local err, is_unsupported = client:fetch_events(cursor, function()
        return not connection.peer.closed
      end)
      return err, is_unsupported, cursor.retry_ms
    end,
    close = function()
      if client.session_id then
        local _ <close> = client:send_request { method = "DELETE", timeout_ms = DELETE_TIMEOUT_MS }
      end
    end,
  }
end

return M
