local http_server = require "support.http_server"
local json = require "std.json"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains
local JSON_HEADERS, EVENT_HEADERS =
  { ["content-type"] = "application/json; charset=utf-8" }, { ["content-type"] = "text/event-stream" }
local TOKEN = "opensesame"

local function encode_response(message, result)
  return json.encode { jsonrpc = "2.0", id = message.id, result = result }
end

local function encode_text_response(message, text)
  return encode_response(message, { content = { { type = "text", text = text } } })
end

-- A server with one tool, which `on_call` serves. Each session has a new id.
local function start_server(fixture, on_call, on_get)
  local session_count = 0
  local server = http_server.start(function(request, reply)
    local message = request.method == "POST" and json.decode(request.body) or {}
    request.message = message
    if request.method == "GET" and on_get then
      on_get(request, reply)
    elseif request.method ~= "POST" then
      reply:send(405)
    elseif message.method == "server/discover" then
      reply:send(400, "no session")
    elseif message.method == "initialize" then
      session_count = session_count + 1
      local result = { protocolVersion = "2025-06-18", capabilities = { tools = {} } }
      reply:send(
        200,
        encode_response(message, result),
        tables.merge(JSON_HEADERS, { ["mcp-session-id"] = "s" .. session_count })
      )
    elseif message.method == "tools/list" then
      reply:send(200, encode_response(message, { tools = { { name = "go" } }, nextCursor = "again" }), JSON_HEADERS)
    elseif message.method == "tools/call" then
      on_call(request, reply)
    else
      reply:send(202)
    end
  end)
  local block = '[mcp.web]\nurl = "%s/mcp"\nstart_timeout = 100\nheaders = { Authorization = "Bearer ${env:WEB}" }'
  fixture:configure(block:format(server.url))
  fixture.test_home.env.WEB = TOKEN
  return server
end

-- A stateless server, whose `methods[name](request, reply)` may return a result.
local function start_stateless_server(fixture, methods, listChanged)
  local server = http_server.start(function(request, reply)
    request.message = json.decode(request.body)
    local method = methods[request.message.method]
    local result = { supportedVersions = { "2026-07-28" }, capabilities = { tools = { listChanged = listChanged } } }
    if method then
      result = method(request, reply)
    elseif request.message.method == "initialize" then
      return reply:send(400)
    end
    return result and reply:send(200, encode_response(request.message, result), JSON_HEADERS)
  end)
  fixture:configure(('[mcp.web]\nurl = "%s"\nstart_timeout = 100'):format(server.url))
  return server
end

local function build_annotated_tool(name, annotation, type_name)
  return {
    name = name,
    inputSchema = { properties = { a = { type = type_name or "string", ["x-mcp-header"] = annotation } } },
  }
end

describe("std.mcp over HTTP", function()
  it("sends the configured headers, session id and version on every request", function()
    local fixture <close> = agent_fixture.new()
    local server <close> = start_server(fixture, function(request, reply)
      reply:send(200, encode_text_response(request.message, "you sent " .. request.headers.authorization), JSON_HEADERS)
    end)
    assert.equal("you sent [redacted]", fixture:call_tools({ "mcp__web__go" }).output)
    for index, request in ipairs(server.requests) do
      assert.equal("Bearer " .. TOKEN, request.headers.authorization)
      local session_headers = { request.headers["mcp-session-id"], request.headers["mcp-protocol-version"] }
      assert.same(({ { nil, "2026-07-28" }, {} })[index] or { "s1", "2025-06-18" }, session_headers)
    end
    assert.equal("DELETE", server.requests[#server.requests].method)
  end)

  it("retries calls in one new session after the session expires", function()
    local fixture <close> = agent_fixture.new()
    local _ <close> = start_server(fixture, function(request, reply)
      local session = request.headers["mcp-session-id"]
      reply:send(session == "s1" and 404 or 200, encode_text_response(request.message, session), JSON_HEADERS)
    end)
    local first, second = fixture:call_tools({ "mcp__web__go" }, { "mcp__web__go" })
    assert.same({ "s2", "s2" }, { first.output, second.output })
  end)

  it("resumes an event stream with Last-Event-ID until the response arrives", function()
    local fixture <close> = agent_fixture.new()
    local call
    local _ <close> = start_server(fixture, function(request, reply)
      call = request.message
      reply:send(200, "id: e1\r\nretry: 1\r\ndata: \r\n\r\n", EVENT_HEADERS)
    end, function(request, reply)
      if not request.headers["last-event-id"] then
        return reply:send(405)
      end
      reply:head(200, EVENT_HEADERS)
      reply:write(
        ("event: message\ndata: %s\n\n"):format(
          encode_text_response(call, "after " .. request.headers["last-event-id"])
        )
      )
    end)
    assert.equal("after e1", fixture:call_tools({ "mcp__web__go" }).output)
  end)

  it("responds to a server request on the GET stream", function()
    local fixture <close> = agent_fixture.new()
    local server <close> = start_server(fixture, nil, function(_, reply)
      reply:head(200, EVENT_HEADERS)
      reply:write 'data: {"jsonrpc":"2.0","id":"p","method":"ping"}\n\n'
    end)
    fixture.server:add_replies(function()
      return test_homes.wait_until(function()
        return tables.map(server.requests, function(request)
          return request.message.id == "p" and request.body or nil
        end)[1]
      end)
    end)
    assert.equal('{"id":"p","jsonrpc":"2.0","result":{}}\n', fixture.test_home:run({ "-p", "go" }).stdout)
  end)

  it("includes the server name in each transport error", function()
    local fixture <close> = agent_fixture.new()
    local _ <close> = start_server(fixture, function(request, reply)
      local how = request.message.params.arguments.how
      if how == "reset" then
        reply:head(200, EVENT_HEADERS)
        reply:reset()
      elseif how == "page" then
        reply:send(200, "<html>", { ["content-type"] = "text/html" })
      elseif how == "garbage" then
        reply:send(200, "{", JSON_HEADERS)
      else
        reply:send(how, "rejected " .. TOKEN)
      end
    end)
    local cases = { { "reset", "127.0.0.1" }, { "page", "text/html" }, { "garbage", "without a result" } }
    tables.extend(cases, { { 401, "HTTP 401: rejected [redacted]; check its credentials" }, { 500, "HTTP 500" } })
    local results = {
      fixture:call_tools(table.unpack(tables.map(cases, function(case)
        return { "mcp__web__go", how = case[1] }
      end))),
    }
    for index, case in ipairs(cases) do
      assert.is_true(results[index].is_error)
      contains(results[index].output, "MCP server web: ")
      contains(results[index].output, case[2])
    end
  end)

  it("omits tools with invalid x-mcp-header annotations when a header mismatch refreshes the list", function()
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "mcp__web__go", a = "x" }, "done" }
    local annotation = "Old"
    local _ <close> = start_stateless_server(fixture, {
      ["tools/list"] = function()
        local twice, hidden = build_annotated_tool("twice", "A"), build_annotated_tool("hidden", "A")
        twice.inputSchema.properties.b = { type = "boolean", ["x-mcp-header"] = "a" }
        hidden.inputSchema = { anyOf = { hidden.inputSchema } }
        local invalid_tools =
          { build_annotated_tool("broken", "A\r\nB: c"), build_annotated_tool("float", "A", "number"), twice, hidden }
        return { tools = tables.extend({ build_annotated_tool("go", annotation) }, invalid_tools) }
      end,
      ["tools/call"] = function(request, reply)
        annotation = "New"
        if request.headers["mcp-param-new"] == "x" then
          return { content = { { type = "text", text = "routed" } } }
        end
        reply:send(
          400,
          json.encode { id = request.message.id, error = { code = -32020, message = "no" } },
          JSON_HEADERS
        )
      end,
    })
    local run = fixture.test_home:run { "-p", "go" }
    assert.equal("routed", fixture:get_last_request().results[1].text)
    for _, name in ipairs { "broken", "float", "twice", "hidden" } do
      contains(run.stderr, ("its tool %s was omitted: its x-mcp-header"):format(name))
      lacks(fixture:get_last_request().raw, "mcp__web__" .. name)
    end
  end)

  it("resubscribes to a stateless server but never resumes or retries a call", function()
    local fixture <close> = agent_fixture.new()
    local subscription_count = 0
    local server <close> = start_stateless_server(fixture, {
      ["tools/list"] = function()
        return { tools = { { name = "go" } } }
      end,
      ["subscriptions/listen"] = function()
        subscription_count = subscription_count + 1
        return {}
      end,
      ["tools/call"] = function(_, reply)
        test_homes.wait_until(function()
          return subscription_count > 1
        end)
        reply:send(200, "id: e1\nretry: 1\ndata: \n\n", EVENT_HEADERS)
      end,
    }, true)
    contains(fixture:call_tools({ "mcp__web__go" }).output, "without a result")
    assert.equal(1, #tables.filter(server.requests, function(request)
      return request.method ~= "POST" or request.message.method == "tools/call"
    end))
  end)

  it("reports the versions of a server that has no version in common", function()
    local fixture <close> = agent_fixture.new()
    local server <close> = http_server.start(function(_, reply)
      local rpc_error = { code = -32022, message = "Unsupported", data = { supported = { "2999-01-01" } } }
      reply:send(400, json.encode { jsonrpc = "2.0", id = 1, error = rpc_error }, JSON_HEADERS)
    end)
    fixture:configure(('[mcp.new]\nurl = "%s"\nstart_timeout = 100'):format(server.url))
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, 'version ["2999-01-01"], and panto supports 2026-07-28')
  end)

  it("continues without a failed or silent server and masks the key in its URL", function()
    local fixture <close> = agent_fixture.new { "hi" }
    local server <close> = http_server.start(function(request, reply)
      if request.path ~= "/silent" then
        reply:send(404, "nothing at " .. request.path)
      end
    end)
    local blocks =
      '[mcp.lost]\nurl = "%s/x?api_key=%s"\n[mcp.silent]\nurl = "%s/silent"\nstart_timeout = 0.2\n[mcp.odd]\nurl = "x"'
    fixture:configure(blocks:format(server.url, TOKEN, server.url))
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "hi\n" }, { run.code, run.stdout })
    contains(run.stderr, "MCP server lost: HTTP 404")
    contains(run.stderr, "MCP server silent: has not started")
    contains(run.stderr, "MCP server odd: the URL is not valid")
    lacks(run.stderr, TOKEN)
  end)
end)
