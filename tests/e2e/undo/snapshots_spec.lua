local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local undo = require "support.undo"
local uv = require "luv"

local calls = agent_fixture.create_call_reply
local contains = agent_fixture.assert_contains

local function count_snapshots(fixture)
  return #fs.list(fixture:get_store_path() .. "/refs/snapshots")
end

describe("undo's snapshots", function()
  it("are not taken for calls that only read, or for an unsaved headless run", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("f", "1")
    fixture.fixture:call_tools({ "read", path = "f" }, { "grep", pattern = "1" }, { "shell", command = "ls | wc -l" })
    fixture.server:add_replies(calls { "shell", command = "touch g" }, "done")
    assert.equal(0, fixture.test_home:run({ "-p", "--no-session", "go" }).code)
    assert.is_nil(fs.kind(fixture.test_home.data .. "/snapshots"))
  end)

  it("contain only the declared file when a turn uses only file tools", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("other", "unrelated text")
    fixture:run_turn { "write", path = "f", content = "written text" }
    contains(fixture:dump_store(), "written text")
    agent_fixture.assert_not_contains(fixture:dump_store(), "unrelated text")
  end)

  it("do not stop the turn when the store cannot be written", function()
    local fixture <close> = undo.new()
    fixture.test_home:write(fixture.test_home.data .. "/snapshots", "not a directory")
    contains(fixture:run_turn "touch made", "/undo will not restore this turn's files")
    assert.equal("", fixture.test_home:read "made")
    contains(fixture:expect_failure "/undo yes", "Some files cannot be restored")
  end)

  it("of a stopped process do not block another", function()
    local fixture <close> = undo.new { calls { "shell", command = "touch first" } }
    fixture:run_shell "mkdir data; head -c 16000000 /dev/urandom | split -b 8000 - data/"
    local process <close> = fixture.test_home:start { "-p", "work" }
    test_homes.wait_until(function()
      return #(fs.list(fixture.test_home.data .. "/snapshots") or {}) > 1
    end, "the first snapshot to start")
    uv.kill(process.pid, "sigstop")
    fixture.server:add_replies(calls { "shell", command = "touch second" }, "done", "done")
    local result = fixture.test_home:run { "-p", "second" }
    uv.kill(process.pid, "sigcont")
    assert.same({ 0, "", "" }, { result.code, result.stderr, fixture.test_home:read "second" })
    assert.equal(0, (process:wait()))
  end)

  it("are pruned by size, oldest turn first", function()
    local fixture <close> = undo.new()
    fixture.fixture:configure "[undo]\nmax_store_mib = 2"
    for _ = 1, 5 do
      fixture:run_turn "head -c 700000 /dev/urandom > noise"
    end
    assert.is_true(tonumber(fixture:run_shell("cat objects/*/* | wc -c", fixture:get_store_path())) <= 2 << 20)
    contains(fixture:expect_success "/undo yes", "Restored 1 path.")
    for _ = 1, 3 do
      fixture:send_prompt "/undo yes"
    end
    contains(fixture:expect_failure "/undo yes", "has been pruned")
  end)

  it("of one turn are pruned together, however many it took", function()
    local fixture <close> = undo.new()
    fixture.fixture:configure "[undo]\nkeep_snapshots = 2"
    fixture:run_turn "touch old"
    fixture:run_shell("touch -d '2 days ago' snapshots/pruned", fixture.test_home.data)
    fixture.server:add_replies(calls({ "shell", command = "touch a" }, { "write", path = "b", content = "" }), "done")
    fixture:expect_success "work"
    assert.equal(4, count_snapshots(fixture))
    fixture:expect_success "/undo yes"
    assert.equal("old\n", fixture:run_shell "ls")
  end)

  it("are pruned by age, in every project", function()
    local fixture <close> = undo.new()
    fixture:run_turn "echo 1 > f"
    local expired_store = fixture:get_store_path()
    fixture:run_shell('for name in *; do mv "$name" "00000000001-${name#*-}"; done', expired_store .. "/refs/snapshots")
    fixture:run_shell("touch -d '2 days ago' snapshots/pruned", fixture.test_home.data)
    assert(fs.mkdir(fixture.test_home.home .. "/other"))
    fixture.server:add_replies(calls { "shell", command = "touch f" }, "done")
    assert.equal(0, fixture.test_home:run({ "-p", "go", cwd = fixture.test_home.home .. "/other" }).code)
    assert.is_nil(fs.kind(expired_store))
    assert.equal(2, count_snapshots(fixture))
  end)
end)
