local async = require "std.system.async"
local calls = require "support.tool_calls"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

describe("the shell tool", function()
  for name, command in pairs {
    ["has ended"] = "echo finished",
    ["is blocked on its output"] = "seq 100000; echo finished",
  } do
    it(("returns the result of a command that %s while panto is stopped past the timeout"):format(name), function()
      local script = "touch started; until [ -e stopped ]; do sleep 0.01; done; " .. command
      local fixture <close> =
        agent_fixture.new { agent_fixture.create_call_reply { "shell", command = script, timeout = 3 }, "done" }
      local process <close> = fixture.test_home:start { "-p", "go" }
      test_homes.wait_until(function()
        return fixture.test_home:read "started"
      end)
      uv.kill(process.pid, "sigstop")
      fixture.test_home:write("stopped", "")
      async.sleep(3500)
      uv.kill(process.pid, "sigcont")
      assert.equal(0, process:wait())
      assert.matches("finished\n$", fixture:get_last_request().results[1].text)
    end)
  end

  for name, toml in pairs { ["the default policy"] = "", allow_all = "[permissions]\nallow_all = true" } do
    it("runs commands after the working directory was removed, under " .. name, function()
      local test_home <close> = test_homes.new()
      test_home:run_program { "git", "init", "-q" }
      test_home:write("sub/f", "")
      local results = calls.run_steps(test_home, {
        calls.create_shell_call 'rm -r "$PWD"',
        calls.create_shell_call "cd / && echo alive",
        calls.create_shell_call "touch stray",
        calls.create_shell_call("mkdir " .. require("std.util.text").shell_quote(test_home:get_path "sub")),
        calls.create_shell_call "touch restored",
      }, { cwd = test_home:get_path "sub", toml = toml })
      assert.equal("alive\n", results[2].output)
      agent_fixture.assert_contains(results[3].output, "no longer exists")
      assert.is_nil(test_home:read "stray")
      assert.equal("", test_home:read "sub/restored")
    end)
  end

  it("runs commands after the project's root was removed", function()
    local test_home <close> = test_homes.new()
    local results = calls.run_steps(test_home, {
      calls.create_shell_call "true",
      function()
        assert(require("std.system.fs").remove(test_home.project))
        return calls.create_shell_call "cd / && echo alive"
      end,
    })
    assert.equal("alive\n", results[2].output)
  end)
end)
