local fixtures = require "support.agent_fixture"
local uv = require "luv"

describe("extensions on the command line", function()
  local FLAGS_ENTRY <const> = [[
    panto.ext.register_flag { name = "dry-run" }
    panto.ext.register_flag { name = "ticket", type = "integer", description = "The ticket's number" }
    panto.ext.ui.notify(("flags: %s %s"):format(panto.ext.get_flag "dry-run", panto.ext.get_flag "ticket"))
  ]]

  it("separates the values of registered flags from the prompt", function()
    local fixture <close> = fixtures.new { "ok", "ok" }
    fixture:write_activating_entry("flags", FLAGS_ENTRY)
    local run = fixture:run_json { "fix", "--dry-run", "the", "--ticket", "12", "bug" }
    fixtures.assert_contains(run.stderr, "flags: true 12")
    assert.equal("fix the bug", fixture:get_last_request().prompt)
    fixtures.assert_contains(fixture:run_json().stderr, "flags: false nil")
  end)

  it("rejects an invalid value and an unknown option before any request", function()
    local fixture <close> = fixtures.new()
    fixture:write_activating_entry("flags", FLAGS_ENTRY)
    for option, expected in pairs { ["--ticket=x"] = "must be of type integer", ["--tiket"] = "did you mean --ticket" } do
      local run = fixture.test_home:run { "-p", "go", option }
      assert.equal(2, run.code)
      fixtures.assert_contains(run.stderr, expected)
    end
    assert.same({}, fixture.server.requests)
  end)

  it("runs a registered subcommand with its arguments and exit status", function()
    local fixture <close> = fixtures.new { "answer" }
    fixture:write_activating_entry(
      "triage",
      [[panto.ext.register_subcommand { name = "triage", handler = function(argv)
        print(table.concat(argv, " "), panto.agent():run("go").text)
        return 3
      end }]]
    )
    local run = fixture.test_home:run { "triage", "-x", "a" }
    assert.same({ 3, "-x a\tanswer\n" }, { run.code, run.stdout })
    fixtures.assert_contains(fixture.test_home:run({ "other" }).stderr, "needs a terminal")
  end)

  it("runs an executable script whose interpreter is panto", function()
    local fixture <close> = fixtures.new()
    fixture.test_home:write("hello", '#!/usr/bin/env panto\nprint("hello", ...)')
    assert(uv.fs_chmod(fixture.test_home:get_path "hello", tonumber("755", 8)))
    assert.equal("hello\t--loud\n", fixture.test_home:run({ "./hello", "--loud" }).stdout)
  end)

  it("loads a forwarding tool and its modules from a repository that is listed in paths", function()
    local fixture <close> = fixtures.new()
    fixture.test_home:write("notes.txt", "first note")
    fixture.test_home:write("panto-greeter/util.lua", 'return function() return "std.read", { path = "notes.txt" } end')
    fixture.test_home:write("panto-greeter/init.lua", 'return { name = "greet", forward = require "greeter.util" }')
    fixture:configure(("[extensions]\npaths = [%q]"):format(fixture.test_home:get_path "panto-greeter"))
    fixtures.assert_contains(fixture:call_tools({ "greet" }).output, "first note")
  end)
end)
