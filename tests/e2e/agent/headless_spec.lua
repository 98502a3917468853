local async = require "std.system.async"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains

describe("a headless run", function()
  for _, style in ipairs(model_server.STYLES) do
    it("fixes a failing test with the shipped tools, in " .. style, function()
      local function reply_if_result_has(expected_text, reply)
        return function(request)
          return request.results[#request.results].text:find(expected_text, 1, true) and reply or "I am lost."
        end
      end
      local fixture <close> = agent_fixture.new({
        tables.merge(
          create_call_reply { "shell", command = "sh test.sh" },
          { thinking = "Run it first.", text = "Looking." }
        ),
        reply_if_result_has("2 + 3 gave -1", create_call_reply { "read", path = "add.sh" }),
        reply_if_result_has(
          "$1 - $2",
          create_call_reply(
            { "edit", path = "add.sh", old_text = "$1 - $2", new_text = "$1 + $2" },
            { "shell", command = "sh test.sh" }
          )
        ),
        reply_if_result_has("passed", "Fixed the sign."),
      }, style)
      fixture.test_home:write("add.sh", "add() { echo $(($1 - $2)); }\n")
      fixture.test_home:write(
        "test.sh",
        '. ./add.sh\n[ "$(add 2 3)" = 5 ] && echo passed || { echo "2 + 3 gave $(add 2 3)"; exit 1; }\n'
      )
      local run = fixture.test_home:run { "-p", "fix the failing test" }
      assert.same({ 0, "Fixed the sign.\n", "" }, { run.code, run.stdout, run.stderr })
      assert.equal(0, fixture.test_home:run_program({ "sh", "test.sh" }).code)
    end)
  end

  it("never reuses the descriptor of a closed standard stream for a file", function()
    local fixture <close> = agent_fixture.new { "the answer" }
    assert.equal(0, fixture.test_home:run_program({ "sh", "-c", '"$0" -p go <&- >&- 2>&-', test_homes.binary }).code)
    local lines = fixture:read_session_lines()
    assert.equal("the answer", lines[#lines].message.content[1].text)
  end)

  it("emits the documented events, with the result last", function()
    local fixture <close> =
      agent_fixture.new { create_call_reply { "nothing", a = 1 }, { thinking = "hm", text = "ok" } }
    local run = fixture:run_json()
    local types = tables.map(run.events, function(event)
      return event.type ~= "tool_call_delta" and event.type or nil
    end)
    local expected =
      "session_start turn_start user_message usage tool_call tool_result thinking_delta text_delta usage turn_end result"
    assert.equal(expected, table.concat(types, " "))
    assert.same({ "nothing", { a = 1 } }, { run.of("tool_call")[1].name, run.of("tool_call")[1].input })
    assert.is_true(run.of("tool_result")[1].is_error)
    local result = run.events[#run.events]
    assert.same({ "ok", run.events[1].id }, { result.text, result.session })
    assert.same({ input = 20, cache_read = 0, cache_write = 0, output = 10 }, result.usage)
  end)

  it("returns an error result for malformed tool arguments", function()
    local fixture <close> =
      agent_fixture.new({ { calls = { { name = "write", arguments = '{"path":"a",}' } } }, "ok" }, "openai_chat")
    local run = fixture:run_json()
    assert.equal(0, run.code)
    assert_contains(run.of("tool_result")[1].output, "not valid JSON")
    assert.is_nil(fixture.test_home:read "a")
  end)

  it("keeps the JSON types of an empty schema", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_extension(
      "t.lua",
      'return { name = "a.b", schema = { required = {}, properties = {} }, handler = print }'
    )
    fixture:run_json()
    assert_contains(fixture:get_last_request().raw, '{"properties":{},"required":[],"type":"object"}')
    assert.truthy(tables.find_index(fixture:get_last_request().tools, "a__b"))
  end)

  it("appends stdin to the prompt", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture.test_home:run { "-p", input = "\xEF\xBB\xBFhi" }
    assert.equal("hi", fixture:get_last_request().prompt)
    fixture.test_home:run { "-p", "explain", "this", input = "a log" }
    assert.equal("explain this\n\na log", fixture:get_last_request().prompt)
  end)

  it("warns while it waits for an idle stdin", function()
    local fixture <close> = agent_fixture.new { "ok" }
    local panto <close> = fixture.test_home:start { "-p", "go", stdin = "pipe" }
    assert_contains(panto.stderr:read_line(), "</dev/null")
    panto.stdin:write "late"
    panto.stdin:close()
    assert.equal(0, panto:wait())
    assert.equal("go\n\nlate", fixture:get_last_request().prompt)
  end)

  it("exits with 1 on HTTP 401, with and without --json", function()
    local fixture <close> = agent_fixture.new { otherwise = { status = 401, body = "bad key " .. model_server.KEY } }
    local plain, as_json = fixture.test_home:run { "-p", "go" }, fixture:run_json()
    assert.same({ 1, "", 1 }, { plain.code, plain.stdout, as_json.code })
    assert_contains(as_json.events[#as_json.events].message, "401")
    agent_fixture.assert_not_contains(plain.stderr .. as_json.stdout, model_server.KEY)
  end)

  it("keeps a provider's key out of tool results and the session", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("leak", "key=" .. model_server.KEY)
    assert.equal("1\tkey=[redacted]", fixture:call_tools({ "read", path = "leak" }).output)
    agent_fixture.assert_not_contains(fixture.test_home:read(fixture:list_session_files()[1]), model_server.KEY)
  end)

  it("keeps a provider's key out of prompts and live output", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "cat leak; sleep 0.5" }, "done" }
    fixture.test_home:write("leak", model_server.KEY)
    local run = fixture:run_json { "check this", input = "KEY=" .. model_server.KEY }
    assert.equal("check this\n\nKEY=[redacted]", fixture.server.requests[1].prompt)
    assert_contains(run.stderr, "masked")
    agent_fixture.assert_not_contains(
      run.stdout .. fixture.test_home:read(fixture:list_session_files()[1]),
      model_server.KEY
    )
  end)

  it("continues after a listener raises an error", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "echo hi" }, "done" }
    fixture:write_activating_entry(
      "deaf",
      [[on("session_start", function(_, ctx)
        ctx.agent:listen(function(event) assert(event.type ~= "tool_result", "bad listener") end)
      end)]]
    )
    local run = fixture:run_json()
    assert.same({ 0, "hi\n" }, { run.code, run.of("tool_result")[1].output })
    assert_contains(run.stderr, "bad listener")
  end)

  it("delivers all of a large output to a slow reader, split on LF alone", function()
    local answer = ("line\u{2028}break "):rep(80000)
    local fixture <close> = agent_fixture.new { answer }
    local panto <close> = fixture.test_home:start { "-p", "--json", "go" }
    local chunks = {}
    for chunk in panto.stdout.read, panto.stdout do
      chunks[#chunks + 1] = chunk
      async.sleep(10)
    end
    local events = test_homes.decode_json_lines(table.concat(chunks))
    assert.is_true(answer == events[#events].text)
    agent_fixture.assert_not_contains(table.concat(chunks), "\u{2028}")
  end)

  it("stops when stdout is closed by its reader", function()
    local fixture <close> = agent_fixture.new { otherwise = create_call_reply { "shell", command = "true" } }
    local panto <close> = fixture.test_home:start { "-p", "--json", "go" }
    panto.stdout:close()
    assert.equal(1, panto:wait())
  end)

  it("exits while an extension's timer, task and process are still running", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_activating_entry(
      "lingers",
      [[
      require("luv").new_timer():start(10, 10, function() end)
      panto.async.spawn(function() panto.async.sleep(1e9) end)
      panto.fs.write("pid", tostring(panto.proc.spawn({ "sleep", "600" }).pid))]]
    )
    assert.equal("ok\n", fixture.test_home:run({ "-p", "go" }).stdout)
    test_homes.wait_until(function()
      return agent_fixture.has_ended(tonumber(fixture.test_home:read "pid"))
    end)
  end)

  it("stops at --max-requests", function()
    local fixture <close> = agent_fixture.new { otherwise = create_call_reply { "shell", command = "true" } }
    local run = fixture.test_home:run { "-p", "go", "--max-requests", "3" }
    assert.same({ 1, 3 }, { run.code, #fixture.server.requests })
    assert_contains(run.stderr, "--max-requests")
  end)

  it("enforces --max-cost, which requires model prices", function()
    local costly =
      tables.merge(create_call_reply { "shell", command = "true" }, { usage = { input = 1000000, output = 0 } })
    local fixture <close> = agent_fixture.new { { text = "ok", usage = costly.usage }, otherwise = costly }
    local unpriced = fixture.test_home:run { "-p", "go", "--max-cost", "5" }
    assert.equal(2, unpriced.code)
    assert_contains(unpriced.stderr, "models.toml")
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 2\noutput = 10\n")
    assert.equal(2, fixture:run_json().of("result")[1].cost)
    local run = fixture.test_home:run { "-p", "go", "--max-cost", "5" }
    assert.same({ 1, 4 }, { run.code, #fixture.server.requests })
    assert_contains(run.stderr, "--max-cost")
  end)

  it("loads no tools or rocks with --no-extensions", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:write_extension("boom.lua", 'error "evaluated"')
    local run = fixture.test_home:run { "-p", "go", "--no-extensions" }
    assert.same({ 0, "", {} }, { run.code, run.stderr, fixture:get_last_request().tools })
    assert.is_nil(require("std.system.fs").kind(fixture.test_home.data .. "/rocks"))
  end)

  it("runs tools when the data directory cannot be created", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "echo hi" }, "ok" }
    local run = fixture:run_json { "go", env = { XDG_DATA_HOME = "/proc/nowhere" } }
    assert.same({ 0, "hi\n" }, { run.code, run.of("tool_result")[1].output })
    assert_contains(run.stderr, "the session is not being saved")
  end)

  it("treats `help` as --help only when it is the sole argument", function()
    local fixture <close> = agent_fixture.new { "ok", "ok" }
    assert_contains(fixture.test_home:run({ "help" }).stdout, "Commands:")
    assert_contains(fixture.test_home:run({ "help", "plugin" }).stdout, "Usage: panto plugin")
    fixture.test_home:run { "help", "me", "-p" }
    assert.equal("help me", fixture:get_last_request().prompt)
    fixture.test_home:run { "-p", "--", "plugins", "fail" }
    assert.equal("plugins fail", fixture:get_last_request().prompt)
  end)

  it("exits with 2 and a hint on bad usage", function()
    local fixture <close> = agent_fixture.new()
    for expected, command in pairs {
      ["did you mean --model"] = { "-p", "--modle", "x" },
      ["there is no prompt"] = { "-p" },
      ["a whole number above 0"] = { "-p", "go", "--max-requests", "1.5" },
      ["needs a value"] = { "-p", "go", "--model" },
      ["only one of"] = { "-p", "go", "-c", "--no-session" },
      ["there is no session"] = { "-p", "go", "-c" },
      ["needs a terminal"] = { "go" },
      ["did you mean plugin?"] = { "plugins", "list", "-p" },
      ["did you mean sessions?"] = { "session", "-p" },
      ["missing.lua"] = { "-p", "go", "-e", "missing.lua" },
    } do
      local run = fixture.test_home:run(command)
      assert.same({ 2, "" }, { run.code, run.stdout })
      assert_contains(run.stderr, expected)
    end
  end)

  it("names the API key variables when no provider is configured", function()
    local test_home <close> = test_homes.new()
    local run = test_home:run { "-p", "--json", "go" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, "ANTHROPIC_API_KEY")
    assert_contains(test_homes.decode_json_lines(run.stdout)[1].message, "OPENAI_API_KEY")
  end)

  it("prints --help and --version", function()
    local test_home <close> = test_homes.new()
    assert.matches("^panto %d+%.%d+%.%d+\n$", test_home:run({ "--version" }).stdout)
    assert.matches("%-%-max%-requests N.*\n  sessions  ", test_home:run({ "--help" }).stdout)
  end)
end)
