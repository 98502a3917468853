local tui = require "support.tui"

local CONFIRM_HOOK = [[
  panto.ext.on("tool_call", function(event, ctx)
    local body = { { code = event.input.command } }
    if not ctx.ui.confirm("Allow it?", { default = true, body = body }) then return { block = "refused" } end
  end)
]]

describe("extensions in the interface", function()
  for kind, body in pairs { loops = "while true do end", waits = "panto.async.sleep(1e9)" } do
    it("cancels a hook that " .. kind .. " forever on Esc", function()
      local term <close> = tui.start({ "fine" }, {
        extension = ('panto.ext.on("input", function(event) if event.text == "stick" then %s end end)'):format(body),
      })
      term:send_line "stick"
      term:wait_for "Waiting for the input hook of test.one"
      term:press_keys "Escape"
      term:wait_for "Interrupted"
      term:wait_until_idle()
      term:send_line "\21again"
      term:wait_for "fine"
    end)
  end

  it("blocks a dialog's input while the user is typing", function()
    local gate, open_gate = tui.create_gate()
    local call = { name = "shell", input = { command = "touch ran" } }
    local term <close> = tui.start(
      { { calls = { call }, gate = gate }, otherwise = "over" },
      { extension = CONFIRM_HOOK }
    )
    term:send_bytes "go\ralso"
    term:wait_for "› also"
    open_gate()
    term:wait_for "Allow it?"
    term:send_line " this"
    term:wait_for "to choose"
    assert.is_nil(term.test_home:read "ran")
    term:send_line "\21n"
    assert.truthy(tui.wait_for_request(term, 2).results[1].text:find "refused")
  end)

  it("scrolls a long dialog body with PgDn", function()
    local command = table.concat(tui.generate_lines(100, "echo step %d."), "\n")
    local term <close> = tui.start({ { calls = { { name = "shell", input = { command = command } } } } }, {
      extension = CONFIRM_HOOK,
    })
    term:send_line "go"
    term:wait_for "of 100"
    term:press_keys("NPage", "NPage", "NPage", "NPage")
    term:wait_for "step 100."
    term:press_keys "C-c"
    term:wait_for "Interrupted"
  end)

  it("closes a dialog whose task is cancelled", function()
    local term <close> = tui.start({}, {
      extension = [[
        panto.ext.register_command { name = "brief", handler = function(_, ctx)
          panto.async.race { function() ctx.ui.input "Name?" end, function()
            repeat panto.async.sleep(20) until panto.fs.kind "enough"
          end }
          return "gave up"
        end }
      ]],
    })
    term:send_line "/brief"
    term:wait_for "Name?"
    term.test_home:write("enough", "")
    term:wait_for "gave up"
    term:wait_until_gone "Name?"
  end)

  it("sends a notification for a dialog when the terminal is unfocused", function()
    local term <close> = tui.start(
      { { calls = { { name = "shell", input = { command = "true" } } } } },
      { extension = CONFIRM_HOOK }
    )
    term:send_bytes "go\27[O\r"
    term:wait_until(function()
      return term:get_output():find("\27]9;panto: Allow it?", 1, true)
    end)
  end)

  it("runs the queue after a turn that an extension started", function()
    local gate, open_gate = tui.create_gate()
    local term <close> = tui.start({ { text = "unasked", gate = gate } }, {
      extension = [[
        panto.ext.register_command { name = "own", handler = function(_, ctx)
          panto.async.after(1, function() ctx.agent:run "by itself" end)
        end }
      ]],
    })
    term:send_line "/own"
    term:wait_for "unasked"
    term:send_line "!echo after''wards"
    term:wait_for "queued: !echo"
    open_gate()
    term:wait_for "afterwards"
    term:wait_until_idle()
  end)

  local function start_with_ui_extension()
    return tui.start({ "ok" }, {
      "--theme",
      "Mine",
      extension = [[
        print("printed", 1)
        panto.ext.register_theme { name = "Mine", dark = { accent = 201 } }
        panto.ext.ui.status("a", "a status")
        panto.ext.ui.widget("a", { { markdown = "a **widget**" } })
        panto.ext.ui.widget("b", { 7 })
        panto.async.spawn(function() error("task failure", 0) end)
        require("luv").new_timer():start(1, 0, function() error("callback failure", 0) end)
        panto.ext.register_key { key = "Ctrl+T", handler = function(ctx) ctx.send("sent " .. ctx.tui.draft()) end }
      ]],
    })
  end

  it("shows statuses, widgets, printed text and uncaught errors", function()
    local term <close> = start_with_ui_extension()
    for _, expected in ipairs {
      "printed 1",
      "· a status",
      "a widget",
      "cannot be shown",
      "task failure",
      "callback failure",
    } do
      term:wait_for(expected)
    end
  end)

  it("applies an extension's theme from --theme", function()
    local term <close> = start_with_ui_extension()
    assert.truthy(term:capture_screen("-e"):find "38;5;201")
  end)

  it("shows a session entry that a binding of the space key adds, also in a replay", function()
    local term <close> = tui.start({ "an answer" }, {
      extension = [[
        panto.ext.ui.entry_view("note", function(data) return "noted " .. data.word end)
        panto.ext.register_key { key = "space", handler = function(ctx)
          ctx.session:append_entry("note", { word = "once" })
        end }
        panto.ext.register_command { name = "replay", handler = function(_, ctx)
          ctx.ui.entry_view("note", function(data) return "replayed " .. data.word end)
          ctx.agent:branch(ctx.session.leaf)
        end }
      ]],
    })
    term:send_bytes "go\r"
    term:wait_for "an answer"
    term:send_bytes " "
    term:wait_for "noted once"
    term:send_bytes "/replay\r"
    term:wait_for "replayed once"
  end)

  it("sends the argument after an extension's switch as the first prompt", function()
    local term <close> = tui.start({ "an answer" }, {
      "--dry-run",
      "first words",
      extension = 'panto.ext.register_flag { name = "dry-run" }',
    })
    term:wait_for "an answer"
    assert.equal("first words", term.server.requests[1].prompt)
  end)

  it("runs an extension's key binding", function()
    local term <close> = start_with_ui_extension()
    term:send_bytes "draft\20"
    assert.equal("sent draft", tui.wait_for_request(term, 1).prompt)
  end)

  it("removes a deleted extension's theme, widgets and statuses on /reload", function()
    local term <close> = start_with_ui_extension()
    term:wait_for "a widget"
    term:wait_for "a status"
    term.test_home:write(term.test_home.user .. "/extensions/one.lua", "return {}")
    term:send_line "\21/reload"
    term:wait_for "Reloaded"
    term:wait_for "using Panto"
    assert.falsy(term:capture_screen():find "a widget" or term:capture_screen():find "a status")
  end)
end)
