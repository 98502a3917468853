local faults = require "support.fault_injection"
local rocks = require "support.rocks"
local agent_fixture = require "support.agent_fixture"

local assert_contains, assert_not_contains, run_quietly, run_shell =
  agent_fixture.assert_contains, agent_fixture.assert_not_contains, faults.run_quietly, faults.run_shell
local it = faults.can_mount() and it or pending

local FULL_DISK_MESSAGE <const> = "no space left"
local LONG_TEXT <const> = ("more than a page of text "):rep(1000)

-- Asserts that the process exited normally with a message that names the cause.
local function assert_reports_full_disk(run)
  assert_contains(run.stderr:lower(), FULL_DISK_MESSAGE)
  assert_not_contains(run.stderr, "traceback")
  assert(run.code <= 2, run.stderr)
end

describe("on a full disk", function()
  it("a first start answers, and stages the home once there is space", function()
    local fixture <close> = agent_fixture.new { otherwise = "hello" }
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    for _, spare_kib in ipairs { 0, 40, 600 } do
      disk.fill_space(spare_kib)
      assert_reports_full_disk(fixture.test_home:run { "bootstrap" })
      local run = fixture.test_home:run { "-p", "hi" }
      assert.same({ 0, "hello\n" }, { run.code, run.stdout }, run.stderr)
      assert.truthy(#fixture:get_last_request().tools > 4)
      disk.free_space()
      assert.equal("hello\n", run_quietly(fixture.test_home, { "-p", "hi" }))
      run_quietly(fixture.test_home, { "bootstrap" })
      assert.equal(
        "",
        run_shell(
          fixture.test_home,
          'find "$HOME" -name "*.tmp" -o -name "*.edited*" -o -name "*.new"; rm -r "$HOME/.local"'
        )
      )
    end
  end)

  it("a turn warns that it was not saved and leaves the session resumable", function()
    local fixture <close> = agent_fixture.new { "first", LONG_TEXT, "third" }
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_quietly(fixture.test_home, { "-p", "one" })
    disk.fill_space()
    local run = fixture.test_home:run { "-cp", "two" }
    assert_reports_full_disk(run)
    assert_contains(run.stdout, "more than a page")
    disk.free_space()
    assert.equal("third\n", run_quietly(fixture.test_home, { "-cp", "three" }))
    assert.same({ "first" }, fixture:get_last_request().assistants)
  end)

  it("unsaved entries are written when space becomes available during the turn", function()
    local fixture <close> = agent_fixture.new { "first" }
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_quietly(fixture.test_home, { "-p", "one" })
    disk.fill_space()
    fixture.server:add_replies(function()
      disk.free_space()
      return "second"
    end, "third")
    assert.equal("second\n", fixture.test_home:run({ "-cp", LONG_TEXT }).stdout)
    run_quietly(fixture.test_home, { "-cp", "three" })
    assert.same({ "one", LONG_TEXT, "three" }, fixture:get_last_request().users)
  end)

  it("write and edit fail and leave the file unchanged", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("kept", "old\n")
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_quietly(fixture.test_home, { "bootstrap" })
    disk.fill_space()
    for _, result in ipairs {
      fixture:call_tools(
        { "write", path = "kept", content = LONG_TEXT },
        { "edit", path = "kept", old_text = "old", new_text = LONG_TEXT }
      ),
    } do
      assert.is_true(result.is_error)
      assert_contains(result.output:lower(), FULL_DISK_MESSAGE)
    end
    assert.equal("kept\nold\n", run_shell(fixture.test_home, "ls -A; cat kept"))
  end)

  it("a write leaves a hard-linked file unchanged", function()
    local fixture <close> = agent_fixture.new()
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_shell(fixture.test_home, "echo old > kept; ln kept other")
    disk.fill_space()
    assert.is_true(fixture:call_tools({ "write", path = "kept", content = LONG_TEXT }).is_error)
    assert.equal("old\n", run_shell(fixture.test_home, "cat other"))
  end)

  it("a refresh token is not used, because its successor could not be stored", function()
    local fixture <close> = agent_fixture.new { otherwise = "hello" }
    local login <close> = faults.configure_expired_login(fixture)
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    disk.fill_space()
    assert_reports_full_disk(fixture.test_home:run { "-p", "hi" })
    assert.equal(0, #login.server.requests)
    disk.free_space()
    assert.equal("hello\n", run_quietly(fixture.test_home, { "-p", "hi" }))
  end)

  it("an install fails and preserves the installed rock", function()
    local site <close> = rocks.new()
    site:publish_rock("target", "1.0-1")
    local disk <close> = faults.mount_small_disk(site.test_home)
    site:assert_success { "rocks", "install", "target" }
    site:publish_rock(
      "target",
      "2.0-1",
      { files = { ["main.lua"] = "return { version = 2 } -- " .. LONG_TEXT:rep(4) } }
    )
    for _, spare_kib in ipairs { 0, 12, 60 } do
      disk.fill_space(spare_kib)
      assert_reports_full_disk(site.test_home:run { "rocks", "install", "target" })
      assert.equal("1.0-1", site:get_module_version "target")
      disk.free_space()
    end
    site:assert_success { "rocks", "install", "target" }
    assert.equal("2", site:get_module_version "target")
  end)

  it("a failed snapshot frees the space that it used", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "touch made" }, "done" }
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_quietly(fixture.test_home, { "bootstrap" })
    run_shell(fixture.test_home, "head -c 2400000 /dev/urandom | split -b 4000")
    disk.fill_space(100)
    assert_contains(fixture.test_home:run({ "-p", "work" }).stderr:lower(), FULL_DISK_MESSAGE)
    assert.equal("", run_shell(fixture.test_home, 'find "$HOME" -path "*/snapshots/*" -size +20k'))
  end)

  it("an undo changes nothing until there is space", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "echo new > file" }, "done" }
    fixture.test_home:write("file", "old\n")
    local disk <close> = faults.mount_small_disk(fixture.test_home)
    run_quietly(fixture.test_home, { "-p", "work" })
    run_shell(fixture.test_home, "echo mine >> file")
    disk.fill_space()
    assert_reports_full_disk(fixture.test_home:run { "-cp", "/undo all yes" })
    assert.equal("new\nmine\n", run_shell(fixture.test_home, "cat file"))
    disk.free_space()
    assert.equal(0, fixture.test_home:run({ "-cp", "/undo all yes" }).code)
    assert.equal("old\n", run_shell(fixture.test_home, "cat file"))
  end)
end)
