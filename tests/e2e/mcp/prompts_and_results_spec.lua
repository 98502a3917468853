local agent_fixture = require "support.agent_fixture"
local async = require "std.system.async"
local http_server = require "support.http_server"
local json = require "std.json"
local protocols = require "support.protocols"

local contains = agent_fixture.assert_contains
local PROMPT = { name = "review", arguments = { { name = "file", required = true }, { name = "focus" } } }
local OUTPUT_SCHEMA = { type = "object", properties = { count = { type = "integer" } }, required = { "count" } }

local HANDLERS = {
  initialize = function()
    return { protocolVersion = "2025-06-18", capabilities = { tools = {}, prompts = {} } }
  end,
  ["tools/list"] = function(params)
    if params.cursor == "" then
      return { tools = { { name = "second", outputSchema = OUTPUT_SCHEMA } } }
    end
    return { tools = { { name = "first" } }, nextCursor = "" }
  end,
  ["tools/call"] = function(params)
    return { structuredContent = params.arguments }
  end,
  ["prompts/list"] = function()
    return { prompts = { PROMPT, { name = "a/b" }, 3 } }
  end,
  ["prompts/get"] = function(params)
    local text = ("<%s> <%s>"):format(params.arguments.file, params.arguments.focus)
    return { messages = { { role = "user", content = { type = "text", text = text } } } }
  end,
}

local function start_server(fixture, extra_toml, stream_call)
  local server = http_server.start(function(request, reply)
    local message = json.decode(request.body) or {}
    if stream_call and message.method == "tools/call" then
      return stream_call(message, reply)
    elseif not HANDLERS[message.method] then
      return reply:send(message.method == "notifications/initialized" and 202 or 405)
    end
    local response = { jsonrpc = "2.0", id = message.id, result = HANDLERS[message.method](message.params or {}) }
    reply:send(200, json.encode(response), { ["content-type"] = "application/json" })
  end)
  fixture:configure(('[mcp.web]\nurl = "%s"\nstart_timeout = 100\n%s'):format(server.url, extra_toml or ""))
  return server
end

describe("std.mcp", function()
  it("lists the page after an empty cursor, and checks results against outputSchema", function()
    local fixture <close> = agent_fixture.new()
    local _ <close> = start_server(fixture)
    local calls = { { "mcp__web__second", count = 1 }, { "mcp__web__second", count = "many" } }
    fixture.server:add_replies(agent_fixture.create_call_reply(table.unpack(calls)), "done")
    fixture:run_json()
    local results = fixture:get_last_request().results
    assert.equal('{"count":1}', results[1].text)
    contains(results[2].text, "does not match the tool's outputSchema")
  end)

  it("ends a call that reports progress forever", function()
    local fixture <close> = agent_fixture.new()
    local _ <close> = start_server(fixture, "timeout = 0.01", function(message, reply)
      local params = { progressToken = message.params._meta.progressToken, progress = 1 }
      local event = json.encode { jsonrpc = "2.0", method = "notifications/progress", params = params }
      reply:head(200, { ["content-type"] = "text/event-stream" })
      while reply:write("data: " .. event .. "\n\n") do
        async.sleep(2)
      end
    end)
    fixture.server:add_replies(agent_fixture.create_call_reply { "mcp__web__first" }, "done")
    fixture:run_json()
    contains(fixture:get_last_request().results[1].text, "did not answer tools/call within")
  end)

  it("runs a prompt from a script, with the remainder of the line as its last argument", function()
    local fixture <close> = agent_fixture.new { "done" }
    local _ <close> = start_server(fixture)
    contains(fixture.test_home:run({ "-p", "/mcp web:review" }).stderr, "expected FILE [FOCUS]")
    assert.equal(0, fixture.test_home:run({ "-p", "/mcp web:review 'a b.lua' error paths" }).code)
    contains(json.encode(fixture:get_last_request().body), "<a b.lua> <error paths>")
  end)

  it("registers each prompt as a slash command", function()
    local fixture <close> = agent_fixture.new { "ready", "done" }
    local _ <close> = start_server(fixture)
    local editor <close> = protocols.start_editor(fixture, { direct = true })
    local id = editor:open()
    editor:prompt(id, "wait for the server")
    assert.equal("end_turn", editor:prompt(id, "/web:review a.lua"))
    contains(json.encode(fixture:get_last_request().body), "<a.lua> <nil>")
    contains(json.encode(editor:list_updates "available_commands_update"), '"FILE [FOCUS]"')
  end)
end)
