--- An HTTP client with streaming responses. Connections are reused; the usual proxy and CA variables apply.
local host = require "panto.kernel.host"
local thread_jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.http"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local uv = require "luv"

local proxy = lazy_require "std.system.proxy"

---@class std.http
local M = { parse_url = kernel.parse_url, parse_date = kernel.parse_date }

local DEFAULT_TIMEOUT_MS <const> = 60000
local BODY_LIMIT <const> = 64 << 20
local MAX_REDIRECTS <const> = 10
local PROXY_VARIABLES <const> = { "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY" }
local LOOPBACK_HOSTS <const> = "localhost,127.0.0.1,127.0.0.0/8,::1"
local REDIRECT_PRESERVES_METHOD <const> = { [301] = false, [302] = false, [303] = false, [307] = true, [308] = true }

---@class panto.HttpRequest
---@field url string
---@field method? string GET, or POST with a body.
---@field headers? table<string, string>
---@field body? string|string[] A list is concatenated.
---@field timeout_ms? number The idle timeout; 60 s by default, and 0 for no limit.
---@field on_redirect? async fun(url: panto.Url): boolean?, string? Returns whether to follow the redirect.
---@field resolve? async fun(url: panto.Url): string[]?, string? Returns the IP addresses of each requested host, or rejects it.

--- `connection` and `timeout` errors may be transient; a `request` error is permanent.
---@alias panto.HttpErrorCode "request"|"connection"|"timeout"

---@class panto.HttpResponse
---@field status integer
---@field headers table<string, string> With lowercase names.
---@field url panto.Url
---@field body? string Set by `fetch`.
---@field package job panto.kernel.Job
---@field package timeout_ms? number
local Response = {}
Response.__index = Response

--- Receives the headers or a body chunk. Errors name only the origin, because a URL's path, query or password may be a secret.
---@async
---@param response panto.HttpResponse
---@return any value
---@return any detail
---@return panto.HttpErrorCode? code
local function receive_part(response)
  local state, value, detail = thread_jobs.receive_message(response.job, response.timeout_ms)
  if state == "timeout" then
    -- HTTP/2 keeps a connection in the pool after a request on it is abandoned, even if the connection is dead.
    kernel.discard_connections()
    return nil, ("%s sent nothing for %g s"):format(response.url.origin, response.timeout_ms / 1000), "timeout"
  elseif value == false then
    local proxy_description = proxy.describe_proxy(response.url)
    local peer = response.url.origin
    if proxy_description then
      peer = ("%s, on the way to %s"):format(proxy_description, peer)
    end
    return nil, ("%s: %s"):format(peer, (detail:gsub(" %(os error %d+%)", ""))), "connection"
  end
  return value, detail
end

--- Adds the loopback hosts to `NO_PROXY` if a proxy is set, because a proxy would receive the keys and prompts of a
--- local server and could not reach it.
function M.exclude_loopback_from_proxy()
  local excluded_hosts = os.getenv "NO_PROXY" or os.getenv "no_proxy" or ""
  if excluded_hosts == "*" or excluded_hosts:find(LOOPBACK_HOSTS, 1, true) then
    return
  end
  for _, name in ipairs(PROXY_VARIABLES) do
    if os.getenv(name) or os.getenv(name:lower()) then
      uv.os_setenv("NO_PROXY", excluded_hosts == "" and LOOPBACK_HOSTS or excluded_hosts .. "," .. LOOPBACK_HOSTS)
      kernel.discard_connections() -- a client that already exists has read the old value
      return
    end
  end
end

--- Creates the client for `url` on another thread, so that the first request does not wait for the TLS roots.
---@param url string
function M.prepare_client(url)
  M.exclude_loopback_from_proxy()
  kernel.prepare_client(url)
end

--- Returns the next chunk of the body, or nil at its end, with `err` if it was truncated.
---@async
---@return string? chunk
---@return string? err
---@return panto.HttpErrorCode? code
function Response:read()
  return receive_part(self)
end

--- Returns the remainder of the body.
---@async
---@param limit? integer 64 MiB by default.
---@return string? body
---@return string? err
---@return panto.HttpErrorCode? code
function Response:read_all(limit)
  limit = limit or BODY_LIMIT
  local chunks = {}
  local size = 0
  while size <= limit do
    local chunk, err, code = self:read()
    if err then
      return nil, err, code
    elseif not chunk then
      return table.concat(chunks)
    end
    chunks[#chunks + 1] = chunk
    size = size + #chunk
  end
  return nil, ("%s sent more than the limit of %s"):format(self.url.origin, text.format_byte_size(limit)), "request"
end

--- Discards the remainder of the body, so that the connection can be reused. Returns false on a timeout.
---@async
---@param milliseconds number
---@return boolean ended
function Response:drain(milliseconds)
  local deadline = uv.hrtime() + milliseconds * 1e6
  local state = "message"
  while state == "message" and uv.hrtime() < deadline do
    state = thread_jobs.receive_message(self.job, (deadline - uv.hrtime()) / 1e6)
  end
  return state == "done"
end

--- Closes the response, and aborts the transfer if it is incomplete.
function Response:close()
  self.job:close()
end
Response.__close = Response.close

---@async
---@param url panto.Url
---@param method string
---@param headers table<string, string>
---@param body? string[]
---@param request panto.HttpRequest
---@return panto.HttpResponse? response
---@return string? err
---@return panto.HttpErrorCode? code
local function send_request(url, method, headers, body, request)
  if url.scheme ~= "http" and url.scheme ~= "https" then
    return nil, "the URL must start with http:// or https://", "request"
  end
  local addresses, resolve_err
  if request.resolve then
    addresses, resolve_err = request.resolve(url)
    if not addresses then
      return nil, resolve_err, "request"
    end
  end
  local timeout_ms = request.timeout_ms or DEFAULT_TIMEOUT_MS
  M.exclude_loopback_from_proxy()
  local job, err = kernel.request(method, url.href, headers, body, addresses)
  if not job then
    return nil, err, "request"
  end
  local response = setmetatable({ url = url, job = job, timeout_ms = timeout_ms > 0 and timeout_ms or nil }, Response)
  local ok, status, detail, code = pcall(receive_part, response)
  if ok and status then
    response.status = status
    response.headers = detail
    return response
  end
  job:close()
  if not ok then
    kernel.discard_connections() -- the caller may have cancelled because the connection is dead
    error(status, 0)
  end
  return nil, detail or url.origin .. ": the request failed", code or "connection"
end

--- Returns once the headers have arrived. Store the response in a `<close>` variable.
---
--- Redirects are followed, but the caller's headers and body, which may contain a key, are never sent to
--- another origin.
---@async
---@param request panto.HttpRequest
---@return panto.HttpResponse? response
---@return string? err
---@return panto.HttpErrorCode? code
function M.request(request)
  local url, url_err = M.parse_url(request.url)
  if not url then
    return nil, "the URL is not valid: " .. url_err, "request"
  end
  local body = type(request.body) == "string" and { request.body } or request.body --[[@as string[]?]]
  local method = request.method or (body and "POST" or "GET")
  local headers = { ["user-agent"] = "panto/" .. host.version }
  for name, value in pairs(request.headers or {}) do
    headers[name:lower()] = value
  end

  for _ = 0, MAX_REDIRECTS do
    local response, err, code = send_request(url, method, headers, body, request)
    local preserves_method = response and REDIRECT_PRESERVES_METHOD[response.status]
    if not (response and preserves_method ~= nil and response.headers.location) then
      return response, err, code
    end
    response:close()
    local target = M.parse_url(response.headers.location, url.href)
    if not target then
      return nil, url.origin .. " redirects to a URL that is not valid", "request"
    elseif target.origin ~= url.origin then
      if body then
        return nil, ("%s redirects to %s; name that URL if you trust it"):format(url.origin, target.origin), "request"
      end
      headers = { ["user-agent"] = headers["user-agent"], accept = headers.accept }
    end
    if request.on_redirect then
      local follow, reason = request.on_redirect(target)
      if not follow then
        return nil, reason or ("the redirect to %s was refused"):format(target.origin), "request"
      end
    end
    if not preserves_method and method ~= "HEAD" then
      method = "GET"
      body = nil
    end
    url = target
  end
  return nil, ("%s redirects more than %d times"):format(url.origin, MAX_REDIRECTS), "request"
end

--- Sends a request and reads the complete response into its `body`.
---@async
---@param request panto.HttpRequest|string
---@param limit? integer 64 MiB by default.
---@return panto.HttpResponse? response
---@return string? err
---@return panto.HttpErrorCode? code
function M.fetch(request, limit)
  if type(request) == "string" then
    request = { url = request }
  end
  local response <close>, err, code = M.request(request)
  if not response then
    return nil, err, code
  end
  response.body, err, code = response:read_all(limit)
  if not response.body then
    return nil, err, code
  end
  return response
end

--- Returns whether the host of `url` is `localhost` or a loopback address.
---@param url panto.Url
---@return boolean
function M.is_loopback(url)
  return url.host == "localhost" or url.host == "[::1]" or (url.host or ""):find "^127%.%d+%.%d+%.%d+$" ~= nil
end

--- Escapes text for a URL's query or a form.
---@param value string
---@return string
function M.escape(value)
  return (value:gsub("[^A-Za-z0-9_.~-]", function(character)
    return ("%%%02X"):format(character:byte())
  end))
end

return M
