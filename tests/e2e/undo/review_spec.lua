local agent_fixture = require "support.agent_fixture"
local protocols = require "support.protocols"
local tmux = require "support.tmux"
local undo = require "support.undo"

local contains = agent_fixture.assert_contains
local not_contains = agent_fixture.assert_not_contains

local EDIT_COMMAND = "sed -i 's/^2$/two/; s/^15$/fifteen/; s/^29$/twenty-nine/' list"
local AGENT_LINES = { [2] = "two", [15] = "fifteen", [29] = "twenty-nine" }

-- Returns the numbers 1 to 30 as lines, except those that `replacements` has.
local function build_list(replacements)
  local lines = {}
  for index = 1, 30 do
    lines[index] = (replacements[index] or index) .. "\n"
  end
  return table.concat(lines)
end

-- Returns a fixture whose first turn changed three hunks of the file `list`.
local function create_fixture()
  local fixture = undo.new { otherwise = "noted" }
  fixture.test_home:write("list", build_list {})
  fixture:run_turn(EDIT_COMMAND)
  return fixture
end

describe("headless /changes", function()
  it("lists numbered hunks without the user's edits, and changes nothing", function()
    local fixture <close> = create_fixture()
    fixture:run_shell "sed -i 's/^8$/mine/' list"
    local before = fixture:describe_tree()
    local listing = fixture:expect_success "/changes"
    contains(listing, "1.1  list (lines 1-5)\n@@ -1,5 +1,5 @@\n 1\n-2\n+two\n")
    contains(listing, "1.3  list (lines 26-30)")
    not_contains(listing, "+mine")
    assert.equal(before, fixture:describe_tree())
    assert.equal(2, #fixture.server.requests)
  end)

  it("reverts one hunk, and sends it with the comments as the next prompt", function()
    local fixture <close> = create_fixture()
    fixture:expect_success "/changes revert 1.2 comment 1.3 use digits\ncomment 1 sort this file"
    assert.equal(build_list { [2] = "two", [29] = "twenty-nine" }, fixture.test_home:read "list")
    local prompt = fixture.fixture:get_last_request().prompt
    contains(prompt, "I reverted your change to list (lines 12-18).")
    contains(prompt, "    -15\n    +fifteen\n")
    contains(prompt, "    +twenty-nine\n     30\nComment: use digits")
    contains(prompt, "Comment on list: sort this file")
    not_contains(prompt, "+two")
    not_contains(fixture:expect_success "/changes", "fifteen")
  end)

  it("is taken back by /undo and reapplied by /redo", function()
    local fixture <close> = create_fixture()
    fixture:expect_success "/changes revert 1.1 1.3"
    fixture:expect_success "/undo yes"
    assert.equal(build_list(AGENT_LINES), fixture.test_home:read "list")
    fixture:expect_success "/redo yes"
    assert.equal(build_list { [15] = "fifteen" }, fixture.test_home:read "list")
    fixture:expect_success "/undo yes"
    fixture:expect_success "/undo yes"
    assert.equal(build_list {}, fixture.test_home:read "list")
  end)

  it("limits `turn` to the last turn", function()
    local fixture <close> = create_fixture()
    fixture:run_turn "sed -i 's/^8$/eight/' list"
    fixture:expect_success "/changes turn revert 1"
    assert.equal(build_list(AGENT_LINES), fixture.test_home:read "list")
    contains(fixture:expect_success "/changes turn", "no change to review in this turn")
  end)

  it("shows a conflict with the user's edit, and reverts the file's other hunks only on request", function()
    local fixture <close> = create_fixture()
    fixture:run_shell "sed -i 's/fifteen/mine/' list"
    local before = fixture:describe_tree()
    local stderr = fixture:expect_failure "/changes revert 1"
    contains(stderr, "not reverted  1.2  list (lines 12-18): it conflicts")
    contains(stderr, "-fifteen\n+mine")
    assert.equal(before, fixture:describe_tree())
    fixture:expect_success "/changes revert 1.1 1.3"
    assert.equal(build_list { [15] = "mine" }, fixture.test_home:read "list")
  end)

  it("omits the hunks that an earlier review reverted in a conflicting file", function()
    local fixture <close> = create_fixture()
    fixture:run_shell "sed -i 's/fifteen/mine/' list"
    fixture:expect_success "/changes revert 1.1"
    local listing = fixture:expect_success "/changes"
    contains(listing, "1.1  list (lines 12-18) (also changed outside the turn)")
    not_contains(listing, "two")
  end)

  it("retains an edit that the user made between two turns of a conflicting file", function()
    local fixture <close> = create_fixture()
    fixture:run_shell "sed -i 's/fifteen/mine/' list"
    fixture:run_turn "sed -i 's/^8$/eight/' list"
    fixture:expect_success "/changes revert 1.1 1.3 1.4"
    assert.equal(build_list { [15] = "mine" }, fixture.test_home:read "list")
  end)

  it("reverts added, deleted and binary files, modes and symlinks, with their directories", function()
    local fixture <close> = undo.new { otherwise = "noted" }
    fixture:run_shell [[mkdir -p old/deep; chmod 750 old; echo 1 > old/deep/f; printf 'a\0' > bytes; echo x > tool
      ln -s tool link]]
    local before = fixture:describe_tree()
    fixture:run_turn [[rm -r old; mkdir -p new/deep empty; echo 2 > new/deep/f; printf 'b\0' > bytes; chmod +x tool
      echo y > tool; ln -sf bytes link]]
    local after = fixture:describe_tree()
    fixture:expect_success "/changes revert 1 2 3 4 5 6"
    assert.equal(before, fixture:describe_tree())
    contains(fixture:expect_success "/changes", "no change to review")
    fixture:expect_success "/undo yes"
    assert.equal(after, fixture:describe_tree())
  end)

  it("preserves line endings, invalid UTF-8 and a missing final line feed", function()
    local fixture <close> = undo.new { otherwise = "noted" }
    local middle = build_list({}):gsub("\n", "\r\n")
    fixture.test_home:write("list", "caf\xe9\r\n" .. middle .. "last")
    fixture:run_turn [[sed -i 1d list; printf ' line\nmore\n' >> list]]
    fixture:expect_success "/changes revert 1.2"
    assert.equal(middle .. "last", fixture.test_home:read "list")
    fixture:expect_success "/changes revert 1"
    assert.equal("caf\xe9\r\n" .. middle .. "last", fixture.test_home:read "list")
  end)

  it("rejects invalid arguments and changes nothing", function()
    local fixture <close> = create_fixture()
    for _, command in ipairs { "/changes all", "/changes revert", "/changes revert 1 comment 1" } do
      contains(fixture:expect_failure(command), "takes `[turn]")
    end
    contains(fixture:expect_failure "/changes revert 1.1 1.4", "no change has the number 1.4")
    assert.equal(build_list(AGENT_LINES), fixture.test_home:read "list")
  end)

  it("is replaced by the user's command of the same name", function()
    local fixture <close> = undo.new { "noted" }
    fixture.test_home:write(fixture.test_home.home .. "/.config/panto/commands/changes.md", "Write a changelog.")
    fixture:expect_success "/changes"
    assert.equal("Write a changelog.", fixture.fixture:get_last_request().prompt)
  end)
end)

describe("/changes in an editor", function()
  -- Runs the turn and /changes. Each of `responses` is a choice's title, a text, or a function that returns one.
  local function run_review(fixture, responses)
    fixture.test_home:write("list", build_list {})
    fixture.server:add_replies(agent_fixture.create_call_reply { "shell", command = EDIT_COMMAND }, "done")
    local editor <close> = protocols.start_editor(fixture, {
      capabilities = { elicitation = { form = {} } },
      answer = function(params)
        if params.options then
          return protocols.create_button_answer "Allow"(params)
        end
        local response = table.remove(responses, 1)
        if type(response) == "function" then
          response = response()
        end
        for _, option in ipairs(params.requestedSchema.properties.answer.oneOf or {}) do
          if option.title == response then
            response = option.const
          end
        end
        return { action = "accept", content = { answer = response } }
      end,
    })
    local session_id = editor:open()
    editor:prompt(session_id, "work")
    assert.equal("end_turn", (editor:prompt(session_id, "/changes")))
    assert.same({}, responses)
    return editor
  end

  it("keeps edits that are saved during the review, and shows the conflict", function()
    local fixture <close> = agent_fixture.new { otherwise = "noted" }
    local function edit_and_apply()
      fixture.test_home:write("list", build_list { [2] = "two", [8] = "also", [15] = "mine", [29] = "twenty-nine" })
      return "Apply and tell the model"
    end
    local editor = run_review(fixture, { "Comment", "too wordy", "Revert the whole file", edit_and_apply })
    contains(editor.questions[#editor.questions - 1].message, "-2\n+two")
    assert.equal(build_list { [8] = "also", [15] = "mine" }, fixture.test_home:read "list")
    contains(editor:text(), "+mine")
    contains(fixture:get_last_request().prompt, "Comment: too wordy")
    contains(fixture:get_last_request().prompt, "I tried to revert your change to list (lines 12-18)")
  end)

  it("changes and sends nothing if the review is discarded", function()
    local fixture <close> = agent_fixture.new {}
    run_review(fixture, { "Revert", "Finish", "Discard the review" })
    assert.equal(build_list(AGENT_LINES), fixture.test_home:read "list")
    assert.equal(2, #fixture.server.requests)
  end)

  it("sends nothing if a revert is changed back to keep", function()
    local fixture <close> = agent_fixture.new {}
    local editor = run_review(fixture, { "Revert", "Back", "Keep the whole file" })
    contains(editor:text(), "Kept every change.")
    assert.equal(2, #fixture.server.requests)
  end)
end)

describe("/changes in the terminal", function()
  it("reverts the selected hunk and sends the typed comment", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = EDIT_COMMAND }, "all done", "noted" }
    fixture.test_home:write("list", build_list {})
    local term <close> = tmux.start(fixture.test_home, {})
    term:send_line "go"
    term:wait_for "all done"
    term:send_line "/changes"
    term:wait_for "Change 1 of 3"
    term:press_keys("Down", "Enter")
    term:wait_for "Change 2 of 3"
    term:press_keys("Down", "Down", "Enter")
    term:wait_for "Comment on list"
    term:send_line "why a word?"
    term:wait_for "Comment: why a word?"
    term:press_keys "Escape"
    term:wait_for "Apply this review?"
    term:press_keys "Enter"
    term:wait_for "noted"
    assert.equal(build_list { [15] = "fifteen", [29] = "twenty-nine" }, fixture.test_home:read "list")
    contains(fixture:get_last_request().prompt, "Comment: why a word?")
  end)
end)
