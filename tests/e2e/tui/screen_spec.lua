local async = require "std.system.async"
local fs = require "std.system.fs"
local text = require "std.util.text"
local tui = require "support.tui"

describe("the screen", function()
  it("wraps a wide character that does not fit in the last column", function()
    local wide = "a" .. ("漢"):rep(30)
    local term <close> = tui.start({ wide }, { width = 20, extension = 'panto.ext.ui.status("x", ("界"):rep(30))' })
    term:send_bytes(("字"):rep(25))
    term:wait_for("字", 25)
    term:press_keys "Enter"
    term:wait_for("漢", 30)
    term:wait_until_idle()
    assert.equal(25, term:count_matches "字")
    -- Joining changes nothing, so the terminal has wrapped no row itself.
    assert.equal(term:capture_text(), (term:capture_text("-J"):gsub(" +\n", "\n")))
  end)

  it("shows a blocked command's output with only the first sentence of the sandbox hint", function()
    if not require("support.confinement").is_available then
      return pending "this system cannot confine commands"
    end
    local term <close> =
      tui.start { { calls = { { name = "shell", input = { command = "touch ~/outside" } } } }, "End" }
    term:send_line "go"
    term:wait_for "End"
    term:wait_for "Permission denied"
    term:wait_for "[The sandbox may have stopped this.]"
    assert.equal(0, term:count_matches "unconfined")
  end)

  it("fits a picker and a table into ten columns", function()
    local markdown_table =
      "| first column | second column |\n|---|---|\n| some long content | more long content |\n\nEnd"
    local term <close> = tui.start({ markdown_table }, { width = 10, height = 8 })
    term:send_line "hi"
    term:wait_for "End"
    term:send_line "/theme"
    term:wait_for "? Theme"
    term:press_keys("Down", "Down")
    term:wait_for "› Moss"
    term:resize_window(3, 2)
    term:press_keys "Down"
    term:resize_window(60, 20)
    term:wait_for "› Peachy Pudding"
    term:press_keys "Enter"
    term:wait_for "The theme is now Peachy Pudding"
    assert.equal(0, term:quit())
  end)

  for _, draft in ipairs { "", ("a draft "):rep(12) } do
    it("duplicates no row when resized while streaming, with " .. (draft == "" and "no draft" or "a draft"), function()
      local gate, open_gate = tui.create_gate()
      local lines = tui.generate_lines(draft == "" and 300 or 20, "- item %03d " .. ("word "):rep(18) .. "\n")
      local term <close> = tui.start({ { text = lines, pace_ms = 5, gate = gate } }, { width = 120 })
      term:send_bytes("go\r" .. draft)
      term:wait_for "item 020"
      for _, width in ipairs { 60, 120 } do
        term:resize_window(width)
        local frames = text.count(term:get_output(), "\27[?2026l")
        term:wait_until(function()
          return text.count(term:get_output(), "\27[?2026l") > frames + 1
        end)
      end
      open_gate()
      term:wait_until_idle()
      local screen_text = term:capture_text "-J"
      assert.equal(1, text.count(screen_text, "context"))
      assert.equal(2, text.count(screen_text, "›"))
      for number = 1, #lines do
        assert.equal(1, text.count(screen_text, ("item %03d"):format(number)), screen_text)
      end
    end)
  end

  it("loses no text during rapid resizes", function()
    local lines = tui.generate_lines(100, "- " .. ("word "):rep(16) .. "end%d\n")
    local term <close> = tui.start({ { text = lines, pace_ms = 15 } }, { width = 110 })
    term:send_line "go"
    term:wait_for "end10"
    for _, width in ipairs { 100, 80, 60, 50, 70, 100, 50, 110 } do
      term:run_tmux("resize-window", "-x", tostring(width))
      async.sleep(90)
    end
    term:wait_until_idle()
    local screen_text = term:capture_text "-J"
    assert.same(
      { 1600, 1, 0 },
      { text.count(screen_text, "word"), text.count(screen_text, "context"), text.count(screen_text, "Writing") }
    )
  end)

  it("appends each row to the existing scrollback exactly once", function()
    local lines = tui.generate_lines(300, "row %03d\n\n")
    local term <close> = tui.start({ { text = lines, pace_ms = 2 } }, { height = 24, before = "seq -f 'old %g.' 50; " })
    term:send_line "go"
    term:wait_for "row 300"
    term:wait_until_idle()
    term:press_keys "C-l"
    term:wait_until_gone "row 300"
    local screen_text = term:capture_text()
    for number = 1, 300 do
      assert.equal(1, text.count(screen_text, ("row %03d"):format(number)))
    end
    assert.equal(50, text.count(screen_text, "old "))
    assert.equal(1, text.count(screen_text, "context"))
  end)

  it("renders a large burst of multibyte text completely and in order", function()
    local term <close> = tui.start { table.concat(tui.generate_lines(2000, "漢字 %04d.\n\n")), "second" }
    term:send_bytes "go\r"
    term:wait_for "漢字 0001."
    term:send_line "more"
    local screen_text, expected = term:wait_for "second", 1
    for number in screen_text:gmatch "  漢字 (%d+)%." do
      assert.equal(expected, tonumber(number))
      expected = expected + 1
    end
    assert.truthy(expected == 2001 and screen_text:find "2000%.\n\n› more")
  end)

  it("sanitizes escape sequences in replies, tool output, titles and file names", function()
    local escaped_text = "A\27[2JB\27]52;c;aGk=\aC"
    local call = { name = "shell", input = { command = "cat data" } }
    local term <close> = tui.start({ { thinking = escaped_text, text = escaped_text, calls = { call } }, "done" }, {
      files = { data = escaped_text, ["name\27[2J.txt"] = "" },
    })
    term:paste_text(escaped_text)
    term:press_keys "Enter"
    term:wait_for "done"
    term:send_line "/new"
    term:send_line "/resume"
    term:wait_for "Resume a session"
    assert.equal(4, term:count_matches "A␛[2JB␛]52;c;aGk=␇C")
    assert.equal(1, term:count_matches "│ ABC")
    term:press_keys "Escape"
    term:wait_until_gone "Resume a session"
    term:send_bytes "@name"
    term:wait_for "name␛[2J.txt"
    local output = term:get_output():match "\27%[%?2004h\27%[%?1004h.*"
    assert.falsy(output:find("\27[2J", 1, true) or output:find("\27]52", 1, true))
  end)

  it("has no output and no wakeups while idle", function()
    local term <close> = tui.start { "ok" }
    term:send_line "hi"
    term:wait_for "  ok"
    term:wait_until_idle()
    local function read_process_state()
      return #term:get_output()
        .. " "
        .. fs.read(("/proc/%d/status"):format(term:get_pid())):match "\nvoluntary_ctxt_switches:%s*(%d+)"
    end
    -- Once the state has been stable for a second, it must not change.
    local stable_state = term:wait_until(function()
      local before = read_process_state()
      async.sleep(1000)
      return before == read_process_state() and before
    end)
    async.sleep(10000)
    assert.equal(stable_state, read_process_state())
  end)

  it("shows collapsed tool output in the viewer on Ctrl+O", function()
    local command = "seq -f 'out %g.' 30; until [ -e go ]; do sleep 0.05; done"
    local term <close> = tui.start { { calls = { { name = "shell", input = { command = command } } } }, "done" }
    term:send_line "run it"
    term:wait_for "out 30."
    term.test_home:write("go", "")
    term:wait_for "  done"
    term:wait_for "26 earlier lines (Ctrl+O)"
    assert.equal(0, term:count_matches "out 1.")
    term:press_keys "C-o"
    term:wait_for "out 1."
    term:press_keys "C-o"
    term:wait_for "26 earlier lines (Ctrl+O)"
    assert.equal(0, term:count_matches "out 1.")
  end)

  it("sends a notification when a turn with a retry countdown ends", function()
    local term <close> = tui.start(
      { { status = 429, headers = { ["retry-after"] = "2" }, body = "slow down" }, "at last" },
      {
        config = "[tui]\nnotify_after = 1\n",
      }
    )
    term:send_bytes "hi\27[O\r"
    term:wait_for "retry 1, for up to 120 s more"
    term:wait_until(function()
      return term:get_output():find("\27]9;panto: at last", 1, true)
    end)
    assert.truthy(term:get_output():find("Trying again in", 1, true))
  end)

  it("selects colors from the terminal's environment variables", function()
    local function capture_colors(options)
      local term <close> = tui.start({}, options)
      return term:capture_screen "-e"
    end
    local dark = capture_colors { env = { COLORTERM = "truecolor" } }
    assert.truthy(dark:find "38;2;")
    assert.are_not.equal(dark, capture_colors { env = { COLORTERM = "truecolor", COLORFGBG = "0;15" } })
    assert.are_not.equal(dark, capture_colors { "--theme", "plum-pips", env = { COLORTERM = "truecolor" } })
    local fallback = capture_colors { "--theme", "nope" }
    assert.truthy(fallback:find "38;5;" and fallback:find "using Panto" and not fallback:find "38;2;")
    assert.falsy(capture_colors({ env = { NO_COLOR = "1" } }):find "[;[]3[0-8][;m]")
  end)
end)
