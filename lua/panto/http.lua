--- Sends HTTP requests, without checking permissions. Headers and bodies never follow a redirect to another origin.
local http = require "std.system.http"

---@class panto.api.http
local M = {
  fetch = http.fetch,
  request = http.request,
  parse_url = http.parse_url,
  is_loopback = http.is_loopback,
  escape = http.escape,
}

return M
