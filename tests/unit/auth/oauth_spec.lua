local async = require "std.system.async"
local auth = require "std.services.auth"
local credential_source = require "std.services.auth.credential_source"
local config_home = require "support.config_home"
local fs = require "std.system.fs"
local json = require "std.json"
local oauth_server = require "support.oauth_server"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks

local DEVICE = oauth_server.DEVICE
local PROVIDER = '[providers.p]\nstyle = "openai_chat"\nbase_url = "http://127.0.0.1:9"\nauth = "login"\n'
  .. 'extra_headers = { Editor-Version = "e/1" }'
local EXCHANGE = 'exchange_url = "@/exchange"\nexchange_token_path = "token"\nexchange_expires_path = "expires_at"\n'
  .. 'exchange_base_url_path = "endpoints.api"'
local GRANT = { access_token = "access-token-2", refresh_token = "refresh-token-2", expires_in = 3600 }

describe("credentials", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function start_server(routes, extra_toml)
    local server = oauth_server.start(routes)
    test_home:configure(server.format_profile(extra_toml) .. PROVIDER)
    return server
  end

  local function log_in()
    local displayed_prompt
    local ok, err = auth.log_in(test_home.load_config(), "login", function(prompt)
      displayed_prompt = prompt
    end)
    return ok and displayed_prompt, err
  end

  local function get_credentials(rejected)
    return credential_source.get_credentials(test_home.load_config().providers.p, rejected)
  end

  local function store_tokens(seconds_left, extra_fields)
    local tokens = { version = 1, access_token = "access-token-1", refresh_token = "refresh-token-1" }
    tokens.expires_at = seconds_left and os.time() + seconds_left
    test_home:write(test_home.data .. "/auth/login.json", json.encode(tables.merge(tokens, extra_fields)))
  end

  local function read_stored_tokens()
    return json.decode(test_home:read(test_home.data .. "/auth/login.json"))
  end

  it("returns an API key that is registered for redaction", function()
    test_home:configure(config_home.format_provider "p")
    assert.same({ token = "key-of-p", oauth = false }, get_credentials())
    assert.equal("bad [redacted]!", secrets.redact "bad key-of-p!")
  end)

  it("rejects an API key that is not ASCII", function()
    test_home:configure(config_home.format_provider("p"):gsub("key%-of%-p", "“curly”"))
    assert_has(select(2, get_credentials()), "[auth.p]", "not ASCII")
  end)

  it("completes an RFC 8628 device login with a private token file", function()
    local pending_body = { error = "authorization_pending" }
    local server <close> = start_server(
      { ["/device"] = { DEVICE }, ["/token"] = { { 400, pending_body }, pending_body, { 502, "down" }, GRANT } },
      'scope = "a b:c"'
    )
    assert.same({ user_code = "AB-12", verification_url = "http://127.0.0.1/go" }, log_in())
    assert.same({ client_id = "app", scope = "a b:c" }, server.requests[1].fields)
    local grant_type = "urn:ietf:params:oauth:grant-type:device_code"
    assert.same(
      { client_id = "app", device_code = "device-code-1", grant_type = grant_type },
      server.requests[5].fields
    )
    for _, request in ipairs(server.requests) do
      assert.same({ "application/json", "e/1" }, { request.headers.accept, request.headers["editor-version"] })
    end
    assert.same({ token = "access-token-2", oauth = true }, get_credentials())
    assert.same({ 1, "refresh-token-2" }, { read_stored_tokens().version, read_stored_tokens().refresh_token })
    assert.equal("600", ("%o"):format(fs.stat(test_home.data .. "/auth/login.json").mode & 511))
    assert.equal("700", ("%o"):format(fs.stat(test_home.data .. "/auth").mode & 511))
  end)

  it("increases the polling interval by five seconds after slow_down", function()
    local server <close> = start_server { ["/device"] = { DEVICE }, ["/token"] = { { error = "slow_down" }, GRANT } }
    assert(log_in())
    -- A lower bound holds under any load.
    assert.is_true(server.requests[3].at - server.requests[2].at >= 4990)
  end)

  it("doubles the polling interval after a failed request", function()
    local device = tables.merge(DEVICE, { interval = 0.2 })
    local server <close> = start_server { ["/device"] = { device }, ["/token"] = { { 504, "" }, GRANT } }
    assert(log_in())
    assert.is_true(server.requests[3].at - server.requests[2].at >= 390)
  end)

  it("treats a 429 as slow_down", function()
    local device = tables.merge(DEVICE, { expires_in = 4 })
    local _server <close> = start_server { ["/device"] = { device }, ["/token"] = { { 429, "" } } }
    assert_has(select(2, log_in()), "the code expired")
  end)

  it("uses the configured request format, polling URL and verification URL", function()
    local extra_toml = 'token_request_format = "json"\ndevice_poll_url = "@/poll"\nverification_url = "@/page"'
    local server <close> = start_server({ ["/device"] = { DEVICE }, ["/poll"] = { GRANT } }, extra_toml)
    assert.equal(server.url .. "/page", log_in().verification_url)
    assert.equal("application/json", server.get_requests("/poll")[1].headers["content-type"])
  end)

  it("logs in with the Codex dialect", function()
    local claim = "https://api.example.test/auth"
    local token = oauth_server.encode_jwt { [claim] = { chatgpt_account_id = "account-7" }, exp = 4102444800 }
    local server <close> = start_server(
      {
        ["/device"] = { { device_auth_id = "device-auth-1", user_code = "CD-34", interval = "0" } },
        ["/poll"] = {
          { 403, "" },
          { 404, { error = { code = "unknown" } } },
          { authorization_code = "c", code_verifier = "v" },
        },
        ["/token"] = { { access_token = token, refresh_token = "refresh-token-2" } },
      },
      'dialect = "codex"\nscope = "s"\ndevice_poll_url = "@/poll"\nverification_url = "@/page"\nredirect_uri = "@/back"\n'
        .. ('account_id_jwt_claim = "%s"'):format(claim)
    )
    assert.equal("CD-34", log_in().user_code)
    assert.equal('{"client_id":"app"}', server.requests[1].body)
    assert.equal('{"device_auth_id":"device-auth-1","user_code":"CD-34"}', server.requests[4].body)
    assert.equal("application/x-www-form-urlencoded", server.requests[5].headers["content-type"])
    assert.same({
      grant_type = "authorization_code",
      client_id = "app",
      code = "c",
      code_verifier = "v",
      redirect_uri = server.url .. "/back",
    }, server.requests[5].fields)
    assert.same({ token = token, oauth = true, account_id = "account-7" }, get_credentials())
    assert.equal(4102444800, read_stored_tokens().expires_at)
  end)

  for expected, routes in pairs {
    ["access_denied: no"] = { ["/token"] = { { error = "access_denied", error_description = "no" } } },
    ["answered with no access_token"] = { ["/token"] = { {} } },
    ["answered 500"] = { ["/token"] = { { 500, "<html>" } } },
    ["answered with no device_code"] = { ["/device"] = { { 200, "<html>" } } },
    ["the code expired"] = {
      ["/device"] = { tables.merge(DEVICE, { expires_in = 0.2 }) },
      ["/token"] = { { error = "authorization_pending" } },
    },
  } do
    it("fails a login with: " .. expected, function()
      local _server <close> = start_server(tables.merge({ ["/device"] = { DEVICE } }, routes))
      assert_has(select(2, log_in()), "the login to login failed", expected)
      assert_has(select(2, get_credentials()), "not logged in", "`panto auth login login`")
    end)
  end

  it("refreshes a token only within 120 seconds of expiry or after a rejection", function()
    local server <close> = start_server { ["/token"] = { GRANT, { access_token = "access-token-3" } } }
    store_tokens(nil)
    assert.equal("access-token-1", get_credentials().token)
    store_tokens(200)
    assert.equal("access-token-1", get_credentials().token)
    store_tokens(119)
    assert.equal("access-token-2", get_credentials().token)
    assert.same(
      { grant_type = "refresh_token", client_id = "app", refresh_token = "refresh-token-1" },
      server.requests[1].fields
    )
    assert.equal("access-token-3", get_credentials(get_credentials()).token)
    assert.same({ 2, "refresh-token-2" }, { #server.requests, read_stored_tokens().refresh_token })
  end)

  it("does not refresh for a rejected token that was already replaced", function()
    local server <close> = start_server {}
    store_tokens(3600)
    assert.equal("access-token-1", get_credentials({ token = "older" }).token)
    assert.same({}, server.requests)
  end)

  it("uses an unexpired token if its refresh fails", function()
    local _server <close> = start_server { ["/token"] = { { 503, "" } } }
    store_tokens(100)
    assert.equal("access-token-1", get_credentials().token)
    store_tokens(-1)
    assert_has(select(2, get_credentials()), "answered 503", "try again")
  end)

  it("redacts tokens in a refresh error, without changing the token file", function()
    local _server <close> =
      start_server { ["/token"] = { { 400, { error = "invalid_grant", error_description = "refresh-token-1?" } } } }
    store_tokens(-1)
    local _, err = get_credentials()
    assert_has(err, "invalid_grant", "`panto auth login login`")
    assert_lacks(err, "refresh-token-1")
    assert.equal("refresh-token-1", read_stored_tokens().refresh_token)
  end)

  it("stores a refresh whose caller was cancelled", function()
    local caller
    local _server <close> = start_server {
      ["/token"] = {
        function()
          caller:cancel()
          return GRANT
        end,
      },
    }
    store_tokens(-1)
    caller = async.spawn(get_credentials)
    assert.is_false((caller:join()))
    assert.equal("access-token-2", get_credentials().token)
  end)

  it("repeats the token exchange when its token expires or is rejected", function()
    local count = 0
    local server <close> = start_server({
      ["/device"] = { DEVICE },
      ["/token"] = { { access_token = "access-token-2" } },
      ["/exchange"] = {
        function()
          count = count + 1
          local expires_at = os.time() + (count == 1 and 60 or 1800)
          return { token = "exchanged-" .. count, expires_at = expires_at, endpoints = { api = "http://127.0.0.1:8/" } }
        end,
      },
    }, EXCHANGE)
    assert(log_in())
    local expected = { token = "exchanged-2", oauth = true, exchanged = true, base_url = "http://127.0.0.1:8" }
    assert.same({ expected, expected }, { get_credentials(), (get_credentials()) })
    assert.equal("exchanged-3", get_credentials(expected).token)
    local request = server.get_requests("/exchange")[1]
    assert.same(
      { "GET", "Bearer access-token-2", "e/1" },
      { request.method, request.headers.authorization, request.headers["editor-version"] }
    )
  end)

  it("refreshes the access token when the exchange rejects it", function()
    local routes = { ["/token"] = { GRANT }, ["/exchange"] = { { 401, {} }, { token = "exchanged-1" } } }
    local server <close> = start_server(routes, EXCHANGE .. '\nexchange_method = "post"')
    store_tokens(3600)
    assert.equal("exchanged-1", get_credentials().token)
    assert.same(
      { "POST", "Bearer access-token-2" },
      { server.requests[3].method, server.requests[3].headers.authorization }
    )
  end)

  it("follows no redirect to another host", function()
    local other_server <close> = oauth_server.start {}
    local redirect_responses = { { 307, "", { location = other_server.url .. "/x" } } }
    local _server <close> =
      start_server({ ["/token"] = redirect_responses, ["/exchange"] = redirect_responses }, EXCHANGE)
    for _, seconds_left in ipairs { -1, 3600 } do
      store_tokens(seconds_left)
      assert_has(select(2, get_credentials()), "redirects to " .. other_server.url)
    end
    assert.same({}, other_server.requests)
  end)

  it("reports a token file that is corrupt, newer or expired", function()
    local _server <close> = start_server {}
    for content, expected in pairs {
      ['{"access_'] = "login.json: is damaged",
      ['{"version":2}'] = "newer panto",
      ['{"version":1,"access_token":"a","expires_at":1}'] = "has expired",
    } do
      test_home:write(test_home.data .. "/auth/login.json", content)
      assert_has(select(2, get_credentials()), expected, "panto auth login")
      assert_has(auth.get_status(test_home.load_config().auth.login).detail, expected)
    end
  end)
end)
