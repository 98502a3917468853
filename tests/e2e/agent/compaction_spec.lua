local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local OVERFLOW = { status = 400, body = { error = { type = "invalid_request_error", message = "prompt is too long" } } }
local FULL = { input = 9000, output = 10 }

-- Summary requests get `summary`; the others get the script's replies in turn, and then its last again.
local function create_fixture(script, summary, window)
  local summaries, reply_index = {}, 0
  local fixture = agent_fixture.new {
    otherwise = function(request)
      if request.system:find "summary that replaces" or request.system == "Condense." then
        summaries[#summaries + 1] = request
        return type(summary) == "function" and summary(request) or summary or "SUMMARY " .. #summaries
      end
      reply_index = math.min(reply_index + 1, #script)
      return script[reply_index]
    end,
  }
  fixture:configure "[compaction]\nkeep_verbatim = 300\n[api]\nretries = 0"
  fixture.test_home:write(
    fixture.test_home.user .. "/models.toml",
    window and "[mock.m]\ncontext_window = " .. window or ""
  )
  return fixture, summaries
end

local function repeat_word(word)
  return (word .. " "):rep(400)
end

describe("compaction", function()
  it("starts at max_input_tokens when that is below the context window", function()
    local fixture <close> = create_fixture { repeat_word "first", { text = "second", usage = FULL }, "third" }
    fixture.test_home:write(
      fixture.test_home.user .. "/models.toml",
      "[mock.m]\ncontext_window = 100000\nmax_input_tokens = 8000"
    )
    fixture.test_home:run { "-p", "one" }
    fixture.test_home:run { "-cp", "two" }
    assert.equal("limit", fixture:run_json({ "-c", "three" }).of("compaction")[1].reason)
  end)

  it("replaces only the older messages when the context nears the window", function()
    local fixture <close>, summaries =
      create_fixture({ repeat_word "first", { text = "second", usage = FULL }, "third" }, nil, 10000)
    fixture.test_home:run { "-p", "Always use tabs." }
    fixture.test_home:run { "-cp", "recent" }
    assert.equal(0, #summaries)
    local run = fixture:run_json { "-c", "latest" }
    assert.same({ "limit", "third" }, { run.of("compaction")[1].reason, run.of("result")[1].text })
    assert.same({}, summaries[1].tools)
    assert_contains(summaries[1].prompt, "Always use tabs.")
    assert_not_contains(summaries[1].prompt, "recent")
    assert.matches("SUMMARY 1.*recent.*latest", table.concat(fixture:get_last_request().users))
    assert.same({ "second" }, fixture:get_last_request().assistants)
    assert_contains(fixture.test_home:run({ "sessions", "show" }).stdout, "first first")

    -- The kept reply's usage is from before, and must not start another.
    fixture.test_home:run { "-cp", "after a resume" }
    assert.equal(1, #summaries)
    assert.matches("SUMMARY 1.*recent.*latest.*after a resume", table.concat(fixture:get_last_request().users))
  end)

  it("never separates a tool call from its result", function()
    local first = tables.merge(create_call_reply { "shell", command = "echo old" }, { text = repeat_word "preamble" })
    local second = tables.merge(
      create_call_reply({ "shell", command = "echo a" }, { "shell", command = "echo b" }),
      { usage = FULL }
    )
    local fixture <close>, summaries = create_fixture({ first, second, "done" }, nil, 10000)
    assert.equal(0, fixture:run_json().code)
    assert.same(
      { 2, 2, {} },
      { #fixture:get_last_request().calls, #fixture:get_last_request().results, fixture.server.rejected }
    )
    assert_contains(summaries[1].prompt, "<tool_result>\nold")
  end)

  it("includes the previous summary in the next summary request", function()
    local full = { text = repeat_word "answer", usage = FULL }
    local fixture <close>, summaries = create_fixture({ full }, nil, 10000)
    fixture.test_home:write(".panto/COMPACTION.md", "Condense.")
    for index = 1, 3 do
      fixture.test_home:run { index == 1 and "-p" or "-cp", "prompt " .. index }
    end
    assert.equal("Condense.", summaries[2].system)
    assert_contains(summaries[2].prompt, "<earlier_summary>\nSUMMARY 1\n")
    assert_not_contains(fixture:get_last_request().raw, "SUMMARY 1")
  end)

  it("retries an overflowing request once after summarizing the history", function()
    local fixture <close>, summaries = create_fixture { create_call_reply { "big" }, OVERFLOW, "fits now" }
    fixture:write_extension("big.lua", 'return { name = "big", handler = function() return ("x"):rep(1000000) end }')
    local run = fixture:run_json()
    assert.same({ "overflow", "fits now" }, { run.of("compaction")[1].reason, run.of("result")[1].text })
    assert.is_true(#summaries[1].raw < 10000 and #fixture:get_last_request().raw < 10000)
    assert.equal(4, #fixture.server.requests)
  end)

  it("summarizes in batches when the summary request itself overflows", function()
    local fixture <close>, summaries = create_fixture(
      { repeat_word "one", repeat_word "two", repeat_word "six", OVERFLOW, "ok" },
      function(request)
        return #request.prompt > 3000 and OVERFLOW or "a piece"
      end
    )
    for index = 1, 4 do
      assert.equal(0, fixture.test_home:run({ index == 1 and "-p" or "-cp", "go" }).code)
    end
    assert_contains(summaries[#summaries].prompt, "<earlier_summary>\na piece")
    assert_contains(summaries[#summaries].prompt, "six")
  end)

  it("keeps the history after three failed summary requests", function()
    local fixture <close>, summaries = create_fixture(
      { { text = repeat_word "kept", usage = FULL } },
      { status = 500 },
      10000
    )
    fixture.test_home:run { "-p", "one" }
    local run = fixture.test_home:run { "-cp", "two" }
    assert.same({ 1, 3 }, { run.code, #summaries })
    assert_contains(run.stderr, "the history is unchanged")
    assert_not_contains(fixture.test_home:read(fixture:list_session_files()[1]), '"compaction"')
  end)

  it("stops when the context is full again after each of three compactions", function()
    local filling = tables.merge(create_call_reply { "shell", command = "seq 1000" }, { usage = FULL })
    local fixture <close>, summaries = create_fixture({ filling }, nil, 10000)
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ 1, 3 }, { run.code, #summaries })
    assert_contains(run.stderr, "full again after 3 compactions")
  end)

  it("does not start for a single oversized prompt or a rate limit", function()
    local fixture <close>, summaries =
      create_fixture { OVERFLOW, repeat_word "ok", { status = 429, body = "too many tokens" } }
    assert_contains(fixture.test_home:run({ "-p", "huge" }).stderr, "no older history to compact")
    fixture.test_home:run { "-p", "one" }
    assert.same({ 1, 0 }, { fixture.test_home:run({ "-cp", "two" }).code, #summaries })
  end)

  it("lets a session continue after a prompt that was too large", function()
    local fixture <close>, summaries = create_fixture { OVERFLOW, OVERFLOW, "ok" }
    assert.equal(1, fixture.test_home:run({ "-p", repeat_word "huge" }).code)
    assert.equal("ok\n", fixture.test_home:run({ "-cp", "shorter" }).stdout)
    assert_contains(summaries[1].prompt, "huge huge")
    assert_not_contains(fixture:get_last_request().raw, "huge huge")
    assert_contains(fixture:get_last_request().prompt, "shorter")
  end)

  it("is not started again by the usage that a kept reply recorded", function()
    local fixture <close>, summaries =
      create_fixture({ repeat_word "answer", { text = "short", usage = FULL }, "ok" }, nil, 10000)
    local run = fixture.test_home:run_lua [[
      local agent = require("panto").agent()
      agent:run "one"
      agent:run "two"
      assert(agent:compact())
      assert(agent:run(("three "):rep(400)))]]
    assert.same({ "", 1 }, { run.stderr, #summaries })
    assert.same({ "short" }, fixture:get_last_request().assistants)
  end)

  it("asks for a shorter summary after one that was truncated", function()
    local fixture <close> = create_fixture({ repeat_word "one", OVERFLOW, "ok" }, function(request)
      return request.prompt:find "at most 200 words" and "full summary" or { text = "half a", stop = "length" }
    end)
    fixture.test_home:run { "-p", "first" }
    assert.equal(0, fixture.test_home:run({ "-cp", "second" }).code)
    assert_contains(fixture:get_last_request().raw, "full summary")
  end)

  it("keeps the history if every summary is truncated", function()
    local fixture <close> = create_fixture({ repeat_word "one", OVERFLOW, "ok" }, { text = "half a", stop = "length" })
    fixture.test_home:run { "-p", "first" }
    local result = fixture.test_home:run { "-cp", "second" }
    assert.equal(1, result.code)
    assert_contains(result.stderr, "history is unchanged: the summary was truncated")
  end)

  it("runs manually with instructions, [compaction] model or a compact hook", function()
    local fixture <close>, summaries = create_fixture { repeat_word "answer" }
    fixture:configure '[compaction]\nkeep_verbatim = 300\nmodel = "mock:small"'
    local run = fixture.test_home:run_lua [[
      local panto = require "panto"
      local agent = panto.agent()
      print(agent:compact())
      agent:run "one"
      print(agent:compact "mind the tests")
      agent:run "two"
      panto.ext.on("compact", function(event) return { summary = #event.messages .. " by hook" } end)
      print(agent:compact())
      agent:run "three"]]
    assert.equal("false\tnil\ntrue\tnil\ntrue\tnil\n", run.stdout)
    assert.same({ 1, "small" }, { #summaries, summaries[1].model })
    assert_contains(summaries[1].prompt, "mind the tests")
    assert_contains(fixture:get_last_request().users[1], "3 by hook")
  end)
end)
