local async = require "std.system.async"
local json = require "std.json"
local model_server = require "support.model_server"
local protocols = require "support.protocols"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local calls, contains, lacks =
  agent_fixture.create_call_reply, agent_fixture.assert_contains, agent_fixture.assert_not_contains
local LONG_START_TIMEOUT = "start_timeout = 100\n"
local TOKEN = "svc-0a1b2c3d4e5f"

local function create_server_fixture(options, toml, style)
  local fixture = agent_fixture.new({}, style)
  fixture:configure(
    protocols.format_faulty_server_config(fixture, "odd", options) .. LONG_START_TIMEOUT .. (toml or "")
  )
  return fixture
end

local function list_mcp_tools(request)
  return tables.filter(request.tools, function(name)
    return name:find "^mcp__"
  end)
end

local function list_outputs(run)
  return tables.map(run.of "tool_result", function(result)
    return result.output
  end)
end

local function list_received_methods(fixture)
  return tables.map(protocols.read_received_messages(fixture, "odd"), function(message)
    return message.method
  end)
end

describe("std.mcp", function()
  it("registers no tools and prints a /mcp hint when no server is configured", function()
    local fixture <close> = agent_fixture.new { "hi" }
    fixture:run_json()
    assert.same({}, list_mcp_tools(fixture:get_last_request()))
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, "[mcp.NAME]")
  end)

  it("paginates the tool list of a 2024-11-05 server that prints a banner", function()
    local fixture <close> = create_server_fixture {
      page = 2,
      version = "2024-11-05",
      banner = "Welcome!\n\n[1]\n",
      instructions = "Be kind.",
    }
    assert.equal(
      "ok",
      fixture:call_tools({ "mcp__odd__give", result = { content = { { type = "text", text = "ok" } } } }).output
    )
    assert.equal(9, #list_mcp_tools(fixture:get_last_request()))
    contains(fixture:get_last_request().system, "Be kind.")
    local expected_methods = { "server/discover", "initialize", "notifications/initialized", "tools/list" }
    assert.same(expected_methods, { table.unpack(list_received_methods(fixture), 1, 4) })
    local status = fixture.test_home:run({ "-p", "/mcp odd" }).stdout
    contains(status, "odd: ready, 9 tools")
    contains(status, "- mcp.odd.give")
    contains(status, "Welcome!")
    assert.equal(1, fixture.test_home:run({ "-p", "/mcp odder" }).code)
  end)

  for probe, expected_start_count in pairs { ignore = 2, exit = 3 } do
    it(("falls back to the handshake, without a second probe, when the probe response is %s"):format(probe), function()
      local fixture <close> = create_server_fixture { probe = probe, tools = { { name = "hello" } } }
      fixture.server:add_replies(calls { "mcp__odd__die" }, calls { "mcp__odd__hello" }, "done")
      local run = fixture:run_json()
      assert.same({ "hello got {}", "" }, { list_outputs(run)[2], run.stderr })
      assert.equal(expected_start_count, #select(2, protocols.read_received_messages(fixture, "odd")))
      assert.same({ "server/discover", "initialize" }, { table.unpack(list_received_methods(fixture), 1, 2) })
      assert.is_nil(tables.find_index({ table.unpack(list_received_methods(fixture), 2) }, "server/discover"))
    end)
  end

  it("negotiates the newest protocol version that a server supports", function()
    local fixture <close> = agent_fixture.new()
    local mixed = protocols.format_faulty_server_config(
      fixture,
      "mixed",
      { stateless = { "2999-01-01", "2025-06-18" }, version = "2025-06-18" }
    )
    local future = protocols.format_faulty_server_config(fixture, "future", { stateless = { "2999-01-01" } })
    fixture:configure(
      table.concat(
        { protocols.format_faulty_server_config(fixture, "odd", { stateless = { "2026-07-28" } }), mixed, future, "" },
        LONG_START_TIMEOUT
      )
    )
    local status = fixture.test_home:run({ "-p", "/mcp" }).stdout
    contains(status, "odd: ready, 9 tools (unnamed, protocol 2026-07-28)")
    contains(status, "mixed: ready, 9 tools (unnamed, protocol 2025-06-18)")
    contains(
      status,
      'future: failed: supports protocol version ["2999-01-01"], and panto supports 2026-07-28, 2025-11-25'
    )
  end)

  it("probes a stateless server again after the first probe times out", function()
    local fixture <close> = agent_fixture.new()
    -- It gets no line until both the probe and the handshake have been sent.
    local script = 'read -r a; read -r b; { printf "%s\\n" "$a" "$b"; cat; } | "$@"'
    local arguments = { "-c", script, "sh", test_homes.binary }
    tables.extend(arguments, protocols.build_faulty_server_arguments(fixture, "odd", { stateless = { "2026-07-28" } }))
    fixture:configure('[mcp.odd]\ncommand = "sh"\n' .. LONG_START_TIMEOUT .. "args = " .. json.encode(arguments))
    contains(fixture.test_home:run({ "-p", "/mcp" }).stdout, "protocol 2026-07-28")
    assert.same({ "server/discover", "initialize", "server/discover", "tools/list" }, list_received_methods(fixture))
  end)

  it("fails a stateless call that has an unsupported result type or input request", function()
    local fixture <close> = create_server_fixture { stateless = { "2026-07-28" } }
    local function build_input_request(question)
      return { "mcp__odd__give", result = { resultType = "input_required", inputRequests = { q = question } } }
    end
    local unknown, sampling, link, malformed, unbounded = fixture:call_tools(
      { "mcp__odd__give", result = { resultType = "task" } },
      build_input_request { method = "sampling/createMessage" },
      build_input_request { method = "elicitation/create", params = { mode = "url" } },
      build_input_request(5),
      build_input_request { method = "roots/list" }
    )
    contains(unknown.output, 'unknown type "task"')
    contains(sampling.output, "requests sampling/createMessage")
    contains(link.output, "only elicitations of the form mode")
    contains(malformed.output, "which panto does not support")
    contains(unbounded.output, "after 32 rounds")
  end)

  it("refreshes the expired tool list of a stateless server before a later turn", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    fixture:configure(
      protocols.format_faulty_server_config(fixture, "odd", { stateless = { "2026-07-28" }, tools = { { name = 5 } } })
        .. LONG_START_TIMEOUT
    )
    local editor <close> = protocols.start_editor(fixture)
    local id = editor:open()
    for listings = 1, 2 do
      editor:prompt(id, "go")
      assert.equal(listings, select(2, table.concat(list_received_methods(fixture)):gsub("tools/list", "")))
    end
    assert.equal(1, select(2, editor:text():gsub("no valid name", "")))
  end)

  it("delays the first request with a waiting event until a slow server starts", function()
    local fixture <close> = agent_fixture.new { "hi" }
    fixture:configure(
      protocols.format_faulty_server_config(fixture, "odd", { gate = fixture.test_home:get_path "gate" })
        .. LONG_START_TIMEOUT
    )
    local process <close> = fixture.test_home:start { "-p", "--json", "go" }
    repeat
      local event = json.decode(assert(process.stdout:read_line()))
    until event.what == "the MCP server odd"
    assert.same({}, fixture.server.requests)
    fixture.test_home:write("gate", "")
    assert.equal(0, process:wait(60000))
    assert.equal(9, #list_mcp_tools(fixture.server.requests[1]))
  end)

  it("warns by name about each server that exits, hangs or is misconfigured", function()
    local fixture <close> = agent_fixture.new { "hi" }
    fixture:configure(table.concat({
      protocols.format_faulty_server_config(fixture, "odd") .. LONG_START_TIMEOUT,
      protocols.format_faulty_server_config(fixture, "future", { version = "2999-01-01" }) .. LONG_START_TIMEOUT,
      '[mcp.hung]\ncommand = "sleep"\nargs = ["600"]\nstart_timeout = 0.3',
      '[mcp.dead]\ncommand = "sh"\nargs = ["-c", "echo no database >&2; exit 7"]',
      '[mcp.lost]\ncommand = "no-such-program --flag"',
      '[mcp.unset]\ncommand = "sh"\nenv = { A = "${env:NOT_SET}" }',
      '[mcp.chatty]\ncommand = "yes"\n' .. LONG_START_TIMEOUT,
      "[mcp.empty]",
      '[mcp."a.b"]\ncommand = "sh"',
      '[mcp.off]\ncommand = "no-such-program"\nenabled = false',
    }, "\n"))
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ 0, "hi\n" }, { run.code, run.stdout })
    for _, report in ipairs {
      'future: supports protocol version "2999-01-01"',
      "hung: has not started after 0.3 s",
      "dead: exited with status 7\nIts last output:\nno database",
      "lost: no-such-program --flag: not found on PATH; `command` is the program alone",
      "unset: its env.A needs the variable NOT_SET",
      "empty: its block needs a `command` or a `url`",
      "chatty: writes only lines that are not MCP",
      "a.b: its name may not",
    } do
      contains(run.stderr, "MCP server " .. report)
    end
    lacks(run.stderr, "server off")
    assert.equal(9, #list_mcp_tools(fixture:get_last_request()))
  end)

  it("restarts a server that exited, without repeating the call", function()
    local fixture <close> = create_server_fixture { tools = { { name = "hello" } } }
    fixture.server:add_replies(calls { "mcp__odd__die" }, calls({ "mcp__odd__hello" }, { "mcp__odd__hello" }), "done")
    local outputs = list_outputs(fixture:run_json())
    contains(outputs[1], "MCP server odd: exited with status 3")
    contains(outputs[1], "out of cheese")
    assert.same({ "hello got {}", "hello got {}" }, { outputs[2], outputs[3] })
    assert.equal(2, #select(2, protocols.read_received_messages(fixture, "odd")))
  end)

  it("restarts an unresponsive server after a call timeout", function()
    local fixture <close> = create_server_fixture({ tools = { { name = "hello" } } }, "timeout = 1")
    fixture.server:add_replies(
      calls { "mcp__odd__ignore" },
      calls { "mcp__odd__freeze" },
      calls { "mcp__odd__hello" },
      "done"
    )
    local outputs = list_outputs(fixture:run_json())
    contains(outputs[1], "did not answer tools/call within 1 s")
    contains(outputs[2], "the next call starts it again")
    assert.equal("hello got {}", outputs[3])
    assert.truthy(tables.find_index(list_received_methods(fixture), "notifications/cancelled"))
  end)

  it("cancels the request and terminates the server's process group on SIGINT", function()
    local fixture <close> = agent_fixture.new { calls { "mcp__odd__ignore" } }
    fixture:configure(
      protocols.format_faulty_server_config(fixture, "odd", { orphan = fixture.test_home:get_path "orphan" })
        .. LONG_START_TIMEOUT
    )
    local process <close> = fixture.test_home:start { "-p", "go" }
    test_homes.wait_until(function()
      return tables.find_index(list_received_methods(fixture), "tools/call")
    end)
    process:kill "sigint"
    assert.equal(130, process:wait(60000))
    for _, pid in ipairs {
      select(2, protocols.read_received_messages(fixture, "odd"))[1],
      tonumber(fixture.test_home:read "orphan"),
    } do
      test_homes.wait_until(function()
        return agent_fixture.has_ended(pid)
      end)
    end
    assert.truthy(tables.find_index(list_received_methods(fixture), "notifications/cancelled"))
  end)

  it("responds to ping and to unsupported server requests", function()
    local fixture <close> = create_server_fixture()
    fixture.server:add_replies(
      calls { "mcp__odd__ask", method = "ping" },
      calls { "mcp__odd__ask", method = "sampling/createMessage" },
      calls { "mcp__odd__ask", method = "elicitation/create", params = { mode = "url" } },
      "done"
    )
    local outputs = tables.map(list_outputs(fixture:run_json()), json.decode)
    assert.same({ jsonrpc = "2.0", id = "q", result = {} }, outputs[1])
    assert.same({ -32601, -32602 }, { outputs[2].error.code, outputs[3].error.code })
  end)

  it("preselects the default of each elicitation field", function()
    local fixture <close> = create_server_fixture()
    local properties = {
      agreed = { type = "boolean", default = false },
      size = { type = "string", enum = { "S", "M", "L" }, default = "L" },
      toppings = { type = "array", items = { enum = { "egg", "ham" } }, default = { "ham" } },
    }
    local params = { message = "Order?", requestedSchema = { properties = properties } }
    fixture.server:add_replies(calls { "mcp__odd__ask", method = "elicitation/create", params = params }, "done")
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} } },
      answer = function(question)
        local answer = question.message:find "Order?" and "1" or question.requestedSchema.properties.answer.default
        return { action = "accept", content = { answer = answer } }
      end,
    })
    editor:prompt(editor:open(), "go")
    local content = json.decode(fixture:get_last_request().results[1].text).result.content
    assert.same({ agreed = false, size = "L", toppings = { "ham" } }, content)
  end)

  it("prompts again for an elicitation value that fails validation", function()
    local fixture <close> = create_server_fixture()
    local properties = {
      age = { type = "integer", minimum = 18, maximum = 99 },
      code = { type = "string", minLength = 2, maxLength = 3 },
      sides = { type = "array", items = { enum = { "egg", "ham" } }, maxItems = 1 },
    }
    local params = { message = "Order?", requestedSchema = { properties = properties } }
    fixture.server:add_replies(calls { "mcp__odd__ask", method = "elicitation/create", params = params }, "done")
    local yes, no = "1", "2"
    local answers = { yes, "17", "100", "18.5", "18", "é", "1234", "世界語", yes, yes, yes, no, yes }
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} } },
      answer = function()
        return { action = "accept", content = { answer = table.remove(answers, 1) } }
      end,
    })
    editor:prompt(editor:open(), "go")
    local content = json.decode(fixture:get_last_request().results[1].text).result.content
    assert.same({ age = 18, code = "世界語", sides = { "ham" } }, content)
    for _, hint in ipairs {
      "at least 18",
      "at most 99",
      "type integer",
      "at least 2 char",
      "at most 3",
      "at most 1 item",
    } do
      contains(json.encode(editor.questions), hint)
    end
  end)

  it("cancels an invalid elicitation form when the editor always confirms", function()
    local fixture <close> = create_server_fixture()
    local sides = { type = "array", items = { enum = { "egg", "ham" } }, maxItems = 1 }
    local params = { requestedSchema = { properties = { sides = sides } } }
    fixture.server:add_replies(calls { "mcp__odd__ask", method = "elicitation/create", params = params }, "done")
    local editor <close> = protocols.start_editor(fixture, { answer = protocols.create_button_answer "Yes" })
    editor:prompt(editor:open(), "go")
    assert.same({ action = "cancel" }, json.decode(fixture:get_last_request().results[1].text).result)
  end)

  it("sends no response to an elicitation that the server cancelled", function()
    local fixture <close> = create_server_fixture()
    fixture.server:add_replies(calls { "mcp__odd__ask", method = "elicitation/create", withdraw = true })
    fixture.server:add_replies(calls { "mcp__odd__env" }, "done")
    local editor <close> = protocols.start_editor(fixture, {
      answer = function()
        async.sleep(600000)
      end,
    })
    assert.equal("end_turn", editor:prompt(editor:open(), "go"))
    lacks(json.encode((protocols.read_received_messages(fixture, "odd"))), '"id":"q"')
  end)

  it("converts structured, image, malformed and oversized results", function()
    local fixture <close> = create_server_fixture()
    local function build_give_call(result)
      return { "mcp__odd__give", result = result }
    end
    local structured, failed, images, malformed, non_object, rejected, big = fixture:call_tools(
      build_give_call { structuredContent = { a = json.null } },
      build_give_call { isError = true, content = { { type = "text", text = "bad" } } },
      build_give_call {
        content = {
          { type = "image", mimeType = "image/jpeg", data = protocols.PNG },
          { type = "image", mimeType = "image/png", data = "%%%" },
          { type = "audio", data = "AAAA" },
        },
      },
      build_give_call { content = { 5, json.null, { type = "text", text = 5 }, { type = "resource" } } },
      build_give_call "text",
      { "mcp__odd__refuse" },
      { "mcp__odd__big" }
    )
    assert.equal('{"a":null}', structured.output)
    assert.same({ true, "bad" }, { failed.is_error, failed.output })
    contains(images.output, "The image was omitted")
    contains(images.output, "type audio")
    assert.equal(1, fixture:get_last_request().images)
    contains(fixture:get_last_request().raw, '"media_type":"image/png"')
    contains(malformed.output, "omitted")
    contains(non_object.output, "is not an object")
    contains(rejected.output, "MCP server odd: no such city")
    assert.is_true(#big.output < 52000)
    assert.equal("the end", fixture.test_home:read(big.output:match "the full output is in (.*)%]$"):sub(-7))
  end)

  it("passes a server only the secrets that its block names, and masks them", function()
    local fixture <close> = create_server_fixture(
      nil,
      'env = { SERVICE_TOKEN = "${env:FOR_ODD}", NAMED = "${env:OTHER_API_KEY}", PLACE = "${env:HOME}" }\n'
        .. '[auth.more]\ntype = "api_key"\nkey = "${env:PLAIN}"'
    )
    fixture.server:add_replies(
      calls { "mcp__odd__env" },
      calls { "mcp__odd__refuse" },
      calls { "mcp__odd__die" },
      "done"
    )
    local env =
      { FOR_ODD = TOKEN, OTHER_API_KEY = "k", PLAIN = "p", OPENAI_API_KEY = "o", COPY = model_server.KEY, TZ = "UTC" }
    local run = fixture:run_json { "go", env = env }
    local server_env = json.decode(list_outputs(run)[1])
    assert.same(
      { "[redacted]", "k", fixture.test_home.home, "UTC" },
      { server_env.SERVICE_TOKEN, server_env.NAMED, server_env.PLACE, server_env.TZ }
    )
    assert.same({}, { server_env.OTHER_API_KEY, server_env.PLAIN, server_env.OPENAI_API_KEY, server_env.COPY })
    contains(list_outputs(run)[3], "out of cheese [redacted]")
    lacks(
      run.stdout
        .. run.stderr
        .. fixture:get_last_request().raw
        .. fixture.test_home:read(fixture:list_session_files()[1]),
      TOKEN
    )
  end)

  it("masks only the tokens among a server's arguments", function()
    local fixture <close> = agent_fixture.new { "hi" }
    local arguments = { "-c", 'echo "$@" >&2', "sh", "--api-key", "first-secret", "--token=second-secret" }
    tables.extend(arguments, { "db://me:third-secret@host", "ghp_0123456789abcdefgh", "mcp-server-git==2025.1.14" })
    fixture:configure('[mcp.loud]\ncommand = "sh"\nargs = ' .. json.encode(arguments))
    local masked =
      "--api-key [redacted] --token=[redacted] db://me:[redacted]@host [redacted] mcp-server-git==2025.1.14"
    contains(fixture.test_home:run({ "-p", "go" }).stderr, masked)
  end)

  it("registers only the tools in the block's `tools` list", function()
    local fixture <close> = create_server_fixture(nil, 'tools = ["give", "gift"]')
    fixture.server:add_replies "hi"
    contains(fixture.test_home:run({ "-p", "go" }).stderr, "has no tool gift")
    assert.same({ "mcp__odd__give" }, list_mcp_tools(fixture:get_last_request()))
  end)

  it("defers a large tool set to mcp.search and checks each mcp.call as its target tool", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure(
      protocols.format_faulty_server_config(fixture, "odd", { many = 2000, page = 300 })
        .. LONG_START_TIMEOUT
        .. protocols.format_faulty_server_config(fixture, "small")
        .. LONG_START_TIMEOUT
        .. '[permissions]\ndeny = ["mcp:odd:thing_2", "mcp:small:d*"]'
    )
    fixture:write_activating_entry(
      "guard",
      'on("tool_call", function(e) return { block = e.name == "mcp.odd.thing_3" } end)'
    )
    local function build_deferred_call(name, count)
      return { "mcp__call", name = name, arguments = { count = count } }
    end
    local search_result, called, invalid, denied, blocked, unknown, direct, all = fixture:call_tools(
      { "mcp__search", query = "customer invoice" },
      build_deferred_call("mcp.odd.thing_77", "4"),
      build_deferred_call("mcp.odd.thing_77", "many"),
      build_deferred_call("mcp__odd__thing_2", 1),
      build_deferred_call("mcp.odd.thing_3", 1),
      build_deferred_call("mcp.odd.thing77", 1),
      { "mcp__small__die" },
      { "mcp__search" }
    )
    contains(
      search_result.output,
      'mcp.odd.thing_77\nLists the open invoices of a customer\nInput: {"properties":{"count"'
    )
    assert.same({ "mcp.odd.thing_77", 'thing_77 got {"count":4}' }, { called.name, called.output })
    contains(invalid.output, "`count` must be of type integer")
    contains(denied.output, "mcp:odd:thing_2")
    contains(blocked.output, "Blocked by guard")
    contains(unknown.output, "did you mean mcp.odd.thing_77")
    contains(direct.output, "mcp:small:die")
    contains(all.output, "There are more")
    assert.equal(1, #tables.filter(list_received_methods(fixture), function(method)
      return method == "tools/call"
    end))
    assert.equal(11, #list_mcp_tools(fixture:get_last_request()))
    assert.same(fixture.server.requests[1].body.tools, fixture:get_last_request().body.tools)
  end)

  for _, style in ipairs(model_server.STYLES) do
    it("supports invalid tool names and malformed schemas with " .. style, function()
      local long = ("long"):rep(30)
      local malformed_schema = {
        ["$schema"] = "draft-04",
        required = { "list", "list", 5 },
        properties = {
          list = { type = "array", required = true },
          size = { type = "int", exclusiveMinimum = true, enum = json.array() },
          link = { ["$ref"] = "#/definitions/lost" },
          word = { type = "String", pattern = "(?<!a)b" },
        },
      }
      local tools = {
        { name = "crm", inputSchema = { properties = { query = { default = { properties = { "email" } } } } } },
        { name = long },
        { name = "a b" },
        { name = "a/b" },
        { name = "a/b", description = "twice" },
        { name = 5 },
        { name = "sloppy", inputSchema = malformed_schema, description = json.null },
        { name = "either", inputSchema = { anyOf = { { required = { "x" } }, { required = { "y" } } } } },
        { name = "odata", inputSchema = { properties = { ["$filter"] = { type = "string" } } } },
      }
      local fixture <close> = create_server_fixture({ tools = tools }, nil, style)
      local results = {
        fixture:call_tools(
          { "mcp__call", name = "mcp.odd." .. long },
          { "mcp__odd__a_b" },
          { "mcp__call", name = "mcp.odd.a/b" },
          { "mcp__odd__sloppy", list = { 1 } },
          { "mcp__call", name = "mcp.odd.either", arguments = { y = 1 } },
          { "mcp__call", name = "mcp.odd.odata", arguments = { ["$filter"] = "x" } }
        ),
      }
      for index, name in ipairs { long, "a b", "a/b", "sloppy", "either", "odata" } do
        contains(results[index].output, name .. " got ")
      end
      assert.same({}, fixture.server.rejected)
      contains(
        fixture:get_last_request().raw,
        '{"properties":{"list":{"items":{},"type":"array"},"link":{},"size":{},'
          .. '"word":{"description":"Matches (?<!a)b","type":"string"}},"required":["list"],"type":"object"}'
      )
    end)
  end

  it("applies tool list changes, late servers and reloads between turns", function()
    local fixture <close> = agent_fixture.new { calls { "mcp__odd__grow" }, otherwise = "done" }
    local late = protocols.format_faulty_server_config(fixture, "late", { gate = fixture.test_home:get_path "gate" })
      .. "start_timeout = 0.1"
    fixture:configure(protocols.format_faulty_server_config(fixture, "odd") .. LONG_START_TIMEOUT .. late)
    local editor <close> = protocols.start_editor(fixture)
    local id = editor:open()
    editor:prompt(id, "one")
    contains(editor:text(), "late: has not started")
    assert.equal(9, #list_mcp_tools(fixture:get_last_request()))
    fixture.test_home:write("gate", "")
    test_homes.wait_until(function()
      editor:prompt(id, "/mcp")
      return editor:text():find "late: ready"
    end)
    editor:prompt(id, "two")
    assert.equal(19, #list_mcp_tools(fixture:get_last_request()))

    editor:prompt(id, "/mcp restart odd")
    fixture:configure ""
    editor:prompt(id, "/reload")
    local _, pids = protocols.read_received_messages(fixture, "odd")
    assert.same({ true, true }, tables.map(pids, agent_fixture.has_ended))
    editor:prompt(id, "three")
    assert.same({}, list_mcp_tools(fixture:get_last_request()))
  end)

  it("runs servers for the lifetime of a script", function()
    local fixture <close> = create_server_fixture { tools = { { name = "hello" } } }
    fixture.server:add_replies(calls { "mcp__odd__hello" }, "done")
    local run = fixture.test_home:run_lua 'print(require("panto").agent {}:run("go").text)'
    assert.same({ 0, "done\n", "" }, { run.code, run.stdout, run.stderr })
    assert.equal("hello got {}", fixture:get_last_request().results[1].text)
    test_homes.wait_until(function()
      return agent_fixture.has_ended(select(2, protocols.read_received_messages(fixture, "odd"))[1])
    end)
  end)
end)
