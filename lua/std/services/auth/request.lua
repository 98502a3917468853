--- Sends requests to an OAuth authorization server.
local http = require "std.system.http"
local json = require "std.json"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local TIMEOUT_MS <const> = 30000
local MAX_BODY_BYTES <const> = 1 << 20
local SECRET_FIELDS <const> =
  { "access_token", "refresh_token", "id_token", "device_code", "authorization_code", "code_verifier" }

---@class panto.AuthResponse
---@field status integer
---@field origin string
---@field ok boolean The status is 2xx and the body has no `error`, which GitHub sends with status 200.
---@field body table Empty unless the body is a JSON object.
---@field error_code? string

---@param fields table<string, string?>
---@return string
function M.encode_form(fields)
  local assignments = tables.map(tables.list_keys(fields), function(name)
    return name .. "=" .. http.escape(assert(fields[name]))
  end)
  return table.concat(assignments, "&")
end

--- Returns a redirect handler that allows only the origin of `url`, so that tokens are exchanged only with configured
--- hosts.
---@param url string
---@return fun(target: panto.Url): boolean, string
local function create_redirect_check(url)
  return function(target)
    local origin = assert(http.parse_url(url)).origin
    return target.origin == origin, ("%s redirects to %s; name that URL if you trust it"):format(origin, target.origin)
  end
end

---@param body table
---@return string?
local function get_error_code(body)
  if json.is_object(body.error) then
    return tostring(body.error.code or body.error.type or "error")
  end
  return body.error and tostring(body.error) or nil
end

--- Sends `request`, and registers the secrets in the response for redaction.
---@async
---@param request { url: string, method: string?, body: string? }
---@param ... table<string, string> Headers. A later one replaces an earlier one, ignoring case.
---@return panto.AuthResponse? response
---@return string? err
function M.send_request(request, ...)
  local headers = { accept = "application/json" }
  for _, extra_headers in ipairs { ... } do
    for name, value in pairs(extra_headers) do
      headers[name:lower()] = value
    end
  end
  local options = { headers = headers, timeout_ms = TIMEOUT_MS, on_redirect = create_redirect_check(request.url) }
  local response, err = http.fetch(tables.merge(request, options), MAX_BODY_BYTES)
  if not response then
    return nil, secrets.redact(err --[[@as string]])
  end
  local body = json.decode(response.body, true)
  if not json.is_object(body) then
    body = {}
  end
  for _, field in ipairs(SECRET_FIELDS) do
    secrets.remember(body[field])
  end
  local error_code = get_error_code(body)
  return {
    status = response.status,
    origin = response.url.origin,
    ok = response.status // 100 == 2 and not error_code,
    body = body,
    error_code = error_code,
  }
end

---@async
---@param url string
---@param format "form"|"json"
---@param fields table<string, string?>
---@param headers table<string, string>
---@return panto.AuthResponse? response
---@return string? err
function M.post_fields(url, format, fields, headers)
  local content_type = format == "json" and "application/json" or "application/x-www-form-urlencoded"
  local body = format == "json" and json.encode(fields) or M.encode_form(fields)
  return M.send_request({ url = url, body = body }, headers, { ["content-type"] = content_type })
end

--- Returns the reason that `response` is unusable. Only its error fields are quoted, because it may contain a token.
---@param response panto.AuthResponse
---@param expected_fields string The fields that a valid response has.
---@return string
function M.describe_failure(response, expected_fields)
  if response.ok then
    return ("%s answered with no %s"):format(response.origin, expected_fields)
  end
  local body = response.body
  local nested_message = json.is_object(body.error) and body.error.message
  local error_message = body.error_description or nested_message or body.message or body.detail
  local reason = ""
  if response.error_code then
    reason = " " .. response.error_code
  end
  if type(error_message) == "string" then
    reason = reason .. ": " .. error_message
  end
  return ("%s answered %s"):format(response.origin, text.summary(response.status .. secrets.redact(reason), 300))
end

--- Returns `value` if it is a non-empty string, and otherwise nil.
---@param value any
---@return string?
function M.parse_string(value)
  if type(value) == "string" and value ~= "" then
    return value
  end
  return nil
end

--- Returns `value` as a non-negative number of seconds, or nil. Some servers send the number as a string.
---@param value any
---@return number?
function M.parse_seconds(value)
  local seconds = tonumber(value)
  if seconds and seconds >= 0 and seconds < 2 ^ 53 then
    return seconds
  end
  return nil
end

return M
