local fs = require "std.system.fs"
local rocks = require "support.rocks"

local EXTENSION = [[
local panto = require "panto"
local ui = panto.ext.ui
return {
  { name = "acme.echo", description = "Echoes.", handler = function(input) return input.text end,
    schema = { type = "object", properties = { text = { type = "string" } }, required = { "text" } } },
  { name = "acme.extras", activate = function()
    panto.ext.on("tool_call", function(event)
      if event.name == "std.write" and not ui.confirm "Write?" then return { block = "refused" } end
    end)
    panto.ext.register_command { name = "pick", handler = function(_, ctx)
      ui.notify(tostring((panto.ext.config.acme or {}).greeting))
      ctx.send(ui.select("Which?", { "red", "blue" }) .. " " .. ui.input "Why?")
    end }
  end },
}
]]

describe("panto.testing", function()
  local site, test_home
  before_each(function()
    site = rocks.new()
    test_home = site.test_home
    test_home:write("init.lua", EXTENSION)
  end)
  after_each(function()
    site:close()
  end)

  local function run_test_file(source)
    test_home:write("tests/a_test.lua", 'local testing = require "panto.testing"\n' .. source)
    return test_home:run { "extension", "test" }
  end
  local function assert_passes(body)
    local result = run_test_file(("testing.test('it', function()\n%s\nend)"):format(body))
    assert.equal("tests/a_test.lua\nok    it\n\n1 passed, 0 failed\n", result.stdout .. result.stderr)
    assert.equal(0, result.code)
  end

  it("supports every kind of scripted reply", function()
    assert_passes [[
      local session <close> = testing.start { files = { ["src/a.txt"] = "from the file" } }
      local result = session:run("go", {
        { thinking = "hm", usage = { input = 7 }, calls = {
          { tool = "std.read", input = { path = "src/a.txt" } }, { tool = "acme.echo", input = { text = "hi" } } } },
        function(request) return "saw " .. #request.messages end,
      })
      testing.equal({ result.text, result.usage.input, #session:events_of "thinking_delta" }, { "saw 4", 7, 1 })
      testing.contains(session.requests[2].messages[3].content[1].text, "from the file")
      testing.equal({ session:call("acme.echo", { text = "x" }) }, { "x", false })
      testing.equal(select(2, session:call("acme.echo", {})), true)
      testing.contains(select(2, pcall(session.run, session, "go", { { error = "overloaded" } })), "overloaded")
      testing.contains(select(2, pcall(session.run, session, "go", { { txt = "" } })), "did you mean text")
      testing.contains(select(2, session.agent:run "go"), "no scripted reply for request 9")
    ]]
  end)

  it("answers the dialogs of hooks and commands from the script", function()
    assert_passes [[
      local session <close> = testing.start {
        answers = { false, true, "blue", "because" }, replies = { "ok" }, config = "[acme]\ngreeting = 'hi'" }
      testing.contains(session:call("std.write", { path = "a", content = "1" }), "refused")
      testing.equal(session:read "a", nil)
      session:call("std.write", { path = "a", content = "1" })
      testing.equal(session:read "a", "1")
      session:command "/pick"
      local messages = session.requests[#session.requests].messages
      testing.equal(messages[#messages].content[1].text, "blue because")
      testing.equal({ session.notices, session.questions }, { { "hi" }, { "Write?", "Write?", "Which?", "Why?" } })
      testing.contains(select(2, session:command "/pick"), "no scripted answer for the dialog: Which?")
    ]]
  end)

  it("isolates a session from the user's settings but not from their rocks", function()
    site:publish_rock("helper", "1.0-1")
    site:assert_success { "rocks", "install", "helper" }
    site:configure 'deny = ["**"]'
    test_home:write(test_home.user .. "/extensions/mine.lua", "error 'loaded'")
    assert_passes [[
      for _ = 1, 2 do
        local session = testing.start()
        testing.equal(require("helper").version, "1.0-1")
        testing.equal(session:call("acme.echo", { text = "x" }), "x")
      end
    ]]
    assert.same({}, (fs.list(test_home.root .. "/tmp")))
    assert.is_nil(fs.kind(test_home.data .. "/sessions"))
  end)

  it("keeps the registrations, settings and modules of two open sessions separate", function()
    test_home:write("counter/state.lua", "return { count = 0 }")
    test_home:write(
      "counter/init.lua",
      [[
      local panto = require "panto"
      local state = require(... .. ".state")
      return { name = "counter", handler = function()
        state.count = state.count + 1
        panto.ext.ui.notify "counted"
        panto.ext.register_command { name = panto.ext.config.acme.name, handler = function() return "registered" end }
        return panto.ext.config.acme.name .. state.count
      end }]]
    )
    assert_passes [[
      local first = testing.start { sources = { "counter" }, config = "acme.name = 'first'" }
      local second = testing.start { sources = { "counter" }, config = "acme.name = 'second'", close_previous = false }
      local outputs = { (first:call "counter"), (first:call "counter"), (second:call "counter") }
      testing.equal(outputs, { "first1", "first2", "second1" })
      testing.equal({ #first.notices, #second.notices }, { 2, 1 })
      testing.equal(first:command "/first", "registered")
      testing.contains(select(2, pcall(second.command, second, "/first")), "no extension registers the command /first")
      first:close()
      testing.equal(second:call "counter", "second2")
    ]]
    assert.same({}, (fs.list(test_home.root .. "/tmp")))
  end)

  it("blocks requests to hosts other than loopback", function()
    -- The fixture's server is also the https proxy, so it would see the first request if that were sent.
    assert_passes(([[
      local http = require("panto").http
      testing.contains(select(2, http.fetch "https://service.invalid/"), "tests have no network")
      testing.equal(http.fetch(%q).status, 200)
    ]]):format(site.server.url .. "/manifest-5.4"))
    assert.equal(1, #site.server.requests)
  end)

  it("reports a broken extension or test file and runs the other files", function()
    test_home:write("init.lua", "\nreturn {")
    test_home:write(
      "tests/b_test.lua",
      "\u{FEFF}require('panto.testing').test('as saved on Windows', function() end)\r\n"
    )
    test_home:write("tests/c_test.lua", "\n\nlocal = 1")
    local result = run_test_file "testing.test('loads', function() testing.start() end)"
    assert.equal(1, result.code)
    assert.matches(
      "FAIL  loads\n[^\n]*init.lua:2:.*ok    as saved on Windows.*c_test.lua:3:.*1 passed, 2 failed",
      result.stdout
    )

    assert(fs.remove(test_home:get_path "tests"))
    assert.equal(1, run_test_file("").code)
  end)

  it("passes the manual's example", function()
    site:assert_success { "extension", "new", "greeter" }
    local manual = assert(fs.read(require("support.test_home").checkout .. "/docs/packages.md"))
    test_home:write("greeter/tests/manual_test.lua", (manual:match "```lua\n(.-)```"))
    assert.matches("3 passed, 0 failed", (site:assert_success { "extension", "test", "greeter" }))
  end)

  it("raises a failure in a plain script", function()
    local result = test_home:run_lua [[
      local testing = require "panto.testing"
      testing.test("first", function() testing.equal(testing.start():call("acme.echo", { text = "x" }), "x") end)
      testing.test("second", function() testing.equal({ 1 }, { 1, 2 }) end)
    ]]
    assert.same({ 1, "ok    first\n" }, { result.code, result.stdout })
    assert.matches("second: .*expected %[1,2%], but got %[1%]", result.stderr)
  end)
end)
