local client = require "support.provider_client"
local json = require "std.json"
local model_server = require "support.model_server"
local tables = require "std.util.tables"

local create_user_message = client.create_user_message
local create_tool_call = client.create_tool_call
local create_tool_result = client.create_tool_result

local function create_reply(content, fields)
  return tables.merge({ role = "assistant", content = content, provider = "mock", model = "other" }, fields)
end

local function create_text(text)
  return { type = "text", text = text }
end

local function create_thinking(text, wire)
  return { type = "thinking", text = text, wire = wire }
end

-- Returns the body without its closing brackets.
local function get_body_prefix(request)
  return request.raw:sub(1, -3)
end

local function round_trip_json(messages)
  return json.decode(json.encode(messages))
end

-- Sends the request, and appends the reply and a result for each of its calls.
local function run_round(request)
  local result = client.send_request(request)
  assert.is_nil(result.failure)
  table.insert(request.messages, result.reply)
  for _, block in ipairs(result.reply.content) do
    if block.id then
      table.insert(request.messages, create_tool_result(block.id, "output"))
    end
  end
end

local THINKING_STEP = { thinking = "private", calls = { { name = "shell" } } }

for _, style in ipairs(model_server.STYLES) do
  describe("history in " .. style, function()
    local function capture_request(messages)
      return client.run_script(style, { "ok" }, { messages = messages }).sent
    end

    it("has valid, unique call ids that match their results", function()
      local long_id = ("x"):rep(100)
      local request = capture_request {
        create_user_message "go",
        create_reply {
          create_tool_call "c|1",
          create_tool_call "c|2",
          create_tool_call(long_id),
          create_tool_call "0",
          create_tool_call "0",
        },
        create_tool_result("c|2", "two"),
        create_tool_result("c|1", "one"),
        create_tool_result(long_id, "three"),
        create_tool_result("0", "four"),
        create_tool_result("0", "five"),
        create_reply { create_tool_call "0" },
        create_tool_result("0", "six"),
      }
      for index, text in ipairs { "one", "two", "three", "four", "five", "six" } do
        assert.same({ request.calls[index].id, text }, { request.results[index].id, request.results[index].text })
      end
    end)

    it("normalizes missing, blank, unfinished and orphaned messages", function()
      local request = capture_request {
        create_tool_result("gone", "orphan"),
        create_user_message "go",
        create_user_message " \n",
        create_reply {
          create_text " ",
          create_tool_call("a", { arguments = '{"cut', cut = true }),
          create_tool_call("b", { name = "no such!" }),
        },
        create_user_message "meanwhile",
        create_tool_result("b", ""),
        create_reply({ create_text "broken", create_tool_call "c" }, { stop = "aborted" }),
        create_tool_result("c", "orphan"),
        create_reply {},
        create_user_message "again",
      }
      assert.same({ "go\nmeanwhile\nagain", {} }, { table.concat(request.users, "\n"), request.assistants })
      assert.same(
        { { id = "a", name = "shell", input = {} }, { id = "b", name = "no_such_", input = {} } },
        request.calls
      )
      assert.matches("interrupted", request.results[1].text)
      assert.equal("(no output)", request.results[2].text)
    end)

    it("sends reasoning only to the model that generated it", function()
      local server <close> = model_server.start { THINKING_STEP, otherwise = "ok" }
      local request = client.create_request(server, style)
      run_round(request)
      run_round(request)
      assert.matches("private", server.requests[2].raw)
      table.insert(request.messages, create_user_message "more")
      request.model = tables.merge(request.model, { id = "other" })
      run_round(request)
      assert.is_nil(server.requests[3].raw:find "private" or server.requests[3].raw:find "fc_")
    end)

    it("omits trailing reasoning", function()
      local reply = client.run_script(style, { { thinking = "private", stop = "length" } }).reply
      assert.not_matches(
        "private",
        capture_request({ create_user_message "hi", reply, create_user_message "more" }).raw
      )
    end)

    it("keeps a stable prefix across requests and a resume", function()
      local server <close> = model_server.start { THINKING_STEP, THINKING_STEP, otherwise = "ok" }
      local request = client.create_request(server, style)
      for _ = 1, 3 do
        run_round(request)
      end
      table.insert(request.messages, create_user_message "next turn")
      run_round(client.create_request(server, style, { messages = round_trip_json(request.messages) }))
      for index = 2, 4 do
        local earlier = get_body_prefix(server.requests[index - 1])
        assert.equal(earlier, server.requests[index].raw:sub(1, #earlier))
      end
    end)

    it("encodes a message once", function()
      local server <close> = model_server.start { otherwise = THINKING_STEP }
      local request = client.create_request(server, style)
      run_round(request)
      run_round(request)
      request.messages[1].content, request.messages[2].content, request.messages[3].content = nil, nil, nil
      run_round(request)
      assert.same({ "hi", 2 }, { server.requests[3].prompt, #server.requests[3].results })
    end)

    it("has the same encoding with and without the cache after random appends and rewinds", function()
      local server <close> = model_server.start { otherwise = "ok" }
      local function pick_random(list)
        return list[math.random(#list)]
      end
      local ids = { "0", "a|b", "", "ok_1", ("y"):rep(70) }
      local texts = { "", " ", "é\n", '"', "\xFF" }
      local own_model_fields = { model = "m", style = style }
      local wire = { signature = "s", field = "reasoning", item = { type = "reasoning", encrypted_content = "e" } }
      local function generate_message()
        local blocks = {}
        for index = 1, math.random(0, 3) do
          local arguments = pick_random { "{}", "[]", "{", '{"a":1}' }
          blocks[index] = pick_random {
            create_text(pick_random(texts)),
            create_thinking("t", wire),
            create_thinking "t",
            create_tool_call(pick_random(ids), { arguments = arguments }),
          }
        end
        -- A chat model's own ids are sent back unchanged, which this server would reject.
        local fields = pick_random { {}, { stop = "error" }, style ~= "openai_chat" and own_model_fields or {} }
        return pick_random {
          create_user_message(pick_random(texts)),
          create_tool_result(pick_random(ids), pick_random(texts)),
          create_reply(blocks, fields),
        }
      end
      math.randomseed(11)
      local provider = { model_catalog_name = "mistral" }
      local request = client.create_request(server, style, { provider = provider })
      for _ = 1, 150 do
        local retained_count = math.random(5) == 1 and math.random(#request.messages) or #request.messages
        request.messages = table.move(request.messages, 1, retained_count, 1, {})
        for _ = 1, math.random(0, 4) do
          table.insert(request.messages, generate_message())
        end
        request.stale_before = math.random(6) == 1 and math.random(#request.messages + 1) or request.stale_before
        request.system = math.random(9) == 1 and { pick_random(texts), "x" } or request.system
        client.send_request(request)
        client.send_request(tables.merge(request, { cache = {} }))
        assert.same({}, server.rejected)
        assert.equal(server.requests[#server.requests].raw, server.requests[#server.requests - 1].raw)
      end
      math.randomseed()
    end)
  end)
end

describe("Anthropic's thinking", function()
  local style = "anthropic_messages"

  it("is sent back only if it is signed or redacted", function()
    local own_model_fields = { model = "m", style = style }
    local content = {
      create_thinking("", { signature = "S" }),
      create_thinking("", { redacted = "R" }),
      create_thinking "unsigned",
      create_text "a",
    }
    local aborted = create_reply(
      { create_thinking("cut", { signature = "C" }), create_text "b" },
      tables.merge(own_model_fields, { stop = "aborted" })
    )
    local messages = {
      create_user_message "hi",
      create_reply(content, own_model_fields),
      create_user_message "more",
      aborted,
      create_user_message "again",
    }
    local body = client.run_script(style, { "ok" }, { messages = messages }).sent.body
    assert.same({
      { type = "thinking", thinking = "", signature = "S" },
      { type = "redacted_thinking", data = "R" },
      create_text "a",
    }, body.messages[2].content)
    assert.equal(4, #body.messages)
  end)

  local function count_signatures(request)
    return select(2, request.raw:gsub('"signature"', ""))
  end

  it("is omitted before `stale_before`", function()
    local server <close> = model_server.start { otherwise = THINKING_STEP }
    local request = client.create_request(server, style)
    run_round(request)
    run_round(request)
    request.stale_before = 4
    run_round(request)
    assert.equal(1, count_signatures(server.requests[3]))
    assert.matches("sig2", server.requests[3].raw)
  end)

  it("is omitted permanently after a signature error", function()
    local rejection =
      { status = 400, body = { error = { message = "The block is bound to a different conversation." } } }
    local server <close> =
      model_server.start { THINKING_STEP, rejection, THINKING_STEP, THINKING_STEP, "ok", otherwise = rejection }
    local request = client.create_request(server, style)
    for _ = 1, 3 do
      run_round(request)
    end
    run_round(client.create_request(server, style, { messages = round_trip_json(request.messages) }))
    assert.same({ 0, 1, 0, 1, 2 }, tables.map(server.requests, count_signatures))
    assert.matches("different conversation", client.send_request(request).failure.message)
    assert.equal(7, #server.requests)
  end)
end)
