local async = require "std.system.async"
local credential_source = require "std.services.auth.credential_source"
local client = require "support.provider_client"
local model_server = require "support.model_server"
local providers = require "std.services.providers"
local quirks = require "std.services.providers.quirks"
local test_homes = require "support.test_home"

local IMAGE = { type = "image", media_type = "image/png", data = "AAAA" }

local function capture_request(style, fields)
  return client.run_script(style, { "ok" }, fields).sent
end

local function stub_credentials(credentials)
  local credentials_stub = stub(credential_source, "get_credentials", credentials)
  return async.defer(function()
    credentials_stub:revert()
  end)
end

local function create_image_conversation()
  local reply = { role = "assistant", content = { client.create_tool_call "call|1", client.create_tool_call "call|2" } }
  return {
    client.create_user_message "hi",
    reply,
    client.create_tool_result("call|1", "", { content = { IMAGE } }),
    client.create_tool_result("call|2", "two"),
  }
end

for _, style in ipairs(model_server.STYLES) do
  describe("a request in " .. style, function()
    it("has the system prompt, the API key and `extra_headers`", function()
      local provider = { extra_headers = { ["X-Team"] = "blue", Accept = "*/*" } }
      local request = capture_request(style, { system = { "One.", " ", "Two." }, provider = provider })
      assert.matches("^One%.\n+Two%.$", request.system)
      assert.same({ "blue", "*/*" }, { request.headers["x-team"], request.headers.accept })
      local key = style == "anthropic_messages" and { model_server.KEY } or { nil, "Bearer " .. model_server.KEY }
      assert.same(key, { request.headers["x-api-key"], request.headers.authorization })
    end)

    it("is valid without a system prompt or tools", function()
      local request = capture_request(style, { system = {}, tools = {} })
      assert.same({ "", "hi" }, { request.system, request.prompt })
    end)

    it("declares a tool with its exact schema under a reversible shortened name", function()
      local schema, name = '{"type":"object","required":[],"properties":{}}', "mcp.server." .. ("long"):rep(20)
      local result = client.run_script(style, {
        function(request)
          return { calls = { { name = request.tools[1] } } }
        end,
      }, { tools = { client.create_tool(name, schema) } })
      assert.truthy(result.sent.raw:find(schema, 1, true))
      assert.equal(name, result.reply.content[1].name)
    end)

    it("carries images from the user and from tools", function()
      local messages = create_image_conversation()
      table.insert(messages[1].content, IMAGE)
      local request = capture_request(style, { messages = messages })
      assert.same({ 2, 2 }, { request.images, #request.results })
    end)

    it("has no cache fields with `prompt_cache = false`", function()
      assert.matches("cache", capture_request(style, { provider = { model_catalog_name = "openai" } }).raw)
      assert.not_matches(
        "cache",
        capture_request(style, { provider = { model_catalog_name = "openai", prompt_cache = false } }).raw
      )
    end)

    it("uses Copilot's headers and base URL after a token exchange", function()
      local server <close> = model_server.start { otherwise = "ok" }
      local _ <close> =
        stub_credentials { token = "t", oauth = true, exchanged = true, base_url = server.url .. "/moved/" }
      client.send_request(client.create_request(server, style))
      client.send_request(client.create_request(server, style, { messages = create_image_conversation() }))
      local first, second = server.requests[1].headers, server.requests[2].headers
      assert.matches("^/moved/%w", server.requests[1].path)
      assert.same(
        { "Bearer t", "user" },
        { first.authorization, first["x-initiator"], first["copilot-vision-request"] }
      )
      assert.same({ "agent", "true" }, { second["x-initiator"], second["copilot-vision-request"] })
      assert.truthy(first["editor-version"] and first["copilot-integration-id"] and first["openai-intent"])
    end)
  end)
end

describe("an Anthropic request", function()
  local function capture_body(model)
    return capture_request("anthropic_messages", { model = model }).body
  end

  it("requests summarized thinking by default only if thinking is mandatory", function()
    local request_body = capture_body { id = "claude-sonnet-5-6" }
    assert.same(
      { { type = "adaptive", display = "summarized" } },
      { request_body.thinking, request_body.output_config }
    )
    assert.is_nil(capture_body({ id = "claude-haiku-5-5" }).thinking)
  end)

  it("streams tool arguments eagerly unless the server rejects that", function()
    local rejection = { status = 400, body = "tools.0.custom.eager_input_streaming: Extra inputs are not permitted" }
    local requests = client.run_script("anthropic_messages", { rejection, "ok" }).requests
    assert.is_true(requests[1].body.tools[1].eager_input_streaming)
    assert.is_nil(requests[2].body.tools[1].eager_input_streaming)
  end)

  it("keeps the thinking budget below `max_tokens`", function()
    assert.same({ 16384 }, { capture_body().max_tokens, capture_body().thinking })
    local budgeted = capture_body { thinking = "enabled", thinking_budget_tokens = 31999 }
    assert.is_true(budgeted.thinking.budget_tokens == 31999 and budgeted.max_tokens > 31999)
    assert.equal(
      2000,
      capture_body({ thinking = "enabled", thinking_budget_tokens = 9000, max_tokens = 4000 }).thinking.budget_tokens
    )
    assert.is_nil(capture_body({ thinking = "enabled", max_tokens = 1024 }).thinking)
  end)

  it("sends disabled and adaptive thinking", function()
    assert.same({ type = "disabled" }, capture_body({ thinking = "disabled" }).thinking)
    local adaptive = capture_body { thinking = "adaptive", effort = "max" }
    assert.same(
      { { type = "adaptive", display = "summarized" }, "max" },
      { adaptive.thinking, adaptive.output_config.effort }
    )
  end)

  it("has one /v1 in its path", function()
    local server <close> = model_server.start { "ok" }
    client.send_request(
      client.create_request(server, "anthropic_messages", { model = { base_url = server.url .. "/v1" } })
    )
    assert.equal("/v1/messages", server.requests[1].path)
  end)

  it("sets `is_error` only on a result without an image", function()
    local messages = create_image_conversation()
    messages[3].is_error, messages[4].is_error = true, true
    local results = capture_request("anthropic_messages", { messages = messages }).results
    assert.same({ nil, true }, { results[1].is_error, results[2].is_error })
  end)

  it("moves `cache_control` to the last block if a gateway rejects it at the top level", function()
    local rejection = { status = 400, body = { message = "cache_control: Extra inputs are not permitted" } }
    local server <close> = model_server.start { rejection, "ok", "again" }
    local request = client.create_request(server, "anthropic_messages")
    table.insert(request.messages, client.send_request(request).reply)
    table.insert(request.messages, client.create_user_message "more")
    assert.equal("again", client.send_request(request).text)
    local first, last = server.requests[1].body, server.requests[3].body
    assert.truthy(first.cache_control and first.system[1].cache_control and last.messages[3].content[1].cache_control)
    assert.is_nil(last.cache_control or last.messages[1].content[1].cache_control)
  end)
end)

describe("a chat request", function()
  local function capture_body(server_name, model, messages)
    local provider = { model_catalog_name = server_name }
    return capture_request("openai_chat", { provider = provider, model = model, messages = messages }).body
  end

  it("sends only the parameters that are set", function()
    local plain = capture_body("mock", { max_tokens = 8192, context_window = 8192 })
    plain.messages, plain.tools = nil, nil
    assert.same({ model = "m", stream = true, stream_options = { include_usage = true } }, plain)
    local tuned = capture_body("openai", { max_tokens = 99, reasoning = "off" })
    assert.same(
      { 99, "none", "session-1" },
      { tuned.max_completion_tokens, tuned.reasoning_effort, tuned.prompt_cache_key }
    )
  end)

  it("applies the OpenRouter quirks", function()
    local openrouter_body = capture_body("openrouter", { id = "anthropic/claude-x", reasoning = "high" })
    assert.same(
      { { effort = "high" }, { type = "ephemeral" } },
      { openrouter_body.reasoning, openrouter_body.cache_control }
    )
  end)

  it("applies the DeepSeek quirks", function()
    local deepseek_body = capture_body("deepseek", { reasoning = "off", max_tokens = 9 }, create_image_conversation())
    assert.same(
      { "disabled", 9, "" },
      { deepseek_body.thinking.type, deepseek_body.max_tokens, deepseek_body.messages[3].reasoning_content }
    )
  end)

  it("applies the Ollama quirks", function()
    assert.equal(9, capture_body("ollama", { max_tokens = 9 }).max_tokens)
  end)

  it("applies the Gemini quirks", function()
    local call = capture_body("gemini", {}, create_image_conversation()).messages[3].tool_calls[1]
    assert.equal("skip_thought_signature_validator", call.extra_content.google.thought_signature)
  end)

  it("applies the Mistral quirks", function()
    local messages = capture_body("mistral", {}, create_image_conversation()).messages
    assert.matches("^" .. ("%w"):rep(9) .. "$", messages[3].tool_calls[1].id)
    assert.same({ "tool", "assistant", "user" }, { messages[5].role, messages[6].role, messages[7].role })
  end)

  it("detects quirks by origin before the catalog name", function()
    local model = { provider = { model_catalog_name = "openai" } }
    assert.is_true(quirks.detect_quirks(model, "https://api.mistral.ai/v1", {}).short_ids)
    assert.is_nil(quirks.detect_quirks(model, "http://localhost:11434/v1", {}).cache_key)
    assert.is_nil(quirks.detect_quirks(model, "https://example.com/api.mistral.ai", {}).short_ids)
  end)
end)

describe("a Responses request", function()
  it("has `store: false` and no reasoning fields by default", function()
    local plain = capture_request("openai_responses", { model = { max_tokens = 1 } }).body
    assert.same(
      { false, 16, "developer", false },
      { plain.store, plain.max_output_tokens, plain.input[1].role, plain.tools[1].strict }
    )
    assert.is_nil(plain.include or plain.reasoning or plain.instructions)
  end)

  it("requests encrypted reasoning when a level is set", function()
    local body = capture_request("openai_responses", { model = { reasoning = "low" } }).body
    assert.same(
      { { effort = "low", summary = "auto" }, { "reasoning.encrypted_content" } },
      { body.reasoning, body.include }
    )
  end)

  it("requests a reasoning summary at the default level", function()
    local body = capture_request("openai_responses", { model = { reasoning_levels = { "low" } } }).body
    assert.same({ summary = "auto" }, body.reasoning)
  end)

  it("moves the system prompt to `instructions` for a server that requires that", function()
    local script = { { status = 400, body = { detail = "Instructions are required" } }, "ok" }
    local body = client.run_script("openai_responses", script).requests[2].body
    assert.same({ "Be brief.", "user" }, { body.instructions, body.input[1].role })
  end)

  it("supports the codex dialect", function()
    local _ <close> = stub_credentials { token = "t", oauth = true, account_id = "acct" }
    local request =
      capture_request("openai_responses", { provider = { dialect = "codex" }, model = { max_tokens = 99 } })
    local body, headers = request.body, request.headers
    assert.same({ role = "developer", content = "Be brief." }, body.input[1])
    assert.is_nil(body.instructions or body.max_output_tokens)
    assert.same(
      { "acct", "session-1", "panto" },
      { headers["chatgpt-account-id"], headers["session-id"], headers.originator }
    )
    assert.equal("responses=experimental", headers["openai-beta"])
  end)
end)

describe("connections", function()
  it("are reused between requests", function()
    local server <close> = model_server.start { otherwise = "ok" }
    local request = client.create_request(server, "openai_chat")
    for _ = 1, 30 do
      assert.equal("ok", client.send_request(request).text)
    end
    assert.is_true(server.http.connections < 15)
  end)

  it("are warmed once, with a HEAD request that has no key", function()
    local server <close> = model_server.start()
    local model = client.create_request(server, "openai_chat").model
    providers.warm_connection(model)
    providers.warm_connection(model)
    providers.warm_connection { provider = {} }
    local warmup_request = test_homes.wait_until(function()
      return server.http.requests[1]
    end)
    assert.same({ "HEAD", 1, 0 }, { warmup_request.method, server.http.connections, #server.requests })
    assert.is_nil(warmup_request.headers.authorization)
  end)
end)

describe("a Chat reply with calls and no text", function()
  it("is sent to DeepSeek with empty content instead of null", function()
    local reply = { role = "assistant", content = { client.create_tool_call "c1" }, stop = "tool_use" }
    local messages = { client.create_user_message "hi", reply, client.create_tool_result("c1", "ok") }
    local body =
      capture_request("openai_chat", { messages = messages, provider = { model_catalog_name = "deepseek" } }).body
    assert.same({ "", "" }, { body.messages[3].content, body.messages[3].reasoning_content })
  end)
end)
