-- An authorization server on loopback. Each route has a list of responses, of which the last one repeats.
-- A response is `{ status, body, headers }`, a body alone for 200, or a function of the request that returns either.
local browser = require "support.browser"
local bytes = require "panto.kernel.bytes"
local http = require "std.system.http"
local http_server = require "support.http_server"
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local function decode_fields(request)
  if request.headers["content-type"] == "application/json" then
    return json.decode(request.body)
  end
  return browser.decode_form(request.body)
end

function M.start(routes)
  local server = http_server.start(function(request, reply)
    request.fields = decode_fields(request)
    local responses = routes[request.path] or { { 404, {} } }
    local response = responses[2] and table.remove(responses, 1) or responses[1]
    response = type(response) == "function" and response(request) or response
    response = response[1] and response or { 200, response }
    reply:send(response[1], type(response[2]) == "table" and json.encode(response[2]) or response[2], response[3])
  end)

  function server.get_requests(path)
    return tables.filter(server.requests, function(request)
      return request.path == path
    end)
  end

  -- Returns an `[auth.login]` block for this server that includes `extra_toml`, in which `@` is replaced with the server's URL.
  function server.format_profile(extra_toml)
    local block = '[auth.login]\nclient_id = "app"\ndevice_code_url = "@/device"\ntoken_url = "@/token"\n'
    return ((block .. (extra_toml or "") .. "\n"):gsub("@", server.url))
  end

  return server
end

M.DEVICE =
  { device_code = "device-code-1", user_code = "AB-12", verification_uri = "http://127.0.0.1/go", interval = 0 }

function M.encode_jwt(claims)
  local payload = bytes.encode_base64(json.encode(claims))
  return "e30." .. payload:gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" }) .. ".signature"
end

-- Starts a server for ChatGPT logins, whose `block` configures it. Also returns a function that approves a login URL
-- and returns its query.
function M.start_chatgpt(grant_overrides)
  local issuer, nonce
  local function issue_tokens(request)
    local claims = { iss = issuer.url, aud = { request.fields.client_id }, nonce = nonce, exp = os.time() + 3600 }
    local grant = { access_token = "plan-access", refresh_token = "plan-refresh", expires_in = 0 }
    return tables.merge(grant, { id_token = M.encode_jwt(claims) }, grant_overrides)
  end
  local function approve_login(url)
    local query = browser.parse_query(url)
    nonce = query.nonce
    assert(http.fetch(browser.build_redirect(url, "code=plan-code&client_id=issued")))
    return query
  end
  issuer = M.start { ["/api/accounts/oauth/token"] = { issue_tokens } }
  issuer.block = ('[auth.chatgpt]\ntype = "oauth_browser"\ndialect = "chatgpt"\nissuer = "%s"\n'):format(issuer.url)
  return issuer, approve_login
end

return M
