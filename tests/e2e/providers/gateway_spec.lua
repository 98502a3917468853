local http_server = require "support.http_server"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"

local TOKEN = "gateway-token-0123456789"

-- Sends every https request to a closed loopback port, so that no regression can reach a vendor.
local function create_test_home(variables)
  local test_home = test_homes.new()
  test_home.env.HTTPS_PROXY = "http://127.0.0.1:9"
  for name, value in pairs(variables) do
    test_home.env[name] = value
  end
  return test_home
end

-- Fails before any request is sent unless the resolved base URL of `provider` is `expected_url`.
local function assert_base_url(test_home, provider, expected_url)
  local result = test_home:run { "config", ("providers.%s.base_url"):format(provider) }
  agent_fixture.assert_contains(result.stdout, expected_url)
  agent_fixture.assert_contains(result.stdout, provider:upper() .. "_BASE_URL")
end

describe("a gateway named in the environment", function()
  it("receives ANTHROPIC_AUTH_TOKEN as a bearer token, which commands do not", function()
    local server <close> = model_server.start { agent_fixture.create_call_reply { "shell", command = "env" }, "ok" }
    local test_home <close> = create_test_home { ANTHROPIC_BASE_URL = server.url, ANTHROPIC_AUTH_TOKEN = TOKEN }
    assert_base_url(test_home, "anthropic", server.url)
    assert.equal("ok\n", test_home:run({ "-p", "go" }).stdout)
    local request = server.requests[2]
    assert.same({ "/v1/messages", "Bearer " .. TOKEN }, { request.path, request.headers.authorization })
    assert.is_nil(request.headers["x-api-key"])
    agent_fixture.assert_not_contains(request.raw, TOKEN)
  end)

  it("receives both ANTHROPIC_AUTH_TOKEN and ANTHROPIC_API_KEY, which commands do not", function()
    local server <close> = model_server.start { agent_fixture.create_call_reply { "shell", command = "env" }, "ok" }
    local test_home <close> = create_test_home {
      ANTHROPIC_BASE_URL = server.url,
      ANTHROPIC_AUTH_TOKEN = TOKEN,
      ANTHROPIC_API_KEY = model_server.KEY,
    }
    assert_base_url(test_home, "anthropic", server.url)
    assert.equal("ok\n", test_home:run({ "-p", "go" }).stdout)
    local request = server.requests[2]
    assert.same(
      { model_server.KEY, "Bearer " .. TOKEN },
      { request.headers["x-api-key"], request.headers.authorization }
    )
    agent_fixture.assert_not_contains(request.raw, TOKEN)
    agent_fixture.assert_not_contains(test_home:run({ "config" }).stdout, TOKEN)
  end)

  it("receives OpenAI requests", function()
    local server <close> = model_server.start { "ok" }
    local test_home <close> = create_test_home { OPENAI_BASE_URL = server.url .. "/v1/", OPENAI_API_KEY = TOKEN }
    assert_base_url(test_home, "openai", server.url)
    assert.equal("ok\n", test_home:run({ "-p", "go" }).stdout)
    assert.equal("/v1/responses", server.requests[1].path)
  end)

  it("is probed by `models sync`", function()
    local server <close> = http_server.start(function(request, reply)
      if request.path == "/catalog" then
        return reply:send(200, '{"anthropic":{"models":{"m":{"id":"m","tool_call":true}}}}')
      end
      reply:send(200, '{"data":[{"id":"m"}]}')
    end)
    local test_home <close> = create_test_home { ANTHROPIC_BASE_URL = server.url, ANTHROPIC_AUTH_TOKEN = TOKEN }
    assert_base_url(test_home, "anthropic", server.url)
    test_home:configure(('[models]\ncatalog_url = "%s/catalog"'):format(server.url))
    local result = test_home:run { "models", "sync" }
    assert.equal(0, result.code, result.stderr)
    local request = server.requests[#server.requests]
    assert.same({ "/v1/models?limit=1000", "Bearer " .. TOKEN }, { request.path, request.headers.authorization })
  end)

  it("is named in the error if it is not a URL", function()
    local test_home <close> = create_test_home { OPENAI_BASE_URL = "not a url", OPENAI_API_KEY = TOKEN }
    assert_base_url(test_home, "openai", "not a url")
    local result = test_home:run { "-p", "go" }
    assert.equal(1, result.code)
    agent_fixture.assert_contains(result.stderr, "OPENAI_BASE_URL")
  end)
end)
