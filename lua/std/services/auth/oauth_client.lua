--- Sends token requests as one OAuth client, and reads the tokens that it receives.
local bytes = require "panto.kernel.bytes"
local http = require "std.system.http"
local json = require "std.json"
local request = require "std.services.auth.request"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local M = {}

--- A browser login stores this with its tokens, so that they are refreshed only at the server that issued them.
---@class panto.OAuthClient
---@field client_id string
---@field client_secret? string
---@field uses_basic_auth? boolean The secret is sent in the `Authorization` header instead of the body.
---@field token_url string
---@field token_request_format? "form"|"json"
---@field resource? string The API for which tokens are requested (RFC 8707).
---@field issuer? string

---@async
---@param client panto.OAuthClient
---@param grant_fields table<string, string?>
---@param headers table<string, string>
---@return panto.AuthResponse? response
---@return string? err
function M.request_tokens(client, grant_fields, headers)
  local fields = tables.merge(grant_fields, { client_id = client.client_id, resource = client.resource })
  secrets.remember(client.client_secret)
  if client.client_secret and client.uses_basic_auth then
    local credentials = http.escape(client.client_id) .. ":" .. http.escape(client.client_secret)
    headers = tables.merge(headers, { authorization = "Basic " .. bytes.encode_base64(credentials) })
  else
    fields.client_secret = client.client_secret
  end
  return request.post_fields(client.token_url, client.token_request_format or "form", fields, headers)
end

--- Returns the claims of a JSON Web Token, or an empty table for any other value.
---@param token any
---@return table
function M.decode_claims(token)
  local payload = type(token) == "string" and token:match "^[^.]*%.([^.]+)%.[^.]*$"
  if not payload then
    return {}
  end
  local claims = json.decode(bytes.decode_base64url(payload) or "", true)
  return json.is_object(claims) and claims --[[@as table]] or {}
end

--- Returns whether requests to `url` are protected from the network: it uses TLS, or stays on this machine.
---@param url? panto.Url
---@return boolean
function M.is_secure_url(url)
  if not url then
    return false
  end
  return url.scheme == "https" or (url.scheme == "http" and http.is_loopback(url))
end

return M
