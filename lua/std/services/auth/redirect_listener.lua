--- Receives the browser's redirect on a loopback port, as RFC 8252 describes.
local async = require "std.system.async"
local http = require "std.system.http"
local stream = require "std.system.stream"
local uv = require "luv"

local M = {}

local BACKLOG <const> = 16
local RESPONSE_TEMPLATE <const> = "HTTP/1.1 %s\r\ncontent-type: text/plain; charset=utf-8\r\ncontent-length: %d\r\n"
  .. "cache-control: no-store\r\nconnection: close\r\n\r\n%s"

---@class panto.RedirectListener
---@field redirect_uri string Includes the port.
---@field package state string
---@field package handle uv.uv_tcp_t
---@field package redirects panto.Channel
---@field package tasks table<panto.Task, true> One for each open connection.
local Listener = {}
Listener.__index = Listener

--- Returns the query parameters of `url` if it is the response to this login's authorization request.
---@private
---@param url string Absolute, or relative to the redirect URI.
---@return table<string, string>?
function Listener:parse_redirect(url)
  local parsed_url = http.parse_url(url, self.redirect_uri)
  local parameters = {}
  for name, value in (parsed_url and parsed_url.query or ""):gmatch "([^&=]+)=([^&]*)" do
    parameters[name] = value:gsub("%+", " "):gsub("%%(%x%x)", function(hex)
      return string.char(tonumber(hex, 16))
    end)
  end
  if parameters.state == self.state and (parameters.code or parameters.error) then
    return parameters
  end
  return nil
end

--- Accepts a URL that the user copied from the browser. Returns false if it does not belong to this login.
---@param url string
---@return boolean
function Listener:submit_redirect(url)
  local parameters = self:parse_redirect(url)
  if parameters then
    self.redirects:send(parameters)
  end
  return parameters ~= nil
end

--- Any other request is rejected without ending the login, since every local process and web page can send one.
---@async
---@package
---@param socket panto.Stream
function Listener:serve_connection(socket)
  local target = (socket:read_line() or ""):match "^GET (/%S*)"
  -- Closing a socket with unread input resets it, and the browser then shows an error.
  repeat
    local header = socket:read_line()
  until not header or #header <= 1
  local parameters = target and self:parse_redirect(target)
  if not parameters then
    local body = "This request does not belong to the login that panto is waiting for.\n"
    socket:write(RESPONSE_TEMPLATE:format("400 Bad Request", #body, body))
    return
  end
  local body = "Return to panto, which shows the result of the login. You can close this page.\n"
  socket:write(RESPONSE_TEMPLATE:format("200 OK", #body, body))
  self.redirects:send(parameters)
end

--- Returns the query parameters of the first redirect that has this login's `state`.
---@async
---@return table<string, string>
function Listener:receive_redirect()
  return (self.redirects:receive())
end

function Listener:close()
  self.handle:close()
  for task in pairs(self.tasks) do
    task:cancel()
  end
end
Listener.__close = Listener.close

---@param listener panto.RedirectListener
local function accept_connection(listener)
  local client = assert(uv.new_tcp())
  listener.handle:accept(client)
  local socket = stream.wrap_handle(client)
  local task = async.spawn(listener.serve_connection, listener, socket)
  listener.tasks[task] = true
  task:add_done_callback(function()
    listener.tasks[task] = nil
    socket:close()
  end)
end

--- Starts listening at `redirect_uri`. If that has no port, a free one is chosen.
---@param redirect_uri string
---@param state string The `state` parameter that identifies the login.
---@return panto.RedirectListener? listener
---@return string? err
function M.open_listener(redirect_uri, state)
  local url = http.parse_url(redirect_uri)
  if not (url and url.scheme == "http" and http.is_loopback(url)) then
    return nil, ("redirect_uri must be a loopback URL such as http://127.0.0.1/callback, not %q"):format(redirect_uri)
  end
  local requested_port = tonumber(redirect_uri:match "^[^/]*//[^/]*:(%d+)%f[/?%z]") or 0
  local address = url.host == "localhost" and "127.0.0.1" or assert(url.host):match "[^%[%]]+"
  local listener = setmetatable({
    redirect_uri = redirect_uri,
    state = state,
    handle = assert(uv.new_tcp()),
    redirects = async.channel(),
    tasks = {},
  }, Listener)
  local ok, err = listener.handle:bind(address, requested_port --[[@as integer]])
  if ok then
    ok, err = listener.handle:listen(BACKLOG, function()
      accept_connection(listener)
    end)
  end
  if not ok then
    listener:close()
    return nil, ("cannot listen at %s: %s; end the program that uses that port"):format(redirect_uri, err)
  elseif requested_port == 0 then
    local port = assert(listener.handle:getsockname()).port
    listener.redirect_uri = ("http://%s:%d%s"):format(url.host, port, url.path)
  end
  return listener
end

return M
