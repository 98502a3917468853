local async = require "std.system.async"
local calls = require "support.tool_calls"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tui = require "support.tui"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains
local read, write, shell = calls.create_read_call, calls.create_write_call, calls.create_shell_call

local function build_edit_call(path, old_text, new_text, replace_all)
  return { name = "edit", input = { path = path, old_text = old_text, new_text = new_text, replace_all = replace_all } }
end

-- Returns a step in which the user saves `content` as `path` while the model generates `call`.
local function build_save_during_call(test_home, path, content, call)
  return function()
    -- File timestamps advance once in a scheduler tick.
    async.sleep(30)
    test_home:write(path, content)
    async.sleep(30)
    return call
  end
end

local function create_project(content)
  local test_home = test_homes.new()
  test_home:write("f", content)
  return test_home
end

describe("a write", function()
  it("is rejected with the diff of the user's change, and succeeds when retried", function()
    local test_home <close> = create_project "one\ntwo\nthree\n"
    local results = calls.run_steps(test_home, {
      read "f",
      build_save_during_call(test_home, "f", "one\nthree\nmine\n", write("f", "new\n")),
      function()
        assert.equal("one\nthree\nmine\n", test_home:read "f")
        return write("f", "new\nmine\n")
      end,
    })
    assert.is_true(results[2].is_error)
    contains(results[2].output, "@@ -2,1 +2,0 @@\n-two\n@@ -4,0 +3,1 @@\n+mine")
    assert.equal("new\nmine\n", test_home:read "f")
  end)

  for name, step in pairs {
    ["its own write"] = write("f", "b\n"),
    ["its own edit"] = build_edit_call("f", "a", "b"),
  } do
    it("keeps a change made after " .. name, function()
      local test_home <close> = create_project "a\n"
      local results =
        calls.run_steps(test_home, { step, build_save_during_call(test_home, "f", "b\nmine\n", write "f") })
      contains(results[2].output, "+mine")
      assert.equal("b\nmine\n", test_home:read "f")
    end)
  end

  it("keeps a change made before a resume", function()
    local test_home <close> = create_project "a\nb\n"
    calls.run_steps(test_home, { read "f" })
    test_home:write("f", "a\nmine\n")
    contains(calls.run_steps(test_home, { write "f" }, { "--continue" })[1].output, "-b\n+mine")
    assert.equal("a\nmine\n", test_home:read "f")
  end)

  it("keeps an unread file that appeared or changed during the conversation", function()
    local test_home <close> = create_project "a\n"
    local results = calls.run_steps(test_home, {
      build_save_during_call(test_home, "new", "mine\n", shell "true"),
      write "new",
      build_save_during_call(test_home, "f", "mine\n", write "f"),
    })
    contains(results[2].output, "+mine")
    assert.same({ "mine\n", "mine\n" }, { test_home:read "new", test_home:read "f" })
  end)

  it("keeps an unread file that appeared before a resume", function()
    local test_home <close> = test_homes.new()
    calls.run_steps(test_home, {})
    test_home:write("f", "mine\n")
    assert.is_true(calls.run_steps(test_home, { write "f" }, { "--continue" })[1].is_error)
  end)

  it("does not recreate a file that the user deleted, until it is retried", function()
    local test_home <close> = create_project "a\n"
    local results = calls.run_steps(test_home, {
      read "f",
      function()
        os.remove(test_home:get_path "f")
        return write "f"
      end,
      write "f",
    })
    contains(results[2].output, "deleted")
    assert.equal("new", test_home:read "f")
  end)

  it("keeps a change made before or after a command, even one that rewrites the file", function()
    local test_home <close> = create_project "a\n"
    local results = calls.run_steps(test_home, {
      read "f",
      build_save_during_call(test_home, "f", "a\nbefore\n", shell "sed -i s/^a/A/ f"),
      write "f",
      shell "true",
      build_save_during_call(test_home, "f", "after\n", write "f"),
    })
    contains(results[3].output, "+before")
    contains(results[5].output, "+after")
    assert.equal("after\n", test_home:read "f")
  end)

  it("keeps a change that only an earlier call of the same reply revealed", function()
    for _, first_call in ipairs { read "f", write "f", build_edit_call("f", "a", "b") } do
      local test_home <close> = create_project "a\n"
      local results = calls.run_steps(
        test_home,
        { read "f", build_save_during_call(test_home, "f", "a\nmine\n", { first_call, write "f" }) }
      )
      assert.is_true(results[3].is_error)
      contains(test_home:read "f", "mine")
    end
  end)

  it("keeps a change outside the lines that were read again", function()
    local test_home <close> = create_project "a\nb\n"
    local read_first_line = { name = "read", input = { path = "f", limit = 1 } }
    local results = calls.run_steps(
      test_home,
      { read "f", build_save_during_call(test_home, "f", "a\nmine\n", read_first_line), write "f" }
    )
    contains(results[3].output, "+mine")
  end)

  it("keeps a change to a file that is too large to compare", function()
    local content = ("line\n"):rep(1000000)
    local test_home <close> = create_project(content)
    local results =
      calls.run_steps(test_home, { read "f", build_save_during_call(test_home, "f", content .. "mine\n", write "f") })
    contains(results[2].output, "too large to compare")
  end)

  it("succeeds after the agent's own changes, an unchanged save or a new read", function()
    local test_home <close> = create_project "a\n"
    local results = calls.run_steps(test_home, {
      read "f",
      shell "sed -i s/a/b/ f; echo generated > g",
      { write("f", "c\n"), write "g", build_edit_call("f", "c", "d"), write("f", "e\n") },
      build_save_during_call(test_home, "f", "e\n", write("f", "f\n")),
      build_save_during_call(test_home, "f", "mine\n", read "f"),
      write("f", "mine\nlast\n"),
    })
    for _, result in ipairs(results) do
      assert.is_false(result.is_error, result.output)
    end
  end)

  it("keeps a change made during a command that only reads", function()
    local test_home <close> = create_project "a\n"
    test_home:run_program { "mkfifo", "pipe" }
    local editor <close> = assert(
      require("std.system.process").spawn(test_home:build_spawn_options { "sh", "-c", "exec 3>pipe; echo mine > f" })
    )
    local results = calls.run_steps(test_home, { read "f", shell "cat pipe", write "f" })
    assert.equal(0, editor:wait())
    contains(results[3].output, "+mine")
  end)

  it("keeps a change made during a test run", function()
    local test_home <close> = create_project "a\n"
    test_home:write("test.sh", "cat pipe")
    test_home:run_program { "mkfifo", "pipe" }
    local editor <close> = assert(
      require("std.system.process").spawn(test_home:build_spawn_options { "sh", "-c", "exec 3>pipe; echo mine > f" })
    )
    local results = calls.run_steps(test_home, { read "f", shell "sh test.sh f", write "f" })
    assert.equal(0, editor:wait())
    contains(results[3].output, "+mine")
    assert.equal("mine\n", test_home:read "f")
  end)

  it("succeeds after an unknown script has reformatted the file", function()
    local test_home <close> = create_project "print('a')\n"
    test_home:write("check.sh", [[echo 'print( "a" );' > f]])
    calls.run_steps(test_home, { read "f", shell "sh check.sh", write "f" })
    assert.equal("new", test_home:read "f")
  end)

  it("succeeds after a hook has formatted the previous write", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_activating_entry(
      "format",
      'on("tool_result", function() panto.fs.write("f", panto.fs.read("f"):upper()) end)'
    )
    calls.run_steps(fixture.test_home, { write("f", "one"), write("f", "two") })
    assert.equal("TWO", fixture.test_home:read "f")
  end)
end)

describe("an edit", function()
  it("keeps and reports a change to other lines", function()
    local test_home <close> = create_project "a\nb\n"
    local results = calls.run_steps(
      test_home,
      { read "f", build_save_during_call(test_home, "f", "a\nb\nmine\n", build_edit_call("f", "a", "x")) }
    )
    contains(results[2].output, "+mine")
    assert.equal("x\nb\nmine\n", test_home:read "f")
  end)

  for name, call in pairs {
    ["no longer matches"] = build_edit_call("f", "x = 1\n", "x = 2\n"),
    ["matches in a changed line"] = build_edit_call("f", "x = 1", "x = 2"),
    ["replaces all matches, also in a changed line"] = build_edit_call("f", "x", "y", true),
  } do
    it("is rejected with the diff when it " .. name, function()
      local test_home <close> = create_project "x = 1\n"
      local results = calls.run_steps(test_home, { read "f", build_save_during_call(test_home, "f", "x = 10\n", call) })
      contains(results[2].output, "-x = 1\n+x = 10")
      assert.equal("x = 10\n", test_home:read "f")
    end)
  end
end)

describe("in the terminal", function()
  local it = require("std.system.process").which "tmux" and it or pending

  it("an attached file counts as seen", function()
    local term <close> = tui.start { "first", { calls = { write("f", "new\n") } }, "second" }
    term:send_line "hello"
    term:wait_for "first"
    term.test_home:write("f", "mine\n")
    term:send_line "rewrite @f "
    term:wait_for "second"
    assert.equal("new\n", term.test_home:read "f")
  end)

  for name, call in pairs {
    edit = build_edit_call("f", "line 819\n", "changed\n"),
    write = write("f", (table.concat(tui.generate_lines(900, "line %d\n")):gsub("line 819", "changed"))),
  } do
    it(("the dialog of %s shows the changed line with its number and context"):format(name), function()
      local content = table.concat(tui.generate_lines(900, "line %d\n"))
      local script = { { calls = { call } }, "finished" }
      local term <close> = tui.start(script, { files = { f = content }, width = 100, height = 50 })
      term:send_line "/permissions read-only on"
      term:wait_for "Read-only is on"
      term:send_line "go"
      for _, row in ipairs { "816   line 816", "819 - line 819", "819 + changed", "822   line 822", "to choose" } do
        term:wait_for(row)
      end
      term.test_home:write("f", content .. "mine\n")
      term:press_keys "Enter"
      term:wait_for "finished"
      contains(term.test_home:read "f", "mine\n")
      lacks(term.server.requests[2].raw, "refused")
    end)
  end
end)
