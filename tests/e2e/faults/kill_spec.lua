local faults = require "support.fault_injection"
local fs = require "std.system.fs"
local json = require "std.json"
local rocks = require "support.rocks"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local uv = require "luv"

local run_quietly, run_shell = faults.run_quietly, faults.run_shell

describe("after kill -9 at a random moment", function()
  it("of a turn, the session resumes with all that the model had seen and repeats no call", function()
    local content = ("a line of the file\n"):rep(5000)
    local fixture <close> = agent_fixture.new {
      otherwise = function(request)
        local step = #request.results // 2 + 1
        return (request.prompt ~= "work" or step > 3) and "done"
          or agent_fixture.create_call_reply(
            { "write", path = "file" .. step, content = content },
            { "shell", command = ("echo %d | tee -a ran"):format(step) }
          )
      end,
    }
    faults.kill_at_random(14, function(run)
      local test_home = fixture.test_home
      test_home.project = assert(uv.fs_mkdtemp(test_home.home .. "/project-XXXXXX"))
      local before = #fixture.server.requests
      run(test_home, { "-p", "work" })
      local last_request = #fixture.server.requests > before and fixture:get_last_request()
      local saved = json.decode(run_quietly(test_home, { "sessions", "list", "--json" }))[1]
      assert(saved or not last_request, "the model was asked before the prompt was saved")

      local next_run = test_home:run { "-p", "next", saved and "-c" or nil }
      assert.same({ 0, "done\n", {} }, { next_run.code, next_run.stdout, fixture.server.rejected }, next_run.stderr)
      local resumed = fixture:get_last_request()
      for index, result in ipairs(last_request and last_request.results or {}) do
        assert.same(result, resumed.results[index])
      end
      assert.equal(#resumed.calls, #resumed.results)
      assert.matches("^1?\n?2?\n?3?\n?$", test_home:read "ran" or "")
      for step = 1, 3 do
        assert((test_home:read("file" .. step) or content) == content, "a file was left half written")
      end
    end)
  end)

  for _, start in ipairs { { "bootstrap" }, { "-p", "hi" } } do
    it(("of a first `panto %s`, the next start works and the home is complete"):format(start[1]), function()
      local fixture <close> = agent_fixture.new { otherwise = "hello" }
      local test_home, expected_files = fixture.test_home, nil
      test_home.env.PANTO_DEV = false
      faults.kill_at_random(6, function(run)
        assert(fs.remove(test_home.data))
        run(test_home, start)
        assert.equal("hello\n", run_quietly(test_home, { "-p", "hi", "--no-session" }))
        run_quietly(test_home, { "bootstrap" })
        assert(fs.remove(test_home.data .. "/sessions"))
        local actual_files = rocks.snapshot_directory(test_home.data)
        expected_files = expected_files or actual_files
        assert.same(expected_files, actual_files)
      end)
    end)
  end

  it("of staging, before any of its renames, the next start leaves no temporary file", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    local script = [[
      local uv, tree, left = require "luv", require "std.services.staging", %d
      assert(require("std.system.fs").remove(tree.get_paths().data))
      local rename = uv.fs_rename
      function uv.fs_rename(...)
        left = left - 1
        return left == 0 and uv.kill(uv.os_getpid(), "sigkill") or rename(...)
      end
      assert(tree.ensure_home() and tree.ensure_rocks())]]
    run_quietly(test_home, { "bootstrap" })
    local expected_files, kill_count = rocks.snapshot_directory(test_home.data), 0
    while test_home:run({ "lua", "-e", script:format(kill_count + 1) }).signal == 9 do
      kill_count = kill_count + 1
      run_quietly(test_home, { "bootstrap" })
      assert.same(expected_files, rocks.snapshot_directory(test_home.data))
    end
    assert.is_true(kill_count >= 3)
  end)

  it("of an install, the old or the new rock is intact and the install can be repeated", function()
    local site <close> = rocks.new()
    site:publish_rock("unrelated", "1.0-1")
    site:publish_rock("helper", "1.0-1")
    site:publish_rock("target", "1.0-1")
    site:assert_success { "rocks", "install", "unrelated" }
    site:assert_success { "rocks", "install", "target" }
    local serial = 1
    faults.kill_at_random(6, function(run)
      local old, new = serial .. ".0-1", serial + 1 .. ".0-1"
      serial = serial + 1
      site:publish_rock("target", new, { dependencies = { "helper" } })
      run(site.test_home, { "rocks", "install", "target" })

      site:configure 'rocks = ["unrelated"]'
      assert.same({}, site:ensure_rocks().problems)
      assert(tables.find_index({ old, new }, site:get_module_version "target"), "the rock was lost")
      site:configure(('rocks = ["target %s"]'):format(new))
      assert.same({}, site:ensure_rocks().problems)
      assert.equal(
        new .. "1.0-11.0-1",
        site:evaluate_lua 'require("target").version .. require("helper").version .. require("unrelated").version'
      )
    end)
  end)

  it("of a token refresh, the login still works with the stored token", function()
    local fixture <close> = agent_fixture.new { otherwise = "hello" }
    local login <close> = faults.configure_expired_login(fixture)
    run_quietly(fixture.test_home, { "bootstrap" })
    faults.kill_at_random(14, function(run)
      login.expire_tokens(login.read_tokens())
      local before = #fixture.server.requests
      run(fixture.test_home, { "-p", "hi", "--no-session" })
      if #fixture.server.requests > before then
        assert.equal("Bearer " .. login.read_tokens().access_token, fixture:get_last_request().headers.authorization)
      end
      assert.equal("hello\n", run_quietly(fixture.test_home, { "-p", "hi", "--no-session" }))
      assert.equal("600\n", fixture.test_home:run_program({ "stat", "-c", "%a", login.file }).stdout)
    end)
  end)

  it("of an undo, no file is partly written and the previous files can be restored", function()
    local fixture <close> = agent_fixture.new {
      otherwise = function(request)
        local command = "for n in $(seq 150); do echo new $n > f$n; done; rm gone; mkdir made; echo new > made/f"
        return request.prompt == "work"
            and not request.results[1]
            and agent_fixture.create_call_reply { "shell", command = command }
          or "done"
      end,
    }
    local test_home = fixture.test_home
    local function describe_files()
      return run_shell(test_home, "find . | sort; grep -r . . | sort")
    end
    faults.kill_at_random(8, function(run)
      test_home.project = assert(uv.fs_mkdtemp(test_home.home .. "/project-XXXXXX"))
      run_shell(test_home, "for n in $(seq 150); do echo old $n > f$n; done; echo old > gone")
      run_quietly(test_home, { "-p", "work" })
      test_home:write("f1", "mine 1\n")
      local before = describe_files()
      run(test_home, { "-cp", "/undo all yes" })

      for number = 2, 150 do
        assert.matches("^%a%a%a " .. number .. "\n$", test_home:read("f" .. number))
      end
      local has_changed, next_run = describe_files() ~= before, test_home:run { "-cp", "next" }
      assert.same({ 0, "done\n" }, { next_run.code, next_run.stdout }, next_run.stderr)
      if has_changed then
        assert(test_home:read "gone" or next_run.stderr:find "/undo saved", "an interrupted restore was not reported")
        assert.equal(0, test_home:run({ "-cp", "/undo saved 1 yes" }).code)
      end
      assert.equal(before, describe_files())
    end)
  end)
end)
