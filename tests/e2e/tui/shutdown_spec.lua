local async = require "std.system.async"
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local tui = require "support.tui"
local uv = require "luv"

local ENABLE_MODES = "\27[?2004h\27[?1004h\27[>4;2m\27[>5u"
local DISABLE_MODES = "\27[<u\27[>4m\27[?1004l\27[?2004l"

local function find_last_offset(output, substring)
  return #output - (output:reverse():find(substring:reverse(), 1, true) or #output)
end

local function is_cooked(term)
  local settings = term.test_home:run_program({ "stty", "-a", "-F", term:get_variable "pane_tty" }).stdout
  return settings:find " icanon" and settings:find " echo "
end

local function wait_for_modes(term, are_enabled)
  term:wait_until(function()
    local output = term:get_output()
    return (find_last_offset(output, ENABLE_MODES) > find_last_offset(output, DISABLE_MODES)) == are_enabled
      and term:get_variable "cursor_flag" == "1"
  end, "panto's modes")
end

-- Bash sets modes of its own at a prompt, so the terminal is inspected while it runs a command.
local function assert_restored(term)
  wait_for_modes(term, false)
  term:send_line "echo cat''ting; cat"
  term:wait_for "catting"
  assert.truthy(is_cooked(term))
  term:press_keys "C-d"
end

local function is_alive(pid)
  return not (fs.read(("/proc/%d/stat"):format(pid)) or ") Z"):find "%) Z"
end

describe("terminal release and shutdown", function()
  it("restores the terminal modes between Ctrl+Z and fg", function()
    local term <close> = tui.start { "ok" }
    term:send_bytes "kept"
    term:press_keys "C-z"
    term:wait_for "Stopped"
    assert_restored(term)
    term:send_line "fg"
    wait_for_modes(term, true)
    term:wait_for "› kept"
    assert.falsy(is_cooked(term))
    term:press_keys "Enter"
    assert.equal("kept", tui.wait_for_request(term, 1).prompt)
  end)

  it("replaces the draft only if the external editor succeeds", function()
    local term <close> = tui.start({}, {
      env = { EDITOR = "sh edit.sh" },
      files = { ["edit.sh"] = 'echo editing; read -r line; [ "$line" != fail ] && echo "$line" > "$1"' },
    })
    term:press_keys "C-g"
    term:wait_for "editing"
    wait_for_modes(term, false)
    assert.truthy(is_cooked(term))
    term:send_line "from the editor"
    term:wait_for "› from the editor"
    wait_for_modes(term, true)
    term:press_keys "C-g"
    term:wait_for("editing", 2)
    term:send_line "fail"
    term:wait_for "the draft is unchanged\n\n› from the editor"
  end)

  it("restores the terminal on SIGTERM while the external editor runs", function()
    local term <close> = tui.start({}, { env = { EDITOR = "echo editing; exec sleep 600 #" } })
    term:press_keys("C-g", "C-g")
    term:wait_for "editing"
    uv.kill(term:get_pid(), "sigterm")
    assert.equal(143, term:wait_for_exit())
    assert_restored(term)
  end)

  it("discards pending input when it quits during streaming", function()
    local term <close> = tui.start { { text = tui.generate_lines(3000, "row %d\n\n"), pace_ms = 1 } }
    term:send_line "go"
    term:wait_for "row 20"
    term:send_bytes "\4\27[100;5:3u\27[120;5ustray"
    assert.equal(0, term:wait_for_exit())
    assert_restored(term)
    assert.falsy(term:capture_text():find "stray" or term:capture_text():find ";5")
  end)

  it("drains its output to a stalled terminal before exiting", function()
    local gate, open_gate = tui.create_gate()
    local term <close> = tui.start {
      function()
        gate()
        return table.concat(tui.generate_lines(5000, "row %d " .. ("word "):rep(16) .. "\n\n"))
      end,
    }
    term:send_line "go"
    tui.wait_for_request(term, 1)
    local tmux_pid = tonumber(term:get_variable "pid")
    uv.kill(tmux_pid, "sigstop")
    open_gate()
    async.sleep(1000)
    uv.kill(term:get_pid(), "sigterm")
    async.sleep(3500)
    uv.kill(tmux_pid, "sigcont")
    assert.equal(143, term:wait_for_exit())
    assert_restored(term)
  end)

  it("quits on a second Ctrl+C only", function()
    local term <close> = tui.start()
    term:send_bytes "draft\3\3"
    term:wait_for "again to quit"
    term:send_bytes "x\3\3\3"
    assert.equal(0, term:wait_for_exit())
  end)

  for trigger, status in pairs { sigterm = 143, sigint = 130, ["a hang-up"] = false } do
    it("saves the session and kills child processes on " .. trigger, function()
      local call = { name = "shell", input = { command = "echo child $$.; exec sleep 600" } }
      local term <close> = tui.start { { calls = { call } } }
      term:send_line "remember this"
      local child = term:wait_until(function()
        return tonumber(term:capture_text():match "child (%d+)%.")
      end)
      local pid = term:get_pid()
      if status then
        uv.kill(pid, trigger)
        assert.equal(status, term:wait_for_exit())
        assert_restored(term)
      else
        term:close()
      end
      test_homes.wait_until(function()
        return not is_alive(pid) and not is_alive(child)
      end)
      local id = term.test_home:run({ "sessions", "list", "--json" }).stdout:match '"id":"(%x+)"'
      local saved = term.test_home:run({ "sessions", "show", id }).stdout
      assert.truthy(saved:find "remember this" and saved:lower():find "interrupted")
    end)
  end

  it("restores the terminal after a startup error", function()
    local broken <close> = tui.start({}, { config = "[broken", ready = false })
    assert.equal(2, broken:wait_for_exit())
    assert.truthy(broken:capture_text("-J"):find "config.toml")
    assert_restored(broken)
  end)

  it("restores the terminal when an extension calls os.exit", function()
    local term <close> = tui.start({}, {
      extension = 'panto.ext.register_command { name = "bail", handler = function() os.exit(7) end }',
    })
    term:send_line "/bail"
    assert.equal(7, term:wait_for_exit())
    assert_restored(term)
  end)
end)
