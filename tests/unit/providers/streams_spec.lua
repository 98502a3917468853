local async = require "std.system.async"
local client = require "support.provider_client"
local http_server = require "support.http_server"
local json = require "std.json"
local message = require "std.services.message"
local model_server = require "support.model_server"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"

-- Returns a script step that streams `events`. A string is sent unchanged.
local function create_stream_step(events)
  return {
    raw = table.concat(tables.map(events, function(event)
      return "data: " .. (type(event) == "string" and event or json.encode(event)) .. "\n\n"
    end)),
  }
end

local function create_chunk(delta, reason)
  return { choices = { { delta = delta, finish_reason = reason } } }
end

local function create_call_chunk(fields, name, arguments)
  return create_chunk { tool_calls = { tables.merge(fields, { ["function"] = { name = name, arguments = arguments } }) } }
end

local function format_calls(result)
  return tables.map(message.select(result.reply, "tool_call"), function(call)
    return call.name .. " " .. call.arguments
  end)
end

for _, style in ipairs(model_server.STYLES) do
  describe("a reply in " .. style, function()
    it("streams thinking, text and parallel tool calls", function()
      local calls = { { name = "shell", input = { command = "ls é" } }, { name = "acme__greet" }, { name = "ghost" } }
      local usage = { input = 7, cache_read = 100, cache_write = 20, output = 9 }
      local step = { thinking = { "Let me ", "see." }, text = { "日本", '語 "q"\n' }, calls = calls, usage = usage }
      local result = client.run_script(
        style,
        { step },
        { tools = { client.create_tool "std.shell", client.create_tool "acme.greet" } }
      )
      assert.same({ "shell", "acme__greet" }, result.sent.tools)
      assert.same({ "Let me see.", '日本語 "q"\n' }, { result.thinking, result.text })
      assert.same({ 'std.shell {"command":"ls é"}', "acme.greet {}", "ghost {}" }, format_calls(result))
      local reply = result.reply
      assert.same({ "tool_use", "mock", "m", style }, { reply.stop, reply.provider, reply.model, reply.style })
      assert.same(usage, reply.usage)
      assert.same({ type = "tool_call_delta", name = "ghost", size = 2 }, result.events[#result.events])
      assert.is_nil(result.partial.message)
    end)

    it("marks only the call that the output limit truncated", function()
      local calls = { { name = "shell" }, { name = "shell", arguments = '{"path":"a","content":"x' } }
      local reply = client.run_script(style, { { calls = calls, stop = "length" } }).reply
      assert.same({ "length", nil, true }, { reply.stop, reply.content[1].cut, reply.content[2].cut })
    end)

    it("drops the tool calls of a refusal", function()
      local result = client.run_script(style, { { text = "No", calls = { { name = "shell" } }, stop = "refusal" } })
      assert.same({ "refusal", "No", {} }, { result.reply.stop, message.text(result.reply), format_calls(result) })
    end)

    it("generates an id for a call with an empty or duplicate id", function()
      local calls = { { name = "shell", id = "" }, { name = "shell", id = "a" }, { name = "shell", id = "a" } }
      local content = client.run_script(style, { { calls = calls } }).reply.content
      assert.matches("^call_%x+$", content[1].id)
      assert.equal("a", content[2].id)
      assert.matches("^call_%x+$", content[3].id)
    end)

    it("keeps the streamed deltas after a cancellation", function()
      local server <close> = model_server.start { { text = "so far", hang = true } }
      local result = {}
      local task = async.spawn(client.send_request, client.create_request(server, style), result)
      test_homes.wait_until(function()
        return result.text == "so far"
      end)
      async.cancel_tasks { task }
      assert.is_true(async.is_cancelled(select(2, task:join())))
      assert.same({ "aborted", "so far" }, { result.partial.message.stop, message.text(result.partial.message) })
    end)

    it("ends at its final event if the body stays open", function()
      local server <close> = model_server.start { otherwise = { text = "done", hold = true } }
      local request = client.create_request(server, style, { api = { timeout = 0, retries = 0 } })
      for _ = 1, 3 do
        assert.equal("done", client.send_request(request).text)
      end
    end)

    it("coalesces consecutive deltas", function()
      local deltas = {}
      for index = 1, 20000 do
        deltas[index] = index % 997 == 0 and '"\\é\n' or " w" .. index
      end
      local result = client.run_script(style, { { text = deltas } })
      assert.equal(table.concat(deltas), result.text)
      assert.equal(result.text, message.text(result.reply))
      assert.is_true(#result.events < 2000)
    end)
  end)
end

describe("a chat stream", function()
  local function run_stream(events)
    return client.run_script("openai_chat", { create_stream_step(events) })
  end

  it("has the stop reason `tool_use` if 'stop' follows a call", function()
    local result =
      run_stream { create_call_chunk({ index = 0, id = "a" }, "shell", "null"), create_chunk({}, "stop"), "[DONE]" }
    assert.same({ "tool_use", "std.shell {}" }, { result.reply.stop, format_calls(result)[1] })
  end)

  it("may have chunks without choices, usage inside a choice, and no [DONE]", function()
    local last = { choices = { { finish_reason = "stop", usage = { prompt_tokens = 5, completion_tokens = 2 } } } }
    local reply = run_stream({ { id = "x" }, "", create_chunk { content = "ok" }, last }).reply
    assert.same({ input = 5, cache_read = 0, cache_write = 0, output = 2 }, reply.usage)
  end)

  it("is complete if the connection resets after `finish_reason`", function()
    local server <close> = http_server.start(function(_, reply)
      reply:head(200)
      reply:write(create_stream_step({ create_chunk({ content = "ok" }, "stop") }).raw)
      reply:reset()
    end)
    assert.equal("end", client.send_request(client.create_request(server, "openai_chat")).reply.stop)
  end)

  it("fails on each error event format", function()
    assert.equal("mock: flat", run_stream({ { object = "error", message = "flat" } }).failure.message)
    assert.matches(
      "aborted the reply",
      run_stream({ create_chunk({ content = "a" }, "error"), "[DONE]" }).failure.message
    )
    assert.equal(
      "mock: odd",
      client.run_script("openai_chat", { { raw = 'error: {"detail":"odd"}\n\n' } }).failure.message
    )
  end)

  it("reads the usage and cost that a router reports", function()
    local usage =
      { prompt_tokens = 10, prompt_cache_hit_tokens = 4, completion_tokens = 2, total_tokens = 42, cost = 0.5 }
    local reply = run_stream({ create_chunk({ content = "ok" }, "stop"), { usage = usage }, "[DONE]" }).reply
    assert.same({ { input = 6, cache_read = 4, cache_write = 0, output = 32 }, 0.5 }, { reply.usage, reply.cost })
  end)

  it("separates tool calls by index, id or name", function()
    local expected = { 'a {"x":1}', "b {}" }
    for _, keys in ipairs {
      { { index = 3 }, { index = 3 }, { index = 4 } },
      { { id = "1" }, { id = "1" }, { id = "2" } },
      { { index = 0, id = "1" }, { index = 0, id = "" }, { index = 0, id = "2" } },
      { {}, {}, {} },
    } do
      local events = {
        create_call_chunk(keys[1], "a", '{"x"'),
        create_call_chunk(keys[2], nil, ":1}"),
        create_call_chunk(keys[3], "b", {}),
        "[DONE]",
      }
      assert.same(expected, format_calls(run_stream(events)))
    end
  end)

  it("marks a call as truncated if [DONE] interrupts its arguments", function()
    assert.is_true(run_stream({ create_call_chunk({ index = 0 }, "shell", '{"a":"x'), "[DONE]" }).reply.content[1].cut)
  end)

  it("emits the text of a refusal", function()
    local result = run_stream { create_chunk { refusal = "I cannot." }, create_chunk({}, "stop"), "[DONE]" }
    assert.same({ "I cannot.", "refusal" }, { result.text, result.reply.stop })
  end)

  it("replaces a partial UTF-8 sequence or a lone surrogate", function()
    local halves = { '{"choices":[{"delta":{"content":"a\\ud83d"}}]}', '{"choices":[{"delta":{"content":"b\xE6"}}] }' }
    assert.equal("a�b�", run_stream({ halves[1], halves[2], "[DONE]" }).text)
  end)

  it("sends reasoning back in the field in which it arrived", function()
    local function replay_reasoning(events)
      local reply = run_stream(tables.extend(events, { create_chunk({ content = "ok" }, "stop"), "[DONE]" })).reply
      local messages =
        { client.create_user_message "hi", json.decode(json.encode(reply)), client.create_user_message "more" }
      local sent = client.run_script("openai_chat", { "ok" }, { messages = messages }).sent.body.messages[3]
      sent.role = nil
      return sent
    end
    for _, field in ipairs { "reasoning", "reasoning_content", "reasoning_text" } do
      assert.same(
        { content = "ok", [field] = "ab" },
        replay_reasoning { create_chunk { [field] = "a" }, create_chunk { [field] = "b" } }
      )
    end
    assert.same(
      { content = "ok", reasoning_opaque = "X" },
      replay_reasoning { create_chunk { reasoning_opaque = "X" } }
    )

    local thinking_part = { type = "thinking", thinking = { { type = "text", text = "a" } } }
    assert.same(
      { content = { thinking_part, { type = "text", text = "ok" } } },
      replay_reasoning { create_chunk { content = { thinking_part } } }
    )

    local function create_detail(text, signature)
      return { type = "reasoning.text", index = 0, text = text, signature = signature }
    end
    local encrypted_detail = { type = "reasoning.encrypted", data = "E" }
    assert.same(
      { content = "ok", reasoning_details = { create_detail("ab", "S"), encrypted_detail } },
      replay_reasoning {
        create_chunk { reasoning = "a", reasoning_details = { create_detail("a", "") } },
        create_chunk { reasoning = "b", reasoning_details = { create_detail "b" } },
        create_chunk { reasoning_details = { create_detail("", "S"), encrypted_detail } },
      }
    )

    local signed = { google = { thought_signature = "T" } }
    assert.same(
      signed,
      replay_reasoning({ create_call_chunk({ id = "g", extra_content = signed }, "a") }).tool_calls[1].extra_content
    )
  end)
end)

describe("an Anthropic stream", function()
  local function run_stream(events, reason)
    events[#events + 1] =
      { type = "message_delta", delta = { stop_reason = reason, stop_details = { explanation = "why" } } }
    events[#events + 1] = { type = "message_stop" }
    return client.run_script("anthropic_messages", { create_stream_step(events) })
  end

  local function create_block_start(index, fields)
    return { type = "content_block_start", index = index, content_block = fields }
  end

  it("reads blocks without deltas, skipping server tools and unknown events", function()
    local result = run_stream({
      { type = "ping" },
      { type = "novelty" },
      create_block_start(0, { type = "server_tool_use", id = "s", name = "search" }),
      { type = "content_block_delta", index = 0, delta = { type = "input_json_delta", partial_json = "{}" } },
      create_block_start(1, { type = "redacted_thinking", data = "R" }),
      create_block_start(2, { type = "tool_use", id = "t", name = "shell", input = { a = 1 } }),
    }, "tool_use")
    assert.same({ type = "thinking", text = "", wire = { redacted = "R" } }, result.reply.content[1])
    assert.same({ 'std.shell {"a":1}' }, format_calls(result))
  end)

  it("treats a signature delta as the complete signature", function()
    local result = run_stream({
      create_block_start(0, { type = "thinking", thinking = "hm", signature = "S" }),
      { type = "content_block_delta", index = 0, delta = { type = "signature_delta", signature = "S" } },
    }, "end_turn")
    assert.same({ signature = "S" }, result.reply.content[1].wire)
  end)

  it("maps each stop reason", function()
    for reason, stop in pairs { stop_sequence = "end", pause_turn = "pause", model_context_window_exceeded = "length" } do
      assert.equal(stop, run_stream({}, reason).reply.stop)
    end
    assert.equal("why", run_stream({}, "refusal").reply.error)
    assert.matches("did not fit the schema", run_stream({}, "schema_enforcement_failed").failure.message)
  end)
end)

describe("a Responses stream", function()
  local function run_stream(events)
    return client.run_script("openai_responses", { create_stream_step(events) })
  end

  it("replaces the deltas with the finished item, including its phase and status", function()
    local message_item = { type = "message", id = "msg_1", phase = "commentary", content = { { text = "Hello" } } }
    local call =
      { type = "function_call", id = "fc_1", call_id = "c", name = "a", arguments = "{}", status = "completed" }
    local result = run_stream {
      { type = "response.output_text.delta", output_index = 0, item_id = "changes", delta = "He" },
      { type = "response.output_item.done", output_index = 0, item = message_item },
      { type = "response.function_call_arguments.delta", output_index = 1, delta = "[wrong" },
      { type = "response.output_item.done", output_index = 1, item = call },
      { type = "response.done", response = { status = "completed" } },
    }
    assert.same({ "Hello", "a {}" }, { result.text, format_calls(result)[1] })
    local input = client.run_script(
      "openai_responses",
      { "ok" },
      { messages = { client.create_user_message "hi", result.reply } }
    ).sent.body.input
    assert.same({ "msg_1", "commentary" }, { input[3].id, input[3].phase })
    assert.same(call, input[4])
  end)

  it("matches events to items without an index or an id", function()
    local function create_call_event(state, id, arguments)
      local item = { type = "function_call", call_id = id, name = id, arguments = arguments }
      return { type = "response.output_item." .. state, item = item }
    end
    local message_item = { type = "message", id = "msg_1", content = { { text = "Hi" } } }
    local result = run_stream {
      { type = "response.output_text.delta", delta = "Hi" },
      create_call_event("added", "a", ""),
      { type = "response.function_call_arguments.delta", item_id = "a", delta = '{"x":1}' },
      create_call_event("added", "b", ""),
      { type = "response.function_call_arguments.delta", delta = "{}" },
      { type = "response.output_item.done", output_index = 0, item = message_item },
      create_call_event("done", "a", '{"x":1}'),
      create_call_event("done", "b", "{}"),
      { type = "response.completed" },
    }
    assert.same({ "Hi", { 'a {"x":1}', "b {}" } }, { result.text, format_calls(result) })
  end)

  it("reads a refusal that comes only with the final event", function()
    local item = { type = "message", content = { { type = "refusal", refusal = "No." } } }
    local result = run_stream { { type = "response.completed", response = { output = { item } } } }
    assert.same({ "No.", "refusal" }, { result.text, result.reply.stop })
  end)

  it("fails on a flat error and on a failed response", function()
    assert.equal("mock: flat", run_stream({ { type = "error", code = "odd", message = "flat" } }).failure.message)
    local error_report = { code = "context_length_exceeded", message = "long" }
    assert.is_true(run_stream({ { type = "response.failed", response = { error = error_report } } }).failure.overflow)
  end)
end)
