--- Finds the authorization server of a protected resource (RFC 9728) and its endpoints (RFC 8414), as MCP specifies.
local http = require "std.system.http"
local json = require "std.json"
local oauth_client = require "std.services.auth.oauth_client"
local request = require "std.services.auth.request"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local RESOURCE_METADATA_PATH <const> = "/.well-known/oauth-protected-resource"
local OAUTH_METADATA_PATH <const> = "/.well-known/oauth-authorization-server"
local OPENID_METADATA_PATH <const> = "/.well-known/openid-configuration"

--- Returns the value at `offset`, which is a token or a quoted string, and the offset after it.
---@param header string
---@param offset integer
---@return string value
---@return integer next_offset
local function read_parameter_value(header, offset)
  if header:sub(offset, offset) ~= '"' then
    return header:match("^([^,%s]*)()", offset)
  end
  local end_offset = offset + 1
  while end_offset <= #header and header:sub(end_offset, end_offset) ~= '"' do
    end_offset = end_offset + (header:sub(end_offset, end_offset) == "\\" and 2 or 1)
  end
  return header:sub(offset + 1, end_offset - 1):gsub("\\(.)", "%1"), end_offset + 1
end

--- Returns the parameters of the Bearer challenge in a `WWW-Authenticate` header, with lowercase names.
---@param header? string
---@return table<string, string>
function M.parse_challenge(header)
  header = header or ""
  local parameters = {}
  local scheme
  local offset = 1
  while true do
    local name, name_end = header:match("([^%s,=]+)%s*()", offset)
    if not name then
      return parameters
    end
    local value_offset = header:match("^=%s*()", name_end)
    if value_offset then
      local value, next_offset = read_parameter_value(header, value_offset)
      offset = next_offset
      if scheme == "bearer" then
        parameters[name:lower()] = value
      end
    else
      scheme = name:lower()
      offset = name_end
    end
  end
end

--- Returns an error unless `value` is a secure URL. A remote server may not direct requests at this machine.
---@param value any
---@param description string
---@param server_url panto.Url
---@return string? err
local function check_url(value, description, server_url)
  local url = type(value) == "string" and http.parse_url(value) or nil
  if url and oauth_client.is_secure_url(url) and (http.is_loopback(server_url) or not http.is_loopback(url)) then
    return nil
  end
  return ("%s must be a remote https URL, not %s"):format(description, text.summary(tostring(value), 200))
end

--- Returns the first document that has `field`. Returns nil with no error if the server has none of `urls`.
---@async
---@param urls string[]
---@param field string
---@return table? document
---@return string? err
local function fetch_first_document(urls, field)
  local first_error
  for _, url in ipairs(urls) do
    local response, err = request.send_request { url = url }
    if response and response.ok and response.body[field] then
      return response.body
    elseif response and response.status >= 500 then
      err = request.describe_failure(response, field)
    end
    first_error = first_error or err
  end
  return nil, first_error
end

---@param url panto.Url
---@return string
local function get_trimmed_path(url)
  return url.path:match "^.*[^/]" or ""
end

--- Returns whether `resource` identifies `server_url` or one of its parent paths.
---@param resource any
---@param server_url panto.Url
---@return boolean
local function covers_server(resource, server_url)
  local url = type(resource) == "string" and http.parse_url(resource)
  if not url or url.origin ~= server_url.origin then
    return false
  end
  return text.starts_with(server_url.path .. "/", get_trimmed_path(url) .. "/")
end

--- A server of protocol version 2025-03-26 has no metadata, and its origin is its authorization server.
---@async
---@param server_url panto.Url
---@param metadata_url? string The `resource_metadata` of the server's challenge.
---@return { resource: string, authorization_servers: any[], scopes_supported: any }? metadata
---@return string? err
function M.fetch_resource_metadata(server_url, metadata_url)
  local path = get_trimmed_path(server_url)
  local root_url = server_url.origin .. RESOURCE_METADATA_PATH
  local urls = path == "" and { root_url } or { root_url .. path, root_url }
  if metadata_url then
    local url_error = check_url(metadata_url, "the server's resource_metadata", server_url)
    if url_error then
      return nil, url_error
    end
    urls = { metadata_url }
  end
  local metadata, err = fetch_first_document(urls, "authorization_servers")
  if err then
    return nil, err
  elseif not metadata and metadata_url then
    return nil, ("%s names no authorization server"):format(text.summary(metadata_url, 200))
  elseif not metadata then
    return { resource = server_url.origin .. path, authorization_servers = { server_url.origin } }
  elseif not covers_server(metadata.resource, server_url) then
    local resource = text.summary(tostring(metadata.resource), 200)
    return nil, ("the server's metadata describes another resource, %s"):format(resource)
  elseif not json.is_array(metadata.authorization_servers) then
    return nil, "the server's authorization_servers is not a list"
  end
  return metadata
end

---@async
---@param issuer any
---@param server_url panto.Url
---@return table? metadata
---@return string? err
function M.fetch_issuer_metadata(issuer, server_url)
  local err = check_url(issuer, "the authorization server", server_url)
  if err then
    return nil, err
  end
  local url = assert(http.parse_url(issuer))
  local path = get_trimmed_path(url)
  local urls = { url.origin .. OAUTH_METADATA_PATH .. path, url.origin .. OPENID_METADATA_PATH .. path }
  if path ~= "" then
    table.insert(urls, url.origin .. path .. OPENID_METADATA_PATH)
  end
  local metadata, fetch_error = fetch_first_document(urls, "issuer")
  if not metadata then
    return nil, fetch_error or ("%s publishes no OAuth metadata, so it may need a token in `headers`"):format(url.href)
  elseif metadata.issuer ~= issuer then
    local actual_issuer = text.summary(tostring(metadata.issuer), 200)
    return nil, ("the metadata of %s names another issuer, %s"):format(url.href, actual_issuer)
  end
  local methods = metadata.code_challenge_methods_supported
  if not (json.is_array(methods) and tables.find_index(methods, "S256")) then
    return nil, ("%s does not list S256 in code_challenge_methods_supported, which MCP requires"):format(url.href)
  end
  err = check_url(metadata.authorization_endpoint, "authorization_endpoint", server_url)
    or check_url(metadata.token_endpoint, "token_endpoint", server_url)
  if not err and metadata.registration_endpoint then
    err = check_url(metadata.registration_endpoint, "registration_endpoint", server_url)
  end
  if err then
    return nil, err
  end
  return metadata
end

return M
