local protocols = require "support.protocols"
local agent_fixture = require "support.agent_fixture"

-- Each call waits for 50 ms and returns how many calls were running at its end.
local COUNTING_TOOLS = [[
  local running_count = 0
  local function count_running()
    running_count = running_count + 1
    panto.async.sleep(50)
    local count = running_count
    running_count = running_count - 1
    return tostring(count)
  end
  panto.ext.register_tool { name = "undeclared", handler = count_running }
  panto.ext.register_tool { name = "network", capabilities = { "net:fetch:localhost" }, handler = count_running }
]]

-- Each call returns only once two calls have started.
local RENDEZVOUS_TOOL = [[
  local started_count = 0
  panto.ext.register_tool { name = "meet", effects = %q, handler = function()
    started_count = started_count + 1
    while started_count < 2 do panto.async.sleep(5) end
    return "met"
  end }
]]

describe("the calls of one reply", function()
  it("make one commit from `git add` and `git commit`", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:run_program { "git", "init", "-q" }
    for index = 1, 200 do
      fixture.test_home:write(("file%d"):format(index), tostring(index))
    end
    local _, _, log = fixture:call_tools(
      { "shell", command = "git add -A" },
      { "shell", command = "git -c user.name=test -c user.email=test@example.com commit -qm message" },
      { "shell", command = "git log --format=%s" }
    )
    assert.equal("message\n", log.output)
  end)

  it("run a command that reads after earlier changes and before later ones", function()
    local fixture <close> = agent_fixture.new()
    local _, first, _, second = fixture:call_tools(
      { "shell", command = "sleep 0.2; echo one > file" },
      { "shell", command = "cat file" },
      { "write", path = "file", content = "two\n" },
      { "shell", command = "cat file" }
    )
    assert.same({ "one\n", "two\n" }, { first.output, second.output })
  end)

  it("run commands that only read concurrently", function()
    local fixture <close> = agent_fixture.new()
    -- The first command blocks on the FIFO until a hook sees the result of the second.
    fixture.test_home:run_program { "mkfifo", fixture.test_home.root .. "/tmp/fifo" }
    fixture:write_activating_entry(
      "release",
      [[on("tool_result", function(event)
        if event.input.command == "echo second" then
          panto.proc.run { "sh", "-c", 'echo released > "$TMPDIR/fifo"' }
        end
      end)]]
    )
    local first = fixture:call_tools(
      { "shell", command = ("cat '%s/tmp/fifo'"):format(fixture.test_home.root), timeout = 60 },
      { "shell", command = "echo second" }
    )
    assert.equal("released\n", first.output)
  end)

  for _, name in ipairs { "undeclared", "network" } do
    it("run one at a time when their effects are unknown: " .. name, function()
      local fixture <close> = agent_fixture.new()
      fixture:write_activating_entry("counting", COUNTING_TOOLS)
      local first, second = fixture:call_tools({ name }, { name })
      assert.same({ "1", "1" }, { first.output, second.output })
    end)
  end

  for _, effects in ipairs { "read", "independent" } do
    it("run concurrently when their tool declares the effects " .. effects, function()
      local fixture <close> = agent_fixture.new()
      fixture:write_activating_entry("rendezvous", RENDEZVOUS_TOOL:format(effects))
      assert.equal("met", fixture:call_tools({ "meet" }, { "meet" }).output)
    end)
  end

  it("run an MCP tool after the command before it", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure(protocols.format_faulty_server_config(fixture, "odd"))
    local result = { content = { { type = "text", text = "mcp" } } }
    fixture.server:add_replies(
      agent_fixture.create_call_reply({ "shell", command = "sleep 0.3" }, { "mcp__odd__give", result = result }),
      "done"
    )
    local results = fixture:run_json().of "tool_result"
    assert.same({ "std.shell", "mcp" }, { results[1].name, results[2].output })
  end)

  it("run a subagent after earlier commands and before later reads", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply(
        { "shell", command = "sleep 0.2; echo one > file" },
        { "task", prompt = "append" },
        { "read", path = "file" }
      ),
      agent_fixture.create_call_reply { "shell", command = "echo two >> file" },
      "appended",
      "done",
    }
    agent_fixture.assert_contains(fixture:run_json().of("tool_result")[3].output, "two")
    assert.equal("one\ntwo\n", fixture.test_home:read "file")
  end)
end)
