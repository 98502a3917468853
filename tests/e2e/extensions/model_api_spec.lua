local fixtures = require "support.agent_fixture"
local model_server = require "support.model_server"

describe("the model API", function()
  local function run_script(fixture, source)
    local run = fixture.test_home:run_lua('local panto = require "panto"\n' .. source)
    assert.equal(0, run.code, run.stderr)
    return run.stdout
  end

  it("switches the model and emits model_change", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:write_activating_entry(
      "switch",
      'on("turn_start", function(_, ctx) assert(ctx.agent:set_model(ctx.agent.model.ref .. "-large")) end)'
    )
    local change = fixture:run_json().of("model_change")[1]
    assert.equal(change.previous .. "-large", change.model)
    assert.matches("%-large$", fixture:get_last_request().body.model)
  end)

  it("sends a request to the model that a request hook returns", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:write_activating_entry(
      "route",
      'on("request", function(event) return { model = event.model .. "-large" } end)'
    )
    assert.equal(0, fixture:run_json().code)
    assert.matches("%-large$", fixture:get_last_request().body.model)
  end)

  it("counts a completion toward the request limit, and runs no hooks for it", function()
    local fixture <close> = fixtures.new { "title", "unused" }
    fixture:write_activating_entry(
      "title",
      [[on("provider_request", error)
      on("turn_start", function(_, ctx)
        ctx.ui.notify("got " .. panto.request_completion({ prompt = "name it", temperature = 0.5, max_tokens = 20 }).text)
      end)]]
    )
    local run = fixture:run_json { "go", "--max-requests", "1" }
    fixtures.assert_contains(run.stderr, "got title")
    assert.equal("max_requests", run.of("error")[1].code)
    local body = fixture:get_last_request().body
    assert.same({ 0.5, 20 }, { body.temperature, body.max_tokens or body.max_completion_tokens })
  end)

  it("lets hooks rewrite an HTTP request and observe its response", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:write_activating_entry(
      "trace",
      [[on("provider_request", function(event)
        event.headers["x-trace"] = "7"
        event.body.seed = 3
        return { headers = event.headers, body = event.body }
      end)
      on("provider_response", function(event, ctx) ctx.ui.notify("status " .. event.status) end)]]
    )
    fixtures.assert_contains(fixture:run_json().stderr, "status 200")
    local request = fixture:get_last_request()
    assert.same({ "7", 3 }, { request.headers["x-trace"], request.body.seed })
  end)

  local function format_provider(fixture)
    local template = [[panto.ext.register_provider("acme", { style = "openai_chat", base_url = %q,
      auth = { key = "extension-key" }, models = { large = { model = "acme-large-2" } } })]]
    return template:format(model_server.get_base_url(fixture.server, "openai_chat"))
  end

  it("uses a registered provider, with the user's auth block if there is one", function()
    local fixture <close> = fixtures.new { "ok", "ok" }
    fixture:write_activating_entry("acme", format_provider(fixture))
    assert.equal("", fixture:run_json({ "go", "-m", "acme:large" }).stderr)
    local request = fixture:get_last_request()
    assert.same({ "acme-large-2", "Bearer extension-key" }, { request.model, request.headers.authorization })
    fixture:configure '[auth.acme]\nkey = "user-key"'
    fixture:run_json { "go", "-m", "acme:large" }
    assert.equal("Bearer user-key", fixture:get_last_request().headers.authorization)
  end)

  it("retains the provider of a script when the entries load", function()
    local fixture <close> = fixtures.new { "ok" }
    local source = format_provider(fixture) .. '\nprint(panto.agent({ model = "acme:large" }):run("go").text)'
    assert.equal("ok\n", run_script(fixture, source))
  end)

  it("names the invalid key of a provider", function()
    local fixture <close> = fixtures.new()
    local output = run_script(fixture, 'print(pcall(panto.ext.register_provider, "acme", { stile = "openai_chat" }))')
    assert.matches("^false.*providers%.acme%.stile", output)
  end)

  it("applies the grant and deny options of an agent to that agent alone", function()
    local fixture <close> = fixtures.new()
    fixture.test_home:write("notes.txt", "note")
    local output = run_script(
      fixture,
      [[local function check(options, capability)
        print(panto.agent(options):create_context().permissions:allows(capability))
      end
      check({ deny = { "fs:read:**/notes.txt" } }, "fs:read:notes.txt")
      check({}, "fs:read:notes.txt")
      check({ grant = { "fs:write:/opt/panto-test/**" } }, "fs:write:/opt/panto-test/a")
      check({}, "fs:write:/opt/panto-test/a")]]
    )
    assert.equal("false\ntrue\ntrue\nfalse\n", output)
  end)

  it("runs no hooks and offers no tools without extensions", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:write_activating_entry("failing", 'on("input", error)')
    local source = 'local agent = panto.agent { extensions = false }\nprint(#agent:tools(), agent:run("go").text)'
    assert.equal("0\tok\n", run_script(fixture, source))
  end)

  it("maps a list in order with bounded concurrency", function()
    local fixture <close> = fixtures.new()
    local output = run_script(
      fixture,
      [[local running_count, max_count = 0, 0
      local results = panto.async.map({ 1, 2, 3, 4, 5 }, function(number)
        running_count = running_count + 1
        max_count = math.max(max_count, running_count)
        panto.async.checkpoint()
        running_count = running_count - 1
        return number * 2
      end, { concurrency = 2 })
      print(table.concat(results, " "), max_count)]]
    )
    assert.equal("2 4 6 8 10\t2\n", output)
  end)
end)
