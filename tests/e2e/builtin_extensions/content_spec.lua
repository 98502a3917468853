local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local uv = require "luv"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains

local function add_bom_and_crlf(content)
  return "\xEF\xBB\xBF" .. content:gsub("\n", "\r\n")
end

describe("std.rules", function()
  it("adds the user's rules, then the project's from its root down, preferring AGENTS.md", function()
    local fixture <close> = agent_fixture.new { "ok" }
    local test_home = fixture.test_home
    test_home:write(test_home.user .. "/AGENTS.md", "USER")
    test_home:write(test_home.home .. "/AGENTS.md", "ABOVE")
    test_home:write(".git/HEAD", "")
    test_home:write("AGENTS.md", add_bom_and_crlf "ROOT\nRULES\n")
    test_home:write("CLAUDE.md", "SECOND")
    test_home:write("a/b/CLAUDE.md", "INNER")
    test_home:write("a/b/c/AGENTS.md", "BELOW")
    fixture:run_json { "go", cwd = test_home:get_path "a/b" }
    assert.matches("\n\nUSER.*\n\nROOT\nRULES.*\n\nINNER", fixture:get_last_request().system)
    for _, word in ipairs { "ABOVE", "SECOND", "BELOW" } do
      lacks(fixture:get_last_request().system, word)
    end
  end)

  it("follows only symlinks that resolve inside the project", function()
    local fixture <close> = agent_fixture.new { "ok" }
    assert(
      uv.fs_symlink(
        fixture.test_home:write(fixture.test_home.home .. "/secret", "PRIVATE"),
        fixture.test_home:get_path "AGENTS.md"
      )
    )
    assert(uv.fs_symlink(fixture.test_home:write("docs/rules.md", "LINKED"), fixture.test_home:get_path "CLAUDE.md"))
    contains(fixture:run_json().stderr, "AGENTS.md: is a symlink that resolves outside")
    contains(fixture:get_last_request().system, "LINKED")
    lacks(fixture:get_last_request().raw, "PRIVATE")
  end)
end)

describe("text for the model", function()
  for _, file in ipairs { "AGENTS.md", ".agents/skills/a/SKILL.md", ".panto/APPEND_SYSTEM.md", ".panto/COMPACTION.md" } do
    it("rejects a symlink to a denied file inside the project: " .. file, function()
      local fixture <close> = agent_fixture.new { otherwise = "ok" }
      local test_home = fixture.test_home
      test_home.project = test_home.home
      fixture:configure "[compaction]\nkeep_verbatim = 0"
      assert(require("std.system.fs").mkdir(require("std.system.path").dirname(test_home:get_path(file))))
      assert(uv.fs_symlink(test_home:write(".ssh/id", "---\ndescription: PRIVATE\n---\n"), test_home:get_path(file)))
      local run = test_home:run_lua [[
        local agent = assert(require("panto").agent {})
        agent:run "one"
        agent:run "two"
        io.stderr:write(tostring(select(2, agent:compact())))]]
      assert.matches("is a link to [^\n]*/%.ssh/id, which the model may not read", run.stderr)
      for _, request in ipairs(fixture.server.requests) do
        lacks(request.raw, "PRIVATE")
      end
    end)
  end
end)

describe("std.skills", function()
  local SKILL = "---\nname: deploy\ndescription: Use when: shipping to\n  production\n---\nTHE STEPS\n"

  it("registers no tool when there are no skills", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:run_json()
    assert.is_nil(tables.find_index(fixture:get_last_request().tools, "skill"))
    assert.is_true(#fixture:get_last_request().raw < 8000)
  end)

  it("puts only the name and description of the highest-precedence skill in the prompt", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write(fixture.test_home.user .. "/skills/deploy/SKILL.md", "---\ndescription: older\n---\nOLD")
    fixture.test_home:write(
      fixture.test_home.home .. "/.agents/skills/notes/SKILL.md",
      "---\ndescription: >\n  Takes notes\n---\n"
    )
    fixture.test_home:write(".agents/skills/any/SKILL.md", add_bom_and_crlf(SKILL))
    local result = fixture:call_tools { "skill", name = "deploy" }
    contains(fixture.server.requests[1].system, "- deploy: Use when: shipping to production\n- notes: Takes notes")
    lacks(fixture.server.requests[1].raw, "THE STEPS")
    contains(result.output, fixture.test_home:get_path ".agents/skills/any\n\nTHE STEPS")
  end)

  it("runs /skill when other skills are malformed", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:write(".panto/skills/good/SKILL.md", SKILL)
    fixture.test_home:write(".panto/skills/open/SKILL.md", "---\ndescription: x\n")
    fixture.test_home:write(".panto/skills/bare/SKILL.md", "No front matter.")
    fixture.test_home:write(".panto/skills/README.md", "Not a skill.")
    local run = fixture:run_json { "/skill deploy to staging" }
    assert.matches(
      "^panto: [^\n]*bare/SKILL.md: needs a `description`[^\n]*\n[^\n]*open/SKILL.md: the front matter[^\n]*\n$",
      run.stderr
    )
    assert.matches("THE STEPS.*to staging$", fixture:get_last_request().prompt)
  end)
end)

describe("std.commands", function()
  for template, case in pairs {
    ["Do $ARGUMENTS"] = { "costs $100 and $1 %1", "Do costs $100 and $1 %1" },
    ["$2, $1, $3. $100 $HOME"] = { "'a b' $1", "$1, a b, . $100 $HOME" },
    ["Review."] = { "it's this", "Review.\n\nit's this" },
  } do
    it("expands " .. template, function()
      local fixture <close> = agent_fixture.new { "ok" }
      local header = "---\ndescription: Note: a test\nargument-hint: [a] [b]\n---\n"
      fixture.test_home:write(".panto/commands/git/do.md", add_bom_and_crlf(header .. template .. "\n"))
      assert.equal("", fixture:run_json({ "/git:do " .. case[1] }).stderr)
      assert.equal(case[2], fixture:get_last_request().prompt)
    end)
  end

  it("lets a higher layer replace a Markdown command but not a Lua command", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:write(fixture.test_home.user .. "/commands/text.md", "user's")
    fixture.test_home:write(".panto/commands/text.md", "project's")
    fixture.test_home:write(".panto/commands/real.md", "impostor")
    fixture:write_activating_entry(
      "a",
      'panto.ext.register_command { name = "real", handler = function() return "genuine" end }'
    )
    fixture:run_json { "/text" }
    assert.same(
      { "project's", "genuine\n" },
      { fixture:get_last_request().prompt, fixture.test_home:run({ "-p", "/real" }).stdout }
    )
  end)
end)

describe("front matter", function()
  local parse = require("std.util.front_matter").parse_document

  it("is parsed as YAML", function()
    local parsed = parse '---\n# note\na: [1, "b"]\nc:\n  d: true\ne: "x: y"\n---\nbody\n---\nmore'
    assert.same({ { a = { 1, "b" }, c = { d = true }, e = "x: y" }, "body\n---\nmore" }, { parsed.fields, parsed.body })
    assert.same({ fields = {}, body = "" }, parse "---\n---")
  end)

  it("rejects lists, aliases and deep nesting", function()
    for _, header in ipairs { "- a", "a:\n  - &x [1]\n  - *x", "a:\n " .. ("- "):rep(20000) .. "b" } do
      assert.is_nil((parse("---\n" .. header .. "\n---\n")))
    end
  end)

  it("returns fields or an error for random input", function()
    local fragments = {
      "---\n",
      "a",
      ": ",
      "\n",
      "  ",
      "- ",
      "[",
      "]",
      "{",
      '"',
      "'",
      "|",
      ">",
      "#",
      "é",
      "&x ",
      "*x",
      "\t",
      "\0",
      "? ",
    }
    math.randomseed(5)
    for _ = 1, 3000 do
      local parts = { "---\n" }
      for index = 2, math.random(2, 14) do
        parts[index] = fragments[math.random(#fragments)]
      end
      local parsed, err = parse(table.concat(parts) .. "\n---\n")
      if parsed then
        assert.is_table(parsed.fields)
        assert.is_string(parsed.body)
      else
        assert.is_string(err)
      end
    end
  end)
end)
