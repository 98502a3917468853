local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local WARNING = "You are repeating tool calls"

local function create_shell_reply(command)
  return agent_fixture.create_call_reply { "shell", command = command }
end

-- Returns a script that answers request N with `create_reply(N)`.
local function create_script(create_reply)
  local request_count = 0
  return {
    otherwise = function()
      request_count = request_count + 1
      return create_reply(request_count)
    end,
  }
end

local function assert_stopped(fixture, expected_request_count)
  local run = fixture:run_json { "go", "--max-requests", "200" }
  assert.same({ 1, "repetition" }, { run.code, run.of("error")[1].code })
  assert.equal(expected_request_count, #fixture.server.requests)
  agent_fixture.assert_contains(fixture:get_last_request().raw, WARNING)
  assert.same({}, fixture.server.rejected)
end

local function assert_finished(fixture)
  local run = fixture:run_json()
  assert.equal(0, run.code, run.stderr)
  agent_fixture.assert_not_contains(fixture:get_last_request().raw, WARNING)
end

describe("a model that makes no progress is warned and then stopped", function()
  it("when it repeats one call", function()
    local fixture <close> = agent_fixture.new { otherwise = agent_fixture.create_call_reply { "read", path = "file" } }
    fixture.test_home:write("file", "text")
    assert_stopped(fixture, 5)
    agent_fixture.assert_not_contains(fixture.server.requests[3].raw, WARNING)
    agent_fixture.assert_contains(fixture.server.requests[4].results[3].text, WARNING)
  end)

  it("when it repeats several calls in each reply", function()
    local fixture <close> = agent_fixture.new {
      otherwise = agent_fixture.create_call_reply({ "shell", command = "ls" }, { "read", path = "missing" }),
    }
    assert_stopped(fixture, 5)
  end)

  it("when it repeats a cycle of calls", function()
    local fixture <close> = agent_fixture.new(create_script(function(index)
      return create_shell_reply("echo " .. index % 3)
    end))
    assert_stopped(fixture, 11)
  end)

  it("when it keeps reverting its own change", function()
    local fixture <close> = agent_fixture.new(create_script(function(index)
      return create_shell_reply(("echo %d > file"):format(index % 2))
    end))
    assert_stopped(fixture, 8)
  end)

  it("when a failing command differs only in its duration", function()
    local fixture <close> = agent_fixture.new { otherwise = create_shell_reply 'echo "1 failed in 0.$RANDOM"s; exit 1' }
    assert_stopped(fixture, 5)
  end)

  it("when a long output differs only in the name of its log file", function()
    local fixture <close> = agent_fixture.new { otherwise = create_shell_reply "seq 20000" }
    assert_stopped(fixture, 5)
  end)

  it("when its calls differ but are all invalid", function()
    local fixture <close> = agent_fixture.new(create_script(function(index)
      return agent_fixture.create_call_reply { "missing" .. index }
    end))
    assert_stopped(fixture, 12)
  end)

  it("when it repeats a failing edit while a background command runs", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply { "shell", command = "while [ -e lock ]; do sleep 0.1; done", background = true },
      otherwise = agent_fixture.create_call_reply { "edit", path = "missing", old_text = "a", new_text = "b" },
    }
    fixture.test_home:write("lock", "running")
    assert_stopped(fixture, 6)
  end)

  it("when it polls without end", function()
    local fixture <close> = agent_fixture.new { otherwise = agent_fixture.create_call_reply { "job_status" } }
    fixture:write_extension("job.lua", 'return { name = "job_status", handler = function() return "running" end }')
    assert_stopped(fixture, 102)
  end)

  it("when it is a subagent, whose parent then continues", function()
    local repeated = create_shell_reply "true"
    local fixture <close> = agent_fixture.new()
    fixture.server:add_replies(
      agent_fixture.create_call_reply { "task", prompt = "loop" },
      repeated,
      repeated,
      repeated,
      repeated,
      repeated,
      "done"
    )
    local run = fixture:run_json()
    assert.equal(0, run.code)
    agent_fixture.assert_contains(run.of("tool_result")[1].output, "kept repeating")
  end)
end)

describe("a model that makes progress is not warned", function()
  local function create_fixture(setup, cycle)
    local script = tables.extend({}, setup)
    for index = 1, 12 do
      tables.extend(script, cycle(index))
    end
    return agent_fixture.new(tables.extend(script, { "done" }))
  end

  it("when it reruns a failing test after each edit", function()
    local fixture <close> = create_fixture({}, function(index)
      return {
        agent_fixture.create_call_reply { "write", path = "file", content = tostring(index) },
        create_shell_reply "exit 1",
      }
    end)
    assert_finished(fixture)
  end)

  it("when it sleeps between checks", function()
    local fixture <close> = create_fixture({}, function()
      return { create_shell_reply "sleep 0.01", create_shell_reply "test -e finished" }
    end)
    assert_finished(fixture)
  end)

  it("when it checks on a background command", function()
    local job =
      agent_fixture.create_call_reply { "shell", command = "while [ -e lock ]; do sleep 0.1; done", background = true }
    local fixture <close> = create_fixture({ job }, function()
      return { agent_fixture.create_call_reply { "read", path = "lock" } }
    end)
    fixture.test_home:write("lock", "running")
    assert_finished(fixture)
  end)

  it("when the result of one call keeps changing", function()
    local fixture <close> = create_fixture({}, function()
      return { create_shell_reply "echo >> file; wc -l file" }
    end)
    assert_finished(fixture)
  end)
end)
