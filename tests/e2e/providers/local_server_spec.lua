local agent_fixture = require "support.agent_fixture"

describe("a turn on a local server", function()
  it("runs a call that is written in the text, and prints no reasoning", function()
    local markup = "<function=write>\n<parameter=path>\na.txt\n</parameter>\n<parameter=content>\n12\n</parameter>\n"
      .. "</function>\n</tool_call>"
    local fixture <close> = agent_fixture.new({ markup, "<think>hm</think>\n\ndone" }, "openai_chat")
    assert.equal("done\n", fixture.test_home:run({ "-p", "go" }).stdout)
    assert.equal("12", fixture.test_home:read "a.txt")
  end)

  it("discards the reply to a truncated prompt, and continues after a compaction", function()
    local truncated_reply = { text = "a guess", usage = { input = 2050 } }
    local fixture <close> =
      agent_fixture.new({ ("word "):rep(5000), truncated_reply, "SUMMARY", "the answer" }, "openai_chat")
    fixture.test_home:run { "-p", "one" }
    assert.equal("the answer\n", fixture.test_home:run({ "-cp", "two" }).stdout)
    assert.matches("SUMMARY.*two", fixture:get_last_request().prompt)
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "a guess")
  end)
end)
