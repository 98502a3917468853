local fs = require "std.system.fs"
local json = require "std.json"
local model_server = require "support.model_server"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tmux = require "support.tmux"
local toml = require "std.util.toml"
local tui = require "support.tui"

local MODELS = '[mock.m]\n[mock.big]\nmodel = "wire-big"\ncontext_window = 1000\ninput = 1000\noutput = 2000\n'
  .. 'reasoning_levels = ["low", "high"]\n'

local function echo_prompt(request)
  return "re " .. request.prompt
end

local function run_turns(term, ...)
  for _, prompt in ipairs { ... } do
    term:send_line(prompt)
    term:wait_for("re " .. prompt)
    term:wait_until_idle()
  end
end

local function list_session_files(test_home)
  local directory = test_home.data .. "/sessions/" .. fs.list(test_home.data .. "/sessions")[1]
  return tables.map(fs.list(directory), function(name)
    return directory .. "/" .. name
  end)
end

describe("the built-in commands", function()
  it("list the prompt files in the header", function()
    local term <close> = tui.start({}, {
      "--no-extensions",
      files = { [".panto/SYSTEM.md"] = "mine", ["<user>/APPEND_SYSTEM.md"] = "more" },
    })
    assert.truthy(
      term:capture_text():find "model +mock:m\n.*prompt +.panto/SYSTEM.md\n +~/.config/panto/APPEND_SYSTEM.md\n"
    )
  end)

  it("are all listed by /help under --no-extensions", function()
    local term <close> = tui.start({}, { "--no-extensions" })
    term:send_line "/help"
    local screen_text = term:wait_for "Ctrl+G"
    local names = "help quit model theme reasoning new resume tree status compact fork context login copy export reload"
    for name in (names .. " permissions"):gmatch "%S+" do
      assert.truthy(screen_text:find("  /" .. name .. " "), name)
    end
  end)

  it("return an unknown command to the editor with an error", function()
    local term <close> = tui.start()
    term:send_line "/zzz now"
    term:wait_for "There is no command /zzz"
    term:wait_for "› /zzz now"
  end)

  it("replay failed and interrupted replies on /resume", function()
    local failure = { type = "invalid_request_error", message = "no good" }
    local term <close> = tui.start { { text = "half", error = failure }, { text = "partial", hang = true } }
    term:send_line "one"
    term:wait_for "no good"
    term:send_line "two"
    term:wait_for "partial"
    term:press_keys "Escape"
    term:wait_for "Interrupted"
    term:send_line "/new"
    term:send_line "/resume"
    term:wait_for "to choose"
    term:press_keys "Enter"
    term:wait_for("no good", 2)
    term:wait_for("Interrupted", 2)
  end)

  it("apply and persist the choices of /model, /reasoning and /theme", function()
    local reply = { text = "ok", usage = { input = 400, cache_read = 0, cache_write = 0, output = 100 } }
    local term <close> = tui.start({ reply }, { files = { ["<user>/models.toml"] = MODELS } })
    for _, step in ipairs { { "/model", "big" }, { "/reasoning", "hi" }, { "/theme", "moss" } } do
      term:send_line(step[1])
      term:wait_for "to choose"
      term:send_line(step[2])
      term:wait_until_gone "to choose"
    end
    term:wait_for "The model is now mock:big for this run; ~/.config/panto/config.toml sets it"
    term:wait_for "The theme is now Mossmallow"
    local state = toml.decode(term.test_home:read(term.test_home.data .. "/state.toml"))
    assert.same({ model = "mock:big", reasoning = "high" }, state.defaults)
    assert.equal("Mossmallow", state.tui.theme)
    term:send_line "hi"
    assert.equal("wire-big", tui.wait_for_request(term, 1).model)
    term:wait_for "mock:big · reasoning high · 50% of 1k · ↑400 ↓100 · $0.60"
    term:send_line "/context"
    term:wait_for "tool definitions"
    term:send_line "/status"
    term:wait_for "500 of 1k tokens (50%)"
  end)

  it("copy only the branch selected in /tree on /fork", function()
    local term <close> = tui.start { otherwise = echo_prompt }
    run_turns(term, "alpha", "beta")
    term:send_line "/tree"
    term:wait_for "← here"
    term:press_keys("Up", "Enter")
    term:wait_for("› beta", 2)
    term:press_keys "C-u"
    run_turns(term, "gamma")
    assert.same({ "alpha", "gamma" }, term.server.requests[3].users)
    term:send_line "/tree"
    term:wait_for "├ you: beta\n  │ panto: re beta\n  └ you: gamma"
    term:press_keys "Escape"
    term:wait_until_gone "← here"

    local parent = list_session_files(term.test_home)[1]
    local before = term.test_home:read(parent)
    term:send_line "/fork"
    term:wait_for "This is now the fork"
    run_turns(term, "delta")
    assert.equal(before, term.test_home:read(parent))
    local files = list_session_files(term.test_home)
    local fork = term.test_home:read(files[1] == parent and files[2] or files[1])
    assert.truthy(fork:find "gamma" and fork:find "delta" and not fork:find "beta")
  end)

  it("preserve the draft and the queue during /compact", function()
    local gate, open_gate = tui.create_gate()
    local term <close> = tui.start(
      { echo_prompt, echo_prompt, { text = "the summary", gate = gate }, otherwise = echo_prompt },
      {
        config = "[compaction]\nkeep_verbatim = 0\n",
      }
    )
    run_turns(term, "one", "two")
    term:send_line "/compact"
    term:wait_for "Waiting for the summary"
    term:send_bytes "queued\ra draft"
    term:wait_for "queued: queued"
    open_gate()
    term:wait_for "re queued\n\n› a draft\n"
    assert.equal(4, #term.server.requests)
    assert.equal(1, term:count_matches "Compacted the conversation")
  end)

  it("switch sessions with /new and /resume", function()
    local term <close> = tui.start { otherwise = echo_prompt }
    run_turns(term, "first")
    term:send_line "/new"
    run_turns(term, "second")
    assert.same({ "second" }, term.server.requests[2].users)
    term:send_line "/resume"
    term:wait_for "to choose"
    term:press_keys "Enter"
    term:wait_for("re first", 2)
    run_turns(term, "third")
    assert.same({ "first", "third" }, term.server.requests[3].users)
  end)

  it("ask before /export overwrites a file", function()
    local term <close> = tui.start({ otherwise = echo_prompt }, { files = { ["out.md"] = "precious" } })
    run_turns(term, "third")
    term:send_line "/export out.md"
    term:wait_for "Replace it?"
    term:press_keys "Enter"
    term:wait_until_gone "Replace it?"
    term:send_line "/export my talk.html"
    term:wait_for "Saved the conversation"
    assert.equal("precious", term.test_home:read "out.md")
    assert.truthy(term.test_home:read("my talk.html"):find "re third")
  end)

  it("send the last reply to the clipboard with OSC 52 on /copy", function()
    local term <close> = tui.start { otherwise = echo_prompt }
    run_turns(term, "third")
    term:send_line "/copy"
    term:wait_until(function()
      return term:get_output():find("\27]52;c;" .. text.base64 "re third", 1, true)
    end)
  end)

  it("display a prompt command as its command line in the transcript, the replay and /tree", function()
    local term <close> = tui.start({ otherwise = "done" }, {
      files = {
        ["<user>/commands/review.md"] = "Scrutinise $ARGUMENTS",
        ["<user>/skills/tidy/SKILL.md"] = "---\ndescription: Tidies\n---\nScrutinise the floor",
      },
    })
    term:send_line("/review main " .. model_server.KEY)
    term:wait_for "done"
    term:wait_until_idle()
    term:send_line "/skill tidy the hall"
    term:wait_for("done", 2)
    assert.matches("^Scrutinise main", term.server.requests[1].prompt)
    assert.matches("Scrutinise the floor", term.server.requests[2].prompt)
    assert.falsy(term.server.requests[2].raw:find "/review")
    assert.matches("› /skill tidy the hall *\n  %+ its prompt", term:capture_text())
    term:send_line "/exit"
    assert.equal(0, term:wait_for_exit())
    assert.falsy(term.test_home:read(list_session_files(term.test_home)[1]):find(model_server.KEY, 1, true))

    local again <close> = tmux.start(term.test_home, { "--resume", ready = "› /review main" })
    again:press_keys "Enter"
    again:wait_for "› /skill tidy the hall"
    again:send_line "/tree"
    again:wait_for "you: /skill tidy the hall"
    again:press_keys("Up", "Enter")
    again:wait_for "Moved in the tree"
    again:press_keys "Enter"
    assert.same(term.server.requests[2].users, tui.wait_for_request(term, 3).users)
    assert.equal(0, term:count_matches "Scrutinise" + again:count_matches "Scrutinise")
  end)

  it("write no session file under --no-session", function()
    local term <close> = tui.start { otherwise = echo_prompt }
    run_turns(term, "saved")
    term:quit()
    local again <close> = tmux.start(term.test_home, { "--no-session" })
    again:send_line "/resume"
    again:wait_for "this run saves nothing"
    run_turns(again, "private")
    again:send_line "/clear"
    run_turns(again, "afresh")
    assert.same({ "afresh" }, term.server.requests[3].users)
    assert.equal(1, #list_session_files(term.test_home))
  end)

  it("replay only the last messages of a 5,000-message session", function()
    local term <close> = tui.start { otherwise = echo_prompt }
    run_turns(term, "seed")
    term:quit()
    local file = list_session_files(term.test_home)[1]
    local lines = { term.test_home:read(file):match "[^\n]*" }
    for id = 1, 5000 do
      local message =
        { role = id % 2 == 1 and "user" or "assistant", content = { { type = "text", text = "message " .. id } } }
      lines[id + 1] =
        json.encode { type = "message", id = id, parent = id > 1 and id - 1 or nil, time = 0, message = message }
    end
    term.test_home:write(file, table.concat(lines, "\n") .. "\n")
    local again <close> = tmux.start(term.test_home, { "--resume", ready = "Resume a session" })
    again:press_keys "Enter"
    again:wait_for "message 5000"
    again:wait_for "4940 earlier messages"
    again:send_line "/tree"
    again:wait_for "5000 of 5000"
  end)
end)
