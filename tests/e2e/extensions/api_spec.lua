local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

describe("a tool", function()
  it("has each kind of return value or error converted to a tool result", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension(
      "t.lua",
      [[
      return { name = "t", handler = function(input, ctx)
        return load(input.code, "=code", "t", { error = error, ctx = ctx })()
      end }]]
    )
    for code, expected in pairs {
      ["return ctx.cwd"] = { fixture.test_home.project, false },
      ["return { a = { 1 } }"] = { '{"a":[1]}', false },
      ["return nil, 'no'"] = { "no", true },
      ["return { output = 'x', is_error = true }"] = { "x", true },
      ["error 'boom'"] = { "The tool failed: code:1: boom", true },
      ["return 'bad \\xFF'"] = { "bad \u{FFFD}", false },
    } do
      local result = fixture:call_tools { "t", code = code }
      assert.same(expected, { result.output, result.is_error })
    end
  end)

  for name, body in pairs {
    loops = "while true do pcall(function() while true do end end) end",
    ["swallows its cancellation"] = "while true do pcall(panto.async.sleep, 1000) end",
    hangs = "panto.async.wait(function() end)",
  } do
    it("that " .. name .. " can be interrupted", function()
      local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "t" } }
      local source =
        'local panto = require "panto" return { name = "t", handler = function() panto.fs.write("in", "") %s end }'
      fixture:write_extension("t.lua", source:format(body))
      local panto <close> = fixture.test_home:start { "-p", "go" }
      test_homes.wait_until(function()
        return fixture.test_home:read "in"
      end)
      uv.kill(panto.pid, "sigint")
      assert.equal(130, panto:wait())
      assert_contains(fixture.test_home:read(fixture:list_session_files()[1]), "The call was interrupted")
    end)
  end
end)

describe("hooks", function()
  it("rewrite the input, the system prompt and the request", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_activating_entry(
      "h",
      [[
      on("input", function(event) return { text = event.text:upper() } end)
      on("system_prompt", function() return "Added by a hook." end)
      on("request", function(event)
        table.insert(event.messages, { role = "user", content = { { type = "text", text = "only sent" } } })
        return { tools = {} }
      end)]]
    )
    fixture:run_json { "quiet" }
    local request = fixture:get_last_request()
    assert.matches("^QUIET.*only sent$", table.concat(request.users))
    assert.same({}, request.tools)
    assert_contains(request.system, "Added by a hook.")
    assert_not_contains(fixture.test_home:read(fixture:list_session_files()[1]), "only sent")
  end)

  it("may return the same list object with new items for each request", function()
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "true" }, "ok" }
    fixture:write_activating_entry(
      "h",
      [[
      local count, kept = 0, { system = {}, messages = {}, tools = {} }
      on("request", function()
        count = count + 1
        kept.system[1] = "system " .. count
        kept.messages[1] = { role = "user", content = { { type = "text", text = "message " .. count } } }
        return kept
      end)]]
    )
    fixture:run_json()
    assert.same(
      { "system 2", { "message 2" } },
      { fixture:get_last_request().system, fixture:get_last_request().users }
    )
  end)

  it("fail the request when they return a string as the system prompt", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_activating_entry("h", 'on("request", function() return { system = "Be brief." } end)')
    assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, "`system` of a request hook must be a list")
    assert.equal(0, #fixture.server.requests)
  end)

  it("registered for * receive every event", function()
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "true" }, "ok" }
    fixture:write_activating_entry(
      "h",
      'on("*", function(event) io.stderr:write(event.type, " ") end) on("shutdown", function() io.stderr:write "bye" end)'
    )
    assert.matches(
      "^session_start turn_start .*tool_call tool_result text_delta usage turn_end result bye$",
      fixture:run_json().stderr
    )
  end)

  it("rewrite tool calls and results in registration order", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_activating_entry(
      "h",
      [[
      on("tool_call", function(event) return { input = { command = event.input.command == "bad" and {} or "printf new" } } end)
      on("tool_result", function(event) return { output = event.output .. " 1" } end)
      on("tool_result", function() error "skipped" end)
      on("tool_result", function(event) return { output = event.output .. " 2" } end)]]
    )
    local good, bad = fixture:call_tools({ "shell", command = "printf old" }, { "shell", command = "bad" })
    assert.equal("new 1 2", good.output)
    assert_contains(bad.output, "`command` must be of type string")
  end)

  for name, case in pairs {
    blocks = { 'return { block = "not here" }', "Blocked by guard: not here" },
    raises = { 'error "oops"', "the tool_call hook of guard failed" },
    loops = { "while true do end", "the tool_call hook of guard was stopped after 0.3 s" },
    hangs = { "panto.async.sleep(1e9)", "the tool_call hook of guard was stopped after 0.3 s" },
  } do
    it("block the call when a guard " .. name, function()
      local fixture <close> = agent_fixture.new()
      fixture:write_activating_entry(
        "guard",
        ('on("tool_call", function() %s end, { timeout_ms = 300 })'):format(case[1])
      )
      assert_contains(fixture:call_tools({ "write", path = "f", content = "" }).output, case[2])
      assert.is_nil(fixture.test_home:read "f")
    end)
  end

  it("emit a waiting event when they are slow", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_activating_entry("slow", 'on("turn_start", function() panto.async.sleep(1500) end)')
    assert.equal("the turn_start hook of slow", fixture:run_json().of("waiting")[1].what)
  end)
end)

describe("an extension", function()
  it("reads the layer directories, its config table and the dialog defaults in a headless run", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:configure '[acme]\ncolor = "red"'
    fixture:write_activating_entry(
      "a",
      [[
      local ext, ui = panto.ext, panto.ext.ui
      ui.status("a", "x") ui.widget("a", "y")
      ui.notify(panto.json.encode { ext.config.acme.color, ext.dirs.base, ext.dirs.user, ext.dirs.project, ext.dirs["local"],
        ui.interactive, ui.confirm "?", ui.confirm("?", { default = true }),
        ui.select("?", { "a" }) or "none", ui.input "?" or "none" })]]
    )
    local test_home = fixture.test_home
    local values = require("std.json").decode(fixture:run_json().stderr:match "^panto: (.*)")
    assert.same({
      "red",
      test_home.data,
      test_home.user,
      test_home:get_path ".panto",
      test_home:get_path ".panto/local",
      false,
      false,
      true,
      "none",
      "none",
    }, values)
  end)

  it("runs a registered command headless with state that survives a resume", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture:write_activating_entry(
      "a",
      [[
      panto.ext.register_command { name = "count", handler = function(args, ctx)
        ctx.session:set("a.count", (ctx.session:get "a.count" or 0) + 1)
        ctx.send(args .. " " .. ctx.session:get "a.count")
      end }
      panto.ext.register_command { name = "say", handler = function(args) return args ~= "" and args or nil, "say what?" end }]]
    )
    fixture.test_home:run { "-p", "/count sheep" }
    fixture.test_home:run { "-cp", "/count goats" }
    fixture.test_home:run { "-cp", "/etc/hosts is a path" }
    assert.same({ "sheep 1", "goats 2", "/etc/hosts is a path" }, fixture:get_last_request().users)
    assert.equal("hello\n", fixture.test_home:run({ "-p", "/say hello" }).stdout)
    local failed = fixture.test_home:run { "-p", "/say" }
    assert.same({ 1, "panto: /say: say what?\n" }, { failed.code, failed.stderr })
  end)

  it("has an unknown headless command rejected unless a space precedes it", function()
    local fixture <close> = agent_fixture.new { "ok" }
    local built_in, typo = fixture.test_home:run { "-p", "/theme" }, fixture:run_json { "/undoo yes" }
    assert.same({ 2, 2, 0, {} }, { built_in.code, typo.code, #fixture.server.requests, fixture:list_session_files() })
    agent_fixture.assert_contains(built_in.stderr, "There is no command /theme")
    agent_fixture.assert_contains(typo.of("error")[1].message, "did you mean /undo?")
    assert.equal("ok\n", fixture.test_home:run({ "-p", " /tmp is full" }).stdout)
  end)

  it("creates child agents whose usage counts toward the parent", function()
    local script = { agent_fixture.create_call_reply { "ask" }, "from the child", "done" }
    local fixture <close> = agent_fixture.new(script)
    fixture:write_extension(
      "a.lua",
      [[
      return { name = "ask", handler = function()
        local result, err = require("panto").agent({ system = "Child.", tools = { "std.read" } }):run "question"
        return result and result.text, err
      end }]]
    )
    local run = fixture:run_json()
    assert.same({ "Child.", { "read" } }, { fixture.server.requests[2].system, fixture.server.requests[2].tools })
    assert.same({ "from the child", 30 }, { run.of("tool_result")[1].output, run.of("result")[1].usage.input })
    fixture.server:add_replies(script[1])
    assert_contains(fixture:run_json({ "go", "--max-requests", "1" }).of("tool_result")[1].output, "limit of 1 request")
  end)

  it("is reloaded without leaking its timers, tasks and processes", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture:write_extension("kit/word.lua", 'return "old"')
    fixture:write_extension(
      "kit/init.lua",
      [[
      local panto, word = require "panto", require "kit.word"
      return { name = "kit", activate = function()
        require("luv").new_timer():start(1e6, 0, print)
        panto.async.spawn(function() panto.async.sleep(1e6) end)
        _G.child = panto.proc.spawn { "sleep", "600" }
        panto.ext.on("system_prompt", function() return "word: " .. word end)
      end }]]
    )
    local run = fixture.test_home:run_lua [[
      local panto = require "panto"
      local uv = require "luv"
      local function count_timers()
        panto.async.sleep(20)
        local count = 0
        uv.walk(function(handle) count = count + (handle:get_type() == "timer" and handle:is_active() and 1 or 0) end)
        return count
      end
      local workspace = assert(require("std.workspace").open { reloadable = true })
      local agent, before, first = panto.agent(), count_timers(), child
      agent:run "one"
      panto.fs.write(panto.ext.dirs.user .. "/extensions/kit/word.lua", 'return "new"')
      panto.fs.write(panto.ext.dirs.user .. "/SYSTEM.md", "Reloaded.")
      assert(workspace:reload())
      assert(workspace:reload())
      agent:run "two"
      print(count_timers() - before, first:wait())]]
    assert.same({ "0\t137\n", "" }, { run.stdout, run.stderr })
    assert.same({ "one", "two" }, fixture:get_last_request().users)
    assert.matches("^Reloaded%..*word: new$", fixture:get_last_request().system)
    assert_not_contains(fixture:get_last_request().system, "word: old")
  end)
end)

describe("a script", function()
  it("may change its list of system prompts between turns", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture.test_home:run_lua [[
      local system = { "First." }
      local agent = require("panto").agent { system = system, tools = {} }
      agent:run "one"
      system[1] = "Second."
      agent:run "two"]]
    assert.equal("Second.", fixture:get_last_request().system)
  end)

  it("drives an agent through run, stream, steer and branch", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply { "add", a = "2" },
      "four",
      "streamed",
      "steered",
      "branched",
      { status = 401 },
    }
    local run = fixture.test_home:run_lua [[
      local panto = require "panto"
      local add = { name = "add", schema = { properties = { a = { type = "integer" } } },
        handler = function(i) return i.a + 2 end }
      local agent = panto.agent { model = "mock:other", system = "Sum.", tools = { add } }
      local result = assert(agent:run "2+2")
      print(result.text, result.usage.input, result.session)
      local point = agent.session.leaf
      agent.session:set("k", 1)
      agent:steer "also this"
      for event in agent:stream "again" do
        io.write(event.type == "text_delta" and event.text .. " " or "")
      end
      agent:branch(point)
      print(agent.session:get "k", agent:run("instead").text)
      print((agent:run "refused"), (pcall(panto.agent, { tools = { "std.raed" } })))]]
    assert.same({ "four\t20\tnil\nstreamed steered nil\tbranched\nnil\tfalse\n", "" }, { run.stdout, run.stderr })
    local requests = fixture.server.requests
    assert.same({ "other", "Sum.", "4" }, { requests[1].model, requests[1].system, requests[2].results[1].text })
    assert.same({ { "2+2", "again", "also this" }, { "2+2", "instead" } }, { requests[4].users, requests[5].users })
    assert.same({}, fixture:list_session_files())
  end)

  it("cancels the turn by breaking out of the stream loop", function()
    local fixture <close> = agent_fixture.new { { text = "start", hang = true }, "second" }
    local run = fixture.test_home:run_lua [[
      local agent = require("panto").agent { tools = {} }
      for event in agent:stream "one" do
        if event.type == "text_delta" then break end
      end
      print(agent:run("two").text)]]
    assert.equal("second\n", run.stdout)
  end)

  it("reads the settings through panto.Config", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure "[api]\nretries = 7"
    assert.equal(
      "7\tmock:m\n",
      fixture.test_home:run_lua(
        'local p = require "panto" print(p.Config.load().api.retries, p.ext.config.defaults.model)'
      ).stdout
    )
  end)
end)
