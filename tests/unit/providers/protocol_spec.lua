local async = require "std.system.async"
local client = require "support.provider_client"
local message = require "std.services.message"
local protocol = require "std.services.providers.protocol_adapter"
local test_homes = require "support.test_home"

local function run_protocol(stream, partial)
  local request = {
    model = { id = "wire", provider = { name = "local" }, reasoning = "high" },
    system = { "Be brief." },
    messages = { client.create_user_message "hi", { role = "assistant", content = {}, stop = "error" } },
    tools = { client.create_tool "std.shell" },
  }
  local result = { events = {}, partial = partial or {} }
  result.reply, result.failure = protocol.wrap_protocol { name = "echo", stream = stream }(request, function(event)
    table.insert(result.events, event)
  end, result.partial)
  return result
end

describe("an extension's protocol", function()
  it("converts the events of `stream` into a reply", function()
    local result = run_protocol(function(request, emit)
      assert.same({ "wire", "high", { "Be brief." } }, { request.model, request.reasoning, request.system })
      assert.same({ client.create_user_message "hi" }, request.messages)
      assert.same({ { name = "std.shell", description = "A tool.", schema = { type = "object" } } }, request.tools)
      emit { type = "thinking_delta", text = "hm" }
      emit { type = "text_delta", text = "a" }
      async.sleep(1)
      emit { type = "text_delta", text = "b" }
      emit { type = "tool_call", name = "shell", input = { command = "ls" } }
      emit { type = "tool_call", id = "mine", name = "std.shell" }
      emit { type = "usage", input = 3, output = 4 }
    end)
    assert.is_nil(result.failure)
    local reply = result.reply
    assert.same({ "ab", "tool_use", "local", "wire" }, { message.text(reply), reply.stop, reply.provider, reply.model })
    assert.same(client.create_tool_call(reply.content[3].id, { arguments = '{"command":"ls"}' }), reply.content[3])
    assert.same(client.create_tool_call "mine", reply.content[4])
    assert.same({ input = 3, cache_read = 0, cache_write = 0, output = 4 }, reply.usage)
    assert.same({ 3, { type = "thinking_delta", text = "hm" } }, { #result.events, result.events[1] })
  end)

  it("keeps the partial reply when `stream` returns an error", function()
    local result = run_protocol(function(_, emit)
      emit { type = "text_delta", text = "half" }
      return nil, "down"
    end)
    assert.same({ message = "echo: down" }, result.failure)
    assert.same({ "error", "half" }, { result.partial.message.stop, message.text(result.partial.message) })
  end)

  it("reports a context overflow that `stream` returns", function()
    local result = run_protocol(function()
      return nil, { message = "full", overflow = true }
    end)
    assert.same({ message = "echo: full", overflow = true }, result.failure)
  end)

  it("reports an error that `stream` raises", function()
    local result = run_protocol(function()
      error("broke", 0)
    end)
    assert.equal("echo: broke", result.failure.message)
  end)

  it("reports the source line of an invalid event", function()
    for _, event in ipairs { "text", { type = "text_delta" }, { type = "tool_call", name = "a", input = { print } } } do
      local result = run_protocol(function(_, emit)
        emit(event)
      end)
      assert.matches("^echo: .*protocol_spec.lua:%d+: .*needs", result.failure.message)
    end
  end)

  it("can be cancelled", function()
    local partial = {}
    local has_started = false
    local task = async.spawn(run_protocol, function(_, emit)
      emit { type = "text_delta", text = "half" }
      has_started = true
      async.sleep(1e6)
    end, partial)
    test_homes.wait_until(function()
      return has_started
    end)
    async.cancel_tasks { task }
    assert.is_true(async.is_cancelled(select(2, task:join())))
    assert.equal("aborted", partial.message.stop)
  end)
end)
