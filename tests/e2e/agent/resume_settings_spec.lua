local model_server = require "support.model_server"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local tmux = require "support.tmux"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains

describe("a resumed session", function()
  local fixture, local_server

  before_each(function()
    fixture = agent_fixture.new { otherwise = "default reply" }
    local_server = model_server.start { otherwise = "local reply" }
    fixture:configure(([[
      [providers.private]
      style = "openai_chat"
      base_url = %q
      auth = "mock"
    ]]):format(local_server:get_base_url "openai_chat"))
    fixture.test_home:write(
      fixture.test_home.user .. "/models.toml",
      '[private.small]\nmodel = "small-1"\nreasoning_levels = ["low", "high"]'
    )
    local result = fixture.test_home:run { "-p", "one", "--model", "private:small", "--reasoning", "high" }
    assert.equal(0, result.code, result.stderr)
  end)

  after_each(function()
    local_server:close()
    fixture:__close()
  end)

  it("keeps its model and reasoning level", function()
    assert.equal("local reply\n", fixture.test_home:run({ "-cp", "two" }).stdout)
    assert.equal("small-1", local_server.requests[2].model)
    assert.equal("high", local_server.requests[2].body.reasoning_effort)
    assert.same({}, fixture.server.requests)
  end)

  it("keeps the model that a flag last chose", function()
    assert.equal("default reply\n", fixture.test_home:run({ "-cp", "two", "--model", "mock:m" }).stdout)
    assert.equal("default reply\n", fixture.test_home:run({ "-cp", "three" }).stdout)
  end)

  it("infers its model from the replies if it has no settings entry", function()
    local path = fixture:list_session_files()[1]
    fixture.test_home:write(path, (fixture.test_home:read(path):gsub('"type":"settings"', '"type":"move"')))
    assert.equal("local reply\n", fixture.test_home:run({ "-cp", "two" }).stdout)
    assert.equal("small-1", local_server.requests[2].model)
  end)

  it("keeps its model in a script", function()
    local source = 'print(assert(require("panto").agent { session = %q }):run("two").text)'
    assert.equal("local reply\n", fixture.test_home:run_lua(source:format(fixture:read_session_lines()[1].id)).stdout)
  end)

  it("exits with 2 if its provider was removed", function()
    fixture:configure ""
    local result = fixture.test_home:run { "-cp", "two" }
    assert.equal(2, result.code)
    assert_contains(result.stderr, "private:small, which is unavailable")
    assert_contains(result.stderr, "--model")
    assert.same({}, fixture.server.requests)
  end)

  it("exits with 2 if its alias was removed", function()
    fixture.test_home:write(fixture.test_home.user .. "/models.toml", "")
    local result = fixture.test_home:run { "-cp", "two" }
    assert.equal(2, result.code)
    assert_contains(result.stderr, "the alias is no longer defined")
  end)

  it("asks for another model in the terminal if its provider was removed", function()
    fixture:configure ""
    local terminal <close> = tmux.start(fixture.test_home, { "-c", ready = false })
    terminal:wait_for "history to which model?"
    terminal:press_keys "Enter"
    terminal:wait_for "local reply"
    terminal:send_line "two"
    terminal:wait_for "default reply"
  end)

  it("restores its model on /resume", function()
    local terminal <close> = tmux.start(fixture.test_home, {})
    terminal:send_line("/resume " .. fixture:read_session_lines()[1].id)
    terminal:wait_for "local reply"
    terminal:send_line "two"
    terminal:wait_for("local reply", 2)
    assert.same({}, fixture.server.requests)
  end)

  it("restores read-only mode unless a flag overrides it", function()
    local terminal <close> = tmux.start(fixture.test_home, { "-c", ready = false })
    terminal:wait_for "local reply"
    terminal:send_line "/permissions read-only on"
    terminal:wait_for "Read-only is on"
    terminal:send_line "/quit"
    local function run_write(...)
      local_server:add_replies(create_call_reply { "write", path = "a.txt", content = "a" })
      assert.equal(0, fixture.test_home:run(tables.extend({ "-cp", "write" }, { ... })).code)
      return fixture.test_home:read "a.txt"
    end
    assert.is_nil(run_write())
    assert.equal("a", run_write "--no-read-only")
  end)
end)
