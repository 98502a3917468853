local agent_fixture = require "support.agent_fixture"
local tmux = require "support.tmux"

local function build_replies(content, final_text)
  return agent_fixture.create_call_reply { "shell", command = ("echo %s > story"):format(content) }, final_text
end

describe("undo in the terminal", function()
  it("lists the files, restores on Enter, and returns the prompt to the editor", function()
    local fixture <close> = agent_fixture.new { build_replies("changed", "all done") }
    fixture.test_home:write("story", "original\n")
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "first prompt"
    term:wait_for "all done"
    term:send_line "/diff"
    term:wait_for "changed story"
    term:wait_for "original"
    term:press_keys "q"
    term:wait_until_gone "changed story"

    term:send_line "/undo"
    term:wait_for "revert      story"
    assert.equal("changed\n", fixture.test_home:read "story")
    term:press_keys "Enter"
    term:wait_for "Restored 1 path."
    assert.equal("original\n", fixture.test_home:read "story")

    fixture.server:add_replies "second answer"
    term:send_line " again"
    term:wait_for "second answer"
    assert.same({ "first prompt again" }, fixture:get_last_request().users)
  end)

  it("returns only the typed text, and lets a command replace it", function()
    local fixture <close> = agent_fixture.new { build_replies("changed", "all done") }
    fixture.test_home:write("story", "original\n")
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "fix @story please"
    term:wait_for "all done"
    term:send_line "!echo mine"
    term:wait_for "│ mine"
    for _, prompt in ipairs { "!echo mine", "fix @story please" } do
      term:send_line "/undo yes"
      term:wait_for(('Undid "%s"; '):format(prompt))
      term:wait_until(function()
        return term:capture_screen():match ".*› ([^\n]*)\n\n" == prompt
      end, "the prompt")
    end
    term:send_line "/redo yes"
    term:wait_for "Redone."
    assert.equal("changed\n", fixture.test_home:read "story")
    assert.equal(2, #fixture.server.requests)
  end)

  it("keeps a file that is edited while the question is open", function()
    local fixture <close> = agent_fixture.new { build_replies("changed", "all done") }
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "go"
    term:wait_for "all done"
    term:send_line "/undo"
    term:wait_for "delete      story"
    fixture.test_home:write("story", "typed just now")
    term:press_keys "Enter"
    term:wait_for "story: it changed in the meantime"
    assert.equal("typed just now", fixture.test_home:read "story")
  end)

  it("keeps a conflicting edit until the user selects it", function()
    local fixture <close> = agent_fixture.new { build_replies("changed", "all done") }
    fixture.test_home:write("story", "original\n")
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "go"
    term:wait_for "all done"
    fixture.test_home:write("story", "user\n")
    term:send_line "/undo"
    term:wait_for "also changed outside the turn"
    term:press_keys("Down", "Down", "Down", "Enter")
    term:wait_for "Deselect story"
    term:press_keys "Enter"
    term:wait_for "Restored 1 path."
    assert.equal("original\n", fixture.test_home:read "story")
  end)

  it("keeps the user's edit after Ctrl+D directly follows a large turn", function()
    local command = "head -c 8000000 /dev/urandom | split -b 20000"
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = command }, "all done" }
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "go"
    term:wait_for "all done"
    term:wait_until_idle()
    term:press_keys "C-d"
    assert.equal(0, term:wait_for_exit())
    fixture.test_home:write("b", "user")
    assert.equal(0, fixture.test_home:run({ "-cp", "/undo yes" }).code)
    assert.equal("b\n", fixture.test_home:run_program({ "ls" }).stdout)
  end)

  it("restores only the agent's changes after a move in /tree", function()
    local fixture <close> = agent_fixture.new()
    fixture.server:add_replies(build_replies("one", "first answer"))
    fixture.server:add_replies(build_replies("two", "second answer"))
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "alpha"
    term:wait_for "first answer"
    term:send_line "beta"
    term:wait_for "second answer"
    fixture.test_home:write("notes", "user")

    for move_count, target in ipairs { { "first answer", "one\n" }, { "second answer", "two\n" } } do
      term:send_line "/tree"
      term:wait_for "← here"
      term:send_line(target[1])
      term:wait_for "revert      story"
      term:press_keys "Enter"
      term:wait_until(function()
        return fixture.test_home:read "story" == target[2]
      end, "restore " .. move_count)
      term:wait_until_idle()
      assert.equal("user", fixture.test_home:read "notes")
    end

    term:send_line "/redo"
    term:wait_for "Redo?"
    term:press_keys "Enter"
    term:wait_for "Redone."
    assert.same({ "one\n", "user" }, { fixture.test_home:read "story", fixture.test_home:read "notes" })
  end)
end)
