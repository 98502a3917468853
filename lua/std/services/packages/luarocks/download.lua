--- A replacement for `luarocks.fs.download` that uses panto's HTTP client instead of wget or curl.
local cfg = require "luarocks.core.cfg"
local fs = require "std.system.fs"
local http = require "std.system.http"
local limits = require "std.services.packages.limits"
local paths = require "std.system.path"

local M = {}

--- The returned function returns the file twice on success, because LuaRocks 3.13 reads the first result and 3.8 the
--- second. Otherwise it returns `nil, err`.
---@return async fun(url: string, file?: string): string?, string?
function M.create_downloader()
  -- LuaRocks requests three manifests from each server, but an unreachable server should cost only one timeout.
  local errors_by_origin = {}
  return function(url, file)
    file = paths.absolute(file or paths.basename(url))
    local origin = (http.parse_url(url) or {}).origin or url
    if errors_by_origin[origin] then
      return nil, errors_by_origin[origin]
    end
    local response, err, code = http.fetch({ url = url, timeout_ms = cfg.connection_timeout * 1000 }, limits.download)
    if not response then
      if code ~= "request" then
        errors_by_origin[origin] = err
      end
      return nil, err
    elseif response.status ~= 200 then
      return nil, ("the server returned HTTP %d"):format(response.status)
    end
    local ok, write_error = fs.write(file, response.body)
    if not ok then
      return nil, write_error
    end
    return file, file
  end
end

return M
