local async = require "std.system.async"
local fake_tui = require "support.fake_tui"
local fs = require "std.system.fs"
local tui_support = require "support.tui"

describe("ui.set_renderer", function()
  it("extends the footer until it is unregistered", function()
    local fixture <close> = fake_tui.start()
    local unregister = fixture.ui.set_renderer("footer", function(state, default_parts)
      return { default_parts[1], { text = state.width .. " columns" } }
    end)
    fixture.terminal:wait_for "  mock:m · 80 columns\n"
    unregister()
    fixture.terminal:wait_until_gone "columns"
  end)

  it("extends the header", function()
    local fixture <close> = fake_tui.start {
      set_up = function(self)
        self.ui.set_renderer("header", function(state, default_parts)
          return { default_parts[1], "using " .. state.agent.model.ref }
        end)
      end,
    }
    assert.matches("◆ panto %S+\nusing mock:m\n\n", fixture.terminal:capture_text())
  end)

  it("replaces the activity row and the reasoning", function()
    local fixture <close> = fake_tui.start()
    fixture.ui.set_renderer("activity", function(state)
      return "busy: " .. state.label
    end)
    fixture.ui.set_renderer("thinking", function(state)
      return ("thought %d bytes, %s"):format(#state.text, state.is_finished)
    end)
    local gate, open_gate = tui_support.create_gate()
    fixture.server:add_replies { thinking = "secret", text = "answer", gate = gate }
    fixture.terminal:send_line "go"
    fixture.terminal:wait_for "busy: Writing"
    open_gate()
    fixture.terminal:wait_for "thought 6 bytes, true\n\n  answer"
    assert.equal(0, fixture.terminal:count_matches "secret")
  end)

  it("reports a failing renderer once, and draws the default", function()
    for _, render in ipairs {
      error,
      os.time,
      function()
        return { { text = {} } }
      end,
    } do
      local fixture <close> = fake_tui.start()
      fixture.ui.set_renderer("footer", render)
      fixture:run_turn()
      assert.equal(1, fixture.terminal:count_matches "the footer renderer failed")
      fixture.terminal:wait_for "  mock:m · "
    end
  end)
end)

describe("ui.write_escape", function()
  it("writes an escape sequence, and rejects other text", function()
    local fixture <close> = fake_tui.start()
    fixture.ui.write_escape "\27]9;4;3\a"
    assert.truthy(fixture.terminal.output:find("\27]9;4;3\a", 1, true))
    assert.error_matches(function()
      fixture.ui.write_escape "text"
    end, "must start with ESC")
  end)
end)

describe("the footer", function()
  it("shows the branch of a worktree, or its commit", function()
    local fixture <close> = fake_tui.start()
    local project = fixture.test_home.project
    assert(fs.mkdir(project .. "/metadata"))
    assert(fs.write(project .. "/.git", "gitdir: metadata\n"))
    for head, expected in pairs { ["ref: refs/heads/fix/é\n"] = "on fix/é\n", [("ab"):rep(20)] = "on abababa\n" } do
      assert(fs.write(project .. "/metadata/HEAD", head))
      fixture:run_turn()
      fixture.terminal:wait_for(expected)
    end
  end)
end)

describe("the window's title", function()
  it("follows the state, and is restored on exit", function()
    local fixture <close> = fake_tui.start()
    local terminal = fixture.terminal
    local function wait_for_title(expected)
      terminal:wait_until(function()
        return terminal.output:match ".*\27%]2;([^\27]*)" == expected
      end, expected)
    end
    wait_for_title "Ready · project · panto"
    local gate, open_gate = tui_support.create_gate()
    fixture.server:add_replies { text = "answer", gate = gate }
    terminal:send_line "fix it"
    wait_for_title "Working · fix it · panto"
    local task = async.spawn(fixture.ui.confirm, "Proceed?")
    wait_for_title "Needs input · fix it · panto"
    task:cancel()
    open_gate()
    wait_for_title "Ready · fix it · panto"
    fixture.tui:request_exit(0)
    fixture.task:await()
    assert.matches("\27%[22;2t.*\27%[23;2t", terminal.output)
  end)
end)
