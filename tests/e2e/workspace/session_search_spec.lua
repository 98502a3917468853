local agent_fixture = require "support.agent_fixture"
local json = require "std.json"
local tables = require "std.util.tables"

local assert_contains = agent_fixture.assert_contains

local function run_panto(fixture, ...)
  local run = fixture.test_home:run { ... }
  assert(run.code == 0, run.stderr)
  return run.stdout
end

local function list_titles(fixture, ...)
  return tables.map(json.decode(run_panto(fixture, "sessions", "list", "--json", ...)), function(info)
    return info.title
  end)
end

describe("/rename", function()
  it("replaces the title in lists, searches and exports, also after more turns", function()
    local fixture <close> = agent_fixture.new { otherwise = "reply" }
    run_panto(fixture, "-p", "first prompt")
    assert_contains(run_panto(fixture, "-cp", "/rename Parser\nwork"), "Renamed the session to Parser")
    run_panto(fixture, "-cp", "second prompt")
    local titles = list_titles(fixture)
    assert.matches("^Parser[^\n]*$", titles[1])
    assert.same(titles, list_titles(fixture, "parser"))
    assert_contains(run_panto(fixture, "sessions", "export"), "Parser")
  end)

  it("names a session that has no message yet", function()
    local fixture <close> = agent_fixture.new { "reply" }
    run_panto(fixture, "-p", "/rename Planned")
    run_panto(fixture, "-cp", "first prompt")
    assert.same({ "Planned" }, list_titles(fixture))
  end)

  it("rejects an empty title", function()
    local fixture <close> = agent_fixture.new()
    local run = fixture.test_home:run { "-p", "/rename" }
    assert.equal(1, run.code)
    assert_contains(run.stderr, "/rename TITLE")
  end)
end)

describe("searching sessions", function()
  local fixture

  setup(function()
    fixture = agent_fixture.new { 'Call f("a\\b") in the CAFÉ.', "line\nebula" }
    run_panto(fixture, "-p", "one")
    run_panto(fixture, "-p", "two")
  end)

  teardown(function()
    fixture:__close()
  end)

  it("matches plain text in any letter case", function()
    assert.same({ "one" }, list_titles(fixture, "the", "café"))
    assert.same({ "one" }, list_titles(fixture, "--all", 'f("a\\b")'))
  end)

  it("matches neither JSON syntax nor the system prompt", function()
    for _, query in ipairs { "assistant", "nebula", "working directory", ".*" } do
      assert.same({}, list_titles(fixture, query))
    end
  end)

  it("lists the matches of /resume TEXT", function()
    local output = run_panto(fixture, "-p", "/resume ebula")
    assert.matches("  two\n", output)
    assert.not_matches("  one\n", output)
  end)

  it("fails /resume if nothing matches", function()
    local run = fixture.test_home:run { "-p", "/resume absent" }
    assert.equal(1, run.code)
    assert_contains(run.stderr, 'no session with the id or the text "absent"')
  end)
end)

describe("/init", function()
  it("asks the model to create AGENTS.md, and to improve one that exists", function()
    local write_reply = agent_fixture.create_call_reply { "write", path = "AGENTS.md", content = "Run make.\n" }
    local fixture <close> = agent_fixture.new { write_reply, otherwise = "done" }
    run_panto(fixture, "-p", "/init mention the linter")
    assert.matches("^Create AGENTS%.md.*mention the linter$", fixture.server.requests[1].prompt)
    run_panto(fixture, "-p", "/init")
    assert.matches("^Improve AGENTS%.md", fixture:get_last_request().prompt)
  end)

  it("is replaced by a command file of the same name", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture.test_home:write(fixture.test_home.user .. "/commands/init.md", "My own prompt.")
    run_panto(fixture, "-p", "/init")
    assert.equal("My own prompt.", fixture:get_last_request().prompt)
  end)
end)
