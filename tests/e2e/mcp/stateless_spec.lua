local json = require "std.json"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local calls, contains = agent_fixture.create_call_reply, agent_fixture.assert_contains

-- Returns the fixture, and the server's process if panto does not start it.
local function create_server_fixture(transport, toml)
  local fixture = agent_fixture.new { otherwise = "done" }
  local keys, process = protocols.prepare_stateless_server(transport)
  fixture:configure("[mcp.new]\nstart_timeout = 100\n" .. keys .. (toml or ""))
  return fixture, process
end

for _, transport in ipairs { "stdio", "http" } do
  describe("std.mcp with a stateless server of the SDK over " .. transport, function()
    if not protocols.sdks then
      return pending "needs PANTO_TEST_SDKS"
    end

    it("supports tool calls, progress, roots and resources", function()
      local new_fixture, process = create_server_fixture(transport)
      local fixture <close> = new_fixture
      local _ <close> = process
      local regions = { "west 1", "世界", " padded ", "a\r\nb: c", "=?base64?literal?=", "" }
      local tool_calls = tables.map(regions, function(region)
        return { "mcp__new__echo", region = region, count = -7, inner = { dry = false } }
      end)
      tables.extend(tool_calls, { { "mcp__new__echo" }, { "mcp__new__roots" }, { "mcp__new__resources" } })
      tables.extend(
        tool_calls,
        { { "mcp__new__resources", uri = "note://one" }, { "mcp__new__resources", uri = "x://é" } }
      )
      local results = { fixture:call_tools(table.unpack(tool_calls)) }
      for index, region in ipairs(regions) do
        assert.same({ region = region, count = -7, inner = { dry = false } }, json.decode(results[index].output))
      end
      local no_arguments, roots, listed, read, missing = table.unpack(results, #regions + 1)
      assert.equal("{}", no_arguments.output)
      contains(roots.output, '["second","file:///')
      contains(listed.output, "](note://one)")
      contains(read.output, "a note")
      contains(missing.output, "not found")
      contains(fixture:get_last_request().system, "Be brief.")

      fixture.server:add_replies(calls { "mcp__new__work" })
      assert.equal("1/2\n", fixture:run_json().of("tool_progress")[1].text)
    end)

    it("cancels a call after its timeout without restarting the server", function()
      local new_fixture, process = create_server_fixture(transport, "timeout = 2")
      local fixture <close> = new_fixture
      local _ <close> = process
      fixture.server:add_replies(calls { "mcp__new__hang" }, calls { "mcp__new__await_cancel" })
      local results = fixture:run_json().of "tool_result"
      contains(results[1].output, "did not answer tools/call")
      assert.equal('"cancelled"', results[2].output)
    end)

    it("handles elicitations, log messages and tool list notifications", function()
      local new_fixture, process = create_server_fixture(transport)
      local fixture <close> = new_fixture
      local _ <close> = process
      fixture.server:add_replies(calls { "mcp__new__form" }, calls({ "mcp__new__grow" }, { "mcp__new__work" }))
      local editor <close> = protocols.start_editor(fixture, {
        capabilities = { elicitation = { form = {} } },
        answer = function(params)
          return { action = "accept", content = { answer = params.message:find "Who?" and "1" or "Zoë" } }
        end,
      })
      local id = editor:open()
      editor:prompt(id, "one")
      assert.equal('{"name":"Zoë"}', fixture.server.requests[2].results[1].text)
      test_homes.wait_until(function()
        editor:prompt(id, "two")
        return tables.find_index(fixture:get_last_request().tools, "mcp__new__grown")
      end)
      editor:prompt(id, "/mcp new")
      contains(editor:text(), "(stateless 1.2, protocol 2026-07-28)")
      contains(editor:text(), "half way")
    end)
  end)
end
