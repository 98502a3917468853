local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local undo = require "support.undo"
local uv = require "luv"

local calls = agent_fixture.create_call_reply
local contains = agent_fixture.assert_contains

-- Returns a scripted reply that first writes `path` as the user, while the model is "generating".
local function reply_after_user_write(fixture, path, reply)
  return function()
    fixture.test_home:write(path, "user")
    return reply
  end
end

describe("/undo", function()
  for _, call in ipairs { { "write", path = "a", content = "agent" }, { "shell", command = "echo agent > a" } } do
    it(("reverts only `%s` while the user and a second panto change other files"):format(call[1]), function()
      local fixture <close> = undo.new()
      fixture.test_home:write("b", "original")
      fixture.server:add_replies(calls(call), function()
        fixture:build_command ""
        fixture.test_home:write("b", "user")
        assert.equal(0, fixture.test_home:run({ "-p", "second" }).code)
        return calls { "shell", command = "touch d" }
      end, calls { "shell", command = "echo second > c" }, "done", "done")
      fixture:expect_success "work"
      fixture:expect_success "/undo yes"
      assert.equal("b:user\nc:second\n", fixture:run_shell "grep '' *")
      assert.equal("b\nc\n", fixture:run_shell "ls")
    end)
  end

  for _, flag in ipairs { "--json", "--no-session" } do
    it(("keeps what `panto %s` changes during a command of the turn"):format(flag), function()
      local fixture <close> = undo.new()
      fixture:run_shell "seq 9 > shared"
      local process, unblock = fixture:start_blocked_turn "touch a; sed -i s/1/first/ shared"
      local _ <close> = process
      fixture.server:add_replies(
        calls({ "write", path = "new/c", content = "x" }, { "shell", command = "touch d; sed -i s/9/second/ shared" }),
        "done",
        "done"
      )
      assert.equal(0, fixture.test_home:run({ "-p", flag, "second" }).code)
      unblock()
      assert.equal(0, (process:wait()))
      contains(fixture:expect_success "/undo yes", "skipped  d (changed by another panto)")
      assert.equal("d new/c shared\n", fixture:run_shell "find * -type f | xargs")
      assert.equal("1 2 3 4 5 6 7 8 second\n", fixture:run_shell "xargs < shared")
    end)
  end

  it("keeps the user's edit between two of the turn's edits to one file", function()
    local fixture <close> = undo.new()
    fixture:run_shell "seq 9 > f"
    fixture.server:add_replies(calls { "edit", path = "f", old_text = "1", new_text = "one" }, function()
      fixture:run_shell "sed -i s/5/user/ f"
      return calls { "shell", command = "sed -i s/9/nine/ f" }
    end, "done")
    fixture:expect_success "work"
    fixture:expect_success "/undo yes"
    assert.equal("1 2 3 4 user 6 7 8 9\n", fixture:run_shell "xargs < f")
  end)

  it("keeps what the user changes while a permission dialog waits", function()
    local fixture <close> = agent_fixture.new {
      calls({ "shell", command = "touch a" }, { "shell", command = "touch b", unconfined = true }),
      "done",
    }
    local editor <close> = protocols.start_editor(fixture, {
      answer = function(params)
        test_homes.wait_until(function()
          return fixture.test_home:read "a"
        end)
        fixture.test_home:write("notes", "user")
        return { outcome = { outcome = "selected", optionId = params.options[1].optionId } }
      end,
    })
    local session_id = editor:open()
    editor:prompt(session_id, "work")
    assert.same({ "", "user" }, { fixture.test_home:read "b", fixture.test_home:read "notes" })
    assert.equal("end_turn", editor:prompt(session_id, "/undo yes"))
    assert.same({ "user" }, { fixture.test_home:read "notes", fixture.test_home:read "a", fixture.test_home:read "b" })
  end)

  it("reverts the finished calls of a killed turn, and keeps the user's later edit", function()
    local fixture <close> = undo.new { calls { "shell", command = "touch a" }, { text = "…", hang = true } }
    local process <close> = fixture.test_home:start { "-p", "work" }
    test_homes.wait_until(function()
      return fixture.server.requests[2]
    end)
    uv.kill(process.pid, "sigkill")
    process:wait()
    fixture.test_home:write("b", "user")
    fixture:expect_success "/undo yes"
    assert.equal("b\n", fixture:run_shell "ls")
  end)

  it("lists changes apart after a kill during a command, and reverts only those selected", function()
    local fixture <close> = undo.new()
    fixture:run_shell "echo original | tee a b"
    local process, unblock = fixture:start_blocked_turn "echo agent > a"
    local _ <close> = process
    uv.kill(process.pid, "sigkill")
    process:wait()
    unblock()
    fixture:run_shell "echo user > b"
    contains(fixture:expect_success "/diff turn", "changed b (unknown origin)")
    contains(fixture:expect_failure "/undo yes", "Kept unless selected:\n  1  revert      a  (unknown origin)\n  2  ")
    assert.equal("agent\nuser\n", fixture:run_shell "cat a b")
    fixture:expect_success "/redo yes"
    fixture:expect_success "/undo with 1 yes"
    assert.equal("original\nuser\n", fixture:run_shell "cat a b")
  end)

  for _, signal in ipairs { "sigint", "sigterm" } do
    it(("reverts a command that %s interrupted"):format(signal), function()
      local fixture <close> = undo.new()
      local process <close> = fixture:start_blocked_turn "touch a"
      uv.kill(process.pid, signal)
      process:wait()
      fixture.test_home:write("b", "user")
      fixture:expect_success "/undo yes"
      assert.equal("b\n", fixture:run_shell "ls")
    end)
  end

  it("reverts a subagent's calls, and keeps what the user changes while it generates", function()
    local fixture <close> = undo.new()
    fixture.fixture:write_extension(
      "child.lua",
      [[return { name = "child", handler = function()
          local panto = require "panto"
          panto.fs.write("by_tool", "")
          return panto.agent({}):run("go").text
        end }]]
    )
    for _, call in ipairs { { "task", prompt = "go" }, { "child" } } do
      fixture.server:add_replies(
        calls(call),
        reply_after_user_write(fixture, "first", calls { "write", path = "written", content = "x" }),
        calls { "shell", command = "touch touched" },
        reply_after_user_write(fixture, "second", "done"),
        "done"
      )
      fixture:expect_success "delegate"
      contains(fixture:run_shell "ls | xargs", "touched written")
      fixture:expect_success "/undo yes"
      assert.equal("first second\n", fixture:run_shell "ls | xargs; rm *")
    end
  end)

  it("reverts exactly the declared file of an extension's tool, with a result hook's change to it", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("declared", "original")
    fixture.fixture:write_activating_entry(
      "writer",
      [[panto.ext.register_tool { name = "writer", capabilities = { "fs:write:declared" }, handler = function()
          panto.fs.write("concurrent", "user")
          return panto.fs.write("declared", "agent") and "ok"
        end }
        on("tool_result", function() panto.fs.write("declared", "formatted") end)]]
    )
    fixture:run_turn { "writer" }
    assert.equal("formatted", fixture.test_home:read "declared")
    fixture:expect_success "/undo yes"
    assert.same({ "original", "user" }, { fixture.test_home:read "declared", fixture.test_home:read "concurrent" })
  end)
end)
