-- The terminal's versions of these tests are in tests/e2e/tui.
local agent_fixture = require "support.agent_fixture"
local protocols = require "support.protocols"

local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local MODELS = '[mock.m]\n[mock.big]\nmodel = "big-1"\nreasoning_levels = ["low", "high"]\n'

-- Each returns `send(line)`, which returns the output and the error, and a function that closes the front end.
local FRONT_ENDS = {
  ["-p"] = function(fixture)
    local session_id
    local function send_line(line)
      local has_file = fixture:list_session_files()[1] ~= nil
      local run = fixture:run_json(session_id and has_file and { "--resume", session_id, line } or { line })
      local last_event = run.events[#run.events]
      if last_event.type == "error" then
        assert.not_equal(0, run.code)
        return nil, last_event.message
      end
      assert.equal(0, run.code, run.stderr)
      session_id = last_event.session
      return last_event.text
    end
    return send_line, function() end
  end,
  ACP = function(fixture)
    local editor = protocols.start_editor(fixture, { direct = true, answer = protocols.create_button_answer "No" })
    local session_id = editor:open()
    local function send_line(line)
      local offset = #editor:text() + 1
      local stop_reason, err = editor:prompt(session_id, line)
      if not stop_reason then
        return nil, err.message
      end
      assert.equal("end_turn", stop_reason)
      return editor:text():sub(offset)
    end
    return send_line, function()
      editor:quit()
    end
  end,
}

for front_end, start_front_end in pairs(FRONT_ENDS) do
  describe("under " .. front_end, function()
    local fixture, send_line, close_front_end

    before_each(function()
      fixture = agent_fixture.new { otherwise = "reply" }
      fixture:configure "[compaction]\nkeep_verbatim = 50"
      fixture.test_home:write(fixture.test_home.user .. "/models.toml", MODELS)
      fixture.test_home:write(fixture.test_home.user .. "/commands/status.md", "A text command.")
      send_line, close_front_end = start_front_end(fixture)
    end)

    after_each(function()
      close_front_end()
      fixture:__close()
    end)

    it("/help lists the commands that need no terminal", function()
      local output = send_line "/help"
      for name in ("help model reasoning new resume fork compact context status export reload permissions"):gmatch "%S+" do
        assert_contains(output, "  /" .. name .. " ")
      end
      assert_not_contains(output, "/theme")
      assert.same({}, fixture.server.requests)
    end)

    it("/model lists and switches the model", function()
      assert_contains(send_line "/model", "mock:big")
      assert_contains(select(2, send_line "/model none:x"), "/model: ")
      send_line "one"
      assert_contains(send_line "/model mock:big", "The model is now mock:big")
      send_line "two"
      assert.equal("big-1", fixture:get_last_request().model)
    end)

    it("/reasoning lists and sets the reasoning level", function()
      send_line "one"
      send_line "/model mock:big"
      assert_contains(send_line "/reasoning", "default, low, high")
      assert_contains(send_line "/reasoning high", "Reasoning is now high")
      assert.matches("reasoning +high", send_line "/status")
    end)

    it("/status and /context describe the session", function()
      send_line "one"
      assert.matches("model +mock:m\n.*2 messages", send_line "/status")
      assert.matches("tool definitions.*in use", send_line "/context")
      assert.equal(1, #fixture.server.requests)
    end)

    it("/new starts a session, and /resume returns to the previous one", function()
      send_line "first prompt"
      local first_id = fixture:read_session_lines()[1].id
      assert_contains(send_line "/new", "Started the session")
      assert(send_line "second prompt")
      assert_not_contains(fixture:get_last_request().raw, "first prompt")
      assert_contains(send_line "/resume", first_id)
      assert_contains(send_line("/resume " .. first_id), "Resumed the session " .. first_id)
      send_line "third prompt"
      assert_contains(fixture:get_last_request().raw, "first prompt")
      assert_not_contains(fixture:get_last_request().raw, "second prompt")
    end)

    it("/fork continues in a copy of the session", function()
      send_line "first prompt"
      local original_path = fixture:list_session_files()[1]
      assert_contains(send_line "/fork", "Forked into the session")
      assert(send_line "second prompt")
      assert_contains(fixture:get_last_request().raw, "first prompt")
      assert.equal(2, #fixture:list_session_files())
      assert_not_contains(fixture.test_home:read(original_path), "second prompt")
    end)

    it("/compact replaces older messages with a summary", function()
      assert_contains(send_line "/compact", "Nothing to compact")
      send_line(("ancient "):rep(100))
      fixture.server:add_replies "the summary"
      assert(send_line "/compact names")
      send_line "next"
      assert_contains(fixture:get_last_request().raw, "the summary")
      assert_not_contains(fixture:get_last_request().raw, "ancient")
    end)

    it("/export writes the conversation, and replaces no file without consent", function()
      send_line "first prompt"
      assert_contains(send_line "/export talk.md", "Saved the conversation as talk.md")
      assert_contains(fixture.test_home:read "talk.md", "first prompt")
      fixture.test_home:write("mine.md", "mine")
      send_line "/export mine.md"
      assert.equal("mine", fixture.test_home:read "mine.md")
    end)

    it("/reload loads a new extension", function()
      fixture:write_activating_entry("hi", 'panto.ext.register_command { name = "hi", handler = string.upper }')
      assert_contains(send_line "/reload", "Reloaded")
      assert_contains(send_line "/hi there", "THERE")
    end)

    it("/permissions switches read-only mode", function()
      send_line "one"
      assert_contains(send_line "/permissions read-only", "Read-only is on")
      assert_contains(send_line "/permissions", "Read-only: on")
      fixture.server:add_replies(agent_fixture.create_call_reply { "write", path = "a.txt", content = "a" })
      send_line "write it"
      assert.is_nil(fixture.test_home:read "a.txt")
    end)

    it("a terminal command is unknown", function()
      assert_contains(select(2, send_line "/theme"), "There is no command /theme")
    end)

    it("a line with ! is a plain prompt", function()
      send_line "!touch created"
      assert.equal("!touch created", fixture:get_last_request().prompt)
      assert.is_nil(fixture.test_home:read "created")
    end)
  end)
end
