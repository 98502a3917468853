local agent_fixture = require "support.agent_fixture"
local model_server = require "support.model_server"

local assert_contains = agent_fixture.assert_contains

local OVERLOAD = { status = 529, body = { error = { type = "overloaded_error", message = "Overloaded" } } }
local QUOTA = { status = 429, body = { error = { code = "insufficient_quota", message = "no credit" } } }

local function configure_fallbacks(fixture, spare_server, refs)
  local template = 'fallback_models = %s\n[api]\nretries = 1\n[providers.spare]\nstyle = "openai_chat"\n'
    .. 'base_url = "%s/v1"\nauth = "mock"'
  fixture:configure(template:format(refs or '["spare:a", "spare:b"]', spare_server.url))
end

describe("fallback_models", function()
  it("continue an overloaded turn in another style, and the next turn uses the first model again", function()
    local call = agent_fixture.create_call_reply { "shell", command = "echo hi" }
    local fixture <close> = agent_fixture.new { call, OVERLOAD, OVERLOAD, "first again" }
    local spare <close> = model_server.start { "from the spare" }
    configure_fallbacks(fixture, spare)
    local run = fixture:run_json()
    assert.equal("from the spare", run.of("result")[1].text)
    assert_contains(run.of("warning")[1].message, "mock:m is unavailable, so this turn continues with spare:a")
    assert_contains(spare.requests[1].results[1].text, "hi")
    assert.equal("first again\n", fixture.test_home:run({ "-cp", "more" }).stdout)
  end)

  it("are tried in order, without those that cannot be used", function()
    local fixture <close> = agent_fixture.new { QUOTA }
    local spare <close> = model_server.start { { status = 404, body = "no such model" }, "ok" }
    configure_fallbacks(fixture, spare, '["mock:m", "missing:x", "spare:a", "spare:b"]')
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ "ok\n", 1, "b" }, { run.stdout, #fixture.server.requests, spare.requests[2].model })
    assert_contains(run.stderr, "missing:x is skipped")
  end)

  it("fail the turn with the last model's error", function()
    local fixture <close> = agent_fixture.new { QUOTA }
    local spare <close> = model_server.start { QUOTA, QUOTA }
    configure_fallbacks(fixture, spare)
    assert_contains(fixture:run_json().of("error")[1].message, "spare: HTTP 429")
  end)

  it("are not used after a rejected key", function()
    local fixture <close> = agent_fixture.new { { status = 401, body = "bad key" } }
    local spare <close> = model_server.start {}
    configure_fallbacks(fixture, spare)
    assert.same({ 1, {} }, { fixture:run_json().code, spare.requests })
  end)

  it("need trust in a project", function()
    local fixture <close> = agent_fixture.new { QUOTA, "ok" }
    fixture.test_home:write(".panto/config.toml", '[defaults]\nfallback_models = ["mock:other"]')
    local run = fixture.test_home:run { "-p", "go" }
    assert.equal("", run.stdout)
    assert_contains(run.stderr, "fallback_models")
  end)
end)
