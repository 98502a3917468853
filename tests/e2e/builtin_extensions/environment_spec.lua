local agent_fixture = require "support.agent_fixture"

local contains = agent_fixture.assert_contains

local function create_repository(script)
  local fixture = agent_fixture.new { otherwise = "done" }
  local setup = "git init -qb topic; echo a >a; git add a; git -c user.name=t -c user.email=t@t commit -qm a; "
  assert.equal(0, fixture.test_home:run_program({ "sh", "-ec", setup .. script }).code)
  return fixture
end

local function get_system_prompt(fixture, command)
  assert.equal(0, fixture.test_home:run(command).code)
  return fixture:get_last_request().system
end

describe("std.environment", function()
  it("gives the branch, which stays the same for the session", function()
    local fixture <close> = create_repository "true"
    local system = get_system_prompt(fixture, { "-p", "hi" })
    contains(system, "Git branch at session start: topic")
    fixture.test_home:run_program { "git", "checkout", "-qb", "other" }
    assert.equal(system, get_system_prompt(fixture, { "-cp", "again" }))
  end)

  it("names a detached HEAD by its commit", function()
    local fixture <close> = create_repository "git checkout -q --detach"
    local commit = fixture.test_home:read(".git/HEAD"):sub(1, 7)
    contains(get_system_prompt(fixture, { "-p", "hi" }), "detached at " .. commit)
  end)

  it("gives the branch of a linked work tree", function()
    local fixture <close> = create_repository "git worktree add -q -b linked ../linked"
    local command = { "-p", "hi", cwd = fixture.test_home.home .. "/linked" }
    contains(get_system_prompt(fixture, command), "Git branch at session start: linked")
  end)
end)
