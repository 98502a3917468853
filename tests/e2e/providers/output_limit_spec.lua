local model_server = require "support.model_server"
local agent_fixture = require "support.agent_fixture"

local WINDOW = 262144
local MAX_TOKENS = 235929

local function get_reserved_tokens(request)
  return request.body.max_tokens or request.body.max_completion_tokens or request.body.max_output_tokens
end

local function create_fixture(script, style, model_settings)
  local fixture = agent_fixture.new(script, style)
  model_settings = model_settings or ("context_window = %d\nmax_tokens = %d"):format(WINDOW, MAX_TOKENS)
  fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\n" .. model_settings)
  return fixture
end

-- Returns a script step that rejects a request as OpenRouter does, counting one token per `bytes_per_token`.
local function enforce_window(bytes_per_token)
  return function(request)
    local input_tokens = math.ceil(#request.raw / bytes_per_token)
    if input_tokens + get_reserved_tokens(request) > WINDOW then
      local message = "maximum context length is %d tokens (%d of text input, %d in the output)"
      return { status = 400, body = message:format(WINDOW, input_tokens, get_reserved_tokens(request)) }
    end
    return { text = "ok", usage = { input = input_tokens, output = 1 } }
  end
end

describe("the output reservation", function()
  for _, style in ipairs(model_server.STYLES) do
    it("fits the window on the first attempt in " .. style, function()
      local fixture <close> = create_fixture({ otherwise = enforce_window(4 / 1.12) }, style)
      for _, flag in ipairs { "-p", "-cp", "-cp" } do
        local result = fixture.test_home:run { flag, "go", input = ("word "):rep(40000) }
        assert.equal(0, result.code, result.stderr)
      end
      assert.equal(3, #fixture.server.requests)
    end)
  end

  it("is the model's limit while that fits", function()
    local fixture <close> = create_fixture { "ok" }
    fixture.test_home:run { "-p", "go" }
    assert.equal(MAX_TOKENS, get_reserved_tokens(fixture:get_last_request()))
  end)

  it("is reduced if the server counts far more input than estimated", function()
    local fixture <close> = create_fixture({ otherwise = enforce_window(1) }, "openai_chat")
    assert.equal("ok\n", fixture.test_home:run({ "-p", "go", input = ("word "):rep(30000) }).stdout)
  end)

  it("is reduced if the window is not configured", function()
    local fixture <close> = create_fixture({ otherwise = enforce_window(4) }, "openai_chat", "max_tokens = " .. WINDOW)
    assert.equal("ok\n", fixture.test_home:run({ "-p", "go" }).stdout)
  end)

  it("is reduced to what the credit covers", function()
    local rejection = { status = 402, body = { error = { message = "You requested more, but can only afford 4000." } } }
    for _, model_settings in ipairs { "max_tokens = 64000", "" } do
      local fixture <close> = create_fixture({ rejection, "ok", otherwise = rejection }, "openai_chat", model_settings)
      assert.equal("ok\n", fixture.test_home:run({ "-p", "go" }).stdout)
      assert.equal(3800, get_reserved_tokens(fixture:get_last_request()))
      agent_fixture.assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, "plan and billing")
      assert.equal(4, #fixture.server.requests)
    end
  end)
end)
