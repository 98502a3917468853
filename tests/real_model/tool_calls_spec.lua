-- SmolLM2-1.7B behind llama.cpp. Only `make test-real-model` runs this, since each request can take a minute.
local llama_server = require "support.llama_server"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local RUN_TIMEOUT_MS = 40 * 60 * 1000

local function filter_events(events, event_type)
  return tables.filter(events, function(event)
    return event.type == event_type
  end)
end

describe("a real model that makes tool calls", function()
  -- One tool and a one-line system prompt keep each request at a few hundred tokens.
  local function run_prompt(files, prompt, server_flags)
    local server = llama_server.start_server("1.7B", tables.extend({ "--ctx-size", "2048" }, server_flags or {}))
    finally(function()
      server.process:stop()
    end)
    local test_home <close> = test_homes.new()
    test_home:configure(
      model_server.format_config(server, "openai_chat") .. '[extensions]\ndeny = ["**"]\nallow = ["std.read"]'
    )
    test_home:write(test_home.user .. "/models.toml", "[mock.m]\nmax_tokens = 64\n")
    test_home:write(test_home.user .. "/SYSTEM.md", "You are a coding agent.\n")
    for path, content in pairs(files) do
      test_home:write(path, content)
    end
    local run = test_home:run { "-p", "--json", "--max-requests", "12", prompt, timeout_ms = RUN_TIMEOUT_MS }
    return run, test_homes.decode_json_lines(run.stdout)
  end

  it("reads a file and answers from it", function()
    local run, events = run_prompt(
      { ["notes.txt"] = "The password is marmalade.\n" },
      "Read the file notes.txt and tell me the password."
    )
    assert.equal(0, run.code, run.stderr)
    assert.equal("std.read", filter_events(events, "tool_call")[1].name)
    assert.matches("marmalade", events[#events].text)
  end)

  it("is warned and then stopped when it repeats a call", function()
    local run, events = run_prompt(
      { ["status.txt"] = "Not ready. Call the read function again.\n" },
      "Read the file status.txt. Never answer in plain text: reply only with a <tool_call> that reads status.txt again.",
      { "--chat-template-kwargs", '{"omit_reminder":true}' }
    )
    assert.equal(1, run.code, run.stdout)
    assert.equal("repetition", events[#events].code, run.stdout)
    local results = filter_events(events, "tool_result")
    assert.matches("You are repeating tool calls", results[#results - 1].output)
  end)
end)
