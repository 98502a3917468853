local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local calls, contains = agent_fixture.create_call_reply, agent_fixture.assert_contains

describe("std.task", function()
  it("runs subagents concurrently with progress and cost accounting", function()
    local started_count = 0
    local fixture <close> = agent_fixture.new {
      calls({ "task", prompt = "one" }, { "task", prompt = "two" }),
      otherwise = function(request)
        if not request.system:find "You are a subagent" then
          return "all done"
        elseif request.results[1] then
          return "did " .. request.users[1]
        end
        started_count = started_count + 1
        test_homes.wait_until(function()
          return started_count == 2
        end)
        return calls { "shell", command = "true" }
      end,
    }
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 100000\noutput = 0\n")
    local run = fixture:run_json()
    local outputs = tables.map(run.of "tool_result", function(result)
      return result.output
    end)
    table.sort(outputs)
    assert.same({ "did one", "did two" }, outputs)
    assert.equal("Run true\n", run.of("tool_progress")[1].text)
    assert.near(6, run.of("result")[1].cost, 1e-9)
    assert.near(
      6,
      require("std.json").decode(fixture.test_home:run({ "sessions", "show", "--json" }).stdout).cost,
      1e-9
    )
    assert.is_nil(tables.find_index(fixture.server.requests[2].tools, "task"))
  end)

  it("applies valid Markdown profiles and reports malformed ones", function()
    local fixture <close> = agent_fixture.new {
      calls { "task", prompt = "p", profile = "critic" },
      "fine",
      calls { "task", prompt = "p", profile = "odd" },
      "end",
    }
    fixture.test_home:write(
      ".panto/agents/critic.md",
      "---\ndescription: Finds faults\ntools: Read, std.shell\nmodel: mock:small\n---\nBe harsh."
    )
    fixture.test_home:write(".panto/agents/odd.md", "---\ndescription: x\ntools: [teleport]\n---\n")
    fixture.test_home:write(".panto/agents/bare.md", "No description.")
    local run = fixture:run_json()
    local child = fixture.server.requests[2]
    assert.same({ "small", { "read", "shell" } }, { child.model, child.tools })
    assert.matches("Be harsh%.$", child.system)
    contains(fixture.server.requests[1].raw, "critic: Finds faults")
    contains(run.stderr, "bare.md: needs a `description`")
    contains(run.of("tool_result")[2].output, "odd.md: `tools` names teleport")
  end)

  it("offers a read-only profile no tool that writes files", function()
    local fixture <close> = agent_fixture.new { calls { "task", prompt = "p", profile = "explore" }, "found", "end" }
    fixture:run_json()
    local is_offered = tables.to_set(fixture.server.requests[2].tools)
    assert.is_true(is_offered.read and is_offered.grep)
    assert.is_nil(is_offered.edit or is_offered.write or is_offered.apply_patch)
  end)

  for name, case in pairs {
    ["a read-only profile"] = { "explore" },
    ["a read-only parent"] = { "general", "--read-only" },
  } do
    it("cannot write under " .. name, function()
      local fixture <close> = agent_fixture.new {
        calls { "task", prompt = "p", profile = case[1] },
        calls({ "write", path = "a", content = "" }, { "shell", command = "touch b" }),
        "tried",
        "end",
      }
      assert.equal(0, fixture:run_json({ "go", case[2] }).code)
      assert.equal(2, #fixture.server.requests[3].results)
      assert.is_nil(fixture.test_home:read "a" or fixture.test_home:read "b")
    end)
  end
end)
