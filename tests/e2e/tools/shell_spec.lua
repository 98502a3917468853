local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

local contains = agent_fixture.assert_contains

local function wait_for_exit(pid)
  return test_homes.wait_until(function()
    return agent_fixture.has_ended(tonumber(pid))
  end, "process " .. pid .. " to end")
end

describe("the shell tool", function()
  it("returns when the shell exits although a child process keeps the pipe open", function()
    local fixture <close> = agent_fixture.new()
    local pid = fixture:call_tools({ "shell", command = "sleep 600 & echo $!" }).output:match "^(%d+)\n$"
    assert.is_false(agent_fixture.has_ended(tonumber(pid)))
    uv.kill(tonumber(pid), "sigkill")
  end)

  it("runs a command without stdin, a terminal or an editor", function()
    local fixture <close> = agent_fixture.new()
    local input, terminal, editor = fixture:call_tools(
      { "shell", command = "cat; echo end" },
      { "shell", command = "cat </dev/tty" },
      { "shell", command = "$EDITOR file" }
    )
    assert.equal("end\n", input.output)
    assert.is_true(terminal.is_error and editor.is_error)
  end)

  it("passes a command of any length unchanged", function()
    local fixture <close> = agent_fixture.new()
    local body = "${i + 1}\na != b\n`x` \\n 'é'\n"
    local short, long = fixture:call_tools(
      { "shell", command = "cat <<'E'\n" .. body .. "E" },
      { "shell", command = "wc -c <<'E'\n" .. ("x"):rep(999999) .. "\nE" }
    )
    assert.same({ body, "1000000\n" }, { short.output, long.output })
  end)

  it("merges stderr in order and reports the exit code", function()
    local fixture <close> = agent_fixture.new()
    local result = fixture:call_tools { "shell", command = "echo a; echo b >&2; echo c; exit 3" }
    assert.same({ "a\nb\nc\n[Exit code 3.]", true }, { result.output, result.is_error })
  end)

  it("never splits a UTF-8 character between chunks or at the output limit", function()
    local fixture <close> = agent_fixture.new()
    for padding = 0, 3 do
      fixture.test_home:write("f", ("x"):rep(padding) .. ("😀"):rep(100000) .. ("x"):rep(padding))
      local complete, slow = fixture:call_tools(
        { "shell", command = "cat f" },
        { "shell", command = [[printf '\xf0\x9f'; sleep 0.1; printf '\x98\x80']] }
      )
      agent_fixture.assert_not_contains(complete.output, "\u{FFFD}")
      assert.equal("😀", slow.output)
    end
    for _, file in ipairs(fixture:list_session_files()) do
      assert.truthy(utf8.len(fixture.test_home:read(file)))
    end
  end)

  it("truncates large output in the middle and saves all of it in a log", function()
    local fixture <close> = agent_fixture.new()
    local output = fixture:call_tools({ "shell", command = "seq 1 5000000" }).output
    assert.is_true(#output < 32000)
    assert.matches("^1\n2\n.*omitted here.*\n5000000\n$", output)
    assert.equal(38888896, uv.fs_stat(output:match "The full output is in (.-)%]").size)
  end)

  it("terminates the process group on a timeout and returns the partial output", function()
    local fixture <close> = agent_fixture.new()
    local command = "trap '' TERM; echo a; sh -c 'echo $$ >pid; exec sleep 99' | cat"
    local result = fixture:call_tools { "shell", command = command, timeout = 1.5 }
    assert.matches("^a\n%[Timed out after 1.5 s", result.output)
    wait_for_exit(fixture.test_home:read "pid")
  end)

  it("starts a background command, which outlives the run", function()
    local fixture <close> = agent_fixture.new()
    local output = fixture:call_tools({ "shell", command = "echo started; sleep 600", background = true }).output
    local pid, log = output:match "process (%d+)%. Its output goes to ([^\n]+)"
    test_homes.wait_until(function()
      return fixture.test_home:read(log) == "started\n"
    end)
    assert.is_false(agent_fixture.has_ended(tonumber(pid)))
    uv.kill(-tonumber(pid), "sigkill")
  end)

  it("streams progress while a command runs", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "echo early; sleep 1" }, "done" }
    assert.equal("early\n", fixture:run_json().of("tool_progress")[1].text)
  end)

  it("gives child processes a grace period after a timeout", function()
    local fixture <close> = agent_fixture.new()
    -- The outer shell exits immediately, as it does around a git that holds a lock.
    local inner = [[trap "while kill -0 $PPID; do :; done; sleep 0.02; echo >cleaned; exit" TERM; sleep 99 & wait]]
    for _ = 1, 10 do -- a busy machine may not run the trap within the grace
      if not fixture.test_home:read "cleaned" then
        fixture:call_tools { "shell", command = ("bash -c '%s' 2>/dev/null; true"):format(inner), timeout = 1 }
      end
    end
    assert.equal("\n", fixture.test_home:read "cleaned")
  end)

  it("cleans up after two simultaneous signals, as timeout(1) sends", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply { "shell", command = "echo a; sleep 99 & echo $! >pid; wait" },
    }
    local panto <close> = fixture.test_home:start { "-p", "go" }
    local pid = test_homes.wait_until(function()
      return (fixture.test_home:read "pid" or ""):match "%d+\n"
    end)
    for _, signal in ipairs { "sigstop", "sigint", "sigterm", "sigcont" } do
      uv.kill(panto.pid, signal)
    end
    assert.is_true(panto:wait() > 128)
    wait_for_exit(pid)
    contains(fixture.test_home:read(fixture:list_session_files()[1]), '"a\\n[Interrupted')
  end)

  it("continues after SIGHUP under nohup", function()
    local command = "echo >started; until [ -e signalled ]; do sleep 0.01; done"
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "shell", command = command }, "done" }
    local panto <close> = assert(
      require("std.system.process").spawn(
        fixture.test_home:build_spawn_options { "nohup", test_homes.binary, "-p", "go" }
      )
    )
    test_homes.wait_until(function()
      return fixture.test_home:read "started"
    end)
    uv.kill(panto.pid, "sighup")
    fixture.test_home:write("signalled", "")
    assert.equal(0, panto:wait())
  end)

  it("waits for earlier read calls", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension(
      "slow.lua",
      [[local panto = require "panto"
      return { name = "slow", capabilities = { "fs:read:/" }, handler = function()
        panto.async.sleep(300)
        return panto.fs.read "f"
      end }]]
    )
    fixture.test_home:write("f", "before")
    assert.equal("before", fixture:call_tools({ "slow" }, { "shell", command = "echo after >f" }).output)
  end)

  for signal, status in pairs { sigterm = 143, sigint = 130 } do
    it(("on %s ends the children, saves the session and exits %d"):format(signal, status), function()
      local fixture <close> = agent_fixture.new {
        agent_fixture.create_call_reply { "shell", command = "echo a; sleep 99 & echo $! >pid; wait" },
      }
      local panto <close> = fixture.test_home:start { "-p", "go" }
      local pid = test_homes.wait_until(function()
        return (fixture.test_home:read "pid" or ""):match "%d+\n"
      end)
      uv.kill(panto.pid, signal)
      assert.equal(status, panto:wait())
      wait_for_exit(pid)
      contains(fixture.test_home:read(fixture:list_session_files()[1]), '"a\\n[Interrupted')
    end)
  end
end)
