local async = require "std.system.async"
local fs = require "std.system.fs"
local json = require "std.json"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local MARKING = [[return { name = "mark", activate = function()
  require("panto").ext.on("system_prompt", function() return "MARKED" end)
end }]]

describe("sessions over ACP", function()
  it("support session/list, session/load, session/resume and session/close", function()
    local fixture <close> =
      agent_fixture.new { create_call_reply { "shell", command = "echo hi" }, "said hi", otherwise = "ok" }
    local cwd = fixture.test_home.project
    local id
    do
      local editor <close> = protocols.start_editor(fixture)
      id = editor:open()
      editor:prompt(
        id,
        { { type = "text", text = "greet" }, { type = "image", mimeType = "image/png", data = protocols.PNG } }
      )
      editor:prompt(editor:open { cwd = fixture.test_home.home }, "elsewhere")
    end
    local editor <close> = protocols.start_editor(fixture)
    assert.equal(2, #editor:request_or_raise("session/list", {}).sessions)
    local listed = editor:request_or_raise("session/list", { cwd = cwd }).sessions
    assert.same({ 1, id, cwd, "greet" }, { #listed, listed[1].sessionId, listed[1].cwd, listed[1].title })

    local params = { sessionId = id, cwd = cwd, mcpServers = json.array() }
    editor:request_or_raise("session/load", params)
    assert.same({ "greet", "said hi" }, { editor:text "user_message_chunk", editor:text() })
    assert.equal("image", editor:list_updates("user_message_chunk")[2].content.type)
    assert.same({ "Run echo hi", "completed" }, { editor:list_tool_rows()[1].title, editor:list_tool_rows()[1].status })
    editor:request_or_raise("session/resume", params)
    assert.equal(1, #editor:list_tool_rows())
    editor:prompt(id, "more")
    assert.equal("greet", fixture:get_last_request().users[1])

    assert_contains(fixture.test_home:run({ "-p", "-c", "x" }).stderr, "another panto")
    fixture.server:add_replies { text = "never ends", hang = true }
    local turn = async.spawn(editor.prompt, editor, id, "last")
    test_homes.wait_until(function()
      return editor:text():find "never ends"
    end)
    editor:request_or_raise("session/close", { sessionId = id })
    assert.equal("cancelled", turn:await())
    assert.equal(-32002, select(2, editor:prompt(id, "x")).code)
    assert.equal(0, fixture.test_home:run({ "-p", "-c", "x" }).code)
  end)

  it("isolate the settings, trust and permissions of each project", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    local other = fixture.test_home.home .. "/other one"
    fixture.test_home:write(".panto/extensions/mark.lua", MARKING)
    fixture.test_home:write(other .. "/.panto/extensions/mark.lua", MARKING)
    fixture.test_home:write(other .. "/.panto/config.toml", '[defaults]\nmodel = "mock:other"')
    local choice = "2"
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} } },
      answer = function(params)
        return params.options and protocols.create_button_answer "Deny"(params)
          or { action = "accept", content = { answer = choice } }
      end,
    })
    local first, second = editor:open(), editor:open { cwd = other }
    editor:prompt(first, "one")
    assert_contains(editor.questions[1].message, "extensions/mark.lua")
    assert_contains(fixture:get_last_request().system, "MARKED")
    assert.equal("m", fixture:get_last_request().model)

    choice = "1"
    editor:prompt(second, "two")
    editor:prompt(second, "three")
    assert.equal(2, #editor.questions)
    assert_not_contains(fixture:get_last_request().system, "MARKED")
    assert.equal("other", fixture:get_last_request().model)

    fixture.server:add_replies(
      create_call_reply(
        { "write", path = "mine.txt", content = "x" },
        { "write", path = fixture.test_home:get_path "theirs.txt", content = "x" }
      )
    )
    editor:prompt(second, "write")
    assert.same({ "x" }, { fixture.test_home:read(other .. "/mine.txt"), fixture.test_home:read "theirs.txt" })
    assert.equal(0, fixture.test_home:run({ "trust", "--check" }).code)
  end)

  it("trust a project only through /trust, never a permission request", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:configure ""
    fixture.test_home:write(".panto/config.toml", fixture.server:format_config())
    local editor <close> = protocols.start_editor(fixture)
    assert_contains(
      select(2, editor:request("session/new", { cwd = fixture.test_home.home, mcpServers = json.array() })).message,
      "API_KEY"
    )
    local id = editor:open()
    assert_contains(select(2, editor:prompt(id, "go")).message, "API_KEY")
    assert_contains(editor:text(), "then send /trust")
    editor:prompt(id, "/trust")
    assert.same({ "end_turn", {} }, { editor:prompt(id, "go"), editor.questions })
    assert.equal("mock:m", editor:list_updates("config_option_update")[1].configOptions[2].currentValue)
  end)

  it("run the editor's MCP servers until the editor disconnects", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "mcp__My_Tools__env" }, otherwise = "ok" }
    local editor <close> = protocols.start_editor(fixture)
    local env = { { name = "COLOUR", value = "teal" } }
    local server = {
      name = "My Tools",
      command = test_homes.binary,
      args = protocols.build_faulty_server_arguments(fixture, "odd"),
      env = env,
    }
    editor:prompt(editor:open { mcpServers = { server } }, "go")
    assert.equal("teal", json.decode(fixture:get_last_request().results[1].text).COLOUR)
    editor:prompt(editor:open(), "go")
    assert_not_contains(fixture:get_last_request().raw, "My_Tools")
    assert.equal(0, editor:quit())
    assert.is_true(agent_fixture.has_ended(select(2, protocols.read_received_messages(fixture, "odd"))[1]))
  end)

  it("survive the crash of another session's worker", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture:write_activating_entry(
      "quit",
      'panto.ext.register_command { name = "die", handler = function() os.exit(9) end }'
    )
    local editor <close> = protocols.start_editor(fixture)
    local doomed, spared = editor:open(), editor:open()
    editor:prompt(doomed, "first")
    assert_contains(select(2, editor:prompt(doomed, "/die")).message, "status 9; load the session again")
    assert.equal("end_turn", editor:prompt(spared, "go"))
    editor:request_or_raise(
      "session/load",
      { sessionId = doomed, cwd = fixture.test_home.project, mcpServers = json.array() }
    )
    assert.equal("end_turn", editor:prompt(doomed, "go"))
  end)

  for _, signal in ipairs { "sigterm", "sigkill" } do
    it("stop their commands after " .. signal, function()
      local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "echo $$ > pid; sleep 600" } }
      local editor <close> = protocols.start_editor(fixture, { direct = true })
      async.spawn(editor.prompt, editor, editor:open(), "go")
      local pid = test_homes.wait_until(function()
        return tonumber(fixture.test_home:read "pid" or "")
      end)
      editor.process:kill(signal)
      assert.equal(signal == "sigterm" and 143 or 137, editor.process:wait(60000))
      test_homes.wait_until(function()
        return agent_fixture.has_ended(pid)
      end)
    end)
  end

  it("are rejected with an error for invalid parameters or settings", function()
    local fixture <close> = agent_fixture.new()
    local editor <close> = protocols.start_editor(fixture, { direct = true })
    local cwd = fixture.test_home.project
    assert(fs.write(fixture.test_home.home .. "/bad/.panto/config.toml", "[defaults"))
    for _, case in ipairs {
      { "session/new", {}, -32602, "`cwd` is missing" },
      { "session/new", { cwd = "here" }, -32602, "absolute" },
      { "session/new", { cwd = cwd .. "/no" }, -32602, "is not a directory" },
      { "session/new", { cwd = cwd, mcpServers = { 1 } }, -32602, "mcpServers[0]" },
      { "session/new", { cwd = fixture.test_home.home .. "/bad" }, -32603, "bad/.panto/config.toml" },
      { "session/load", { cwd = cwd, sessionId = "../x" }, -32002, "there is no session" },
      { "session/list", { cursor = "x" }, -32602, "cursor" },
      { "session/prompt", { sessionId = "x", prompt = 5 }, -32602, "`prompt`" },
      { "session/dance", {}, -32601, "session/dance" },
    } do
      local _, err = editor:request(case[1], case[2])
      assert.equal(case[3], err.code)
      assert_contains(err.message, case[4])
    end
    assert.same({}, editor:request_or_raise("session/list", { cwd = json.null, cursor = json.null }).sessions)
  end)

  it("require `initialize` first, on a connection that survives malformed lines", function()
    local test_home <close> = test_homes.new()
    local lines = {
      "not JSON",
      "",
      '{"id":1,"method":"session/new","params":{"cwd":"/"}}',
      "17",
      '{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"protocolVersion":9,"clientCapabilities":null}}',
    }
    local run = test_home:run { "acp", input = "\xEF\xBB\xBF" .. table.concat(lines, "\r\n") }
    local outcomes = tables.map(test_homes.decode_json_lines(run.stdout), function(answer)
      return answer.error and answer.error.code or answer.result.protocolVersion
    end)
    assert.same({ 0, "", { -32700, -32600, -32600, 1 } }, { run.code, run.stderr, outcomes })
    assert.equal(2, test_home:run({ "acp" }).code)
  end)
end)
