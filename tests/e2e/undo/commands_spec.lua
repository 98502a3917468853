local protocols = require "support.protocols"
local agent_fixture = require "support.agent_fixture"
local text = require "std.util.text"
local undo = require "support.undo"

local contains = agent_fixture.assert_contains

describe("/undo and /redo", function()
  it("restore the bytes, modes, symlinks and directories that a command changed, and the conversation", function()
    local fixture <close> = undo.new()
    fixture:run_shell [[printf 'a\r\n\0\377' > bytes; chmod 600 bytes; echo x > tool; chmod 4751 tool; ln -s bytes link
      mkdir -p 'a dir/deep' empty was_directory; chmod 750 'a dir'; echo é > 'a dir/deep/é'; echo 1 > was_file
      echo 2 > was_directory/f; echo 3 > becomes_link; echo odd > "$(printf 'new\nline\377')"]]
    local before = fixture:describe_tree()
    fixture:run_turn(
      [[echo new > bytes; chmod 644 tool; ln -sf tool link; rm -r 'a dir' empty was_file was_directory becomes_link new*
        mkdir -p was_file/sub made; echo 1 > was_file/sub/f; echo 2 > was_directory; ln -s made becomes_link
        echo 3 > made/f; chmod 555 made]],
      "change everything"
    )
    local after = fixture:describe_tree()
    assert.not_equal(before, after)

    contains(fixture:expect_success "/undo yes", 'Undid "change everything"')
    assert.equal(before, fixture:describe_tree())
    fixture:expect_success "/redo yes"
    assert.equal(after, fixture:describe_tree())
    fixture:expect_success "/undo yes"
    fixture.server:add_replies "fine"
    fixture:expect_success "again"
    assert.same({ "again" }, fixture.fixture:get_last_request().users)
    contains(fixture:expect_failure "/redo yes", "nothing to redo")
    assert.equal("700\n", fixture:run_shell("stat -c %a snapshots", fixture.test_home.data))
  end)

  it("only list the changes when headless without `yes`", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("old", "1")
    fixture:run_turn "rm old; touch new"
    local preview = fixture:expect_failure "/undo"
    contains(preview, "delete      new\nrecreate    old\n")
    contains(preview, "`/undo yes`")
    assert.same({ "", nil }, { fixture.test_home:read "new", fixture.test_home:read "old" })
  end)

  it("reject invalid arguments and change nothing", function()
    local fixture <close> = undo.new()
    fixture:run_turn "touch new"
    for _, command in ipairs { "/undo please", "/undo with yes", "/undo all 1 yes", "/undo with x", "/redo saved" } do
      contains(fixture:expect_failure(command), "takes `yes`")
    end
    contains(fixture:expect_failure "/undo with 3 yes", "no kept path has the number 3")
    assert.equal("", fixture.test_home:read "new")
  end)

  it("move back and forth over several turns, with or without changes", function()
    local fixture <close> = undo.new()
    fixture:run_turn "echo 1 > f"
    fixture.server:add_replies "only text"
    fixture:expect_success "chat"
    fixture:run_turn { "write", path = "f", content = "2\n" }
    local contents = {}
    for index, command in ipairs { "undo", "undo", "undo", "redo", "redo", "redo" } do
      fixture:expect_success(("/%s yes"):format(command))
      contents[index] = fixture.test_home:read "f" or "none"
      if index == 3 then
        contains(fixture:expect_failure "/undo yes", "nothing to undo")
      end
    end
    assert.same({ "1\n", "1\n", "none", "1\n", "1\n", "2\n" }, contents)
    contains(fixture:expect_failure "/redo yes", "nothing to redo")
  end)

  it("merge with the user's later edits to the same file", function()
    local fixture <close> = undo.new()
    fixture:run_shell "seq 9 > shared"
    fixture:run_turn "sed -i s/1/agent/ shared; mkdir made; touch made/f"
    fixture:run_shell "sed -i s/9/user/ shared; chmod 600 shared; echo user > made/notes"
    contains(fixture:expect_failure "/undo", "revert      shared  (other edits to it stay)")
    fixture:expect_success "/undo yes"
    assert.equal("1 2 3 4 5 6 7 8 user\n600\nnotes\n", fixture:run_shell "xargs < shared; stat -c %a shared; ls made")
    fixture:run_shell "sed -i s/5/later/ shared"
    fixture:expect_success "/redo yes"
    assert.equal("agent 2 3 4 later 6 7 8 user\n", fixture:run_shell "xargs < shared")
  end)

  it("keep a file whose later edit conflicts, and fail", function()
    local fixture <close> = undo.new()
    fixture:run_shell "echo original | tee changed deleted other"
    fixture:run_turn "echo agent | tee changed created other; rm deleted"
    fixture:run_shell "echo user | tee changed created deleted"
    contains(fixture:expect_failure "/undo yes", "1  revert      changed  (also changed outside the turn)")
    assert.equal("user\nuser\nuser\noriginal\n", fixture:run_shell "cat changed created deleted other")
  end)

  it("overwrite a conflicting edit only when it is selected, and save it first", function()
    local fixture <close> = undo.new()
    fixture:run_shell "echo original | tee a b"
    fixture:run_turn "echo agent | tee a b"
    fixture:run_shell "echo user | tee a b"
    fixture:expect_success "/undo with 2 yes"
    assert.equal("user\noriginal\n", fixture:run_shell "cat a b")
    fixture:expect_success "/redo yes"
    assert.equal("user\nuser\n", fixture:run_shell "cat a b")
    fixture:expect_success "/undo all yes"
    fixture:run_shell "echo unrelated > c"
    -- A new session has no record of the first.
    assert.equal(0, fixture.test_home:run({ "-p", "/undo saved 1 yes" }).code)
    assert.equal("user\nuser\nunrelated\n", fixture:run_shell "cat a b c")
  end)

  it("recreate the parent directories of a file that comes back", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("a/b/f", "original")
    fixture:run_turn "rm a/b/f"
    fixture:run_shell "rm -r a"
    fixture:expect_success "/undo yes"
    assert.equal("original", fixture.test_home:read "a/b/f")
  end)

  it("report an interrupted restore, which `/undo saved` takes back", function()
    local fixture <close> = undo.new()
    fixture:run_turn "echo 1 | tee a b"
    fixture:expect_success "/undo yes"
    -- The state after a kill: one file restored, and no record that the restore ended.
    fixture:run_shell("echo 1 > b; sed -i '$d' " .. text.shell_quote(fixture.fixture:list_session_files()[1]))
    contains(fixture:expect_failure "/redo", "recreate    a  (unknown origin)")
    fixture.server:add_replies "hello"
    contains(select(2, fixture:expect_success "hi"), "the last restore of files did not finish")
    contains(fixture:expect_success "/undo saved", "1  20")
    fixture:expect_success "/undo saved 1 yes"
    assert.equal("1\n1\n", fixture:run_shell "cat a b")
  end)

  it("let the user select a kept file over ACP", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = "echo agent | tee a b c" }, "done" }
    local buttons = { "Select b", "Yes" }
    local editor <close> = protocols.start_editor(fixture, {
      answer = function(params)
        return protocols.create_button_answer(table.remove(buttons, 1))(params)
      end,
    })
    local session_id = editor:open()
    editor:prompt(session_id, "work")
    fixture.test_home:write("a", "user")
    fixture.test_home:write("b", "user")
    assert.equal("end_turn", editor:prompt(session_id, "/undo"))
    contains(editor:text(), "Restored 2 paths.")
    assert.same({ "user" }, { fixture.test_home:read "a", fixture.test_home:read "b", fixture.test_home:read "c" })
  end)
end)

describe("/diff", function()
  it("shows the agent's changes in the session or the last turn, and none of the user's", function()
    local fixture <close> = undo.new()
    fixture.test_home:write("f", "a\nb\n")
    contains(fixture:expect_success "/diff", "changed no file")
    fixture:run_turn "printf 'a\\nc\\n' > f; printf '\\0' > blob"
    fixture.test_home:write("notes", "user")
    fixture:run_turn "chmod 600 f; echo new > g"
    assert.equal(
      "added blob (binary)\nchanged f (mode 644 to 600)\n@@ -1,2 +1,2 @@\n a\n-b\n+c\nadded g\n@@ -0,0 +1 @@\n+new\n",
      (fixture:expect_success "/diff")
    )
    assert.equal("changed f (mode 644 to 600)\nadded g\n@@ -0,0 +1 @@\n+new\n", (fixture:expect_success "/diff turn"))
  end)
end)
