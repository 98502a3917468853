local tui = require "support.tui"

local function create_reply(name, input)
  return { calls = { { name = name, input = input } } }
end

describe("the transcript", function()
  it("folds lookups and edits, and ends a turn with the files that any tool changed", function()
    local script = {
      create_reply("read", { path = "a.txt" }),
      create_reply("grep", { pattern = "line 1" }),
      create_reply("read", { path = "b.txt" }),
      create_reply("edit", { path = "a.txt", old_text = "line 10.", new_text = "ten" }),
      create_reply("edit", { path = "a.txt", old_text = "line 30.", new_text = "thirty" }),
      create_reply("shell", { command = "echo more >>b.txt" }),
      "all done",
    }
    local files = { ["a.txt"] = table.concat(tui.generate_lines(40, "line %d.\n")), ["b.txt"] = "b\n" }
    local term <close> = tui.start(script, { files = files })
    term:send_line "go"
    local screen = term:wait_for "2 files changed, +3 -2: a.txt, b.txt (/diff turn)"
    assert.matches('● Read 2 files, searched for 1 pattern · a.txt, "line 1", b.txt\n\n● Edit', screen)
    assert.matches("● Edit a.txt %(2 edits%) · %+2 %-2\n.* 10 %+ ten.* 30 %+ thirty.*all done\n\n· 2 files", screen)
  end)

  it("shows a subagent's time and tokens", function()
    local term <close> = tui.start { create_reply("task", { prompt = "look" }), "a report", "all done" }
    term:send_line "go"
    assert.matches("look · 0 tool calls · %d+s · [1-9]%d* tokens\n", term:wait_for "all done")
  end)

  it("wraps a tool's error between words", function()
    local extension = [[panto.ext.register_tool { name = "fail", description = "Fails", schema = { type = "object" },
      handler = function() return nil, ("unbroken "):rep(30) end }]]
    local term <close> = tui.start({ create_reply("fail", {}), "all done" }, { extension = extension })
    term:send_line "go"
    term:wait_for "all done"
    assert.equal(30, term:count_matches "unbroken")
  end)
end)
