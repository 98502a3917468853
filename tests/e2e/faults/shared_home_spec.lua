local async = require "std.system.async"
local confinement = require "support.confinement"
local faults = require "support.fault_injection"
local json = require "std.json"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local assert_contains, assert_not_contains, run_quietly, run_shell =
  agent_fixture.assert_contains, agent_fixture.assert_not_contains, faults.run_quietly, faults.run_shell

local PROCESS_COUNT <const> = 32

local function run_concurrently(body)
  local bodies = {}
  for index = 1, PROCESS_COUNT do
    bodies[index] = function()
      body(index)
    end
  end
  async.all(bodies)
end

describe("32 processes in one new home", function()
  it("share one login refresh while each saves a turn that can be undone", function()
    local fixture <close> = agent_fixture.new {
      otherwise = function(request)
        return request.results[1] and "done " .. request.users[1]
          or agent_fixture.create_call_reply { "write", path = "file", content = request.prompt }
      end,
    }
    local login <close> = faults.configure_expired_login(fixture)
    local test_home = fixture.test_home
    run_concurrently(function(index)
      local cwd = test_home:get_path(tostring(index))
      test_home:write(cwd .. "/file", "old")
      assert.equal(("done %d\n"):format(index), run_quietly(test_home, { "-p", tostring(index), cwd = cwd }))
      assert.equal(tostring(index), test_home:read(cwd .. "/file"))
      run_quietly(test_home, { "-cp", "/undo yes", cwd = cwd })
      assert.equal("old", test_home:read(cwd .. "/file"))
    end)
    assert.equal(1, #login.server.requests)
    assert.equal(PROCESS_COUNT, #json.decode(run_quietly(test_home, { "sessions", "list", "--all", "--json" })))
  end)

  it("share the snapshot store of one project", function()
    local fixture <close> = agent_fixture.new {
      otherwise = function(request)
        return request.results[1] and "done"
          or agent_fixture.create_call_reply { "write", path = request.prompt, content = request.prompt }
      end,
    }
    run_concurrently(function(index)
      local run = fixture.test_home:run { "-p", "file" .. index }
      assert.same({ 0, "done\n" }, { run.code, run.stdout }, run.stderr)
      assert_not_contains(run.stderr, "no snapshot")
      assert.equal("file" .. index, fixture.test_home:read("file" .. index))
    end)
    assert.equal(PROCESS_COUNT, #fixture:list_session_files())
    run_shell(fixture.test_home, 'git --git-dir="$(echo "$HOME"/.local/share/panto/snapshots/????????????????/)" fsck')
  end)

  it("download a required rock only once", function()
    local site <close> = rocks.new()
    site:publish_rock("target", "1.0-1")
    site:configure 'rocks = ["target"]'
    run_concurrently(function()
      assert.same({}, site:ensure_rocks().problems)
    end)
    assert.equal("1.0-1", site:get_module_version "target")
    assert.equal(1, #tables.filter(site.server.requests, function(request)
      return request.path:find "%.src%.rock$"
    end))
  end)
end)

describe("a home that an ordinary user cannot write", function()
  local user = confinement.USERS[#confinement.USERS]
  local it = confinement.can_run_as(user) and it or pending

  -- Runs panto with everything in the home but the project read-only.
  local function run_read_only(test_home, command)
    test_home.ungranted_directory = test_home.root
    local wrap = confinement.create_user_wrapper(user, test_home) or tables.merge
    run_shell(test_home, 'chmod -R a-w "$HOME"; chmod -R u+w .')
    local result = test_home:run_program(wrap(tables.extend({ test_homes.binary }, command)))
    run_shell(test_home, 'chmod -R u+w "$HOME"')
    assert_not_contains(result.stderr, "traceback")
    return result
  end

  for _, age in ipairs { "new", "used" } do
    it("runs a turn with tools when it is " .. age .. ", and warns that the session was not saved", function()
      local fixture <close> = agent_fixture.new { otherwise = "done" }
      if age == "used" then
        run_quietly(fixture.test_home, { "-p", "earlier" })
      end
      fixture.server:add_replies(
        agent_fixture.create_call_reply({ "write", path = "a", content = "1" }, { "shell", command = "cp a b" })
      )
      local result = run_read_only(fixture.test_home, { "-p", "work" })
      assert.same({ 0, "done\n", "1" }, { result.code, result.stdout, fixture.test_home:read "b" }, result.stderr)
      assert_contains(result.stderr, "the session is not being saved")
      assert_contains(result.stderr, "permission denied")
      assert.equal(
        "2\n",
        run_read_only(fixture.test_home, { "lua", "-e", 'print(require("panto").json.encode(2))' }).stdout
      )
    end)
  end

  it("shows its sessions, and names the unwritable file for other commands", function()
    local fixture <close> = agent_fixture.new { "an answer" }
    run_quietly(fixture.test_home, { "-p", "earlier" })
    assert_contains(
      run_read_only(fixture.test_home, { "sessions", "show", fixture:read_session_lines()[1].id }).stdout,
      "an answer"
    )
    fixture.test_home:write(".panto/extensions/a.lua", "return {}")
    for _, command in ipairs { { "bootstrap" }, { "trust" }, { "-cp", "more", "--no-trust" } } do
      local result = run_read_only(fixture.test_home, command)
      assert.are_not.equal(0, result.code, command[1])
      assert_contains(result.stderr, "/.local/share/panto")
    end
  end)

  it("uses a token until it expires without using the refresh token", function()
    local fixture <close> = agent_fixture.new { otherwise = "hello" }
    local login <close> = faults.configure_expired_login(fixture)
    assert_contains(run_read_only(fixture.test_home, { "-p", "hi" }).stderr, "/auth/")
    login.expire_tokens(login.read_tokens(), 119)
    assert.equal("hello\n", run_read_only(fixture.test_home, { "-p", "hi" }).stdout)
    assert.equal(0, #login.server.requests)
  end)
end)
