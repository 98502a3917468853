local agent_fixture = require "support.agent_fixture"
local browser = require "support.browser"
local fs = require "std.system.fs"
local http = require "std.system.http"
local http_server = require "support.http_server"
local oauth_server = require "support.oauth_server"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"
local toml = require "std.util.toml"

local contains = agent_fixture.assert_contains

describe("an oauth_browser login", function()
  local function start_server(test_home, extra_toml)
    local server = oauth_server.start { ["/token"] = { { access_token = "browser-access-1" } } }
    local block = '[auth.a]\ntype = "oauth_browser"\nclient_id = "app"\ntoken_url = "@/token"\n'
      .. 'authorization_url = "@/authorize?tenant=1"\n'
    test_home:configure(block:gsub("@", server.url) .. (extra_toml or ""))
    return server
  end

  it("ignores a redirect with another state, and stores the tokens privately", function()
    local test_home <close> = test_homes.new()
    local server <close> = start_server(test_home)
    local query
    local status = browser.run_login(test_home, { "auth", "login" }, function(url, process)
      process.stdin:close()
      query = browser.parse_query(url)
      assert.equal(400, assert(http.fetch(query.redirect_uri .. "?code=other&state=other")).status)
      assert.equal(200, assert(http.fetch(browser.build_redirect(url, "code=a%2Bb"))).status)
    end)
    local fields = server.requests[1].fields
    assert.same({ 0, "1", "a+b", query.redirect_uri }, { status, query.tenant, fields.code, fields.redirect_uri })
    assert.equal(fs.PRIVATE_FILE, fs.stat(test_home.data .. "/auth/a.json").mode & 511)
    assert.equal(0, test_home:run({ "auth", "status", "a" }).code)
  end)

  it("stores nothing if the user denies it", function()
    local test_home <close> = test_homes.new()
    local server <close> = start_server(test_home)
    local status, stderr = browser.run_login(test_home, { "auth", "login" }, function(url)
      http.fetch(browser.build_redirect(url, "error=access_denied&error_description=not+now%1B"))
    end)
    assert.same({ 1, {} }, { status, server.requests })
    contains(stderr, "access_denied: not now")
    contains(stderr, "run `panto auth login a`")
    assert.falsy(stderr:find "\27")
    assert.is_nil(fs.stat(test_home.data .. "/auth"))
  end)

  it("reports that the port of redirect_uri is in use", function()
    local test_home <close> = test_homes.new()
    local occupant <close> = http_server.start(function() end)
    local _ <close> = start_server(test_home, ('redirect_uri = "%s/callback"'):format(occupant.url))
    contains(test_home:run({ "auth", "login" }).stderr, "cannot listen at " .. occupant.url)
  end)
end)

describe("a ChatGPT plan", function()
  it("is added by the first-run guide, and only after the login", function()
    local test_home <close> = test_homes.new()
    local issuer <close>, approve = oauth_server.start_chatgpt()
    test_home:configure(issuer.block)
    local read_url = browser.install_recorder(test_home)
    local term <close> = tmux.start(test_home, { ready = false })
    term:wait_for "Welcome to panto"
    term:wait_until_gone "Pause typing"
    term:send_line "ChatGPT"
    term:wait_for "Paste the final URL"
    assert.equal(issuer.block, test_home:read(test_home.user .. "/config.toml"))
    approve(test_homes.wait_until(read_url))
    term:wait_for "chatgpt:gpt"
    assert.equal("chatgpt", toml.decode(test_home:read(test_home.user .. "/config.toml")).providers.chatgpt.dialect)
  end)

  it("registers once, and then uses the issued client and the same host id", function()
    local test_home <close> = test_homes.new()
    local issuer <close>, approve = oauth_server.start_chatgpt()
    test_home:configure(issuer.block)
    local queries = {}
    for index = 1, 2 do
      local status, stderr = browser.run_login(test_home, { "auth", "login" }, function(url)
        queries[index] = approve(url)
      end)
      assert.same({ 0, "" }, { status, stderr })
    end
    assert.same({ "dynamic_agent_client", "panto" }, { queries[1].client_id, queries[1].agent_name_hint })
    assert.same({ "issued" }, { queries[2].client_id, queries[2].agent_name_hint })
    assert.matches("^http://127.0.0.1:%d+/auth/callback$", queries[1].redirect_uri)
    assert.matches("^urn:uuid:%x+%-%x+%-4%x%x%x%-8%x%x%x%-%x+$", queries[1].ext_agent_host_id)
    assert.equal(queries[1].ext_agent_host_id, queries[2].ext_agent_host_id)
    assert.equal("issued", issuer.requests[1].fields.client_id)
  end)

  it("rejects a grant for another login or without the plan's scope", function()
    for expected, overrides in pairs { ["ID token"] = { id_token = "x" }, ["did not allow"] = { scope = "openid" } } do
      local test_home <close> = test_homes.new()
      local issuer <close>, approve = oauth_server.start_chatgpt(overrides)
      test_home:configure(issuer.block)
      contains(select(2, browser.run_login(test_home, { "auth", "login" }, approve)), expected)
      assert.is_nil(fs.stat(test_home.data .. "/auth"))
    end
  end)

  it("sends a refreshed token, no output limit, and the tools as an input item", function()
    local test_home <close> = test_homes.new()
    local issuer <close>, approve = oauth_server.start_chatgpt()
    local api <close> = oauth_server.start { ["/responses"] = { { 400, {} } } }
    local provider = '[providers.plan]\nstyle = "openai_responses"\ndialect = "chatgpt"\nauth = "chatgpt"\n'
      .. ('model_catalog_name = "openai"\ndefault_model = "gpt-6.2-sol"\nbase_url = "%s"\n'):format(api.url)
    test_home:configure(issuer.block .. provider)
    browser.run_login(test_home, { "auth", "login" }, approve)
    test_home:run { "-p", "hello" }
    local refresh = issuer.requests[2].fields
    assert.same({ "issued", "https://api.openai.com/v1" }, { refresh.client_id, refresh.resource })
    local body = api.requests[1].fields
    assert.equal("Bearer plan-access", api.requests[1].headers.authorization)
    assert.same({ false, true }, { body.store, body.stream, body.max_output_tokens, body.tools })
    assert.same({ "additional_tools", "developer" }, { body.input[1].type, body.input[2].role })
    assert.is_string(body.input[1].tools[1].name)
  end)
end)
