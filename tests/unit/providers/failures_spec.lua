local async = require "std.system.async"
local credential_source = require "std.services.auth.credential_source"
local client = require "support.provider_client"
local message = require "std.services.message"
local model_server = require "support.model_server"
local model_streams = require "support.model_streams"
local retry_policy = require "std.services.providers.retry_policy"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"

local function create_http_error(status, report, headers)
  return { status = status, body = { error = report }, headers = headers }
end

local function run_with_retries(script, retries, style)
  return client.run_script(style or "openai_chat", script, { api = { timeout = 60, retries = retries or 1 } })
end

describe("the retry backoff", function()
  it("is random, up to a ceiling that doubles from 500 ms to 10 s", function()
    for attempt, ceiling in pairs { 500, 1000, 2000, 4000, 8000, 10000, [70] = 10000 } do
      local min_delay = math.huge
      local max_delay = 0
      for _ = 1, 2000 do
        local delay = retry_policy.compute_backoff(attempt)
        min_delay = math.min(min_delay, delay)
        max_delay = math.max(max_delay, delay)
      end
      assert.is_true(min_delay < ceiling * 0.1 and max_delay > ceiling * 0.9 and max_delay <= ceiling)
    end
  end)
end)

describe("a failed request", function()
  before_each(function()
    stub(retry_policy, "compute_backoff", 3)
  end)
  after_each(function()
    retry_policy.compute_backoff:revert()
  end)

  it("is retried after a transient HTTP status", function()
    for _, status in ipairs { 408, 409, 429, 500, 503, 529 } do
      assert.equal("ok", run_with_retries({ { status = status }, "ok" }).text)
    end
  end)

  it("is retried at most `retries` times", function()
    local result = run_with_retries({ otherwise = create_http_error(503, { message = "busy" }) }, 2)
    assert.same({ 3, 503 }, { #result.requests, result.failure.status })
    local event = { type = "retry", attempt = 2, retries = 2, delay_ms = 3, message = "mock: HTTP 503: busy" }
    assert.same(event, result.retries[2])
  end)

  it("has a hint for a client error, without a retry", function()
    for status, hint_pattern in pairs {
      [400] = "no$",
      [401] = "key in MOCK_KEY",
      [404] = "base_url and style",
      [422] = "no$",
    } do
      local result = run_with_retries { create_http_error(status, { message = "no" }) }
      assert.matches("^mock: HTTP " .. status .. ": no", result.failure.message)
      assert.matches(hint_pattern, result.failure.message)
    end
  end)

  it("is retried after a timeout error event", function()
    local timeout = { text = "Half", error = { type = "timeout_error", message = "too slow" } }
    assert.equal("ok", run_with_retries({ timeout, "ok" }, 1, "anthropic_messages").text)
  end)

  it("is repeated without its images after an image error event", function()
    local failed = '{"type":"response.failed","response":{"error":{"code":"invalid_image_format","message":"no"}}}'
    local prompt = client.create_user_message "look"
    prompt.content[2] = { type = "image", media_type = "image/png", data = "AAAA" }
    local result = client.run_script(
      "openai_responses",
      { { raw = "data: " .. failed .. "\n\n" }, "ok" },
      { messages = { prompt } }
    )
    assert.same({ "ok", 1, 0 }, { result.text, result.requests[1].images, result.requests[2].images })
  end)

  it("follows x-should-retry", function()
    assert.equal("ok", run_with_retries({ create_http_error(400, {}, { ["x-should-retry"] = "true" }), "ok" }).text)
    assert.equal(500, run_with_retries({ create_http_error(500, {}, { ["x-should-retry"] = "false" }) }).failure.status)
  end)

  it("is not retried when the quota is exhausted", function()
    for _, step in ipairs {
      create_http_error(429, { code = "insufficient_quota", message = "x" }, { ["x-should-retry"] = "true" }),
      create_http_error(429, { code = "project_spend_limit_exceeded", message = "x" }),
      create_http_error(429, { code = "subscription_sharing_usage_limit_exceeded", message = "x" }),
      create_http_error(400, { message = "Your credit balance is too low" }),
      { error = { type = "billing_error", message = "x" } },
    } do
      assert.matches("plan and billing", run_with_retries({ step }).failure.message)
    end
  end)

  it("states when a usage limit resets", function()
    local quota_error =
      create_http_error(429, { type = "usage_limit_reached", message = "x", resets_at = os.time() + 3 * 3600 })
    assert.matches("resets in 3 hours", run_with_retries({ quota_error }).failure.message)
  end)

  it("uses the backoff delay after a Retry-After of 0", function()
    assert.equal(
      3,
      run_with_retries({ create_http_error(429, {}, { ["retry-after"] = "0" }), "ok" }).retries[1].delay_ms
    )
  end)

  it("waits for the delay in Retry-After-Ms or Retry-After", function()
    local precise = { ["retry-after"] = "9", ["retry-after-ms"] = "20" }
    assert.equal(20, run_with_retries({ create_http_error(429, {}, precise), "ok" }).retries[1].delay_ms)
    local requests = run_with_retries({ create_http_error(429, {}, { ["retry-after"] = "2" }), "ok" }).requests
    assert.is_true(requests[2].at - requests[1].at >= 1990)
  end)

  it("reports a long Retry-After immediately", function()
    for _, retry_after in ipairs { "3600", os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() + 3600) } do
      local result =
        run_with_retries { create_http_error(429, { message = "later" }, { ["retry-after"] = retry_after }) }
      assert.matches("wait of %d%d minutes", result.failure.message)
      assert.same({}, result.retries)
    end
  end)

  it("can be cancelled during the retry delay", function()
    local server <close> = model_server.start { create_http_error(429, {}, { ["retry-after"] = "59" }) }
    local result = {}
    local request = client.create_request(server, "openai_chat", { api = { timeout = 60, retries = 1 } })
    local task = async.spawn(client.send_request, request, result)
    test_homes.wait_until(function()
      return result.retries and result.retries[1]
    end)
    async.cancel_tasks { task }
    assert.is_true(async.is_cancelled(select(2, task:join())))
  end)

  it("is classified as a context overflow unless it is a rate limit", function()
    for _, error_message in ipairs {
      "prompt is too long: 210000 tokens > 200000 maximum",
      "Your input exceeds the context window of this model.",
      "This model's maximum context length is 8192 tokens.",
      "prompt too long; exceeded max context length by 9 tokens",
      "request (9000 tokens) exceeds the available context size (8192 tokens)",
      "The input token count (1196265) exceeds the maximum number of tokens allowed",
      "Please reduce the length of the messages or completion.",
      "prompt token count of 131000 exceeds the limit of 128000",
      "Input is too long for requested model.",
      "invalid params, context window exceeds limit",
      "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
      "Input length 300000 exceeds the maximum allowed input length of 262144 tokens.",
      "The number of tokens to keep from the initial prompt is greater than the context length.",
      "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
      "Your request exceeded model token limit: 262144 (requested: 291351)",
    } do
      assert.is_true(run_with_retries({ create_http_error(400, { message = error_message }) }).failure.overflow)
      assert.is_true(run_with_retries({ create_http_error(500, { message = error_message }) }).failure.overflow)
      assert.is_true(run_with_retries({ { text = "a", error = { message = error_message } } }).failure.overflow)
      assert.is_nil(run_with_retries({ create_http_error(429, { message = error_message }) }, 0).failure.overflow)
    end
    assert.is_true(run_with_retries({ { status = 413 } }).failure.overflow)
    assert.is_nil(
      run_with_retries({ create_http_error(413, { code = "rate_limit_exceeded", message = "x" }) }).failure.overflow
    )
  end)

  it("quotes the server's message from each error body format", function()
    for _, body in ipairs { { detail = "why" }, { { error = { message = "why" } } }, { error = "why" }, "why\n" } do
      assert.equal("mock: HTTP 400: why", run_with_retries({ { status = 400, body = body } }).failure.message)
    end
  end)

  it("sanitizes, redacts and truncates the quoted message", function()
    secrets.remember(model_server.KEY)
    local error_message = "\27[2J" .. model_server.KEY .. ("x"):rep(570) .. model_server.KEY .. ("y"):rep(9000)
    local failure_message = run_with_retries({ create_http_error(401, { message = error_message }) }).failure.message
    assert.is_true(#failure_message < 800)
    assert.is_nil(failure_message:find "sk%-" or failure_message:find "\27")
  end)

  it("reports a 200 response that is not an event stream", function()
    local page = { status = 200, body = "<html>Sign in</html>", headers = { ["content-type"] = "text/html" } }
    assert.matches(
      "not an event stream %(text/html%): <html>Sign in.*base_url",
      run_with_retries({ page }).failure.message
    )
    assert.equal(
      "mock: no model",
      run_with_retries({ { status = 200, body = { error = "no model" } } }).failure.message
    )
  end)

  it("names base_url when the connection is refused", function()
    local server = model_server.start()
    server.close()
    local result =
      client.send_request(client.create_request(server, "openai_chat", { api = { timeout = 60, retries = 1 } }))
    assert.matches("127%.0%.0%.1.*refused.*base_url in %[providers%.mock%]", result.failure.message)
    assert.equal(1, #result.retries)
  end)

  it("reports a malformed stream event", function()
    assert.matches("not valid JSON: {oops", run_with_retries({ { raw = "data: {oops\n\n" } }, 0).failure.message)
    assert.matches(
      "unexpected structure",
      run_with_retries({ { raw = 'data: {"choices":[{"delta":7}]}\n\n' } }, 0).failure.message
    )
  end)

  it("reports a stream event that exceeds the size limit", function()
    assert.matches(
      "over the limit of 16 MiB",
      run_with_retries({ { raw = "data: " .. ("x"):rep(17 << 20) } }).failure.message
    )
  end)

  it("renews an OAuth token once after a 401", function()
    local tokens = { "old", "new", "old", "new" }
    local credentials_stub = stub(credential_source, "get_credentials", function(_, rejected)
      assert.equal(tokens[1] == "new" and "old" or nil, rejected and rejected.token)
      return { token = table.remove(tokens, 1), oauth = true }
    end)
    finally(function()
      credentials_stub:revert()
    end)
    local headers = run_with_retries({ { status = 401 }, "ok" }, 0, "anthropic_messages").requests[2].headers
    assert.same({ "Bearer new" }, { headers.authorization, headers["x-api-key"] })
    local provider = { auth = { name = "acme", type = "oauth_device" } }
    local result = client.run_script("openai_chat", { otherwise = { status = 401 } }, { provider = provider })
    assert.equal(2, #result.requests)
    assert.matches("panto auth login acme", result.failure.message)
  end)

  for _, style in ipairs(model_server.STYLES) do
    it("in " .. style .. " discards the partial reply on a retry, and keeps it after the last attempt", function()
      for _, ending in ipairs { { reset = true }, { error = { type = "overloaded_error", message = "busy" } } } do
        local failing_step = tables.merge({ text = "Half" }, ending)
        local result = run_with_retries({ failing_step, "Whole" }, 1, style)
        assert.same({ "Whole", "Whole" }, { result.text, message.text(result.reply) })
        assert.is_nil(result.partial.message)
        assert.equal(result.requests[1].raw, result.requests[2].raw)

        result = run_with_retries({ failing_step, { status = 500 } }, 1, style)
        assert.same({ "error", "Half" }, { result.partial.message.stop, message.text(result.partial.message) })
      end
    end)

    it("in " .. style .. " marks a call as truncated when the body ends inside its arguments", function()
      local step = { calls = { { name = "shell", arguments = '{"path":"a","content":"x' } } }
      local events, last_delta_index = model_streams.render_events(style, step, 1)
      local result = run_with_retries({ otherwise = { raw = table.concat(events, "", 1, last_delta_index) } }, 1, style)
      assert.matches("ended before the reply was complete", result.failure.message)
      assert.same({ 1, true }, { #result.retries, result.partial.message.content[1].cut })
    end)
  end

  it("is retried and then reported after an idle timeout", function()
    local script = { otherwise = { text = "a", hang = true } }
    local result = client.run_script("anthropic_messages", script, { api = { timeout = 0.2, retries = 1 } })
    assert.matches("sent nothing for 0.2 s.*%[api%] timeout", result.failure.message)
    assert.equal(1, #result.retries)
  end)
end)
