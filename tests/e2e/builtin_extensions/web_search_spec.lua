local agent_fixture = require "support.agent_fixture"
local json = require "std.json"
local tables = require "std.util.tables"

local SEARCH_CALL = { type = "server_tool_use", id = "srvtoolu_1", name = "web_search", input = { query = "lua" } }
local SEARCH_RESULT = {
  type = "web_search_tool_result",
  tool_use_id = "srvtoolu_1",
  content = { { type = "web_search_result", url = "https://example.org", encrypted_content = "opaque" } },
}

local function create_fixture(script, style)
  local fixture = agent_fixture.new(script, style)
  fixture:configure "[web_search]\nenabled = true"
  return fixture
end

local function create_raw_reply(events)
  return {
    raw = table.concat(tables.map(events, function(event)
      return "data: " .. json.encode(event) .. "\n\n"
    end)),
  }
end

-- Each of `blocks` is a content block followed by its deltas.
local function create_messages_reply(stop_reason, blocks)
  local events = {}
  for index, block in ipairs(blocks) do
    table.insert(events, { type = "content_block_start", index = index - 1, content_block = block[1] })
    for delta_index = 2, #block do
      table.insert(events, { type = "content_block_delta", index = index - 1, delta = block[delta_index] })
    end
    table.insert(events, { type = "content_block_stop", index = index - 1 })
  end
  table.insert(events, { type = "message_delta", delta = { stop_reason = stop_reason } })
  table.insert(events, { type = "message_stop" })
  return create_raw_reply(events)
end

local PAUSED_REPLY = create_messages_reply("pause_turn", {
  { tables.merge(SEARCH_CALL, { input = {} }), { type = "input_json_delta", partial_json = '{"query":"lua"}' } },
})

local function get_last_declaration(fixture)
  local declarations = fixture:get_last_request().body.tools
  for _, declaration in ipairs(declarations) do
    if tostring(declaration.type):find "^web_search" then
      return declaration
    end
  end
end

describe("std.web_search", function()
  it("is off by default", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture:run_json()
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "web_search")
  end)

  it("resumes Anthropic's paused search, links citations, and hides the search from another model", function()
    local answer = create_messages_reply("end_turn", {
      { SEARCH_RESULT },
      {
        { type = "text", text = "" },
        { type = "citations_delta", citation = { url = "https://example.org" } },
        { type = "text_delta", text = "It is small" },
      },
      { { type = "text", text = "" }, { type = "text_delta", text = "." } },
    })
    local fixture <close> = create_fixture { PAUSED_REPLY, answer, otherwise = "done" }
    local run = fixture:run_json()
    assert.equal(0, run.code, run.stdout)
    assert.equal("It is small (https://example.org).", run.of("result")[1].text)
    assert.same({ type = "web_search_20250305", name = "web_search" }, get_last_declaration(fixture))
    assert.same({ SEARCH_CALL }, fixture:get_last_request().body.messages[2].content)

    fixture:run_json { "-c", "more" }
    assert.same(SEARCH_RESULT, fixture:get_last_request().body.messages[3].content[1])
    fixture:run_json { "-c", "--model", "mock:other", "more" }
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "srvtoolu_1")
    assert.same({}, fixture.server.rejected)
  end)

  it("omits a paused search that a prompt follows", function()
    local fixture <close> = create_fixture { PAUSED_REPLY, "done" }
    fixture:run_json { "--max-requests", "1", "go" }
    assert.equal(0, fixture:run_json({ "-c", "more" }).code)
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "srvtoolu_1")
  end)

  it("shows the query of a search on Responses, and sends the item back", function()
    local item = { type = "web_search_call", id = "ws_1", status = "completed", action = { query = "lua" } }
    local answer = { type = "message", id = "msg_1", content = { { type = "output_text", text = "It is small." } } }
    local reply = create_raw_reply {
      { type = "response.output_item.done", output_index = 0, item = item },
      { type = "response.output_item.done", output_index = 1, item = answer },
      { type = "response.completed", response = { status = "completed" } },
    }
    local fixture <close> = create_fixture({ reply, "done" }, "openai_responses")
    assert.equal("Searching the web: lua\n", fixture:run_json().of("thinking_delta")[1].text)
    assert.same({ type = "web_search" }, get_last_declaration(fixture))
    assert.equal(0, fixture:run_json({ "-c", "more" }).code)
    assert.same(item, fixture:get_last_request().body.input[3])
  end)

  it("shows every query of a search on Responses", function()
    local action = { type = "search", queries = { "lua", "luv" } }
    local item = { type = "web_search_call", id = "ws_1", status = "completed", action = action }
    local answer = { type = "message", id = "msg_1", content = { { type = "output_text", text = "It is small." } } }
    local reply = create_raw_reply { { type = "response.completed", response = { output = { item, answer } } } }
    local fixture <close> = create_fixture({ reply }, "openai_responses")
    assert.equal("Searching the web: lua; luv\n", fixture:run_json().of("thinking_delta")[1].text)
  end)

  it("appends each cited URL that the text of a reply on Responses omits", function()
    local annotations = tables.map(
      { "https://example.org", "https://example.com", "https://example.com" },
      function(url)
        return { type = "url_citation", url = url }
      end
    )
    local content = { { type = "output_text", text = "See https://example.org.", annotations = annotations } }
    local answer = { type = "message", id = "msg_1", content = content }
    local reply = create_raw_reply { { type = "response.completed", response = { output = { answer } } } }
    local fixture <close> = create_fixture({ reply }, "openai_responses")
    assert.equal("See https://example.org. (https://example.com)", fixture:run_json().of("result")[1].text)
  end)

  it("warns if the model's style has no search tool", function()
    local fixture <close> = create_fixture({ "done" }, "openai_chat")
    agent_fixture.assert_contains(fixture:run_json().of("warning")[1].message, "has no web search")
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "web_search")
  end)
end)
