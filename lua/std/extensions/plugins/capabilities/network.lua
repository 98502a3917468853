--- The `network` global of a plugin.
local lazy_require = require "std.util.lazy_require"
local http = lazy_require "std.system.http"

local M = {}

local MAX_BODY_BYTES <const> = 8 << 20

---@async
---@param plugin panto.PluginAccess
---@param address string
---@param options? { method: string?, headers: table<string, string>?, body: string? }
---@return table? response
---@return string? err
local function fetch_url(plugin, address, options)
  assert(type(address) == "string", "network.fetch takes a URL")
  options = type(options) == "table" and options or {}
  assert(
    type(options.body or "") == "string" and type(options.method or "") == "string",
    "a method and a body are strings"
  )
  for name, value in pairs(options.headers or {}) do
    assert(type(name) == "string" and type(value) == "string", "headers are strings, by name")
    -- A different Host would reach another site behind the same reverse proxy.
    assert(name:lower() ~= "host", "a plugin cannot set the Host header")
  end

  ---@async
  ---@param url panto.Url
  local function authorize_url(url)
    return plugin.permissions:require("net:fetch:" .. (url.host or ""))
  end
  local url, err = http.parse_url(address)
  if not url then
    return nil, "the URL is not valid: " .. err
  end
  local allowed, denial = authorize_url(url)
  if not allowed then
    return nil, denial
  end
  local request = {
    url = url.href,
    method = options.method,
    headers = options.headers,
    body = options.body,
    on_redirect = authorize_url,
  }
  local response, fetch_error = http.fetch(request, MAX_BODY_BYTES)
  if not response then
    return nil, fetch_error
  end
  return { status = response.status, headers = response.headers, body = response.body, url = response.url.href }
end

---@param plugin panto.PluginAccess
---@return table
function M.create_api(plugin)
  return {
    fetch = function(address, options)
      return fetch_url(plugin, address, options)
    end,
  }
end

return M
