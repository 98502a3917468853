local agent_fixture = require "support.agent_fixture"
local json = require "std.json"
local test_homes = require "support.test_home"
local text = require "std.util.text"
local tmux = require "support.tmux"
local tui = require "support.tui"

local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local GIT_COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit -q"

describe("--worktree", function()
  local fixture, test_home

  local function run_shell(script)
    local result = test_home:run_program { "sh", "-ec", script }
    assert(result.code == 0, result.stderr)
    return result.stdout
  end

  -- Runs a turn whose only call is the shell command, and returns its output and the run.
  local function run_turn(command, ...)
    fixture.server:add_replies(agent_fixture.create_call_reply { "shell", command = command }, "done")
    local run = fixture:run_json { "go", ... }
    assert(run.code == 0, run.stderr)
    return run.of("tool_result")[1].output, run
  end

  local function count_worktrees()
    return select(2, run_shell("git worktree list"):gsub("\n", "")) - 1
  end

  before_each(function()
    fixture = agent_fixture.new()
    test_home = fixture.test_home
    run_shell("git init -q; echo original > story; echo '*.log' > .gitignore; git add .; " .. GIT_COMMIT .. " -m first")
  end)

  after_each(function()
    fixture:__close()
  end)

  it("removes an unchanged worktree and its branch", function()
    assert.equal("panto/fix\n", (run_turn("git branch --show-current", "--worktree", "fix")))
    assert.same({ 0, "" }, { count_worktrees(), run_shell "git branch --list 'panto/*'" })
  end)

  local CHANGES = {
    ["a changed file"] = "echo changed > story",
    ["an ignored file"] = "touch debug.log",
    ["a commit"] = "echo changed > story && " .. GIT_COMMIT .. " -am second",
  }
  for description, command in pairs(CHANGES) do
    it("keeps a worktree with " .. description, function()
      local output, run = run_turn(command .. " && echo ok", "--worktree", "fix")
      assert.same({ "ok\n", 1, "original\n" }, { output, count_worktrees(), test_home:read "story" })
      assert_contains(run.stderr, "panto --worktree fix -c")
    end)
  end

  it("resumes a session in its worktree", function()
    local _, run = run_turn("echo changed > story", "--worktree", "fix")
    assert.equal("changed\n", (run_turn("cat story", "--worktree", "fix", "-c")))
    assert.equal("changed\n", (run_turn("cat story", "--resume", run.of("result")[1].session)))
    assert.equal(3, #fixture:get_last_request().users)
  end)

  it("recreates a worktree that was deleted by hand", function()
    run_turn("echo changed > story && " .. GIT_COMMIT .. " -am second", "--worktree", "fix")
    run_shell "rm -r ~/.local/share/panto-worktrees/*/fix"
    assert.equal("changed\n", (run_turn("cat story", "--worktree", "fix")))
    assert_contains(run_shell "git log panto/fix", "second")
  end)

  it("cannot write to the original checkout", function()
    run_turn("echo changed > ~/project/story", "--worktree", "fix")
    assert.equal("original\n", test_home:read "story")
  end)

  it("uses the trusted settings of the original checkout, and denies its files too", function()
    test_home:write("private.txt", "private content")
    test_home:write(".panto/local/config.toml", '[permissions]\ndeny = ["fs:read:private.txt"]')
    test_home:write(".panto/APPEND_SYSTEM.md", "An uncommitted rule.")
    test_home:write(".panto/commands/greet.md", "Say hello.")
    assert.equal(2, test_home:run({ "--worktree", "fix", "-p", "go" }).code)
    test_home:run { "trust" }
    assert_not_contains(run_turn("cat ~/project/private.txt", "--worktree", "fix"), "private content")
    assert_contains(fixture:get_last_request().system, "An uncommitted rule.")
    assert_contains(test_home:run({ "--worktree", "fix", "-p", "/help" }).stdout, "/greet")
  end)

  it("uses the stored approvals of the original checkout", function()
    local path = ("%s/trust/approvals/%s.json"):format(test_home.data, text.sha256(test_home.project))
    test_home:write(path, json.encode { version = 1, approved = { "fs:write:" .. test_home.home .. "/notes/**" } })
    run_shell "mkdir ~/notes"
    assert.equal("ok\n", (run_turn("touch ~/notes/a && echo ok", "--worktree", "fix")))
  end)

  it("rejects a worktree that another process is using", function()
    local gate, open_gate = tui.create_gate()
    fixture.server:add_replies { text = "done", gate = gate }
    local process = test_home:start { "--worktree", "fix", "-p", "go" }
    test_homes.wait_until(function()
      return fixture.server.requests[1]
    end)
    local run = test_home:run { "--worktree", "fix", "-p", "go" }
    open_gate()
    process:wait()
    assert.equal(2, run.code)
    assert_contains(run.stderr, "another panto")
  end)

  it("removes an unchanged worktree when the terminal interface exits", function()
    local term <close> = tmux.start(test_home, { "--worktree", "fix" })
    term:send_line "!git branch --show-current | tr a-z A-Z"
    term:wait_for "PANTO/FIX"
    term:send_line "/quit"
    test_homes.wait_until(function()
      return run_shell "git branch --list 'panto/*'" == ""
    end)
    assert.equal(0, count_worktrees())
  end)

  it("rejects an invalid name, and a directory without a repository", function()
    assert_contains(test_home:run({ "--worktree", "../x", "-p", "go" }).stderr, "--worktree must be")
    assert_contains(
      test_home:run({ "--worktree", "x", "-p", "go", cwd = test_home.home }).stderr,
      "needs a git repository"
    )
  end)
end)
