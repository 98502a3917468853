local async = require "std.system.async"
local json = require "std.json"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tui = require "support.tui"

local LONG_RATE_LIMIT = { status = 429, body = { error = { message = "Please try again in 100s." } } }

for name, step in pairs { ["HTTP 500"] = { status = 500 }, ["a reset connection"] = { reset = true } } do
  describe(name, function()
    it("is retried beyond `retries` once the provider has answered", function()
      local fixture <close> =
        agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "true" }, step, step, "answer" }
      fixture:configure "[api]\nretries = 1"
      local result = fixture.test_home:run { "-p", "go" }
      assert.same({ 0, "answer\n" }, { result.code, result.stdout })
    end)

    it("is retried `retries` times if the provider has never answered", function()
      local fixture <close> = agent_fixture.new { otherwise = step }
      fixture:configure "[api]\nretries = 1"
      assert.same({ 1, 2 }, { fixture.test_home:run({ "-p", "go" }).code, #fixture.server.requests })
    end)
  end)
end

describe("a stream that breaks after some text", function()
  it("is retried `retries` times, since every attempt is billed", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply { "shell", command = "true" },
      otherwise = { text = "Half", reset = true },
    }
    fixture:configure "[api]\nretries = 1"
    assert.same({ 1, 3 }, { fixture.test_home:run({ "-p", "go" }).code, #fixture.server.requests })
  end)
end)

describe("the retry delay during an outage", function()
  it("is reported on stderr of a headless run, which then prints the answer", function()
    local overload = { status = 529, body = "Overloaded" }
    local fixture <close> = agent_fixture.new { overload, overload, "answer" }
    fixture:configure "[api]\nretries = 1"
    local result = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "answer\n" }, { result.code, result.stdout })
    assert.matches("trying again in [%d.]+ s: mock: HTTP 529", result.stderr)
  end)

  it("is shown in the TUI, where Esc cancels it", function()
    local terminal <close> = tui.start { LONG_RATE_LIMIT, "answer" }
    terminal:send_bytes "first\r"
    terminal:wait_for "Trying again in 1m"
    terminal:press_keys "Escape"
    terminal:wait_for "Interrupted"
    terminal:send_bytes "second\r"
    terminal:wait_for "answer"
  end)

  it("is reported to an ACP client, which can cancel it", function()
    local fixture <close> = agent_fixture.new { LONG_RATE_LIMIT }
    local editor <close> = protocols.start_editor(fixture)
    local session_id = editor:open()
    local turn = async.spawn(editor.prompt, editor, session_id, "go")
    test_homes.wait_until(function()
      return json.encode(editor.updates):find("retry 1, for up to", 1, true)
    end)
    editor.peer:notify("session/cancel", { sessionId = session_id })
    assert.equal("cancelled", turn:await())
  end)
end)
