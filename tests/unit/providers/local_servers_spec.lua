local agent_fixture = require "support.agent_fixture"
local client = require "support.provider_client"
local errors = require "std.services.providers.errors"
local http_server = require "support.http_server"
local json = require "std.json"
local message = require "std.services.message"
local model_server = require "support.model_server"
local tables = require "std.util.tables"

local assert_contains = agent_fixture.assert_contains
local create_user_message = client.create_user_message

local WRITE_SCHEMA = '{"type":"object","properties":{"path":{"type":"string"},"count":{"type":"integer"}}}'
local QWEN_CALL =
  "<function=write>\n<parameter=path>\n12\n</parameter>\n<parameter=count>\n3\n</parameter>\n</function>"
local JSON_CALL = '{"name": "write", "arguments": {"path": "12", "count": 3}}'

local function list_roles(request)
  return table.concat(
    tables.map(request.body.messages, function(item)
      return item.role
    end),
    " "
  )
end

-- Returns the result for `content`, after checking that one delta and one delta for each byte give the same text.
local function stream_text(content, fields)
  local characters = {}
  for character in content:gmatch "." do
    table.insert(characters, character)
  end
  fields = tables.merge({ tools = { client.create_tool("write", WRITE_SCHEMA) } }, fields)
  local result = client.run_script("openai_chat", { { text = content } }, fields)
  local split_result = client.run_script("openai_chat", { { text = characters, pace_ms = 0 } }, fields)
  assert.equal(message.text(result.reply), message.text(split_result.reply))
  assert.equal(result.reply.stop, split_result.reply.stop)
  return result
end

describe("a template with alternating roles", function()
  local ROLE_ERROR =
    { status = 500, body = { error = { message = "Conversation roles must alternate user/assistant" } } }

  it("receives one user message for the prompts around a cancelled or empty reply", function()
    local messages = {
      create_user_message "one",
      { role = "assistant", stop = "aborted", content = { { type = "text", text = "partial" } } },
      create_user_message "two",
      { role = "assistant", stop = "end", content = {} },
      create_user_message "three",
    }
    local result = client.run_script("openai_chat", { "ok" }, { messages = messages })
    assert.same({ "one\ntwo\nthree" }, result.sent.users)
  end)

  it("receives an assistant message between a result and a prompt after it has rejected them", function()
    local messages = {
      create_user_message "one",
      { role = "assistant", stop = "tool_use", content = { client.create_tool_call "a" } },
      client.create_tool_result("a", "done"),
      create_user_message "two",
    }
    local result = client.run_script("openai_chat", { ROLE_ERROR, "ok" }, { messages = messages })
    assert.equal("system user assistant tool assistant user", list_roles(result.requests[2]))
  end)

  it("receives merged prompts in the Messages style after it has rejected them", function()
    local messages = { create_user_message "one", create_user_message "two" }
    local result = client.run_script("anthropic_messages", { ROLE_ERROR, "ok" }, { messages = messages })
    assert.equal("user", list_roles(result.requests[2]))
  end)
end)

describe("markup in the text of a reply", function()
  for name, markup in pairs {
    ["Qwen's tags"] = "<tool_call>\n" .. QWEN_CALL .. "\n</tool_call>",
    ["Qwen's tags without the opening one"] = QWEN_CALL .. "\n</tool_call>",
    ["Hermes' JSON"] = "<tool_call>\n" .. JSON_CALL .. "\n</tool_call>",
    ["GLM's tags"] = "<tool_call>write<arg_key>path</arg_key><arg_value>12</arg_value>"
      .. "<arg_key>count</arg_key><arg_value>3</arg_value></tool_call>",
    ["Mistral's list"] = "[TOOL_CALLS][" .. JSON_CALL .. "]",
    ["Mistral's arguments"] = '[TOOL_CALLS]write[ARGS]{"path": "12", "count": 3}',
    ["bare JSON"] = JSON_CALL,
  } do
    it("becomes a call if it is " .. name, function()
      local result = stream_text(markup)
      local call = result.reply.content[1]
      assert.same({ "tool_use", "", "write" }, { result.reply.stop, result.text, call.name })
      assert.same({ path = "12", count = 3 }, json.decode(call.arguments))
    end)
  end

  it("is split into reasoning, text and several calls", function()
    local result = stream_text("<think>a < b</think>\n\nUse `x`.\n" .. QWEN_CALL .. QWEN_CALL)
    assert.same({ "a < b", "Use `x`.\n" }, { result.thinking, result.text })
    assert.equal(2, #message.select(result.reply, "tool_call"))
  end)

  it("is reasoning up to a closing tag without an opening one", function()
    assert.equal("answer", message.text(stream_text("hmm\n</think>\n\nanswer").reply))
  end)

  it("keeps a closing tag inside an argument", function()
    local result = stream_text "<function=write><parameter=path>\na</parameter>b\n\n</parameter></function>"
    assert.equal("a</parameter>b\n", json.decode(result.reply.content[1].arguments).path)
  end)

  for name, content in pairs {
    ["in a fence"] = "Example:\n```\n" .. QWEN_CALL,
    ["in a code span"] = "Write `<function=write></function>`",
    ["followed by prose"] = QWEN_CALL .. "\nis the format.",
    ["JSON that names no tool"] = '{"name": "Ada", "parameters": {}}',
    ["a later think tag"] = "The <think> tag and </think> end <",
  } do
    it("stays text if it is " .. name, function()
      local result = stream_text(content)
      assert.same({ "end", content, content }, { result.reply.stop, result.text, message.text(result.reply) })
    end)
  end

  it("stays text without tools, or from a service that parses calls", function()
    assert.equal(QWEN_CALL, stream_text(QWEN_CALL, { tools = {} }).text)
    assert.equal(QWEN_CALL, stream_text(QWEN_CALL, { provider = { model_catalog_name = "openai" } }).text)
  end)

  it("fails the request if it is a malformed call", function()
    local result = client.run_script("openai_chat", { '<tool_call>{"name": "write", </tool_call>' })
    assert_contains(result.failure.message, "malformed tool call")
  end)
end)

describe("a server that truncates the prompt", function()
  local messages = { create_user_message(("word "):rep(5000)) }

  it("overflows if it counts fewer tokens than the prompt has words", function()
    local result = client.run_script(
      "openai_chat",
      { { text = "guess", usage = { input = 2050 } } },
      { messages = messages }
    )
    assert.same({ true, "" }, { result.failure.overflow, result.text })
    assert_contains(result.failure.message, "truncated the prompt to 2050 tokens")
  end)

  it("is not suspected if the count is plausible", function()
    local result = client.run_script(
      "openai_chat",
      { { text = "ok", usage = { input = 5010 } } },
      { messages = messages }
    )
    assert.equal("ok", result.text)
  end)

  it("overflows if Ollama's count falls while the conversation grows", function()
    local server <close> =
      model_server.start { { text = "a", usage = { input = 4000 } }, { text = "b", usage = { input = 3900 } } }
    local request = client.create_request(server, "openai_chat", { provider = { model_catalog_name = "ollama" } })
    tables.extend(request.messages, { client.send_request(request).reply, create_user_message "more" })
    assert.is_true(client.send_request(request).failure.overflow)
  end)
end)

describe("a local server's error", function()
  for _, error_message in ipairs {
    "Context size has been exceeded.",
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    "the input length exceeds the context length",
  } do
    it("is an overflow if it says: " .. error_message, function()
      local step = { status = 400, body = { error = { message = error_message } } }
      assert.is_true(client.run_script("openai_chat", { step }).failure.overflow)
    end)
  end
end)

describe("a connection error", function()
  it("names SSL_CERT_FILE for an unknown authority, and is not retried", function()
    local model = { provider = { name = "work" }, base_url = "https://model.invalid" }
    local failure = errors.create_transport_failure(model, "invalid peer certificate: UnknownIssuer", "connection")
    assert_contains(failure.message, "SSL_CERT_FILE")
    assert.is_nil(failure.is_transient)
  end)

  it("names the proxy without its password", function()
    local proxy <close> = http_server.start(function(_, reply)
      reply:reset()
    end)
    local fixture <close> = agent_fixture.new()
    fixture.test_home:configure(model_server.format_config { url = "http://model.invalid" } .. "[api]\nretries = 0")
    local run = fixture.test_home:run { "-p", "go", env = { http_proxy = proxy.url:gsub("//", "//me:hunter2@") } }
    assert_contains(run.stderr, ("the proxy %s (http_proxy)"):format(proxy.url:match "//(.*)"))
    assert_contains(run.stderr, "add model.invalid to NO_PROXY")
    agent_fixture.assert_not_contains(run.stderr, "hunter2")
  end)
end)
