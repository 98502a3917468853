local fs = require "std.system.fs"
local tmux = require "support.tmux"
local tui = require "support.tui"
local uv = require "luv"

describe("the editor", function()
  it("normalizes the line breaks of a paste without submitting it", function()
    local term <close> = tui.start { otherwise = "ok" }
    term:paste_text "one\rtwo\nthree\r\nfour"
    term:wait_for "› one\n  two\n  three\n  four\n"
    assert.equal(0, #term.server.requests)
    term:press_keys "Enter"
    assert.equal("one\ntwo\nthree\nfour", tui.wait_for_request(term, 1).prompt)
  end)

  it("expands a folded paste when it is queued, recalled or edited externally", function()
    local gate, open_gate = tui.create_gate()
    local pasted = table.concat(tui.generate_lines(200, "line %d"), "\n")
    local term <close> = tui.start({ { text = "first", gate = gate }, otherwise = "ok" }, {
      config = '[tui]\neditor = "sh edit.sh"\n',
      files = { ["edit.sh"] = 'cp "$1" seen.txt; echo edited >> "$1"' },
    })
    term:send_line "start"
    tui.wait_for_request(term, 1)
    term:paste_text(pasted)
    term:wait_for "[paste #1: 200 lines]"
    term:press_keys "Enter"
    term:wait_for "steering: line 1 line 2"
    open_gate()
    assert.equal(pasted, tui.wait_for_request(term, 2).prompt)
    term:wait_until_idle()
    term:press_keys("Up", "Enter")
    assert.equal(pasted, tui.wait_for_request(term, 3).prompt)
    term:wait_until_idle()
    term:paste_text(pasted)
    term:press_keys "C-g"
    term:wait_for "edited"
    assert.equal(pasted .. "\n", term.test_home:read "seen.txt")
    term:press_keys "Enter"
    assert.equal(pasted .. "\nedited", tui.wait_for_request(term, 4).prompt)
  end)

  it("accepts a paste of 1 MB", function()
    local term <close> = tui.start { "ok" }
    local pasted = ("a line of a long log\n"):rep(50000)
    term:paste_text(pasted)
    term:send_line " what failed?"
    assert.is_true(pasted .. " what failed?" == tui.wait_for_request(term, 1).prompt)
    term:wait_for "50001 lines"
  end)

  it("decodes modified keys in the kitty and xterm encodings", function()
    local term <close> = tui.start { otherwise = "ok" }
    term:send_bytes "dropped"
    term:send_bytes "\27[99;69u"
    term:send_line "a\27[13;2ub\27[27;2;13~c"
    assert.equal("a\nb\nc", tui.wait_for_request(term, 1).prompt)
  end)

  it("applies the keys of one chunk in order", function()
    local term <close> = tui.start { "ok" }
    term:send_line "ab\27[Dc"
    assert.equal("acb", tui.wait_for_request(term, 1).prompt)
  end)

  it("deletes a whole grapheme cluster on Backspace", function()
    local term <close> = tui.start { "ok" }
    term:send_line "x👨‍👩‍👧\127ye\u{301}\127z"
    assert.equal("xyz", tui.wait_for_request(term, 1).prompt)
  end)

  it("preserves the draft across history navigation and an interrupt", function()
    local term <close> = tui.start { "ok", { text = "thinking it over", hang = true } }
    term:send_line "earlier"
    term:wait_for "  ok"
    term:send_bytes "my draft"
    term:press_keys "Up"
    term:wait_for("› earlier", 2)
    term:press_keys "Down"
    term:wait_for "› my draft"
    term:press_keys "Enter"
    term:wait_for "thinking it over"
    term:send_bytes "next one"
    term:press_keys "Escape"
    term:wait_for "Interrupted\n\n› next one\n"
  end)

  it("restores queued messages to the draft on Up and on Esc", function()
    local term <close> = tui.start { { text = "busy", hang = true } }
    term:send_line "go"
    term:wait_for "busy"
    term:send_line "first"
    term:send_line "second"
    term:wait_for "steering: second"
    term:press_keys "Up"
    term:wait_for "› second"
    term:press_keys "Escape"
    term:wait_for "› first\n\n  second\n"
    assert.equal(1, #term.server.requests)
  end)

  it("searches a private history file that has corrupt lines", function()
    local term <close> = tui.start { otherwise = "ok" }
    term:send_line "mend the parser"
    term:send_line "write the docs"
    term:wait_for("  ok", 2)
    term:quit()
    local file = term.test_home.data .. "/history.jsonl"
    assert.equal(fs.PRIVATE_FILE, fs.stat(file).mode & 511)
    term.test_home:write(file, "\xEF\xBB\xBF" .. term.test_home:read(file):gsub("\n", "\r\n\r\n{broken\n"))
    local again <close> = tmux.start(term.test_home)
    again:press_keys "C-r"
    again:wait_for "write the docs"
    again:send_line "parser"
    again:wait_until_gone "Earlier prompts"
    again:wait_for "› mend the parser"
  end)

  it("preserves the text after the cursor when completing a mention", function()
    local term <close> = tui.start({ otherwise = "ok" }, { files = { ["notes.txt"] = "x" } })
    term:send_bytes "is wrong\1@no"
    term:wait_for "  notes.txt"
    term:press_keys "Tab"
    term:wait_for "› @notes.txt is wrong\n"
    term:send_bytes "\1\6\6\6\6\127"
    term:wait_for "› @noes.txt"
    term:send_bytes "t"
    term:wait_for "› @notes.txt is wrong\n  notes.txt"
    term:press_keys "Tab"
    term:send_line "so "
    assert.matches("^@notes.txt so is wrong", tui.wait_for_request(term, 1).users[1])
  end)

  it("accepts an argument completion only after the user selects it", function()
    local term <close> = tui.start {}
    term:send_line "/theme moss"
    term:wait_for "The theme is now Mossmallow"
    term:send_bytes "/theme "
    term:wait_for "  Gilded Inkblot"
    term:press_keys("Down", "Enter")
    term:wait_for "The theme is now Panto"
  end)

  it("shows the end of a truncated prompt", function()
    local term <close> = tui.start { "ok" }
    term:paste_text(table.concat(tui.generate_lines(40, "row %d"), "\n") .. "\n")
    term:send_line "why is that?"
    term:wait_for "41 lines"
    assert.matches("› row 1 *\n.*row 40 *\n  why is that%?", term:wait_for "why is that?")
  end)

  it("attaches typed mentions and not pasted ones", function()
    local term <close> = tui.start({ otherwise = "ok" }, {
      files = {
        ["src/my notes.txt"] = "\xEF\xBB\xBFthe notes\r\n",
        ["dot.png"] = "\x89PNG\r\n\26\n",
        ["blob"] = "a\0b",
      },
    })
    term:send_bytes "see @mynot"
    term:wait_for "src/my notes.txt"
    term:press_keys "Tab"
    term:send_line "and @dot.png, @blob or @nobody "
    local request = tui.wait_for_request(term, 1)
    assert.truthy(request.raw:find([[<file path=\"src/my notes.txt\">\nthe notes\n</file>]], 1, true))
    assert.equal(1, request.images)
    term:wait_for "not attached: blob"
    term:paste_text(("a log that names @dot.png\n"):rep(20))
    term:press_keys "Enter"
    assert.equal(1, tui.wait_for_request(term, 2).images)
  end)

  it("sends the output of !command, and not of !!command, to the model", function()
    local term <close> = tui.start { "ok" }
    term:send_line "!echo sha''red; exit 3"
    term:wait_for "exit status 3"
    term:send_line "!!echo pri''vate"
    term:wait_for "private"
    term:send_line "!sleep 600"
    term:wait_for "Running your command"
    term:press_keys "Escape"
    term:wait_for "interrupted"
    term:send_line "so?"
    local sent = tui.wait_for_request(term, 1).raw
    assert.truthy(sent:find("shared", 1, true))
    assert.falsy(sent:find("private", 1, true))
  end)

  it("does not run a folded paste as a shell command", function()
    local term <close> = tui.start { otherwise = "ok" }
    term:paste_text(("!touch ran\n"):rep(20))
    term:press_keys "Enter"
    assert.equal(("!touch ran\n"):rep(20), tui.wait_for_request(term, 1).prompt)
    assert.is_nil(term.test_home:read "ran")
  end)

  it("does not attach a symlink that resolves outside the project", function()
    local term <close> = tui.start { otherwise = "ok" }
    assert(
      uv.fs_symlink(
        term.test_home:write(term.test_home.home .. "/diary", "dear diary"),
        term.test_home:get_path "notes"
      )
    )
    term:send_line "read @notes "
    term:wait_for "notes: resolves outside the project; mention ~/diary"
    assert.falsy(tui.wait_for_request(term, 1).raw:find "dear diary")
  end)

  it("folds a paste again when Esc, the history or /tree restores it", function()
    local term <close> = tui.start({ { text = "partial", hang = true }, otherwise = "ok" }, {
      files = { ["private.txt"] = "dear diary" },
    })
    local pasted = ("!see @private.txt\n"):rep(20)
    local function resubmit_draft(number)
      term:wait_until(function()
        return term:capture_screen():find "› %[paste #%d+: 20 lines%] why%?"
      end, "the fold")
      term:press_keys "Enter"
      assert.equal(pasted .. " why?", tui.wait_for_request(term, number).prompt)
      assert.falsy(tui.wait_for_request(term, number).raw:find "dear diary")
      term:wait_for("  ok\n", number - 1)
      term:wait_until_idle()
    end
    term:send_line "start"
    term:wait_for "partial"
    term:paste_text(pasted)
    term:send_line " why?"
    term:wait_for "steering:"
    term:press_keys "Escape"
    resubmit_draft(2)
    term:press_keys "Up"
    resubmit_draft(3)
    term:send_line "/tree"
    term:wait_for "← here"
    term:press_keys("Up", "Enter")
    resubmit_draft(4)
  end)

  it("attaches the mentions in a command's arguments and the references in its template", function()
    local term <close> = tui.start({ "ok" }, {
      files = {
        ["<user>/commands/review.md"] = "Review $ARGUMENTS and @style.txt",
        ["code.txt"] = "some code",
        ["style.txt"] = "a style guide",
      },
    })
    term:send_line "/review @code.txt "
    term:wait_for "+ code.txt"
    assert.truthy(tui.wait_for_request(term, 1).raw:find "some code")
    assert.truthy(tui.wait_for_request(term, 1).raw:find "a style guide")
  end)

  it("preserves input that a failed turn restores while the external editor is open", function()
    local gate, open_gate = tui.create_gate()
    local failure = { type = "invalid_request_error", message = "no good" }
    local term <close> = tui.start({ { text = "partial", gate = gate, error = failure } }, {
      config = '[tui]\neditor = "sh edit.sh"\n',
      extension = 'panto.ext.on("error", function() panto.fs.write("failed", "") end)',
      files = { ["edit.sh"] = 'echo editing; until [ -e failed ]; do sleep 0.05; done; echo edited > "$1"' },
    })
    term:send_line "start"
    term:wait_for "partial"
    term:send_bytes "for later\17draft\7"
    term:wait_for "editing"
    open_gate()
    term:wait_for "› for later\n\n  edited"
  end)

  it("does not merge a restored !command and a prompt into one shell command", function()
    local term <close> = tui.start { { text = "partial", hang = true }, "ok" }
    term:send_line "start"
    term:wait_for "partial"
    term:send_bytes "!true\rtouch the file\17"
    term:wait_for "queued: touch the file"
    term:press_keys "Escape"
    term:wait_for "Interrupted"
    term:press_keys "Enter"
    assert.truthy(tui.wait_for_request(term, 2).raw:find("!true\\n\\ntouch the file", 1, true))
    assert.is_nil(term.test_home:read "file")
  end)

  it("debounces a dialog that opens directly after another", function()
    local gate, open_gate = tui.create_gate()
    local call = { name = "shell", input = { command = "touch ran", unconfined = true } }
    local term <close> = tui.start { { calls = { call }, gate = gate }, "all done" }
    term:send_line "start"
    tui.wait_for_request(term, 1)
    term:send_line "/theme"
    term:wait_for "to choose"
    open_gate()
    term:wait_for "Run unconfined"
    term:press_keys "Enter"
    term:wait_for "The theme is now"
    term:wait_until(function()
      return term:capture_screen():find "Allow once.*to choose"
    end, "the question")
    assert.truthy(term:get_output():find "Pause typing to answer")
    term:press_keys "Enter"
    term:wait_for "all done"
    assert.equal("", term.test_home:read "ran")
  end)

  it("remaps the valid keys of a [tui.keys] table that also has invalid ones", function()
    local term <close> = tui.start({ "ok" }, {
      config = '[tui.keys]\nsubmit = "Ctrl+S"\nnewline = ["enter"]\n"/status" = "f2"\nundoo = "ctrl+x"\nyank = "q"\n',
    })
    term:wait_for "has no action undoo (did you mean undo?)"
    term:wait_for "yank must be a key"
    term:send_bytes "a\rb\19"
    assert.equal("a\nb", tui.wait_for_request(term, 1).prompt)
    term:press_keys "F2"
    term:wait_for "Status"
  end)

  it("reads keys after submitting a command-line prompt with piped input", function()
    local term <close> = tui.start({ otherwise = "ok" }, { "explain", before = "echo piped | " })
    assert.equal("explain\n\npiped\n", tui.wait_for_request(term, 1).prompt)
    term:send_line "more"
    assert.equal("more", tui.wait_for_request(term, 2).prompt)
  end)
end)
