local agent_fixture = require "support.agent_fixture"

local function create_project(ignore_rules)
  local fixture = agent_fixture.new()
  fixture.test_home:write(".gitignore", ignore_rules)
  for _, path in ipairs { "generated/a.c", "generated/deep/b.c", "src/c.c", "src/d.log" } do
    fixture.test_home:write(path, "needle\n")
  end
  return fixture
end

describe("a search of an ignored path that the caller named", function()
  for _, rules in ipairs {
    "generated/*",
    "generated/",
    "/generated/**",
    "generated/*\n!generated/a.c",
    "generated/\n*.c",
  } do
    it("finds all matches under the rules " .. rules:gsub("\n", ", "), function()
      local fixture <close> = create_project(rules)
      local results = {
        fixture:call_tools(
          { "grep", pattern = "needle", path = "generated", files_only = true },
          { "grep", pattern = "needle", glob = "generated/**", files_only = true },
          { "find", pattern = "*.c", path = "generated" },
          { "find", pattern = "generated/**/*.c" }
        ),
      }
      for _, result in ipairs(results) do
        assert.equal("generated/a.c\ngenerated/deep/b.c", result.output)
      end
    end)
  end

  it("finds a file by its name, and the files of a directory in which all are ignored", function()
    local fixture <close> = create_project "*.log\n*.c"
    local by_name, by_directory = fixture:call_tools(
      { "find", pattern = "src/d.log" },
      { "find", pattern = "*", path = "src" }
    )
    assert.same({ "src/d.log", "src/c.c\nsrc/d.log" }, { by_name.output, by_directory.output })
  end)

  it("finds the files of a repository directory that the glob names", function()
    local fixture <close> = create_project ""
    fixture.test_home:write(".hg/hgrc", "")
    assert.equal(".hg/hgrc", fixture:call_tools({ "find", pattern = ".hg/*" }).output)
  end)

  it("still skips the ignored files of an ordinary directory, and says when only those match", function()
    local fixture <close> = create_project "*.log"
    local ordinary, ignored = fixture:call_tools(
      { "find", pattern = "*", path = "src" },
      { "find", pattern = "src/*.log" }
    )
    assert.equal("src/c.c", ordinary.output)
    agent_fixture.assert_contains(ignored.output, "Only ignored files match, such as src/d.log")
  end)
end)
