--- Reads the proxy variables as the HTTP client does, so that an error can name the proxy.
local kernel = require "panto.kernel.http"

local M = {}

--- Returns the value and the name of the first of the variables `name` and its lowercase form that is set.
---@param name string
---@return string? value
---@return string? variable
local function read_variable(name)
  for _, variable in ipairs { name, name:lower() } do
    local value = os.getenv(variable)
    if value then
      return value ~= "" and value or nil, variable
    end
  end
  return nil
end

---@param address string
---@return integer?
local function parse_ipv4(address)
  local first, second, third, fourth = address:match "^(%d%d?%d?)%.(%d%d?%d?)%.(%d%d?%d?)%.(%d%d?%d?)$"
  return first and tonumber(first) << 24 | tonumber(second) << 16 | tonumber(third) << 8 | tonumber(fourth)
end

---@param host string
---@param entry string A domain, an address, an IPv4 network or "*".
---@return boolean
local function matches_entry(host, entry)
  local network, prefix_length = entry:match "^(.*)/(%d%d?)$"
  local network_bits = network and parse_ipv4(network)
  local host_bits = parse_ipv4(host)
  if network_bits and host_bits then
    return (network_bits ~ host_bits) >> (32 - tonumber(prefix_length)) == 0
  end
  local suffix = "." .. entry:lower():gsub("^%.", "")
  return entry == "*" or host == "[" .. entry .. "]" or ("." .. host):sub(-#suffix) == suffix
end

--- Returns a description of the proxy that a request to `url` uses, without its password, or nil if it uses none.
---@param url panto.Url
---@return string?
function M.describe_proxy(url)
  local proxy_url, variable = read_variable(url.scheme:upper() .. "_PROXY")
  if not proxy_url then
    proxy_url, variable = read_variable "ALL_PROXY"
  end
  for entry in (read_variable "NO_PROXY" or ""):gmatch "[^,%s]+" do
    if matches_entry(url.host or "", entry) then
      return nil
    end
  end
  local proxy = proxy_url and kernel.parse_url(proxy_url:find "://" and proxy_url or "http://" .. proxy_url)
  if not proxy then
    return nil
  end
  return ("the proxy %s%s (%s)"):format(proxy.host, proxy.port and ":" .. proxy.port or "", variable)
end

return M
