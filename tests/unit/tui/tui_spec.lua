local Tui = require "std.frontends.tui"
local async = require "std.system.async"
local config_home = require "support.config_home"
local fake_terminals = require "support.fake_terminal"
local model_server = require "support.model_server"
local tui_support = require "support.tui"

local ESCAPE = "\27"
local DOWN = "\27[B"
local ALT_UP = "\27[1;3A"
local CTRL_C = "\3"
local CTRL_Q = "\17"

describe("a Tui on a fake terminal", function()
  local test_home, server, instances

  before_each(function()
    test_home = config_home.new()
    server = model_server.start {}
    test_home:configure(server:format_config())
    instances = {}
  end)

  after_each(function()
    for _, instance in ipairs(instances) do
      instance.tui:request_exit(0)
      instance.task:await()
      instance.tui.extensions:close()
    end
    server:close()
    test_home:close()
  end)

  -- Returns before the first frame. `options` has `width`, `height` and `on_config`.
  local function launch_tui(options)
    options = options or {}
    local terminal = fake_terminals.new(options.width or 80, options.height or 24)
    local tui = Tui.new(terminal)
    assert(tui:open_terminal())
    local workspace_options = { cwd = test_home.project, no_extensions = true, on_config = options.on_config }
    local task =
      async.spawn(tui.run_until_exit, tui, { app = workspace_options, agent = {}, prompt = "", save = false })
    table.insert(instances, { tui = tui, task = task })
    return tui, terminal, task
  end

  local function wait_until_idle(tui, terminal)
    terminal:wait_until(function()
      return not tui.view:is_busy() and terminal.is_cursor_visible
    end, "the Tui to be idle")
  end

  local function start_tui(options)
    local tui, terminal, task = launch_tui(options)
    terminal:wait_for "◆ panto"
    wait_until_idle(tui, terminal)
    return tui, terminal, task
  end

  -- Starts a turn whose reply stays open until the returned function is called.
  local function start_gated_turn(terminal, reply_text)
    local gate, open_gate = tui_support.create_gate()
    server:add_replies { text = reply_text, gate = gate }
    terminal:send_line "start"
    terminal:wait_for "Writing"
    return open_gate
  end

  describe("at startup", function()
    it("echoes keys while the workspace is loading", function()
      local gate, open_gate = tui_support.create_gate()
      local tui, terminal = launch_tui { on_config = gate }
      terminal:wait_for "Ask anything"
      terminal:send_bytes "early"
      terminal:wait_for "› early"
      assert.is_nil(tui.view:get_agent())
      open_gate()
      terminal:wait_for "◆ panto"
      assert.equal(1, terminal:count_matches "› early")
    end)

    it("runs a prompt that was submitted while the workspace was loading", function()
      server:add_replies "late reply"
      local gate, open_gate = tui_support.create_gate()
      local _, terminal = launch_tui { on_config = gate }
      terminal:send_line "early"
      terminal:wait_for "queued: early"
      open_gate()
      terminal:wait_for "late reply"
      assert.equal("early", server.requests[1].prompt)
    end)

    it("returns status 2 for an invalid config.toml", function()
      test_home:configure "[broken"
      local _, terminal, task = launch_tui()
      local status, err = task:await()
      assert.equal(2, status)
      assert.matches("config.toml", err)
      assert.is_false(terminal.is_active)
    end)
  end)

  describe("with a second Tui in the process", function()
    it("keeps separate drafts, transcripts and sessions", function()
      server:add_replies("first reply", "second reply")
      local _, first = start_tui()
      local _, second = start_tui()
      second:send_bytes "second prompt"
      first:send_line "first prompt"
      first:wait_for "first reply"
      second:send_bytes "\r"
      second:wait_for "second reply"
      assert.equal(0, first:count_matches "second")
      assert.equal(0, second:count_matches "first")
      assert.same({ "second prompt" }, server.requests[2].users)
    end)

    it("keeps separate overlay stacks", function()
      local first_tui, first = start_tui()
      local _, second = start_tui()
      local dialog = async.spawn(first_tui.extensions.ui.confirm, "Proceed?", { default = true })
      first:wait_for "? Proceed?"
      second:send_bytes "typed"
      second:wait_for "› typed"
      first:send_bytes "\r"
      assert.is_true(dialog:await())
      assert.equal(0, second:count_matches "Proceed?")
    end)

    it("keeps separate themes", function()
      local first_tui, first = start_tui()
      local second_tui = start_tui()
      first:send_line "/theme moss"
      first:wait_for "The theme is now Mossmallow"
      assert.equal("Mossmallow", first_tui.theme_state.theme.name)
      assert.equal("Panto", second_tui.theme_state.theme.name)
    end)

    it("keeps running after the other exits", function()
      server:add_replies "still here"
      local _, first, first_task = start_tui()
      local _, second = start_tui()
      first:send_line "/quit"
      assert.equal(0, (first_task:await()))
      second:send_line "hello"
      second:wait_for "still here"
    end)
  end)

  describe("while the user types", function()
    it("places the cursor at the insertion point", function()
      local _, terminal = start_tui()
      terminal:send_bytes "abcd\27[D\27[DX"
      terminal:wait_for "› abXcd"
      assert.equal("› abXcd", table.concat(terminal.rows[terminal.row]))
      assert.equal(6, terminal.column)
    end)

    it("inserts a newline for Enter after a trailing backslash", function()
      local _, terminal = start_tui()
      terminal:send_bytes "one\\\rtwo"
      terminal:wait_for "› one\n  two\n"
      assert.equal(0, #server.requests)
    end)

    it("completes a command on Tab", function()
      local tui, terminal = start_tui()
      terminal:send_bytes "/them"
      terminal:wait_for "Switch the theme"
      terminal:send_bytes "\t"
      assert.equal("/theme ", tui.view.editor:get_draft())
    end)

    it("exits on the second Ctrl+C", function()
      local _, terminal, task = start_tui()
      terminal:send_bytes(CTRL_C)
      terminal:wait_for "Press Ctrl+C again to quit"
      assert.is_false(task.done)
      terminal:send_bytes(CTRL_C)
      assert.equal(0, (task:await()))
    end)
  end)

  describe("with an overlay", function()
    local function create_recorder(label, inputs)
      return function(close)
        return {
          render = function()
            return { label }
          end,
          handle_input = function(_, input, action)
            if action == "submit" then
              close(label)
            end
            table.insert(inputs, input.text or input.key)
            return true
          end,
        }
      end
    end

    it("returns the selected choice of a picker", function()
      local tui, terminal = start_tui()
      local dialog = async.spawn(tui.extensions.ui.select, "Color", { "red", "green" })
      terminal:wait_for "to choose"
      terminal:send_bytes(DOWN .. "\r")
      assert.same({ "green", 2 }, { dialog:await() })
      terminal:wait_until_gone "Color"
    end)

    it("returns nil for a dialog that is dismissed with Esc", function()
      local tui, terminal = start_tui()
      local dialog = async.spawn(tui.extensions.ui.input, "Name", { default = "x" })
      terminal:wait_for "to accept"
      terminal:send_bytes(ESCAPE)
      assert.is_nil(dialog:await())
    end)

    it("does not echo a secret input", function()
      local tui, terminal = start_tui()
      local dialog = async.spawn(tui.extensions.ui.input, "Key", { secret = true })
      terminal:wait_for "to accept"
      terminal:send_bytes "hunter2"
      terminal:wait_for "› •••••••"
      terminal:send_bytes "\r"
      assert.equal("hunter2", dialog:await())
      assert.falsy(terminal.output:find "hunter2")
    end)

    it("routes input to the draft until the user pauses", function()
      local tui, terminal = start_tui()
      terminal:send_bytes "dra"
      local dialog = async.spawn(tui.extensions.ui.confirm, "Proceed?", { default = true })
      async.checkpoint()
      terminal:send_bytes "ft"
      terminal:wait_for "to choose"
      terminal:send_bytes "\r"
      assert.is_true(dialog:await())
      assert.equal("draft", tui.view.editor:get_draft())
    end)

    it("routes input only to the top component", function()
      local tui, terminal = start_tui()
      local bottom_inputs = {}
      local top_inputs = {}
      local bottom = async.spawn(tui.overlays.show_component, tui.overlays, create_recorder("bottom", bottom_inputs))
      local top = async.spawn(tui.overlays.show_component, tui.overlays, create_recorder("topmost", top_inputs))
      terminal:wait_for "topmost"
      terminal:send_bytes "a\rb\r"
      assert.same({ "topmost", "bottom" }, { top:await(), bottom:await() })
      assert.same({ "a", "enter" }, top_inputs)
      assert.same({ "b", "enter" }, bottom_inputs)
    end)

    it("keeps a component open if it consumes Esc", function()
      local tui, terminal = start_tui()
      local inputs = {}
      local overlay = async.spawn(tui.overlays.show_component, tui.overlays, create_recorder("custom", inputs))
      terminal:wait_for "custom"
      terminal:send_bytes(ESCAPE)
      terminal:send_bytes "\r"
      assert.equal("custom", overlay:await())
      assert.same({ "escape", "enter" }, inputs)
    end)
  end)

  describe("during a turn", function()
    it("runs steering input before queued input", function()
      local _, terminal = start_tui()
      local open_gate = start_gated_turn(terminal, "working")
      server:add_replies("second reply", "third reply")
      terminal:send_bytes("later" .. CTRL_Q .. "sooner\r")
      terminal:wait_for "↳ steering: sooner\n  ↳ queued: later\n"
      open_gate()
      terminal:wait_for "third reply"
      assert.same({ "start", "sooner", "later" }, server.requests[3].users)
    end)

    it("moves the last queued input to the editor on Alt+Up", function()
      local _, terminal = start_tui()
      start_gated_turn(terminal, "working")
      terminal:send_bytes("one" .. CTRL_Q .. "two" .. CTRL_Q .. ALT_UP)
      terminal:wait_for "› two"
      assert.same({ 1, 0 }, { terminal:count_matches "queued: one", terminal:count_matches "queued: two" })
    end)

    it("moves the whole queue to the editor on Esc", function()
      local _, terminal = start_tui()
      start_gated_turn(terminal, "working")
      terminal:send_bytes("one\rtwo" .. CTRL_Q .. ESCAPE)
      terminal:wait_for "Interrupted\n\n› one\n\n  two\n"
      assert.equal(1, #server.requests)
    end)

    it("displays streaming text before the reply ends", function()
      local tui, terminal = start_tui()
      start_gated_turn(terminal, { "partial ", "**text**" })
      terminal:wait_for "  partial text\n"
      assert.is_true(tui.view:is_busy())
    end)

    it("writes each streamed row once when the reply is taller than the terminal", function()
      local tui, terminal = start_tui { height = 10 }
      server:add_replies { text = tui_support.generate_lines(60, "row %02d\n\n"), pace_ms = 2 }
      terminal:send_line "start"
      terminal:wait_for "row 60"
      wait_until_idle(tui, terminal)
      local rows = {}
      for row in terminal:capture_text():gmatch "row %d+" do
        table.insert(rows, row)
      end
      assert.same(tui_support.generate_lines(60, "row %02d"), rows)
    end)

    it("writes nothing to a congested terminal", function()
      local tui, terminal = start_tui()
      server:add_replies "delayed reply"
      terminal.is_stalled = true
      local output = terminal.output
      terminal:send_line "start"
      tui.view.conversation:wait_until_idle()
      assert.equal(output, terminal.output)
      terminal.is_stalled = false
      terminal.handlers.on_change()
      terminal:wait_for "delayed reply"
    end)
  end)

  describe("after a resize", function()
    it("rewraps the draft without leaving stale rows", function()
      local tui, terminal = start_tui()
      terminal:send_bytes(("word "):rep(20))
      terminal:wait_for "word\n  word"
      terminal:set_size(30, 24)
      tui.screen:invalidate_live_region()
      terminal:wait_for "› word word word word word\n  word"
      assert.same({ 1, 20 }, { terminal:count_matches "›", terminal:count_matches "word" })
    end)

    it("keeps the cursor's row visible in a terminal of two rows", function()
      local tui, terminal = start_tui()
      terminal:set_size(80, 2)
      tui.screen:invalidate_live_region()
      terminal:send_bytes "one\ntwo\nthree"
      terminal:wait_for "three"
      assert.equal("↑ three", table.concat(terminal.rows[terminal.row]))
    end)
  end)
end)
