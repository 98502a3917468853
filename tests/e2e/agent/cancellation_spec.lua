local model_server = require "support.model_server"
local agent_fixture = require "support.agent_fixture"

local SCRIPT = [[
local panto = require "panto"
local function create_tool(name, milliseconds)
  return { name = name, handler = function() panto.async.sleep(milliseconds) return name end }
end
local finished, cut = false, 0
while not finished do
  cut = cut + 1
  local agent, seen = panto.agent { tools = { create_tool("quick", 0), create_tool("slow", 20) }, session = true }, 0
  local stop_listening = agent:listen(function()
    seen = seen + 1
    if seen == cut then
      agent:cancel()
    end
  end)
  finished = agent:run "work" ~= nil
  stop_listening()
  local pending_call_count = 0
  for _, message in ipairs(agent.session.view.messages) do
    if message.stop == "tool_use" then
      pending_call_count = pending_call_count + 2
    elseif message.role == "tool" then
      pending_call_count = pending_call_count - 1
    end
  end
  assert(pending_call_count == 0 and not agent:busy(), "calls left open at event " .. cut)
  agent.session:close()
  local resumed = panto.agent { tools = agent:tools(), session = agent.session.view.messages[1] and agent.session.id }
  assert(assert(resumed:run "go on").text == "done")
  resumed.session:close()
end
print(cut)
]]

describe("a turn that is cancelled", function()
  for _, style in ipairs(model_server.STYLES) do
    it("at any event leaves a resumable session with one result for each call, in " .. style, function()
      local fixture <close> = agent_fixture.new({
        otherwise = function(request)
          if request.prompt ~= "work" or request.results[1] then
            return "done"
          end
          local calls = agent_fixture.create_call_reply({ "quick" }, { "slow" }).calls
          return { thinking = { "h", "m" }, text = { "On ", "it." }, calls = calls, pace_ms = 1 }
        end,
      }, style)
      local run = fixture.test_home:run_lua(SCRIPT)
      assert.same({ 0, "", {} }, { run.code, run.stderr, fixture.server.rejected })
      assert.is_true(tonumber(run.stdout) > 8)
    end)
  end
end)
