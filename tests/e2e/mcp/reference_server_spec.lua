local json = require "std.json"
local protocols = require "support.protocols"
local agent_fixture = require "support.agent_fixture"

local contains = agent_fixture.assert_contains

local function check_server_features(fixture)
  fixture.server:add_replies(
    agent_fixture.create_call_reply(
      { "mcp__all__echo", message = "héllo\n世界" },
      { "mcp__all__get-sum", a = 2, b = "3" },
      { "mcp__all__get-tiny-image" },
      { "mcp__all__get-structured-content", location = "Chicago" },
      { "mcp__all__get-resource-links", count = 2 },
      { "mcp__all__get-resource-reference", resourceType = "Blob", resourceId = 2 },
      { "mcp__all__resources", uri = "demo://resource/dynamic/text/1" },
      { "mcp__all__resources" },
      { "mcp__all__trigger-long-running-operation", duration = 0.2, steps = 2 },
      { "mcp__all__get-roots-list" },
      { "mcp__all__get-structured-content", location = "Atlantis" },
      { "mcp__all__resources", uri = "demo://nothing" }
    ),
    "done"
  )
  local run = fixture:run_json()
  assert.same({ 0, "", {} }, { run.code, run.stderr, fixture.server.rejected })
  local request = fixture:get_last_request()
  local results = {}
  for index, call in ipairs(request.calls) do
    for _, result in ipairs(request.results) do
      results[index] = result.id == call.id and result or results[index]
    end
  end
  assert.equal("Echo: héllo\n世界", results[1].text)
  contains(results[2].text, "is 5")
  assert.equal(1, request.images)
  assert.is_number(assert(json.decode(results[4].text)).temperature)
  contains(results[5].text, "](demo://resource/")
  contains(results[6].text, "This is a base64 blob")
  contains(results[7].text, "This is a plaintext resource")
  contains(results[8].text, "](demo://resource/static/")
  contains(results[9].text, "completed")
  assert.equal("1/2\n", run.of("tool_progress")[1].text)
  contains(results[10].text, "/panto%20test-")
  contains(results[11].text, "Invalid input")
  assert.is_true(results[12].is_error)
  contains(results[12].text, "MCP server all:")
  contains(request.system, "The MCP server all says")
  assert.same(fixture.server.requests[1].body.tools, request.body.tools)
end

describe("std.mcp with the reference server", function()
  if not protocols.sdks then
    return pending "needs PANTO_TEST_SDKS"
  end

  it("calls tools and reads resources over stdio", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure(
      ("[mcp.all]\ncommand = %q\nargs = [%q]\nstart_timeout = 100"):format(protocols.node, protocols.everything)
    )
    check_server_features(fixture)
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, "protocol 2025-11-25")
  end)

  it("calls tools and reads resources over HTTP", function()
    local fixture <close> = agent_fixture.new()
    local _ <close>, port = protocols.start_reference_server()
    fixture:configure(('[mcp.all]\nurl = "http://127.0.0.1:%s/mcp"\nstart_timeout = 100'):format(port))
    check_server_features(fixture)
  end)

  it("creates a new session after the server restarts", function()
    local fixture <close> = agent_fixture.new()
    local process, port = protocols.start_reference_server()
    finally(function()
      process:close()
    end)
    fixture:configure(('[mcp.all]\nurl = "http://127.0.0.1:%s/mcp"\nstart_timeout = 100'):format(port))
    fixture.server:add_replies(function()
      process:stop()
      process:close()
      process = protocols.start_reference_server(port)
      return agent_fixture.create_call_reply { "mcp__all__echo", message = "again" }
    end, "done")
    assert.equal("Echo: again", fixture:run_json().of("tool_result")[1].output)
  end)

  it("shows an elicitation form to the user", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "mcp__all__trigger-elicitation-request" }, "done" }
    fixture:configure(
      ("[mcp.all]\ncommand = %q\nargs = [%q]\nstart_timeout = 100"):format(protocols.node, protocols.everything)
    )
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} } },
      answer = function(params)
        local field = params.requestedSchema.properties.answer
        local text = params.message:find "full, legal name" and "Zoë" or field.default or ""
        local choice = field.oneOf and (not params.message:find "asks:" and field.default or field.oneOf[1].const)
        return { action = "accept", content = { answer = choice or text } }
      end,
    })
    assert.equal("end_turn", editor:prompt(editor:open(), "go"))
    contains(editor.questions[1].message, "The MCP server all asks")
    contains(fixture:get_last_request().results[1].text, "Name: Zoë")
  end)
end)
