local async = require "std.system.async"
local documents = require "std.frontends.tui.viewer.document"
local fake_tui = require "support.fake_tui"
local layout = require "std.frontends.tui.render.layout"
local tui_support = require "support.tui"
local viewer = require "std.frontends.tui.viewer"

local function generate_text(count, pattern)
  return table.concat(tui_support.generate_lines(count, pattern), "\n") .. "\n"
end

describe("ui.open_view", function()
  it("returns the value of close, and restores the screen", function()
    local fixture <close> = fake_tui.start()
    local terminal = fixture.terminal
    local expected_text = terminal:capture_text()
    local task = async.spawn(fixture.ui.open_view, {
      keys = "",
      render = function(view, width, height)
        return { ("%dx%d\27[2J"):format(width, height), { { "keys: " }, { view.keys, "accent" } }, { markdown = "- a" } }
      end,
      handle_key = function(view, key)
        view.keys = view.keys .. key
        if key == "enter" then
          view:close(view.keys)
        end
      end,
    })
    terminal:wait_for "80x24␛[2J\nkeys:\n• a"
    terminal:send_bytes "aé"
    terminal:wait_for "keys: aé"
    terminal:send_bytes "\r"
    assert.equal("aéenter", task:await())
    fixture:wait_until_idle()
    assert.equal(expected_text, terminal:capture_text())
  end)

  it("closes the view and raises if render fails", function()
    local fixture <close> = fake_tui.start()
    assert.error_matches(function()
      fixture.ui.open_view { render = function() end }
    end, "the view failed: render must return text or a list, not nil")
    fixture:wait_until_idle()
    assert.is_nil(fixture.terminal.main_screen)
  end)

  it("yields the screen to a dialog until that is answered", function()
    local fixture <close> = fake_tui.start()
    local task = async.spawn(viewer.show_parts, fixture.ui, "Report", {})
    fixture.terminal:wait_for "Nothing to show"
    local dialog_task = async.spawn(fixture.ui.confirm, "Proceed?")
    fixture.terminal:wait_for "Proceed?"
    fixture.terminal:send_bytes "\27"
    assert.is_false(dialog_task:await())
    fixture.terminal:wait_for "Nothing to show"
    fixture.terminal:send_bytes "\3"
    task:await()
  end)
end)

describe("the viewer", function()
  local PARTS = {
    { text = "a.lua", is_heading = true },
    { diff = { path = "a.lua", old = "", new = generate_text(3000, "local a%d = 1") } },
    { text = "b.txt", is_heading = true },
    { text = ("word "):rep(2000) .. "Needle\nlast line" },
  }

  local function check_screens(steps)
    local fixture <close> = fake_tui.start()
    local task = async.spawn(viewer.show_parts, fixture.ui, "Changes", PARTS)
    fixture.terminal:wait_for "Changes · 1/2 · a.lua +3000 -0"
    for _, step in ipairs(steps) do
      fixture.terminal:send_bytes(step[1])
      fixture.terminal:wait_for(step[2])
    end
    fixture.terminal:send_bytes "q"
    task:await()
  end

  it("scrolls by rows and pages, and stops at the ends", function()
    check_screens {
      { "kj", "-0\n   1 + local a1 = 1" },
      { " ", "-0\n  23 + local a23 = 1" },
      { "Gjj ", "last line\n 100%" },
      { "g", "-0\na.lua\n" },
    }
  end)

  it("searches in both directions, and inside a wrapped line", function()
    check_screens {
      { "/a299\r", "line 300 " },
      { "n", "2990 + local a2990" },
      { "NN", "line 3000 " },
      { "/needle\r", "Needle" },
      { "/NEEDLE\r", "No match for NEEDLE" },
    }
  end)

  it("jumps to a section from the list", function()
    check_screens { { "\t", "› a.lua +3000 -0\n  b.txt" }, { "j\r", "2/2 · b.txt\nb.txt\n" }, { "[", "-0\na.lua\n" } }
  end)

  it("highlights the syntax and the changed words of a diff", function()
    local document = documents.new { { diff = { path = "a.lua", old = "local a = 1\n", new = "local a = 2\n" } } }
    local line = document:wrap_line(2, 80, "")[1]
    local styles = {}
    for _, span in ipairs(line) do
      styles[span[1]] = span[2]
    end
    assert.equal("1 + local a = 2", layout.get_plain_text(line))
    assert.same({ "added_bg keyword", "added_word_bg number" }, { styles["local"], styles["2"] })
  end)

  it("shows the conversation on Ctrl+O and retains the draft", function()
    local fixture <close> = fake_tui.start()
    fixture:run_turn()
    fixture.terminal:send_bytes "draft\15"
    fixture.terminal:wait_for "Transcript · 1/1 · › go\n› go\n\n  finished"
    fixture.terminal:send_bytes "\27"
    fixture.terminal:wait_for "› draft\n"
  end)
end)
