local protocols = require "support.protocols"
local agent_fixture = require "support.agent_fixture"

local ONE_DOLLAR_REPLY = { text = "ok", usage = { input = 1000000, output = 0 } }

-- Each source makes one request besides that of the prompt, and ignores its failure.
local SOURCES = {
  ["a turn_start hook"] = 'on("turn_start", request_once)',
  ["a usage hook"] = 'on("usage", request_once)',
  ["a turn_end hook"] = 'on("turn_end", request_once)',
  ["a result hook"] = 'on("result", request_once)',
  ["a session_start hook"] = 'on("session_start", request_once)',
  ["a shutdown hook"] = 'on("shutdown", request_once)',
  ["an entry that is loading"] = "request_once()",
  ["a task that belongs to no agent"] = [[
    local signal = panto.async.channel()
    local task = panto.async.spawn(function() signal:receive() request_once() end)
    on("turn_end", function(_, ctx)
      if not ctx.agent.system then signal:send(true) task:await() end
    end)]],
}
local REQUEST_ONCE = [[
  local has_requested = false
  local function request_once()
    if not has_requested then
      has_requested = true
      panto.agent({ system = "helper" }):run "help"
    end
  end
]]

local function create_fixture(source)
  local fixture = agent_fixture.new { otherwise = ONE_DOLLAR_REPLY }
  fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\ninput = 1\noutput = 1\n")
  fixture:write_activating_entry("requester", REQUEST_ONCE .. source)
  return fixture
end

for name, source in pairs(SOURCES) do
  describe("a request from " .. name, function()
    it("is in the reported cost", function()
      local fixture <close> = create_fixture(source)
      local run = fixture:run_json { "go", "--max-requests", "2" }
      assert.same({ 0, 2 }, { run.code, #fixture.server.requests })
      assert.equal(2, run.of("result")[1].cost)
    end)

    for _, flag in ipairs { "--max-requests", "--max-cost" } do
      it("counts toward " .. flag, function()
        local fixture <close> = create_fixture(source)
        local run = fixture:run_json { "go", flag, "1" }
        assert.same({ 1, 1 }, { run.code, #fixture.server.requests })
        assert.equal(1, #run.of "error")
        agent_fixture.assert_contains(run.of("error")[1].message, flag)
      end)
    end
  end)
end

describe("a hook that starts an agent for every result", function()
  local RECURSIVE_HOOK = 'on("result", function() panto.agent({}):run "again" end)'

  it("stops at --max-requests", function()
    local fixture <close> = create_fixture(RECURSIVE_HOOK)
    local run = fixture:run_json { "go", "--max-requests", "2" }
    assert.same({ 1, 2, 2 }, { run.code, #fixture.server.requests, run.of("result")[1].cost })
    assert.equal("max_requests", run.of("error")[1].code)
  end)

  it("stops at the nesting limit", function()
    local fixture <close> = create_fixture(RECURSIVE_HOOK)
    fixture:run_json()
    assert.equal(10, #fixture.server.requests)
  end)

  it("ends an ACP turn with max_turn_requests", function()
    local fixture <close> = create_fixture(RECURSIVE_HOOK)
    local editor <close> = protocols.start_editor(fixture, { "--max-requests", "2" })
    assert.equal("max_turn_requests", editor:prompt(editor:open(), "go"))
    assert.equal(2, #fixture.server.requests)
  end)
end)

describe("a command that makes requests", function()
  local COMMAND = [[panto.ext.register_command { name = "ask", handler = function(arguments, ctx)
    panto.agent({}):run "one"
    panto.agent({}):run "two"
    if arguments ~= "" then ctx.send(arguments) end
    return "finished"
  end }]]

  it("fails at a limit even if it ignores the error", function()
    local fixture <close> = create_fixture(COMMAND)
    assert.same({ 1, 1 }, { fixture:run_json({ "/ask", "--max-requests", "1" }).code, #fixture.server.requests })
  end)

  it("reports their cost", function()
    local fixture <close> = create_fixture(COMMAND)
    assert.equal(2, fixture:run_json({ "/ask" }).of("result")[1].cost)
    assert.equal(3, fixture:run_json({ "/ask more" }).of("result")[1].cost)
  end)
end)

describe("an entry that makes requests while it loads", function()
  it("stops at --max-requests", function()
    local fixture <close> = create_fixture 'for _ = 1, 5 do panto.agent({}):run "help" end'
    assert.same({ 1, 2 }, { fixture:run_json({ "go", "--max-requests", "2" }).code, #fixture.server.requests })
  end)
end)

describe("a turn that fails", function()
  it("reports its cost in the error event", function()
    local fixture <close> = create_fixture 'on("turn_start", request_once)'
    assert.equal(1, fixture:run_json({ "go", "--max-requests", "1" }).of("error")[1].cost)
  end)
end)
