local agent_fixture = require "support.agent_fixture"
local tui = require "support.tui"

local assert_contains = agent_fixture.assert_contains
local create_call_reply = agent_fixture.create_call_reply

local TEST_SCRIPT = 'test "$(cat value)" = 5 || { echo "got $(cat value)"; exit 1; }\n'
local COMMAND = 'for file in tests/*.sh; do test ! -e "$file" || sh "$file" || exit 1; done'

local function create_shell_reply(command)
  return create_call_reply { "shell", command = command }
end

local function create_fixture(script, settings)
  local fixture = agent_fixture.new(script)
  fixture:configure(("[check]\ncommand = %q\n%s"):format(COMMAND, settings or ""))
  fixture.test_home:write("value", "1\n")
  fixture.test_home:write("tests/value.sh", TEST_SCRIPT)
  return fixture
end

local function run_turn(fixture, command)
  local run = fixture:run_json(command)
  return run.events[#run.events], run
end

describe("a checked turn", function()
  it("sends a failure to the model, and ends once the check passes", function()
    local fixture <close> =
      create_fixture { create_shell_reply "echo 4 > value", "done", create_shell_reply "echo 5 > value", "fixed" }
    local event, run = run_turn(fixture)
    assert.same({ 0, "result", "fixed" }, { run.code, event.type, event.text })
    assert.same(
      { status = "passed", command = COMMAND, exit_code = 0, rounds = 1, stale = false, changed_tests = {} },
      event.check
    )
    assert_contains(fixture.server.requests[3].prompt, "got 4")
  end)

  it("fails after max_rounds", function()
    local fixture <close> =
      create_fixture({ create_shell_reply "echo 4 > value", otherwise = "done" }, "max_rounds = 2")
    local event, run = run_turn(fixture)
    assert.same({ 1, "error", "check_failed" }, { run.code, event.type, event.code })
    assert.same({ "failed", 2, 4 }, { event.check.status, event.check.rounds, #fixture.server.requests })
  end)

  it("is not checked if only ignored files changed", function()
    local command = "mkdir -p node_modules/a logs; touch node_modules/a/b logs/c debug.log"
    local fixture <close> = create_fixture { create_shell_reply(command), "done" }
    fixture.test_home:run_program { "git", "init", "-q" }
    fixture.test_home:write(".gitignore", "node_modules/\nlogs/\n*.log\n")
    local event = run_turn(fixture)
    assert.same({ "result" }, { event.type, event.check })
  end)

  it("includes the changes of a subagent, and is checked once", function()
    local fixture <close> = create_fixture {
      create_call_reply { "task", prompt = "fix it" },
      create_call_reply { "write", path = "other", content = "x" },
      "subagent done",
      "done",
    }
    local event = run_turn(fixture, { "go", "--check", "echo run >> runs" })
    assert.same({ "passed", "run\n" }, { event.check.status, fixture.test_home:read "runs" })
    assert.is_false(event.check.stale)
  end)

  it("runs the command in the sandbox", function()
    local fixture <close> = create_fixture({ create_shell_reply "echo 5 > value", "done" }, "max_rounds = 0")
    local event = run_turn(fixture, { "go", "--check", "touch ~/escaped" })
    assert.equal("failed", event.check.status)
    assert.is_nil(fixture.test_home:read(fixture.test_home.home .. "/escaped"))
  end)

  it("fails when the command times out", function()
    local fixture <close> =
      create_fixture({ create_shell_reply "echo 5 > value", "done" }, "max_rounds = 0\ntimeout = 1")
    assert_contains(run_turn(fixture, { "go", "--check", "sleep 600" }).message, "timed out after 1 s")
  end)

  it("is stale if a file changed during the check", function()
    local fixture <close> = create_fixture { create_shell_reply "echo 5 > value", "done" }
    assert.is_true(run_turn(fixture, { "go", "--check", "echo 6 > value" }).check.stale)
  end)

  it("rejects --check if the entry is denied", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure '[extensions]\ndeny = ["std.check"]'
    local run = fixture.test_home:run { "--check", "false", "-p", "go" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, "std.check")
  end)

  it("needs trust for a project's command", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write(".panto/config.toml", '[check]\ncommand = "true"')
    local run = fixture.test_home:run { "-p", "/check" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, "[check]")
  end)
end)

describe("a turn that changed tests", function()
  local CASES = {
    { "weakens a test", "echo true > tests/value.sh", "modified", "failed" },
    { "deletes the tests", "rm -r tests", "deleted", "failed" },
    { "fixes the code too", "echo 5 > value; echo true | tee tests/new.sh >> tests/value.sh", "modified", "passed" },
  }
  for _, case in ipairs(CASES) do
    local title, command, change, original_status = table.unpack(case)
    it("reports the status with the originals when it " .. title, function()
      local fixture <close> = create_fixture { create_shell_reply(command), "done" }
      local event, run = run_turn(fixture)
      assert.same({ 0, "passed", original_status }, { run.code, event.check.status, event.check.original_status })
      assert.same({ { path = "tests/value.sh", change = change } }, event.check.changed_tests)
      assert_contains(run.stderr, ("tests/value.sh (%s)"):format(change))
      assert.not_equal(TEST_SCRIPT, fixture.test_home:read "tests/value.sh")
    end)
  end

  it("restores the check's own script, and can use ignored dependencies", function()
    local fixture <close> = create_fixture { create_shell_reply "echo true >> verify.sh", "done" }
    fixture.test_home:run_program { "git", "init", "-q" }
    fixture.test_home:write(".gitignore", "node_modules/\ngenerated/\n*.env\n")
    for _, path in ipairs { "node_modules/a/b", "generated/c/d", "e.env" } do
      fixture.test_home:write(path, "x")
    end
    fixture.test_home:write("verify.sh", "cat node_modules/a/b generated/c/d e.env\n")
    local check = run_turn(fixture, { "go", "--check", "sh ./verify.sh" }).check
    assert.same({ "verify.sh", "passed" }, { check.changed_tests[1].path, check.original_status })
  end)

  it("does not blame the originals if the check cannot run in a copy", function()
    local fixture <close> = create_fixture { create_shell_reply "echo true > tests/value.sh", "done" }
    fixture.test_home:run_program { "git", "init", "-q" }
    assert.equal("unknown", run_turn(fixture, { "go", "--check", "test -d .git" }).check.original_status)
  end)
end)

describe("/check", function()
  it("exits with 1 and shows the output of a failure", function()
    local fixture <close> = create_fixture {}
    local run = fixture.test_home:run { "-p", "/check" }
    assert.equal(1, run.code)
    assert_contains(run.stderr, "got 1")
  end)

  it("names the detected command in a headless run", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("package.json", '{"scripts":{"test":"node --test"}}')
    assert_contains(fixture.test_home:run({ "-p", "/check" }).stderr, "--check 'npm test'")
  end)

  it("is replaced by a command file of the same name", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture.test_home:write(fixture.test_home.user .. "/commands/check.md", "My own prompt.")
    fixture.test_home:run { "-p", "/check" }
    assert.equal("My own prompt.", fixture:get_last_request().prompt)
  end)

  it("offers the detected command, whose status goes stale after an external edit", function()
    local term <close> = tui.start({}, { files = { Makefile = "test:\n\ttest -e value\n", value = "1" } })
    term:send_line "/check"
    term:wait_for "make test"
    term:press_keys "Enter"
    term:wait_for "check passed"
    term.test_home:write("value", "22")
    term:wait_for "check stale"
  end)
end)
