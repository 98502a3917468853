--- Blocks network access during tests.
local async = require "std.system.async"
local http = require "std.system.http"
local kernel = require "panto.kernel.http"

local M = {}

--- Until the returned value is closed, requests through panto fail unless their host is a loopback address.
---@return table
function M.block_network()
  local send_request = kernel.request
  rawset(kernel, "request", function(method, url, ...)
    local parts = assert(http.parse_url(url))
    if http.is_loopback(parts) then
      return send_request(method, url, ...)
    end
    return nil, ("tests have no network, so the request to %s was not sent"):format(parts.host)
  end)
  return async.defer(function()
    rawset(kernel, "request", send_request)
  end)
end

return M
