local json = require "std.json"
local model_server = require "support.model_server"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local function create_stream(event)
  return { raw = ("data: %s\n\ndata: [DONE]\n\n"):format(json.encode(event)) }
end

local function create_chat_reply(choice)
  return create_stream { choices = { tables.merge({ delta = { content = "Half" } }, choice) } }
end

local function create_responses_reply(event_type, fields)
  local output = { { type = "message", content = { { type = "output_text", text = "Half" } } } }
  return create_stream { type = event_type, response = tables.merge({ output = output }, fields) }
end

local function assert_turn_fails(step, style, expected_message)
  local fixture <close> = agent_fixture.new({ otherwise = step }, style)
  fixture:configure "[api]\nretries = 0"
  local result = fixture.test_home:run { "-p", "go" }
  assert.same({ 1, "" }, { result.code, result.stdout })
  agent_fixture.assert_contains(result.stderr, expected_message)
end

describe("an unfinished reply", function()
  for _, style in ipairs(model_server.STYLES) do
    it("fails the turn at the length limit in " .. style, function()
      assert_turn_fails({ text = "Half", stop = "length" }, style, "length limit")
    end)

    it("fails the turn after a refusal in " .. style, function()
      assert_turn_fails({ text = "Half", stop = "refusal" }, style, "refused")
    end)

    it("fails the turn if it stays empty in " .. style, function()
      assert_turn_fails({ thinking = "hm", text = " " }, style, "without an answer")
    end)
  end

  it("is printed on stderr if it reached the length limit", function()
    assert_turn_fails({ text = "First half", stop = "length" }, "anthropic_messages", "First half\n")
  end)

  it("fails the turn with an unknown stop reason", function()
    assert_turn_fails({ text = "Half", stop = "new_reason" }, "anthropic_messages", "new_reason")
    for _, reason in ipairs { "network_error", "function_call_filter: MALFORMED_FUNCTION_CALL" } do
      assert_turn_fails(create_chat_reply { finish_reason = reason }, "openai_chat", reason)
    end
    local fields = { incomplete_details = { reason = "reasoning_deadline_exceeded" } }
    assert_turn_fails(create_responses_reply("response.incomplete", fields), "openai_responses", "reasoning_deadline")
    assert_turn_fails(
      create_responses_reply("response.done", { status = "cancelled" }),
      "openai_responses",
      "cancelled"
    )
  end)

  it("fails the turn if a router reports it in `native_finish_reason`", function()
    for reason, message in pairs { MALFORMED_RESPONSE = "MALFORMED", MAX_TOKENS = "length limit", SAFETY = "refused" } do
      local step = create_chat_reply { finish_reason = "stop", native_finish_reason = reason }
      assert_turn_fails(step, "openai_chat", message)
    end
  end)

  it("is replaced by a retry after an unknown stop reason", function()
    local fixture <close> =
      agent_fixture.new({ create_chat_reply { finish_reason = "network_error" }, "Full" }, "openai_chat")
    local result = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "Full\n" }, { result.code, result.stdout })
  end)

  it("is continued after `end_turn: false`", function()
    local step = create_responses_reply("response.completed", { end_turn = false })
    local fixture <close> = agent_fixture.new({ step, "Done" }, "openai_responses")
    local result = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "Done\n" }, { result.code, result.stdout })
    assert.same({ "Half" }, fixture:get_last_request().assistants)
    assert_turn_fails(step, "openai_responses", "paused 20 times")
  end)

  it("is continued if it is empty after a tool result", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "true" }, "", "Done" }
    local result = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "Done\n" }, { result.code, result.stdout })
    agent_fixture.assert_contains(fixture:get_last_request().prompt, "last reply was empty")
  end)

  it("ends --json with an error event, and stays in the session", function()
    local fixture <close> = agent_fixture.new { { text = "Half", stop = "length" }, "Rest" }
    local result = fixture:run_json()
    local last_event = result.events[#result.events]
    assert.same({ 1, "error", "length", {} }, { result.code, last_event.type, last_event.code, result.of "result" })
    assert.equal(0, fixture.test_home:run({ "-cp", "continue" }).code)
    assert.same({ "Half" }, fixture:get_last_request().assistants)
  end)

  it("is an error of `agent:run` in a script", function()
    local fixture <close> = agent_fixture.new { { text = "Half", stop = "length" } }
    local result =
      fixture.test_home:run_lua 'local result, _, code = require("panto").agent({}):run "go" print(result, code)'
    assert.equal("nil\tlength\n", result.stdout)
  end)

  it("of a subagent is an error of its call", function()
    local task_call = agent_fixture.create_call_reply { "task", agent = "explore", prompt = "look" }
    local fixture <close> = agent_fixture.new { task_call, { text = "Half", stop = "length" }, "Done" }
    local tool_result = fixture:run_json().of("tool_result")[1]
    assert.is_true(tool_result.is_error)
    agent_fixture.assert_contains(tool_result.output, "length limit")
  end)
end)
