-- Provider behavior that is visible in `panto -p`.
local agent_fixture = require "support.agent_fixture"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"

for _, style in ipairs(model_server.STYLES) do
  describe("panto -p in " .. style, function()
    it("prints the answer once after a broken stream", function()
      local server <close> = model_server.start { { text = "Half", reset = true }, "Whole" }
      local test_home <close> = test_homes.new()
      test_home:configure(server:format_config(style))
      local result = test_home:run { "-p", "hi" }
      assert.same({ 0, "Whole\n" }, { result.code, result.stdout })
    end)

    it("redacts a key that the server echoes", function()
      local rejection = { status = 401, body = { error = { message = "Incorrect key: " .. model_server.KEY } } }
      local server <close> = model_server.start { rejection }
      local test_home <close> = test_homes.new()
      test_home:configure(server:format_config(style))
      local result = test_home:run { "-p", "hi" }
      assert.equal(1, result.code)
      assert.matches("HTTP 401: Incorrect key: %[redacted%]%. Check the key in %[auth%.mock%]", result.stderr)
    end)

    it("resumes with the same bytes, reasoning included", function()
      local step = { thinking = "private", calls = { { name = "shell", input = { command = "echo é" } } } }
      local server <close> = model_server.start { step, "one", "two" }
      local test_home <close> = test_homes.new()
      test_home:configure(server:format_config(style))
      assert.equal("one\n", test_home:run({ "-p", "hi" }).stdout)
      assert.equal("two\n", test_home:run({ "-p", "-c", "again" }).stdout)
      local earlier = server.requests[2].raw:sub(1, -3)
      assert.matches("private", earlier)
      assert.equal(earlier, server.requests[3].raw:sub(1, #earlier))
    end)
  end)
end

describe("a reply whose stream fails", function()
  local usage = { input = 1000000, output = 0 }
  local overloaded = { type = "overloaded_error", message = "busy" }

  local function create_priced_fixture(script)
    local fixture = agent_fixture.new(script)
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 2\noutput = 0\n")
    return fixture
  end

  it("counts towards the cost after a retry", function()
    local fixture <close> =
      create_priced_fixture { { text = "Half", usage = usage, error = overloaded }, { text = "ok", usage = usage } }
    assert.equal(4, fixture:run_json().of("result")[1].cost)
  end)

  it("is not retried beyond --max-cost", function()
    local fixture <close> = create_priced_fixture { otherwise = { text = "Half", usage = usage, error = overloaded } }
    local result = fixture.test_home:run { "-p", "go", "--max-cost", "3" }
    assert.same({ 1, 2 }, { result.code, #fixture.server.requests })
    agent_fixture.assert_contains(result.stderr, "having spent $4.0000")
    local input = 0
    for _, line in ipairs(fixture:read_session_lines()) do
      input = input + ((line.message or line).usage or { input = 0 }).input
    end
    assert.equal(2000000, input)
  end)
end)

describe("--max-cost", function()
  it("rejects a model without both an input and an output price", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 2\n")
    local result = fixture.test_home:run { "-p", "go", "--max-cost", "1" }
    assert.same({ 2, 0 }, { result.code, #fixture.server.requests })
    agent_fixture.assert_contains(result.stderr, "needs the prices of mock:m")
  end)

  it("rejects a child agent whose model has no prices", function()
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "child" }, otherwise = "ok" }
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 2\noutput = 2\n")
    fixture:write_extension(
      "child.lua",
      [[return { name = "child", handler = function()
        return require("panto").agent({ model = "mock:unpriced" }):run "hi"
      end }]]
    )
    agent_fixture.assert_contains(
      fixture:run_json({ "go", "--max-cost", "1" }).of("tool_result")[1].output,
      "prices of mock:unpriced"
    )
    assert.equal(2, #fixture.server.requests)
  end)
end)
