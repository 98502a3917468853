local agent_fixture = require "support.agent_fixture"
local confinement = require "support.confinement"
local tool_calls = require "support.tool_calls"

local contains = agent_fixture.assert_contains

describe("std.after_edit", function()
  for path, content in pairs {
    ["a.json"] = '{\n"a": [1]}',
    ["a.toml"] = "\na = [1]",
    ["a.yml"] = "x: &x 1\na: [1]\nb: *x",
    ["a.lua"] = "#!/usr/bin/lua\nreturn a[1]",
    ["a.py"] = "import os\nopen('ran', 'w').x[1]\n",
    ["a.js"] = "import a from 'a'\na[1];",
    ["a.cjs"] = "with (a) {}\na[1];",
    ["script"] = "#!/bin/sh\ntouch ran; echo $((a[1]))\n",
  } do
    it("reports only the edit that introduces a syntax error in " .. path, function()
      local fixture <close> = agent_fixture.new()
      local created, broken, still_broken = fixture:call_tools(
        { "write", path = path, content = content },
        { "edit", path = path, old_text = "[1]", new_text = '["1' },
        { "edit", path = path, old_text = '["1', new_text = '["2' }
      )
      assert.matches("^Created[^\n]*$", created.output)
      assert.matches("was saved, but now has a syntax error: .*line %d", broken.output)
      assert.is_false(broken.is_error)
      assert.matches("^Edited[^\n]*$", still_broken.output)
      assert.is_nil(fixture.test_home:read "ran")
    end)
  end

  it("accepts comments in a file whose reader allows them", function()
    local fixture <close> = agent_fixture.new()
    local result = fixture:call_tools { "write", path = "tsconfig.json", content = "// comment\n{}" }
    assert.matches("^Created[^\n]*$", result.output)
  end)

  it("runs the matching formatter and linter, and reports their results", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure [[
      [after_edit.format]
      glob = "*.{txt,md}"
      command = "sed -i s/a/A/"
      [after_edit.lint]
      glob = "src/**"
      command = '! grep -n TODO "$1"'
    ]]
    local path = "src/$(touch x) y.txt"
    local first, other, rewritten = fixture:call_tools(
      { "write", path = path, content = "a\nTODO\n" },
      { "write", path = "b.c", content = "a\nTODO\n" },
      { "write", path = path, content = "b\n" }
    )
    contains(first.output, "[format changed " .. path .. ". From line 1 it now reads:\nA\nTODO")
    contains(first.output, "[lint failed on " .. path .. ": exit code 1\n2:TODO]")
    assert.matches("^Created[^\n]*$", other.output)
    assert.matches("^Replaced[^\n]*$", rewritten.output)
    assert.is_nil(fixture.test_home:read "x")
  end)

  it("confines a command to the sandbox", function()
    local test_home <close> = confinement.create_test_home()
    local target = test_home.ungranted_directory .. "/x"
    local toml = ('[after_edit.copy]\ncommand = "touch %s"'):format(target)
    local results = tool_calls.run_steps(test_home, { tool_calls.create_write_call "a" }, { toml = toml })
    contains(results[1].output, "copy failed on a")
    assert.is_nil(test_home:read(target))
  end)

  it("does not run the command of an untrusted project", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply { "write", path = "a", content = "x" },
      "done",
    }
    fixture.test_home:write(".panto/config.toml", '[after_edit.touch]\ncommand = "touch ran"')
    fixture:run_json { "go", "--no-trust" }
    assert.equal("x", fixture.test_home:read "a")
    assert.is_nil(fixture.test_home:read "ran")
  end)
end)
