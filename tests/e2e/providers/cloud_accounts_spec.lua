local agent_fixture = require "support.agent_fixture"
local http_server = require "support.http_server"
local json = require "std.json"
local model_streams = require "support.model_streams"
local test_homes = require "support.test_home"

local assert_contains = agent_fixture.assert_contains

local COUNTING_COMMAND = [[key_command = 'echo >> runs; echo "command-key-$(wc -l < runs)"']]
local UNAUTHORIZED = { status = 401, body = { error = { message = "command-key-2 has expired" } } }

local function create_fixture(script, auth_lines)
  local fixture = agent_fixture.new(script)
  fixture.test_home:configure((fixture.server:format_config():gsub("key = [^\n]*", auth_lines)))
  return fixture
end

-- Runs one prompt with the recipe of `provider` from the manual, with its origin replaced by a loopback server's.
local function capture_recipe_request(provider, style, env, replacements)
  local server <close> = http_server.start(function(_, reply)
    local events = model_streams.render_events(style, { text = "ok" }, 1)
    reply:send(200, table.concat(events), { ["content-type"] = "text/event-stream" })
  end)
  local manual <close> = assert(io.open "docs/recipes.md")
  local recipe = manual:read("a"):match("```toml\n(%[providers%." .. provider .. "%].-)```")
  local config, url_count = recipe:gsub("https://[^/]+", server.url)
  assert.equal(1, url_count)
  for pattern, replacement in pairs(replacements or {}) do
    config = config:gsub(pattern, replacement)
  end
  local test_home <close> = test_homes.new()
  test_home:configure(config)
  local run = test_home:run { "-p", "go", env = env }
  assert.equal("ok\n", run.stdout, run.stderr)
  return server.requests[1]
end

describe("key_command", function()
  it("runs once for several requests, and its key is masked in tool output", function()
    local call = agent_fixture.create_call_reply { "shell", command = "echo command-key-$((0 + 1))" }
    local fixture <close> = create_fixture({ call, "ok" }, COUNTING_COMMAND)
    assert.equal("ok\n", fixture.test_home:run({ "-p", "go" }).stdout)
    assert.equal("command-key-1", fixture:get_last_request().headers["x-api-key"])
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "command-key-1")
  end)

  it("runs again after a 401", function()
    local fixture <close> = create_fixture({ UNAUTHORIZED, "ok" }, COUNTING_COMMAND)
    assert.equal("ok\n", fixture.test_home:run({ "-p", "go" }).stdout)
    assert.equal("command-key-2", fixture:get_last_request().headers["x-api-key"])
  end)

  it("is named, without its key, after a second 401", function()
    local fixture <close> = create_fixture({ otherwise = UNAUTHORIZED }, COUNTING_COMMAND)
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ 1, 2 }, { run.code, #fixture.server.requests })
    assert_contains(run.stderr, "[redacted] has expired. Check the key that key_command in [auth.mock] prints")
  end)

  for command, expected_message in pairs {
    ["echo log in first >&2; exit 3"] = "exited with status 3: log in first",
    ["echo first; echo second"] = "must print only the key",
    ["true"] = "must print only the key",
  } do
    it("sends no request if it is: " .. command, function()
      local fixture <close> = create_fixture({}, ("key_command = %q"):format(command))
      assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, expected_message)
      assert.same({}, fixture.server.requests)
    end)
  end

  it("does not run from an untrusted project", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:write(".panto/config.toml", "[auth.mock]\n" .. COUNTING_COMMAND)
    assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, "trust")
    assert.is_nil(fixture.test_home:read(fixture.test_home.home .. "/runs"))
  end)
end)

describe("a variable in extra_headers", function()
  local HEADERS = '[providers.mock.extra_headers]\nX-Team = "team ${env:TEAM}"'

  it("is expanded", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture:configure(HEADERS)
    fixture.test_home:run { "-p", "go", env = { TEAM = "blue" } }
    assert.equal("team blue", fixture:get_last_request().headers["x-team"])
  end)

  it("is named if it is not set", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure(HEADERS)
    assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, "TEAM, which extra_headers in [providers.mock] reads")
    assert.same({}, fixture.server.requests)
  end)
end)

describe("the recipe", function()
  it("for Azure sends the key only as api-key", function()
    local request = capture_recipe_request("azure", "openai_responses", { AZURE_OPENAI_API_KEY = "K" })
    assert.same(
      { "/openai/v1/responses", "K" },
      { request.path, request.headers["api-key"], request.headers.authorization }
    )
  end)

  it("for Azure's versioned API keeps the query at the end", function()
    local request = capture_recipe_request("azure", "openai_chat", { AZURE_OPENAI_API_KEY = "K" }, {
      openai_responses = "openai_chat",
      ["/v1"] = "/deployments/D/?api-version=2024-10-21",
    })
    assert.equal("/openai/deployments/D/chat/completions?api-version=2024-10-21", request.path)
  end)

  it("for Bedrock sends the key only as a bearer token", function()
    local request = capture_recipe_request("bedrock", "anthropic_messages", { AWS_BEARER_TOKEN_BEDROCK = "K" })
    local headers = request.headers
    assert.same({ "/anthropic/v1/messages", "Bearer K" }, { request.path, headers.authorization, headers["x-api-key"] })
  end)

  it("for Vertex AI has the model in the path and the version in the body", function()
    local request = capture_recipe_request("vertex", "anthropic_messages", nil, { ["gcloud auth [%a-]+"] = "echo T" })
    local body = json.decode(request.body)
    assert.equal(
      "/v1/projects/YOUR_PROJECT/locations/global/publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict",
      request.path
    )
    assert.same(
      { "Bearer T", "vertex-2023-10-16" },
      { request.headers.authorization, body.anthropic_version, body.model }
    )
  end)
end)
