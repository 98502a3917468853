local async = require "std.system.async"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local function list_fields(list, field)
  return tables.map(list, function(item)
    return item[field or "name"]
  end)
end

describe("a turn over ACP", function()
  if not protocols.sdks then
    pending "goes through the SDK's client only with PANTO_TEST_SDKS"
  end

  it("streams the agent's events as session updates", function()
    local first = create_call_reply(
      { "read", path = "a.txt", offset = 2 },
      { "edit", path = "a.txt", old_text = "two", new_text = "2" },
      { "write", path = "b.txt", content = "new\n" },
      { "shell", command = "printf '```\\033]0;x\\007'; exit 3" },
      { "nothing" }
    )
    first.thinking = { "h", "m" }
    local fixture <close> = agent_fixture.new { first, { text = { "All ", "done" } } }
    fixture.test_home:write(
      fixture.test_home.user .. "/models.toml",
      "[mock.m]\ncontext_window = 100000\ninput = 1\noutput = 1"
    )
    fixture.test_home:write("a.txt", "one\ntwo\n")
    local editor <close> = protocols.start_editor(fixture)
    assert.equal(1, editor.hello.protocolVersion)
    assert.equal("end_turn", editor:prompt(editor:open(), "go"))
    assert.same({ "hm", "All done" }, { editor:text "agent_thought_chunk", editor:text() })
    local rows = editor:list_tool_rows()
    assert.same({ "read", "edit", "edit", "execute", "other" }, list_fields(rows, "kind"))
    assert.same({ "completed", "completed", "completed", "failed", "failed" }, list_fields(rows, "status"))
    assert.same({ { path = fixture.test_home:get_path "a.txt", line = 2 } }, rows[1].locations)
    assert.same(
      { { type = "diff", path = fixture.test_home:get_path "a.txt", oldText = "one\ntwo\n", newText = "one\n2\n" } },
      rows[2].content
    )
    assert.same({ { type = "diff", path = fixture.test_home:get_path "b.txt", newText = "new\n" } }, rows[3].content)
    assert_contains(rows[4].content[1].content.text, "````\n```")
    assert_not_contains(rows[4].content[1].content.text, "\27")
    assert.equal(100000, editor:list_updates("usage_update")[1].size)
    assert.equal("go", editor:list_updates("session_info_update")[1].title)
  end)

  it("forwards images, embedded resources and resource links to the model", function()
    local fixture <close> = agent_fixture.new { "ok" }
    local editor <close> = protocols.start_editor(fixture)
    editor:prompt(editor:open(), {
      { type = "text", text = "" },
      { type = "image", mimeType = "image/png", data = protocols.PNG },
      { type = "resource", resource = { uri = "file:///a%20b/c.lua", text = "return 1" } },
      { type = "resource_link", name = "d.lua", uri = "file:///a%20b/d.lua" },
    })
    local request = fixture:get_last_request()
    assert.equal(1, request.images)
    assert_contains(request.prompt, '<resource at="/a b/c.lua">\nreturn 1')
    assert_contains(request.prompt, "[d.lua](/a b/d.lua)")
  end)

  it("maps the end of each turn to a stop reason or an error response", function()
    local fixture <close> = agent_fixture.new {
      { text = "cut", stop = "length" },
      { text = "no", stop = "refusal" },
      { status = 400, body = { error = { message = "bad luck (--max-requests)" } } },
      create_call_reply { "shell", command = "true" },
      create_call_reply { "shell", command = "true" },
      "fine",
    }
    local editor <close> = protocols.start_editor(fixture, { "--max-requests", "2" })
    local id = editor:open()
    assert.equal("max_tokens", editor:prompt(id, "one"))
    assert.equal("refusal", editor:prompt(id, "forbidden"))
    assert_contains(select(2, editor:prompt(id, "three")).message, "bad luck")
    assert.equal("max_turn_requests", editor:prompt(id, "four"))
    assert_contains(select(2, editor:prompt(id, " ")).message, "empty")
    assert.equal("end_turn", editor:prompt(id, "five"))
    assert_not_contains(fixture:get_last_request().raw, "forbidden")
  end)

  it("cancels a shell command that is streaming its output", function()
    local fixture <close> =
      agent_fixture.new { create_call_reply { "shell", command = "echo $$ > pid; echo star''ted; sleep 600" }, "next" }
    local editor <close> = protocols.start_editor(fixture)
    local id = editor:open()
    local turn = async.spawn(editor.prompt, editor, id, "go")
    test_homes.wait_until(function()
      local row = editor:list_tool_rows()[1]
      return row and row.content[1] and row.content[1].content.text:find "started"
    end)
    editor.peer:notify("session/cancel", { sessionId = id })
    assert.equal("end_turn", editor:prompt(id, "again"))
    assert.equal("cancelled", turn:await())
    assert.equal("failed", editor:list_tool_rows()[1].status)
    assert.is_true(agent_fixture.has_ended(tonumber(fixture.test_home:read "pid")))
  end)

  it("cancels a prompt when session/cancel arrives in the same read", function()
    local fixture <close> = agent_fixture.new { otherwise = { text = "so", hang = true } }
    local editor <close> = protocols.start_editor(fixture, { direct = true })
    local id = editor:open()
    async.spawn(editor.peer.notify, editor.peer, "session/cancel", { sessionId = id })
    local params = { sessionId = id, prompt = { { type = "text", text = "go" } } }
    assert.same({ stopReason = "cancelled" }, editor.peer:request("session/prompt", params))
  end)

  it("limits a permission approval to its own session", function()
    local fixture <close> = agent_fixture.new()
    local outside, button = fixture.test_home.home .. "/outside.txt", "Deny"
    local editor <close> = protocols.start_editor(fixture, {
      answer = function(params)
        return protocols.create_button_answer(button)(params)
      end,
    })
    local function write_outside(id, content)
      fixture.server:add_replies(create_call_reply { "write", path = outside, content = content }, "done")
      editor:prompt(id, "go")
      return { #editor.questions, fixture.test_home:read(outside) }
    end
    local id = editor:open()
    assert.same({ 1 }, write_outside(id, "a"))
    assert.equal(editor:list_tool_rows()[1].toolCallId, editor.questions[1].toolCall.toolCallId)
    assert.equal("allow_once", editor.questions[1].options[1].kind)
    button = "Allow for this session"
    assert.same({ 2, "b" }, write_outside(id, "b"))
    assert.same({ 2, "c" }, write_outside(id, "c"))
    button = "Deny"
    assert.same({ 3, "c" }, write_outside(editor:open(), "d"))
  end)

  it("cancels a pending permission request when the turn is cancelled", function()
    local fixture <close> = agent_fixture.new()
    fixture.server:add_replies(
      create_call_reply { "write", path = fixture.test_home.home .. "/outside.txt", content = "" }
    )
    local editor, is_request_cancelled
    editor = protocols.start_editor(fixture, {
      answer = function(params)
        editor.peer:notify("session/cancel", { sessionId = params.sessionId })
        is_request_cancelled = not pcall(async.sleep, 600000)
      end,
    })
    local _ <close> = editor
    assert.equal("cancelled", editor:prompt(editor:open(), "go"))
    test_homes.wait_until(function()
      return is_request_cancelled
    end)
    assert.is_nil(fixture.test_home:read(fixture.test_home.home .. "/outside.txt"))
  end)

  it("applies the mode, model and reasoning config options", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "write", path = "a.txt", content = "a" }, "done" }
    fixture.test_home:write(
      fixture.test_home.user .. "/models.toml",
      '[mock.big]\nmodel = "big-1"\nreasoning_levels = ["low", "high"]'
    )
    local editor <close> = protocols.start_editor(fixture, { answer = protocols.create_button_answer "Deny" })
    local id, opened = editor:open()
    assert.equal("default", opened.modes.currentModeId)
    assert.same({ "mock:big", "mock:m" }, list_fields(opened.configOptions[2].options, "value"))
    local function set_option(option, value)
      return editor:request("session/set_config_option", { sessionId = id, configId = option, value = value })
    end
    editor:request_or_raise("session/set_mode", { sessionId = id, modeId = "read-only" })
    set_option("model", "mock:big")
    assert.same(
      { "read-only", "mock:big", "high" },
      list_fields(set_option("reasoning", "high").configOptions, "currentValue")
    )
    for _, wrong in ipairs { { "mode", "x" }, { "model", "x:y" }, { "reasoning", "x" }, { "x", "y" } } do
      assert.equal(-32602, select(2, set_option(wrong[1], wrong[2])).code)
    end
    editor:prompt(id, "/reload")
    editor:prompt(id, "go")
    assert.equal("big-1", fixture:get_last_request().model)
    assert.is_nil(fixture.test_home:read "a.txt")

    set_option("mode", "allow-all")
    fixture.server:add_replies(create_call_reply { "write", path = "../a.txt", content = "a" }, "done")
    editor:prompt(id, "go")
    assert.same({ 1, "a" }, { #editor.questions, fixture.test_home:read "../a.txt" })
  end)

  local ASKING = [[
    print "loading"
    panto.ext.ui.notify("early " .. tostring(panto.ext.ui.confirm("Too soon?", { default = true })))
    panto.ext.register_command { name = "ask", description = "Asks", arguments = "WHO", handler = function(who, ctx)
      io.write "noise\n"
      os.execute "echo from a child"
      local sure, color = ctx.ui.confirm "Sure?", ctx.ui.select("Which?", { "red", "blue" })
      ctx.send(("%s %s %s %s"):format(who, sure, color, ctx.ui.input "Name?"))
      return "asked"
    end }
    panto.ext.register_command { name = "fail", handler = function() error "broken" end }
  ]]

  it("runs slash commands that open dialogs", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture:write_activating_entry("asking", ASKING)
    local editor <close> = protocols.start_editor(fixture, {
      answer = function(params)
        return protocols.create_button_answer "Yes"(params) or protocols.create_button_answer "blue"(params)
      end,
    })
    local id = editor:open()
    editor:prompt(id, "/ask me")
    assert.equal("me true blue nil", fixture:get_last_request().prompt)
    assert_contains(editor:text(), "early true")
    assert_contains(editor:text(), "asked")
    local available = editor:list_updates("available_commands_update")[1].availableCommands
    assert.same(
      { name = "ask", description = "Asks", input = { hint = "WHO" } },
      available[tables.find_index(list_fields(available), "ask")]
    )
    assert_contains(select(2, editor:prompt(id, "/fail")).message, "broken")
    editor:prompt(id, "/compact")
    assert_contains(editor:text(), "Nothing to compact")
    local requests = #fixture.server.requests
    assert_contains(select(2, editor:prompt(id, "/aks me")).message, "no command /aks")
    assert_contains(select(2, editor:prompt(id, "/theme")).message, "no command /theme")
    assert.equal(requests, #fixture.server.requests)
    editor:prompt(id, " /model is a word")
    assert_contains(fixture:get_last_request().prompt, "/model is a word")
    editor:prompt(id, "/etc/hosts is what?")
    assert.equal("/etc/hosts is what?", fixture:get_last_request().prompt)
    test_homes.wait_until(function()
      return editor.stderr:find "loading" and editor.stderr:find "from a child"
    end)
  end)

  it("uses elicitation forms and notices if the editor supports them", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_activating_entry(
      "asking",
      ASKING .. 'panto.ext.ui.notify " " panto.ext.ui.notify "\\nlate\\nand long"'
    )
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} }, session = { notices = {} } },
      answer = function(params)
        return { action = "accept", content = { answer = params.message == "Name?" and "Zoë" or "2" } }
      end,
    })
    editor:prompt(editor:open(), "/ask me")
    assert.equal("me false blue Zoë", fixture:get_last_request().prompt)
    assert.same({ "early true", "late" }, list_fields(editor:list_updates "notice", "title"))
  end)
end)
