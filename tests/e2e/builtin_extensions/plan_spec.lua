local agent_fixture = require "support.agent_fixture"
local json = require "std.json"
local tables = require "std.util.tables"
local tui = require "support.tui"

local assert_contains = agent_fixture.assert_contains
local create_call_reply = agent_fixture.create_call_reply

local PLAN_CALL = create_call_reply { "plan", plan = "1. Write a" }
local WRITE_CALL = create_call_reply { "write", path = "a", content = "x" }

-- Attaches a front end that answers each dialog with the next of `responses`: a label, text, or false to dismiss it.
local function script_dialogs(fixture, responses)
  local body = [[
    local responses = panto.json.decode(%q)
    local function select_choice(_, choices)
      local response = table.remove(responses, 1)
      for index, choice in ipairs(choices) do
        if choice == response or choice.label == response then return index end
      end
    end
    local function read_input() return table.remove(responses, 1) or nil end
    on("session_start", function(_, ctx)
      ctx.agent.host.extensions.ui_hub:attach_backend { notify = function() end, select = select_choice, input = read_input }
    end)]]
  fixture:write_activating_entry("front_end", body:format(json.encode(json.array(responses))))
end

local function list_outputs(run)
  assert.equal(0, run.code, run.stderr)
  return tables.map(run.of "tool_result", function(result)
    return result.output
  end)
end

describe("plan mode", function()
  it("ends on approval of the edited plan, and only appends to the request", function()
    local fixture <close> = agent_fixture.new { PLAN_CALL, WRITE_CALL, "done" }
    script_dialogs(fixture, { "Edit", "1. Write a\n2. Test", "Approve" })
    assert_contains(list_outputs(fixture:run_json { "/plan add a" })[1], "edited it to:\n1. Write a\n2. Test")
    assert.equal("x", fixture.test_home:read "a")
    local first, last = fixture.server.requests[1], fixture:get_last_request()
    assert.equal("add a", first.users[1])
    assert_contains(first.users[2], "present them with the plan tool")
    assert.same({ first.users[1], first.users[2], "[Read-only mode has ended. You can change files.]" }, last.users)
    assert.same({ first.body.system, first.body.tools }, { last.body.system, last.body.tools })

    fixture.server:add_replies "again"
    assert.equal(0, fixture.test_home:run({ "-p", "-c", "/undo yes" }).code)
    assert.is_nil(fixture.test_home:read "a")
    fixture:run_json { "-c", "next" }
    assert.same({ "next" }, fixture:get_last_request().users)
  end)

  it("starts on Shift+Tab, and lets the user add a line to the plan in the terminal", function()
    local term <close> = tui.start { PLAN_CALL, "carried out" }
    term:press_keys "BTab"
    term:wait_for "Plan mode is on"
    term:send_line "go"
    term:wait_for "to choose"
    term:press_keys "Down"
    term:press_keys "Enter"
    term:wait_for "to accept"
    term:press_keys "C-j"
    term:send_line "2. Test"
    term:wait_for "to choose"
    term:press_keys "Enter"
    term:wait_for "carried out"
    assert_contains(term.server.requests[2].results[1].text, "1. Write a\n2. Test")
    assert_contains(term.server.requests[2].prompt, "has ended")
  end)

  it("stays on after a rejection or a dismissal, and passes the feedback on", function()
    local fixture <close> = agent_fixture.new { PLAN_CALL, PLAN_CALL, WRITE_CALL, "done" }
    script_dialogs(fixture, { "Reject", "name it b", false, "Deny" })
    local outputs = list_outputs(fixture:run_json { "--read-only", "go" })
    assert_contains(outputs[1], "Their feedback: name it b")
    assert_contains(outputs[2], "did not approve")
    assert.is_nil(fixture.test_home:read "a")
  end)

  it("tells the model once about each change across resumed headless runs", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    fixture:run_json { "--read-only", "one" }
    fixture:run_json { "-c", "two" }
    fixture:run_json { "-c", "--no-read-only", "three" }
    local users = fixture:get_last_request().users
    assert.equal(5, #users)
    assert_contains(users[2], "answer with a plan")
    assert_contains(users[5], "has ended")
  end)

  it("leaves the tool name to a user's own tool", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension("own.lua", 'return { name = "plan", handler = function() return "my tool" end }')
    assert.equal("my tool", fixture:call_tools({ "plan" }).output)
  end)

  it("leaves Shift+Tab to a binding in [tui.keys]", function()
    local term <close> = tui.start({}, { config = '[tui.keys]\n"/permissions read-only on" = "shift+tab"' })
    term:press_keys "BTab"
    term:wait_for "Read-only is on"
  end)

  it("leaves /plan to a command file of that name", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture.test_home:write(fixture.test_home.user .. "/commands/plan.md", "My own template")
    fixture:run_json { "/plan" }
    assert.same({ "My own template" }, fixture:get_last_request().users)
  end)
end)

describe("std.ask_user", function()
  it("returns a chosen option, a typed answer, or that there was no answer", function()
    local with_options = create_call_reply { "ask_user", question = "Which?", options = { "red", "blue" } }
    local without_options = create_call_reply { "ask_user", question = "Why?" }
    local fixture <close> = agent_fixture.new { with_options, without_options, with_options, without_options, "done" }
    script_dialogs(fixture, { "blue", "because", "Type another answer", "green", false })
    local outputs = list_outputs(fixture:run_json())
    assert.same(
      { "The user answered: blue", "The user answered: because", "The user answered: green" },
      { table.unpack(outputs, 1, 3) }
    )
    assert_contains(outputs[4], "no answer")
  end)

  it("is offered neither to a subagent nor in a headless run", function()
    local fixture <close> =
      agent_fixture.new { "done", create_call_reply { "task", prompt = "look" }, otherwise = "done" }
    fixture:run_json()
    script_dialogs(fixture, {})
    fixture:run_json()
    local is_offered = tables.map(fixture.server.requests, function(request)
      return tostring(tables.find_index(request.tools, "ask_user") ~= nil)
    end)
    assert.same({ "false", "true", "false", "true" }, is_offered)
  end)
end)

describe("a permission prompt", function()
  it("denies a call with the user's instructions", function()
    local fixture <close> =
      agent_fixture.new { create_call_reply { "write", path = ".panto/x", content = "x" }, "done" }
    script_dialogs(fixture, { "Deny with instructions", "write it to docs/" })
    assert_contains(list_outputs(fixture:run_json())[1], "Their instructions: write it to docs/")
    assert.is_nil(fixture.test_home:read ".panto/x")
  end)
end)
