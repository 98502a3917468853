local agent_fixture = require "support.agent_fixture"

local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains
local create_call_reply = agent_fixture.create_call_reply

describe("-C", function()
  it("runs tools and reads the project's files in that directory", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "echo made > made" }, "done" }
    fixture.test_home:write("AGENTS.md", "A rule of the project.")
    local run = fixture.test_home:run { "-C", "project", "-p", "go", cwd = fixture.test_home.home }
    assert.equal(0, run.code, run.stderr)
    assert.equal("made\n", fixture.test_home:read "made")
    assert_contains(fixture:get_last_request().system, "A rule of the project.")
  end)

  it("rejects a directory that does not exist", function()
    local fixture <close> = agent_fixture.new()
    local run = fixture.test_home:run { "-C", "absent", "-p", "go" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, "directory absent")
  end)
end)

describe("--tools", function()
  it("neither offers nor runs any other tool", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "shell", command = "touch made" }, "done" }
    fixture.test_home:run { "--tools", "std.read, std.grep", "-p", "go" }
    local tool_names = fixture:get_last_request().tools
    table.sort(tool_names)
    assert.same({ "grep", "read" }, tool_names)
    assert.is_nil(fixture.test_home:read "made")
  end)

  it("also limits a subagent", function()
    local fixture <close> = agent_fixture.new { create_call_reply { "task", prompt = "look" }, otherwise = "done" }
    fixture.test_home:run { "--tools", "std.read,std.task", "-p", "go" }
    assert.same({ "read" }, fixture.server.requests[2].tools)
  end)

  it("offers no tool for an empty list", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture.test_home:run { "--tools=", "-p", "go" }
    assert.same({}, fixture:get_last_request().tools)
  end)

  it("rejects an unknown name with a suggestion", function()
    local fixture <close> = agent_fixture.new()
    local run = fixture.test_home:run { "--tools", "read", "-p", "go" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, "std.read")
  end)
end)

describe("--append-system-prompt", function()
  it("adds each text after the prompt files", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture.test_home:write(".panto/SYSTEM.md", "Base.")
    local flag = "--append-system-prompt"
    fixture.test_home:run { flag, "First.", flag, "", flag, "Second.", "-p", "go" }
    assert.matches("^Base%.%s*First%.%s*Second%.", fixture:get_last_request().system)
  end)
end)

describe("a mention under -p", function()
  it("attaches a file from an argument, and none from piped input", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    fixture.test_home:write("a.txt", "content of a")
    fixture.test_home:write("b.txt", "content of b")
    fixture.test_home:run { "-p", "explain @a.txt", input = "and @b.txt" }
    assert_contains(fixture:get_last_request().raw, "content of a")
    assert_not_contains(fixture:get_last_request().raw, "content of b")
    fixture.test_home:run { "-p", input = "only @b.txt" }
    assert.equal("only @b.txt", fixture:get_last_request().prompt)
  end)

  it("does not attach a denied file, even through a symlink", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture:configure '[permissions]\ndeny = ["fs:read:private.txt"]'
    fixture.test_home:write("private.txt", "private content")
    fixture.test_home:run_program { "ln", "-s", "private.txt", "alias.txt" }
    local run = fixture.test_home:run { "-p", "explain @private.txt @alias.txt" }
    assert_contains(run.stderr, "not attached")
    assert_not_contains(fixture:get_last_request().raw, "private content")
  end)
end)

describe("--output-schema", function()
  local SCHEMA = '{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}'

  local function run_with_schema(script, prompt, schema)
    local fixture <close> = agent_fixture.new(script)
    fixture.test_home:write("schema.json", schema or SCHEMA)
    return fixture.test_home:run { "--output-schema", "schema.json", "-p", prompt }
  end

  it("prints only the JSON of a corrected answer", function()
    local run = run_with_schema({ '{"total":3}', '{ "count": 3 }' }, "go")
    assert.same({ 0, '{"count":3}\n' }, { run.code, run.stdout })
  end)

  it("prints nothing and exits with 1 if no answer satisfies the schema", function()
    local run = run_with_schema({ otherwise = '{"count":"many"}' }, "go")
    assert.same({ 1, "" }, { run.code, run.stdout })
  end)

  it("prints nothing and exits with 1 for a command that asks no model", function()
    local run = run_with_schema({}, "/status")
    assert.same({ 1, "" }, { run.code, run.stdout })
  end)

  it("names a file that is not a schema", function()
    for _, content in ipairs { "{", "[]", '{"$ref":"other.json"}' } do
      local run = run_with_schema({}, "go", content)
      assert.equal(2, run.code)
      assert_contains(run.stderr, "schema.json: ")
    end
  end)
end)
