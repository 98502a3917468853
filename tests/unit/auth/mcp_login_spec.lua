local async = require "std.system.async"
local browser = require "support.browser"
local config_home = require "support.config_home"
local discovery = require "std.services.auth.discovery"
local http = require "std.system.http"
local mcp_login = require "std.services.auth.mcp_login"
local oauth_server = require "support.oauth_server"
local tables = require "std.util.tables"

local assert_has = config_home.assert_has
local RESOURCE_PATH = "/.well-known/oauth-protected-resource"
local ISSUER_PATH = "/tenant/.well-known/openid-configuration"

describe("an MCP login", function()
  local test_home, routes, server, mcp_server, resource, metadata, query
  before_each(function()
    test_home = config_home.new()
    resource = { scopes_supported = { "a", "b" } }
    metadata = { code_challenge_methods_supported = { "S256" } }
    routes = {
      ["/mcp"] = { { 401, {} } },
      [RESOURCE_PATH] = { resource },
      [ISSUER_PATH] = { metadata },
      ["/register"] = { { client_id = "registered" } },
      ["/token"] = {
        { access_token = "mcp-access-1", refresh_token = "mcp-refresh-1" },
        { access_token = "mcp-access-2" },
      },
    }
    server = oauth_server.start(routes)
    mcp_server = { name = "web", url = server.url .. "/mcp" }
    resource.resource = mcp_server.url
    resource.authorization_servers = { server.url .. "/tenant" }
    metadata.issuer = server.url .. "/tenant"
    metadata.authorization_endpoint = server.url .. "/authorize"
    metadata.token_endpoint = server.url .. "/token"
    metadata.registration_endpoint = server.url .. "/register"
  end)
  after_each(function()
    server.close()
    test_home.close()
  end)

  local function log_in(redirect_query)
    return mcp_login.log_in(mcp_server, function(url, submit_redirect)
      query = browser.parse_query(url)
      assert.is_true(submit_redirect(browser.build_redirect(url, redirect_query)))
      async.wait(function() end)
    end)
  end

  local function assert_rejected(expected, redirect_query)
    local _, err = log_in(redirect_query)
    assert_has(err, expected)
    assert.same({}, server.get_requests "/token")
    assert.is_false(mcp_login.has_login(mcp_server))
    return err
  end

  it("tries the metadata URLs in the specified order, and registers a native client", function()
    assert(log_in())
    local paths = tables.map(server.requests, function(request)
      return request.path
    end)
    assert.same({
      "/mcp",
      RESOURCE_PATH .. "/mcp",
      RESOURCE_PATH,
      "/.well-known/oauth-authorization-server/tenant",
      "/.well-known/openid-configuration/tenant",
      ISSUER_PATH,
      "/register",
      "/token",
    }, paths)
    local registration = server.get_requests("/register")[1].fields
    assert.same({ "panto", "native" }, { registration.client_name, registration.application_type })
    assert.same({ query.redirect_uri }, registration.redirect_uris)
    assert.same({ "authorization_code", "refresh_token" }, registration.grant_types)
    assert.same({ "a b", mcp_server.url }, { query.scope, query.resource })
  end)

  it("prefers the metadata URL and the scope of the challenge", function()
    local challenge = ('Bearer scope="c", resource_metadata="%s/other"'):format(server.url)
    routes["/mcp"] = { { 401, {}, { ["www-authenticate"] = challenge } } }
    routes["/other"] = routes[RESOURCE_PATH]
    assert(log_in())
    assert.same({ "/other", "c" }, { server.requests[2].path, query.scope })
  end)

  it("parses only the Bearer challenge of a header", function()
    local header = [[Basic scope="no", bearer Error=a , note="x, scope=\"y\"", scope = "b c", DPoP scope="no"]]
    assert.same({ error = "a", note = 'x, scope="y"', scope = "b c" }, discovery.parse_challenge(header))
    assert.same({ a = "unterminated" }, discovery.parse_challenge 'Bearer a="unterminated')
  end)

  it("refreshes a rejected token with the resource and the registered client", function()
    assert(log_in())
    assert.equal("mcp-access-2", mcp_login.get_access_token(mcp_server, "mcp-access-1"))
    assert.same({
      grant_type = "refresh_token",
      refresh_token = "mcp-refresh-1",
      client_id = "registered",
      resource = mcp_server.url,
    }, server.get_requests("/token")[2].fields)
  end)

  it("has no token for another URL with the same name", function()
    assert(log_in())
    assert.is_nil(mcp_login.get_access_token { name = "web", url = server.url .. "/other" })
  end)

  it("rejects metadata of another resource", function()
    resource.resource = server.url .. "/mc"
    assert_rejected "describes another resource"
  end)

  it("rejects metadata of another issuer", function()
    metadata.issuer = server.url
    assert_rejected "names another issuer"
  end)

  it("rejects a server without PKCE", function()
    metadata.code_challenge_methods_supported = nil
    assert_rejected "S256"
  end)

  it("rejects an endpoint that is not a web URL", function()
    metadata.authorization_endpoint = "file:///login"
    assert_rejected "authorization_endpoint must be"
  end)

  it("rejects another `iss` without showing its error", function()
    config_home.assert_lacks(assert_rejected("`iss`", "iss=other&error=misleading"), "misleading")
  end)

  it("requires `iss` if the server announces it", function()
    metadata.authorization_response_iss_parameter_supported = true
    assert_rejected "`iss`"
    assert(log_in("code=code-of-login&iss=" .. http.escape(metadata.issuer)))
  end)

  it("asks for a client id if the server has no registration", function()
    metadata.registration_endpoint = nil
    assert_rejected "oauth.client_id"
  end)

  it("sends a client secret only to its configured issuer", function()
    mcp_server.oauth = { client_id = "id", client_secret = "client-secret" }
    assert_rejected "set `oauth.issuer"
    mcp_server.oauth.issuer = server.url
    assert_rejected "but the server names"
    mcp_server.oauth.issuer = metadata.issuer
    assert(log_in())
    assert.equal("Basic aWQ6Y2xpZW50LXNlY3JldA==", server.get_requests("/token")[1].headers.authorization)
  end)

  it("uses a client ID metadata document only where it is supported", function()
    mcp_server.oauth = { client_id = "https://127.0.0.1/client.json" }
    assert(log_in())
    assert.equal("registered", query.client_id)
    metadata.client_id_metadata_document_supported = true
    assert(log_in())
    assert.equal(mcp_server.oauth.client_id, query.client_id)
  end)
end)
