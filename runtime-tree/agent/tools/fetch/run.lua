--- Sends the request of `std.fetch`, checking the permission for each host that it contacts.
local addresses = require((...):match "^(.*)%.run$" .. ".address")
local panto = require "panto"
local uv = require "luv"

local M = {}

local MAX_BODY_BYTES <const> = 5 << 20
local PAGE_BYTES <const> = 40 * 1024
local TIMEOUT_MS <const> = 60000

--- Returns the permitted IP addresses of `url.host`. The request connects to exactly these, which prevents DNS
--- rebinding. If the list is empty, only a proxy can reach the host.
---@async
---@param url panto.Url
---@param ctx panto.ToolContext
---@param checked_capabilities table<string, true>
---@return string[]? ip_addresses
---@return string? err
local function resolve_host(url, ctx, checked_capabilities)
  local function require_capability(capability)
    if checked_capabilities[capability] then
      return true
    end
    checked_capabilities[capability] = true
    return ctx.permissions:require(capability)
  end
  local is_permitted, err = require_capability("net:fetch:" .. url.host)
  if not is_permitted then
    return nil, err
  end
  local host = url.host:match "^%[(.*)%]$" or url.host
  local records = panto.async.call(uv.getaddrinfo, host, nil, { socktype = "stream" }) or {}
  local ip_addresses = {}
  for index, record in ipairs(records) do
    ip_addresses[index] = record.addr
    if not addresses.is_public(record.addr) then
      is_permitted, err = require_capability("net:private:" .. url.host)
      if not is_permitted then
        return nil, err
      end
    end
  end
  return ip_addresses
end

--- Returns the body of `response` as UTF-8 text, converting HTML to Markdown.
---@async
---@param response panto.HttpResponse
---@return string? text
---@return string? err
local function extract_text(response)
  local body = assert(response.body)
  local content_type = (response.headers["content-type"] or ""):lower()
  local is_html = content_type:find "html" or (content_type == "" and body:find "^%s*<")
  local charset = content_type:match 'charset="?([%w_-]+)'
  if not charset and is_html then
    charset = body:sub(1, 1024):match "charset=[\"']?([%w_-]+)"
  end
  local text = panto.html.decode(body, charset)
  if is_html then
    return panto.html.to_markdown(text)
  elseif text:sub(1, 8192):find("\0", 1, true) or content_type:find "pdf" then
    local size = panto.text.format_byte_size(#body)
    return nil, ("the response is %s of binary data (%s), not text"):format(size, content_type)
  end
  return text
end

---@async
---@param input { url: string, offset: integer? }
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.fetch_url(input, ctx)
  local requested_url = panto.http.parse_url(input.url)
  -- The capability for the requested host was checked before the call started.
  local checked_capabilities = { ["net:fetch:" .. tostring(requested_url and requested_url.host)] = true }
  local response, err = panto.http.fetch({
    url = input.url,
    headers = { accept = "text/markdown, text/html;q=0.9, */*;q=0.8" },
    timeout_ms = TIMEOUT_MS,
    resolve = function(url)
      return resolve_host(url, ctx, checked_capabilities)
    end,
  }, MAX_BODY_BYTES)
  if not response then
    return nil, err
  end
  local is_finished, text, conversion_error = panto.async.timeout(TIMEOUT_MS, function()
    return extract_text(response)
  end)
  if not is_finished then
    return nil, ("converting the page to text timed out after %d s"):format(TIMEOUT_MS // 1000)
  elseif not text then
    return nil, conversion_error
  end

  local lines = {}
  if requested_url and response.url.href ~= requested_url.href then
    table.insert(lines, ("[Redirected to %s]"):format(response.url.href))
  end
  if response.status >= 400 then
    table.insert(lines, ("[HTTP status %d]"):format(response.status))
  end
  local offset = input.offset or 0
  local page = panto.text.head(text:sub(offset + 1), PAGE_BYTES)
  table.insert(lines, page)
  if offset + #page < #text then
    table.insert(lines, ("[More text follows. Continue with offset=%d.]"):format(offset + #page))
  end
  return { output = table.concat(lines, "\n"), is_error = response.status >= 400 }
end

return M
