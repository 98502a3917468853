local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local token_estimate = require "std.agent.token_estimate"
local tui = require "support.tui"

local CACHED = { input = 10, cache_read = 9000, cache_write = 0, output = 1 }
local PRICES = "input = 2\noutput = 10\ncache_read = 0.8\ncache_write = 2.5"

local function create_fixture(script, config, model_fields)
  local fixture = agent_fixture.new(script)
  fixture:configure(config)
  fixture.test_home:write(fixture.test_home.user .. "/models.toml", "[mock.m]\n" .. model_fields)
  return fixture
end

local function create_cached_call(call, text)
  return tables.merge(agent_fixture.create_call_reply(call), { usage = CACHED, text = text })
end

describe("std.cache_warming", function()
  it("repeats the last request while a tool runs, and reports the cost", function()
    local fixture <close> = create_fixture({}, "[cache_warming]\nmargin = 300", PRICES)
    fixture:write_extension(
      "wait.lua",
      [[local panto = require "panto"
      return { name = "wait", handler = function(_, ctx)
        while ctx.agent.spent.usage.cache_read < 27000 do panto.async.sleep(10) end
        return "waited"
      end }]]
    )
    local refresh = { text = "x", stop = "length", usage = CACHED }
    fixture.server:add_replies(create_cached_call { "wait" }, refresh, refresh, "done")
    local result = fixture:run_json().of("result")[1]
    local requests = fixture.server.requests
    assert.same({ "done", 27000, 4 }, { result.text, result.usage.cache_read, #requests })
    assert.same(tables.merge(requests[1].body, { max_tokens = 1 }), requests[2].body)
    assert.same({}, requests[4].assistants)
  end)

  it("refreshes the cache after an interactive turn, and the footer shows that and the hit rate", function()
    local files = { ["<user>/models.toml"] = "[mock.m]\n" .. PRICES }
    local script = { otherwise = { text = "ok", usage = CACHED } }
    local term <close> = tui.start(script, { files = files, config = "[cache_warming]\nmargin = 300" })
    term:send_line "hi"
    term:wait_for "cache refreshed 2×"
    term:wait_for "99% cached"
    term:send_line "/status"
    term:wait_for "99% hit rate"
  end)

  for name, case in pairs {
    ["as many refreshes as cost less than an expiry"] = { model_fields = PRICES, count = "2" },
    ["no refresh without prices"] = { model_fields = "", count = "0" },
    ["no refresh with a thinking budget"] = { model_fields = PRICES .. '\nthinking = "enabled"', count = "0" },
    ["no refresh under --max-requests"] = { model_fields = PRICES, count = "0", flag = "--max-requests=9" },
  } do
    it("is allowed " .. name, function()
      local fixture <close> = create_fixture({ create_cached_call { "count" }, "done" }, "", case.model_fields)
      fixture:write_extension(
        "count.lua",
        'return { name = "count", handler = function(_, ctx) return "" .. ctx.agent:get_cache_status().max_refresh_count end }'
      )
      fixture:run_json { "go", case.flag }
      assert.equal(case.count, fixture:get_last_request().results[1].text)
    end)
  end
end)

describe("compaction of a cached conversation", function()
  local CONFIG = "[compaction]\nkeep_verbatim = 300"
  local CALL = create_cached_call({ "shell", command = "echo hi" }, ("preamble "):rep(400))

  it("asks for the summary after the unchanged prefix", function()
    local fixture <close> = create_fixture({ CALL, "SUMMARY", "done" }, CONFIG, "context_window = 10000")
    assert.equal("SUMMARY", fixture:run_json().of("compaction")[1].summary)
    local first, second = fixture.server.requests[1].body, fixture.server.requests[2].body
    assert.same({ first.system, first.tools, first.messages[1] }, { second.system, second.tools, second.messages[1] })
    agent_fixture.assert_contains(fixture.server.requests[2].prompt, "summary that replaces")
  end)

  it("sends a transcript if the model calls a tool instead", function()
    local call = agent_fixture.create_call_reply { "shell", command = "touch ran" }
    local fixture <close> = create_fixture({ CALL, call, "SUMMARY", "done" }, CONFIG, "context_window = 10000")
    assert.equal("SUMMARY", fixture:run_json().of("compaction")[1].summary)
    assert.same({}, fixture.server.requests[3].tools)
    assert.is_nil(fixture.test_home:read "ran")
  end)
end)

describe("the compaction threshold", function()
  local function get_threshold(tier, settings)
    local model = { context_window = 1000000, max_input_tokens = 900000, pricing = { input = 2, tiers = { tier } } }
    return token_estimate.get_compaction_threshold(model, tables.merge({ keep_verbatim = 20000 }, settings))
  end

  it("is below a tier that multiplies the price", function()
    assert.equal(258400, get_threshold { above = 272000, input = 4 })
  end)

  it("ignores a low tier, a cheap tier, and any tier if avoid_price_tiers is false", function()
    assert.equal(900000, get_threshold { above = 32000, input = 4 })
    assert.equal(900000, get_threshold { above = 272000, input = 2.2 })
    assert.equal(900000, get_threshold({ above = 272000, input = 4 }, { avoid_price_tiers = false }))
  end)
end)
