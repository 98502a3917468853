--- Logs in to MCP servers. Tokens are stored by URL, so a server that reuses another's name never receives them.
local bytes = require "panto.kernel.bytes"
local http = require "std.system.http"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_store = require "std.services.auth.token_store"
local uv = require "luv"

local browser_flow = lazy_require "std.services.auth.browser_flow"
local browser_prompt = lazy_require "std.services.auth.browser_prompt"
local discovery = lazy_require "std.services.auth.discovery"
local oauth_client = lazy_require "std.services.auth.oauth_client"
local request = lazy_require "std.services.auth.request"
local token_refresh = lazy_require "std.services.auth.token_refresh"

local M = {}

-- This request has no effect, and creates no session on a server that accepts it.
local PROBE_BODY <const> = '{"jsonrpc":"2.0","id":0,"method":"ping"}'
local PROBE_HEADERS <const> = { accept = "application/json, text/event-stream", ["content-type"] = "application/json" }
local PROBE_TIMEOUT_MS <const> = 30000
local AUTH_METHODS <const> = { "none", "client_secret_basic", "client_secret_post" }

--- An HTTP server that uses MCP authorization.
---@class panto.OAuthServer
---@field name string Its name in messages.
---@field url string
---@field headers? table<string, string> For requests to `url`.
---@field oauth? table<string, string> The keys `client_id`, `client_secret`, `issuer`, `scope` and `redirect_uri`.

---@param server panto.OAuthServer
---@return panto.AuthSession
local function build_profile(server)
  return {
    name = "mcp-" .. bytes.compute_sha256(server.url):sub(1, 32),
    type = "oauth_browser",
    variables = {},
    display_name = server.name,
    login_hint = ("run `panto mcp login %s`"):format(text.shell_quote(server.name)),
  }
end

--- Returns the scopes of all the arguments, each once, or nil if there are none.
---@param ... string Scopes, separated by spaces.
---@return string?
local function merge_scopes(...)
  local scopes = {}
  local is_listed = {}
  for scope in table.concat({ ... }, " "):gmatch "%S+" do
    if not is_listed[scope] then
      is_listed[scope] = true
      table.insert(scopes, scope)
    end
  end
  return scopes[1] and table.concat(scopes, " ")
end

---@param value any
---@return string[]
local function list_strings(value)
  return tables.filter(json.is_array(value) and value or {}, request.parse_string)
end

--- Returns the first of `AUTH_METHODS`, starting at `first_index`, that the authorization server supports.
---@param metadata table
---@param first_index integer
---@return string
local function select_auth_method(metadata, first_index)
  local supported_methods = list_strings(metadata.token_endpoint_auth_methods_supported)
  for index = first_index, #AUTH_METHODS do
    if tables.find_index(supported_methods, AUTH_METHODS[index]) then
      return AUTH_METHODS[index]
    end
  end
  return AUTH_METHODS[first_index]
end

--- Registers a client (RFC 7591). Each login does so, because many servers compare the port of the redirect URI.
---@async
---@param login panto.BrowserLogin
---@param metadata table
---@param redirect_uri string
---@return string? err
local function register_client(login, metadata, redirect_uri)
  local auth_method = select_auth_method(metadata, 1)
  local response, err = request.post_fields(metadata.registration_endpoint, "json", {
    client_name = "panto",
    application_type = "native",
    redirect_uris = { redirect_uri },
    grant_types = { "authorization_code", "refresh_token" },
    response_types = { "code" },
    token_endpoint_auth_method = auth_method,
    scope = login.scope,
  } --[[@as table]], {})
  if not (response and response.ok and request.parse_string(response.body.client_id)) then
    local reason = err or request.describe_failure(assert(response), "client_id")
    return ("panto could not be registered as a client (%s), so it may need `oauth.client_id`"):format(reason)
  end
  login.client.client_id = response.body.client_id
  login.client.client_secret = request.parse_string(response.body.client_secret)
  login.client.uses_basic_auth = (response.body.token_endpoint_auth_method or auth_method) == "client_secret_basic"
  return nil
end

--- Makes `login` use the configured client, or else register one.
---@param login panto.BrowserLogin
---@param settings table<string, string>
---@param metadata table
---@param previous_client? panto.OAuthClient
---@return string? err
local function select_client(login, settings, metadata, previous_client)
  local client_id = settings.client_id
  local issuer = text.summary(metadata.issuer, 200)
  local is_document_url = client_id and client_id:find "^https://[^/]+/."
  local is_unsupported = is_document_url and metadata.client_id_metadata_document_supported ~= true
  if metadata.registration_endpoint and (not client_id or is_unsupported) then
    ---@async
    function login.register_client(redirect_uri)
      return register_client(login, metadata, redirect_uri)
    end
    return nil
  elseif not client_id then
    return ("%s does not register clients itself; register an app there and set `oauth.client_id`"):format(issuer)
  end
  -- A client ID metadata document is valid at every issuer, but other credentials belong to one.
  local has_moved = previous_client
    and previous_client.client_id == client_id
    and previous_client.issuer ~= metadata.issuer
  if not settings.issuer and (settings.client_secret or (has_moved and not is_document_url)) then
    return ("set `oauth.issuer = %q` if that server issued the configured client credentials"):format(issuer)
  end
  login.client.client_id = client_id
  login.client.client_secret = settings.client_secret
  login.client.uses_basic_auth = select_auth_method(metadata, 2) == "client_secret_basic"
  return nil
end

--- Returns the challenge with which the server rejects a request that has no token.
---@async
---@param server panto.OAuthServer
---@return table<string, string>? challenge
---@return string? err
local function fetch_challenge(server)
  local headers = tables.merge(server.headers, PROBE_HEADERS)
  local response <close>, err =
    http.request { url = server.url, headers = headers, body = PROBE_BODY, timeout_ms = PROBE_TIMEOUT_MS }
  return response and discovery.parse_challenge(response.headers["www-authenticate"]), err
end

---@async
---@param server panto.OAuthServer
---@param additional_scope? string
---@return panto.BrowserLogin? login
---@return string? err
local function prepare_login(server, additional_scope)
  local settings = server.oauth or {}
  local url = http.parse_url(server.url)
  if not (url and oauth_client.is_secure_url(url)) then
    return nil, "its `url` must use https, so that the token is encrypted"
  end
  local challenge, challenge_error = fetch_challenge(server)
  if not challenge then
    return nil, challenge_error
  end
  local resource, resource_error = discovery.fetch_resource_metadata(url, challenge.resource_metadata)
  if not resource then
    return nil, resource_error
  elseif settings.issuer and not tables.find_index(resource.authorization_servers, settings.issuer) then
    local issuers = text.summary(table.concat(list_strings(resource.authorization_servers), ", "), 300)
    return nil, ("`oauth.issuer` is %s, but the server names %s"):format(settings.issuer, issuers)
  end
  local metadata, metadata_error =
    discovery.fetch_issuer_metadata(settings.issuer or resource.authorization_servers[1], url)
  if not metadata then
    return nil, metadata_error
  end
  local tokens = token_store.read_tokens(build_profile(server))
  local previous_client = tokens and tokens.client
  local previous_scope
  if tokens and previous_client and previous_client.issuer == metadata.issuer then
    previous_scope = request.parse_string(tokens.scope)
  end
  local scope = settings.scope or challenge.scope or table.concat(list_strings(resource.scopes_supported), " ")
  ---@type panto.BrowserLogin
  local login = {
    authorization_url = metadata.authorization_endpoint,
    client = {
      client_id = "",
      token_url = metadata.token_endpoint,
      resource = resource.resource,
      issuer = metadata.issuer,
    },
    scope = merge_scopes(scope, previous_scope or "", additional_scope or ""),
    redirect_uri = settings.redirect_uri,
    requires_iss = metadata.authorization_response_iss_parameter_supported == true,
  }
  local client_error = select_client(login, settings, metadata, previous_client)
  if client_error then
    return nil, client_error
  end
  return login
end

--- Runs a browser login and stores its tokens. A failure leaves an earlier login unchanged.
---@async
---@param server panto.OAuthServer
---@param show_prompt panto.BrowserPromptHandler
---@param additional_scope? string
---@return true? ok
---@return string? err
function M.log_in(server, show_prompt, additional_scope)
  local login, err = prepare_login(server, additional_scope)
  if not login then
    return nil, ("cannot log in to %s: %s"):format(server.name, err)
  end
  return browser_flow.log_in(build_profile(server), login, {}, show_prompt)
end

--- Opens the browser to log in to `server`, waits in a dialog, and stores the tokens. `scope` is requested in addition
--- to the scopes of the server and of the previous login. `copy_text` writes the login URL to the clipboard.
---@async
---@param server panto.OAuthServer
---@param ui panto.Ui
---@param options? { scope: string?, copy_text: fun(text: string)? }
---@return true? ok
---@return string? err
function M.log_in_with_dialog(server, ui, options)
  options = options or {}
  return M.log_in(server, browser_prompt.create_dialog_handler(ui, server.name, options.copy_text), options.scope)
end

--- Returns whether tokens are stored for the URL of `server`.
---@param server panto.OAuthServer
---@return boolean
function M.has_login(server)
  return uv.fs_stat(token_store.get_path(build_profile(server).name)) ~= nil
end

--- Returns the access token of `server`, after renewing it if it is about to expire or equals `rejected_token`.
--- Returns nil with no error if there is no login.
---@async
---@param server panto.OAuthServer
---@param rejected_token? string
---@return string? token
---@return string? err
function M.get_access_token(server, rejected_token)
  if not M.has_login(server) then
    return nil
  end
  local rejected_credentials = rejected_token and { token = rejected_token, oauth = true }
  local credentials, err = token_refresh.get_credentials(build_profile(server), {}, rejected_credentials)
  return credentials and credentials.token, err
end

--- Deletes the stored tokens of `server`.
---@async
---@param server panto.OAuthServer
---@return true? ok
---@return string? err
function M.log_out(server)
  return token_store.remove_tokens(build_profile(server).name)
end

return M
