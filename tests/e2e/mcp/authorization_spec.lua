local agent_fixture = require "support.agent_fixture"
local browser = require "support.browser"
local http = require "std.system.http"
local json = require "std.json"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"

local contains = agent_fixture.assert_contains

local function log_in(fixture, ...)
  local status, stderr = browser.run_login(fixture.test_home, { "mcp", "login", "web", ... }, function(url)
    assert.equal(200, assert(http.fetch(url)).status)
  end)
  assert.same({ 0, "" }, { status, stderr })
end

local function call_tool(fixture, name)
  fixture.server:add_replies(agent_fixture.create_call_reply { "mcp__web__" .. name }, "done")
  assert.equal(0, fixture:run_json().code)
  return fixture:get_last_request().results[1].text
end

describe("std.mcp with the SDK's authorization server", function()
  if not protocols.sdks then
    return pending "needs PANTO_TEST_SDKS"
  end
  local process, url
  lazy_setup(function()
    process, url = protocols.start_oauth_server()
  end)
  lazy_teardown(function()
    process:close()
  end)

  local function create_fixture()
    local fixture = agent_fixture.new()
    fixture:configure(('[mcp.web]\nurl = "%s"\nstart_timeout = 100\n'):format(url))
    return fixture
  end

  it("uses a login until the logout, and masks its token", function()
    local fixture <close> = create_fixture()
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, "`panto mcp login web`")
    log_in(fixture)
    assert.is_true(json.decode(fixture.test_home:run({ "mcp", "list", "--json" }).stdout)[1].logged_in)
    assert.equal("read with [redacted]", call_tool(fixture, "inspect"))
    assert.equal(0, fixture.test_home:run({ "mcp", "logout", "web" }).code)
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, "HTTP 401")
  end)

  it("names the missing scope in a script, and adds it to the old ones", function()
    local fixture <close> = create_fixture()
    log_in(fixture)
    contains(call_tool(fixture, "publish"), "run `panto mcp login web --scope write`")
    log_in(fixture, "--scope", "write")
    assert.equal("read write with [redacted]", call_tool(fixture, "publish"))
  end)

  it("accepts a pasted URL after rejecting one of another login", function()
    local fixture <close> = create_fixture()
    local status, stderr = browser.run_login(fixture.test_home, { "mcp", "login", "web" }, function(login_url, panto)
      panto.stdin:write("http://127.0.0.1/callback?code=a&state=b\n " .. browser.fetch_redirect(login_url) .. " \n")
    end)
    assert.equal(0, status)
    contains(stderr, "not the final URL of this login")
  end)

  it("logs in with /mcp login, and again when a call needs another scope", function()
    local fixture <close> = create_fixture()
    local read_url = browser.install_recorder(fixture.test_home)
    fixture.server:add_replies(agent_fixture.create_call_reply { "mcp__web__publish" }, "published")
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "/mcp login web"
    local first_url = test_homes.wait_until(read_url)
    assert(http.fetch(first_url))
    term:wait_for "web: ready"
    term:send_line "go"
    term:wait_for "requires the scope write"
    term:wait_until_gone "Pause typing"
    term:send_line "Yes"
    assert(http.fetch(test_homes.wait_until(function()
      return read_url() ~= first_url and read_url()
    end)))
    term:wait_for "published"
    assert.equal("read write with [redacted]", fixture:get_last_request().results[1].text)
  end)
end)
