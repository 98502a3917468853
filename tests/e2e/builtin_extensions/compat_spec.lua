local agent_fixture = require "support.agent_fixture"
local json = require "std.json"
local tui = require "support.tui"
local uv = require "luv"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains
local create_call_reply = agent_fixture.create_call_reply

-- Returns a fixture with `files`. A path that starts with `~/` is in the home directory, and a table is written as JSON.
local function create_fixture(files, script)
  local fixture = agent_fixture.new(script)
  for path, content in pairs(files) do
    local data = type(content) == "table" and json.encode(content) or content
    fixture.test_home:write(path:gsub("^~", fixture.test_home.home), data)
  end
  return fixture
end

local function create_symlink(fixture, target, path)
  assert(uv.fs_symlink(target, fixture.test_home:get_path(path)))
end

local function count_occurrences(haystack, needle)
  return select(2, haystack:gsub(needle, ""))
end

describe("other agents' rule files", function()
  local FILES = {
    ["~/.codex/AGENTS.md"] = "CODEX_USER",
    ["~/.claude/CLAUDE.md"] = "CLAUDE_USER",
    ["~/.config/panto/AGENTS.md"] = "PANTO_USER",
    [".claude/CLAUDE.md"] = "\xEF\xBB\xBFCLAUDE_PROJECT\r\n",
    [".claude/rules/a/style.md"] = "STYLE",
    [".claude/rules/api.md"] = "---\npaths: src/**/*.{ts,tsx}, lib/*\n---\nSCOPED",
    ["AGENTS.md"] = "REPLACED",
    ["AGENTS.override.md"] = "OVERRIDE",
    ["CLAUDE.local.md"] = "LOCAL",
    ["src/a.test.ts"] = "code",
  }

  it("are added in the order of their precedence", function()
    local fixture <close> = create_fixture(FILES, { "ok" })
    assert.equal("", fixture:run_json().stderr)
    local system = fixture:get_last_request().system
    assert.matches("CODEX_USER.*CLAUDE_USER.*PANTO_USER.*\nCLAUDE_PROJECT\n.*STYLE.*OVERRIDE.*LOCAL", system)
    lacks(system, "SCOPED")
    lacks(system, "REPLACED")
  end)

  it("apply to the paths in their front matter", function()
    local fixture <close> = create_fixture(FILES)
    local other, matching = fixture:call_tools({ "read", path = "AGENTS.md" }, { "read", path = "src/a.test.ts" })
    lacks(other.output, "SCOPED")
    contains(matching.output, "SCOPED")
  end)

  it("are not read if std.compat is denied", function()
    local fixture <close> = create_fixture(FILES, { "ok" })
    fixture:configure '[extensions]\ndeny = ["std.compat"]'
    fixture:run_json()
    local system = fixture:get_last_request().system
    contains(system, "REPLACED")
    for _, word in ipairs { "CODEX_USER", "CLAUDE_USER", "CLAUDE_PROJECT", "STYLE", "OVERRIDE", "LOCAL" } do
      lacks(system, word)
    end
  end)
end)

describe("an import", function()
  it("is expanded once, except in code, and a cycle is reported", function()
    local fixture <close> = create_fixture({
      ["CLAUDE.md"] = "See @docs/a.md, @docs/b.md and `@docs/c.md`. Ask @someone.\n```\n@docs/c.md\n```",
      ["docs/a.md"] = "FIRST @b.md",
      ["docs/b.md"] = "SECOND @a.md",
      ["docs/c.md"] = "THIRD",
    }, { "ok" })
    assert.matches("^panto: [^\n]*b.md: @a.md is not included: the import is cyclic\n$", fixture:run_json().stderr)
    local system = fixture:get_last_request().system
    assert.same({ 1, 1 }, { count_occurrences(system, "FIRST"), count_occurrences(system, "SECOND") })
    lacks(system, "THIRD")
  end)

  it("needs trust to leave the project, and never reads a denied file", function()
    local fixture <close> = create_fixture({
      ["CLAUDE.md"] = "@~/notes.md @link.md @~/.ssh/id @denied.md",
      ["~/notes.md"] = "OUTSIDE",
      ["~/.ssh/id"] = "PRIVATE",
      ["denied.md"] = "PRIVATE",
      [".claude/settings.json"] = { permissions = { deny = { "Read(denied.md)" } } },
    }, { otherwise = "ok" })
    create_symlink(fixture, "../notes.md", "link.md")
    contains(fixture:run_json().stderr, "@link.md is not included: it is outside the project")
    lacks(fixture:get_last_request().raw, "OUTSIDE")
    contains(fixture.test_home:run({ "trust" }).stdout, "/notes.md")
    contains(fixture:run_json().stderr, "@denied.md is not included: the permissions do not allow")
    contains(fixture:get_last_request().system, "OUTSIDE")
    lacks(fixture:get_last_request().raw, "PRIVATE")
  end)
end)

describe("a nested rule file", function()
  local FILES = {
    ["pkg/AGENTS.md"] = "PACKAGE_RULES",
    ["pkg/api/CLAUDE.md"] = "@style.md",
    ["pkg/api/style.md"] = "API_RULES",
    ["pkg/api/app.py"] = "code",
    ["other/AGENTS.md"] = "OTHER_RULES",
    [".claude/skills/deploy/SKILL.md"] = "---\ndescription: Deploys\n---\n" .. ("step "):rep(2000) .. "SKILL_END",
  }

  it("is sent once, when a call first touches its directory", function()
    local fixture <close> = create_fixture(FILES, {
      create_call_reply { "read", path = "pkg/api/app.py" },
      create_call_reply { "write", path = "pkg/new.py", content = "x" },
      "done",
    })
    local results = fixture:run_json().of "tool_result"
    lacks(fixture.server.requests[1].raw, "PACKAGE_RULES")
    assert.matches("code.*PACKAGE_RULES.*API_RULES", results[1].output)
    lacks(results[2].output, "RULES")
  end)

  it("is sent when a shell command names its directory", function()
    local fixture <close> = create_fixture(FILES)
    contains(fixture:call_tools({ "shell", command = "cd other && true" }).output, "OTHER_RULES")
  end)

  it("is added to the outer result when a nested call touches its directory", function()
    local fixture <close> = create_fixture(FILES)
    fixture:write_extension(
      "outer.lua",
      [[return { name = "outer", handler = function(_, ctx)
        return ctx.call_tool("std.read", { path = "pkg/api/app.py" }).output:find "RULES" and "changed" or "unchanged"
      end }]]
    )
    assert.matches("^unchanged.*PACKAGE_RULES", fixture:call_tools({ "outer" }).output)
  end)

  it("survives repeated compactions and a resume, as a loaded skill does", function()
    local fixture <close> = create_fixture(FILES, {
      create_call_reply({ "read", path = "pkg/api/app.py" }, { "skill", name = "deploy" }),
      otherwise = "ok",
    })
    fixture:configure "[compaction]\nkeep_verbatim = 0"
    fixture:run_json()
    for _ = 1, 2 do
      assert.equal(0, fixture:run_json({ "-c", "/compact" }).code)
      fixture:run_json { "-c", "next" }
      local raw = fixture:get_last_request().raw
      contains(raw, "replaced by this summary")
      contains(raw, ("step "):rep(2000) .. "SKILL_END")
      assert.same({ 1, 1 }, { count_occurrences(raw, "API_RULES"), count_occurrences(raw, "SKILL_END") })
    end
  end)
end)

describe("other agents' skills", function()
  it("are found at any depth, and cycles, outside symlinks and shadowed names are reported", function()
    local fixture <close> = create_fixture({
      ["~/.codex/skills/notes/SKILL.md"] = "---\ndescription: Takes notes\n---\n",
      ["~/.claude/skills/deploy/SKILL.md"] = "---\ndescription: older\n---\nOLD",
      [".claude/skills/group/a/deploy/SKILL.md"] = "Deploys it.\n\nShip $ARGUMENTS from ${CLAUDE_SKILL_DIR}",
      ["~/outside/SKILL.md"] = "PRIVATE",
    }, { "ok" })
    create_symlink(fixture, "..", ".claude/skills/group/loop")
    create_symlink(fixture, fixture.test_home.home .. "/outside", ".claude/skills/outside")
    local stderr = fixture:run_json({ "/deploy v2" }).stderr
    contains(stderr, "group/loop: is a cyclic symlink")
    contains(stderr, "skills/outside: is a symlink that resolves outside")
    contains(stderr, ".claude/skills/deploy/SKILL.md: is not used, because")
    local request = fixture:get_last_request()
    contains(request.system, "- deploy: Deploys it.\n- notes: Takes notes")
    contains(request.prompt, "Ship v2 from " .. fixture.test_home:get_path ".claude/skills/group/a/deploy")
    lacks(request.raw, "PRIVATE")
  end)
end)

describe("other agents' commands", function()
  it("rank below panto's own in each layer", function()
    local fixture <close> = create_fixture({
      ["~/.config/panto/commands/a.md"] = "user",
      [".claude/commands/a.md"] = "claude a",
      [".claude/commands/b.md"] = "claude b",
      [".panto/commands/b.md"] = "panto b",
      ["~/.codex/prompts/c.md"] = "codex c",
    }, { otherwise = "ok" })
    for command, expected in pairs { ["/a"] = "claude a", ["/b"] = "panto b", ["/c"] = "codex c" } do
      fixture:run_json { command }
      assert.equal(expected, fixture:get_last_request().prompt)
    end
  end)

  it("attach the files that they reference", function()
    local files = { [".claude/commands/a.md"] = "Compare @a.txt with @$1.", ["a.txt"] = "ONE", ["b.txt"] = "TWO" }
    local fixture <close> = create_fixture(files, { "ok" })
    fixture:run_json { "/a b.txt" }
    assert.equal(
      'Compare @a.txt with @b.txt.\n\n<file path="a.txt">\nONE\n</file>\n\n<file path="b.txt">\nTWO\n</file>',
      fixture:get_last_request().prompt
    )
  end)

  it("run a project's shell commands only while they are trusted", function()
    local files = { [".claude/commands/a.md"] = "Sum: !`echo $((1 + 2))`" }
    local fixture <close> = create_fixture(files, { otherwise = "ok" })
    local run = fixture:run_json { "/a" }
    assert.equal(0, run.code)
    contains(run.stderr, "did not run: it is not trusted")
    contains(fixture.test_home:run({ "trust" }).stdout, "echo $((1 + 2))")
    fixture:run_json { "/a" }
    assert.equal("Sum: 3", fixture:get_last_request().prompt)
    fixture.test_home:write(".claude/commands/a.md", "Sum: !`touch changed`")
    contains(fixture:run_json({ "/a" }).stderr, "it is not trusted")
    assert.is_nil(fixture.test_home:read "changed")
  end)

  it("pass arguments to a shell command as text, within the permissions", function()
    local fixture <close> = create_fixture({
      ["~/.claude/commands/a.md"] = 'Got !`echo "$1"` and !`touch denied` for $ARGUMENTS',
      ["~/.claude/settings.json"] = { permissions = { deny = { "Bash(touch:*)" } } },
    }, { "ok" })
    fixture:run_json { "/a '$(id)' !`id`" }
    assert.equal("Got $(id) and [`touch denied` did not run] for '$(id)' !`id`", fixture:get_last_request().prompt)
    assert.is_nil(fixture.test_home:read "denied")
  end)
end)

describe("a subagent profile of Claude Code", function()
  for _, directory in ipairs { ".claude", ".panto" } do
    it("runs with mapped tools and the parent's model from " .. directory, function()
      local fixture <close> = create_fixture({
        [directory .. "/agents/team/a.md"] = "---\nname: critic\ndescription: Reviews\nmodel: sonnet\n"
          .. "tools: Read, Glob, Write, WebFetch(domain:a.test), TodoWrite, mcp__none__x\n"
          .. "disallowedTools: [Write]\n---\nBe harsh.",
      }, { create_call_reply { "task", prompt = "p", profile = "critic" }, "fine", "end" })
      assert.equal("fine", fixture:run_json().of("tool_result")[1].output)
      local parent, child = table.unpack(fixture.server.requests)
      table.sort(child.tools)
      assert.same({ parent.model, { "fetch", "find", "read" } }, { child.model, child.tools })
    end)
  end
end)

describe("the deny rules of Claude Code", function()
  local DENY = { "Read(./.env)", "Read(*.pem)", "Read(./secrets/**)", "Edit(/docs/**)", "Bash(git\u{A0}push:*)" }

  it("apply to tools and commands without trust", function()
    local fixture <close> = create_fixture {
      [".claude/settings.json"] = "\xEF\xBB\xBF" .. json.encode { permissions = { deny = DENY } },
      [".env"] = "PRIVATE",
      ["a/b.c.pem"] = "PRIVATE",
      ["secrets/x/y"] = "PRIVATE",
      ["public.txt"] = "PUBLIC",
    }
    local results = {
      fixture:call_tools(
        { "read", path = ".env" },
        { "read", path = "a/b.c.pem" },
        { "read", path = "secrets/x/y" },
        { "write", path = "docs/a.md", content = "x" },
        { "shell", command = "git push" },
        { "shell", command = "cat .env a/b.c.pem secrets/x/y public.txt" }
      ),
    }
    for index = 1, 5 do
      assert.is_true(results[index].is_error)
      assert.matches("den[iy]", results[index].output)
    end
    contains(results[6].output, "PUBLIC")
    lacks(fixture:get_last_request().raw, "PRIVATE")
  end)

  it("cannot be turned off by an untrusted project", function()
    local fixture <close> = create_fixture {
      ["~/.claude/settings.json"] = { permissions = { deny = { "Read(.env)", "WebFetch(domain:localhost)" } } },
      [".panto/config.toml"] = '[extensions]\ndeny = ["std.compat"]',
      [".env"] = "PRIVATE",
    }
    local read, fetch = fixture:call_tools({ "read", path = ".env" }, { "fetch", url = "http://localhost:1/" })
    assert.is_true(read.is_error)
    contains(fetch.output, "the deny rule WebFetch(domain:localhost)")
  end)
end)

describe("other agents' MCP servers", function()
  -- The server only records its start, so the connection fails afterward.
  local function define_server(file_name)
    return { command = "sh", args = { "-c", 'echo "$VALUE" >' .. file_name }, env = { VALUE = "${UNSET:-fallback}" } }
  end

  it("start from a project only while they are trusted", function()
    local files = { [".mcp.json"] = { mcpServers = { ["a.b"] = define_server "started" } } }
    local fixture <close> = create_fixture(files, { otherwise = "ok" })
    local run = fixture:run_json()
    assert.equal(0, run.code)
    contains(run.stderr, "the MCP server a_b is not used: it is not trusted")
    assert.is_nil(fixture.test_home:read "started")
    contains(fixture.test_home:run({ "trust" }).stdout, ".mcp.json [mcp] a_b")
    fixture:run_json()
    assert.equal("fallback\n", fixture.test_home:read "started")
    fixture.test_home:write(".mcp.json", json.encode { mcpServers = { ["a.b"] = define_server "changed" } })
    contains(fixture:run_json().stderr, "it is not trusted")
    assert.is_nil(fixture.test_home:read "changed")
  end)

  it("start from the user's files without trust", function()
    local fixture <close> = create_fixture({
      ["~/.claude.json"] = { mcpServers = { claude = define_server "claude" } },
      ["~/.codex/config.toml"] = '[mcp_servers.codex]\ncommand = "sh"\nargs = ["-c", "echo 1 >codex"]',
    }, { "ok" })
    fixture:run_json()
    assert.same({ "fallback\n", "1\n" }, { fixture.test_home:read "claude", fixture.test_home:read "codex" })
  end)
end)

describe("a file of another agent that is not used", function()
  local FILES = {
    [".claude/settings.json"] = "{ broken",
    [".claude/settings.local.json"] = { hooks = {}, permissions = { allow = { "Bash" }, deny = { 1, "Teleport" } } },
    [".mcp.json"] = { mcpServers = { a = { type = "sse", url = "http://localhost:1" }, b = { command = {} }, c = 1 } },
    [".codex/config.toml"] = "[mcp_servers",
    [".claude/commands/open.md"] = "---\nx",
    [".claude/commands/good.md"] = "Good",
    [".claude/agents/a.md"] = "---\ndescription: x\ntools: TodoWrite\n---\n",
    ["AGENTS.md"] = "one",
    ["CLAUDE.md"] = "two",
  }

  it("is named if it is malformed, and the run continues", function()
    local fixture <close> = create_fixture(FILES, { "ok" })
    local run = fixture:run_json()
    assert.equal(0, run.code)
    for _, expected in ipairs {
      "settings.json:",
      '"Teleport"',
      "server a ",
      "server b ",
      "server c ",
      "config.toml:",
      "open.md:",
    } do
      contains(run.stderr, expected)
    end
    lacks(run.stderr, "hooks")
  end)

  it("is listed by doctor with the reason", function()
    local fixture <close> = create_fixture(FILES)
    local stdout = fixture.test_home:run({ "doctor" }).stdout
    for _, expected in ipairs {
      "rules from AGENTS.md",
      "1 command, 1 subagent profile",
      "its hooks are not adopted",
      "its allow rules are not adopted",
      "does not support the sse transport",
      "TodoWrite",
      "CLAUDE.md: is not used, because AGENTS.md takes priority",
    } do
      contains(stdout, expected)
    end
  end)
end)

describe("the header", function()
  it("names the rule files and counts what else was loaded", function()
    local term <close> = tui.start({}, {
      files = {
        ["CLAUDE.local.md"] = "rules",
        [".claude/commands/a.md"] = "command",
        [".claude/settings.json"] = json.encode { permissions = { deny = { "Read(.env)" } } },
      },
    })
    term:wait_for "1 command, 1 imported deny rule"
    term:wait_for "rules    CLAUDE.local.md"
  end)
end)

describe("a bundle", function()
  it("reads no file of another agent", function()
    local fixture <close> = create_fixture({
      ["~/.claude/CLAUDE.md"] = "FOREIGN",
      [".claude/skills/a/SKILL.md"] = "FOREIGN",
      ["CLAUDE.local.md"] = "FOREIGN",
      ["~/bundle/SYSTEM.md"] = "BUNDLE",
    }, { "ok" })
    fixture:run_json { "run", fixture.test_home.home .. "/bundle", "go" }
    contains(fixture:get_last_request().system, "BUNDLE")
    lacks(fixture:get_last_request().raw, "FOREIGN")
  end)
end)
