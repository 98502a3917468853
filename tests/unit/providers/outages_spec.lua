local client = require "support.provider_client"
local json = require "std.json"
local retry_policy = require "std.services.providers.retry_policy"
local tables = require "std.util.tables"

local API = { timeout = 60, retries = 1, overload_timeout = 120 }

local function run_script(script, api_overrides, style)
  return client.run_script(style or "openai_responses", script, { api = tables.merge(API, api_overrides) })
end

local function create_http_error(status, fields, headers)
  return { status = status, body = { error = fields }, headers = headers }
end

local function create_stream_error(fields)
  return { raw = ("data: %s\n\n"):format(json.encode { type = "response.failed", response = { error = fields } }) }
end

describe("an outage", function()
  before_each(function()
    stub(retry_policy, "compute_backoff", 1)
  end)
  after_each(function()
    retry_policy.compute_backoff:revert()
  end)

  it("is retried beyond `retries`", function()
    for _, step in ipairs {
      { status = 429 },
      { status = 502 },
      { status = 503 },
      { status = 504 },
      { status = 529 },
      create_http_error(500, { message = "Overloaded" }),
      create_stream_error { code = "rate_limit_exceeded", message = "x" },
      create_stream_error { code = "slow_down", message = "x" },
      create_stream_error { code = "policy_capacity_unavailable", message = "x" },
      { text = "Half", error = { type = "overloaded_error", message = "x" } },
    } do
      local result = run_script { step, step, step, "ok" }
      assert.same({ "ok", 3 }, { result.text, #result.retries })
      assert.matches("retry 3, for up to %d+ s more", retry_policy.format_event(result.retries[3]))
    end
  end)

  it("ends the request once `overload_timeout` has passed", function()
    local result = run_script({ otherwise = { status = 529 } }, { overload_timeout = 0.1 })
    assert.same({ 529, true }, { result.failure.status, result.failure.overloaded })
  end)

  it("is not retried with `retries = 0`", function()
    assert.equal(1, #run_script({ otherwise = { status = 529 } }, { retries = 0 }).requests)
  end)

  it("is retried `retries` times with `overload_timeout = 0`", function()
    assert.equal(2, #run_script({ otherwise = { status = 529 } }, { overload_timeout = 0 }).requests)
  end)

  it("does not consume the `retries` of other failures", function()
    assert.equal("ok", run_script({ { status = 529 }, { status = 529 }, { reset = true }, "ok" }).text)
  end)

  it("excludes failures that a delay is unlikely to resolve", function()
    local too_large = create_http_error(429, { message = "Request too large for m on tokens per min (TPM)" })
    for _, step in ipairs { { status = 500 }, too_large } do
      assert.equal(2, #run_script({ otherwise = step }).requests)
    end
  end)

  it("waits for the delay that the error body states", function()
    for _, fields in ipairs {
      { message = "Please try again in 0.03s." },
      { message = "Try again in 30ms" },
      { message = "Please retry after 0.03 seconds." },
      { message = "Please try again in 0m0.03s. Need more tokens?" },
      { message = "x", details = { { reason = "quota" }, { retryDelay = "0.03s" } } },
      { message = "x", headers = { ["Retry-After-Ms"] = "30" } },
      { message = "x", retry_after = 0.03 },
    } do
      assert.equal(30, run_script({ create_http_error(429, fields), "ok" }).retries[1].delay_ms)
      local step = create_stream_error(tables.merge(fields, { code = "rate_limit_exceeded" }))
      assert.equal(30, run_script({ step, "ok" }).retries[1].delay_ms)
    end
  end)

  it("is reported immediately if the stated delay exceeds `overload_timeout`", function()
    local result = run_script { create_stream_error { code = "slow_down", message = "Try again in 1h2m" } }
    assert.matches("wait of 62 minutes", result.failure.message)
    assert.same({}, result.retries)
  end)

  it("includes a stream error with an unknown code", function()
    assert.equal("ok", run_script({ create_stream_error { code = "new_code", message = "x" }, "ok" }).text)
  end)

  it("excludes a stream error that is permanent", function()
    for _, code in ipairs {
      "insufficient_quota",
      "context_length_exceeded",
      "invalid_prompt",
      "content_policy_violation",
      "cyber_policy",
      "bio_policy",
      "misalignment_policy_violation",
      "budget_reached",
      "model_not_found",
    } do
      local result = run_script { create_stream_error { code = code, message = "unavailable" } }
      assert.matches("unavailable", result.failure.message)
      assert.same({}, result.retries)
    end
  end)

  it("excludes a spend limit that Anthropic reports as a 429", function()
    for _, code in ipairs { "enforced_spend_limit_reached", "contract_spend_limit_reached" } do
      local step = create_http_error(429, { type = "rate_limit_error", message = "x", details = { error_code = code } })
      assert.matches("plan and billing", run_script({ step }, nil, "anthropic_messages").failure.message)
    end
  end)
end)

describe("a rejected request", function()
  it("is classified as a context overflow for DashScope, z.ai and llama.cpp", function()
    for _, message in ipairs {
      "Range of input length should be [1, 129024]",
      "Prompt exceeds max length",
      "Context size has been exceeded.",
    } do
      assert.is_true(run_script({ create_http_error(400, { message = message }) }).failure.overflow)
    end
  end)

  it("reports a 403 by region as a policy denial", function()
    local step = create_http_error(403, { code = "unsupported_country_region_territory", message = "x" })
    assert.matches("by policy or region", run_script({ step }).failure.message)
  end)

  it("is repeated without a reasoning summary that the server rejects", function()
    local message = "Your organization must be verified to generate reasoning summaries."
    local script = { create_http_error(400, { message = message }), "ok" }
    local result = client.run_script("openai_responses", script, { model = { reasoning = "high" } })
    assert.same({ effort = "high" }, result.requests[2].body.reasoning)
  end)
end)
