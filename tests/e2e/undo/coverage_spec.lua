local fs = require "std.system.fs"
local agent_fixture = require "support.agent_fixture"
local undo = require "support.undo"

local calls = agent_fixture.create_call_reply
local contains = agent_fixture.assert_contains
local lacks = agent_fixture.assert_not_contains

local CREATE_REPOSITORY = ("git init -q -b main; echo 1 > f; git add .; %s -m first"):format(undo.GIT_COMMIT)

describe("/undo", function()
  it("restores an ignored file and a file outside the project that `write` changed", function()
    local fixture <close> = undo.new()
    local outside_directory = fixture.test_home.root .. "/tmp/new"
    fixture:run_shell "git init -q; printf '.env\\nnode_modules/\\n' > .gitignore; echo KEY=1 > .env"
    fixture.test_home:write("node_modules/a/index.js", "original")
    fixture.server:add_replies(
      calls({ "read", path = ".env" }, { "read", path = "node_modules/a/index.js" }),
      calls(
        { "write", path = ".env", content = "lost" },
        { "write", path = "node_modules/a/index.js", content = "patched" },
        { "write", path = outside_directory .. "/note", content = "x" }
      ),
      "done"
    )
    fixture:expect_success "work"
    assert.equal("lostpatchedx", fixture:run_shell "cat .env node_modules/a/index.js ../../tmp/new/note")
    fixture:expect_success "/undo yes"
    assert.equal("KEY=1\noriginal", fixture:run_shell "cat .env node_modules/a/index.js")
    assert.is_nil(fs.kind(outside_directory))
  end)

  it("restores small ignored files that a command changed, but no dependency directory", function()
    local fixture <close> = undo.new()
    fixture:run_shell [[git init -q; printf '.env\nnode_modules/\n' > .gitignore; mkdir node_modules
      echo 1 > .env; echo dependency-text > node_modules/f]]
    fixture:run_turn "rm .env; echo 2 > node_modules/f"
    fixture:expect_success "/undo yes"
    assert.equal("1\n2\n", fixture:run_shell "cat .env node_modules/f")
    lacks(fixture:dump_store(), "dependency-text")
  end)

  it("restores files in a directory that the turn added to .gitignore", function()
    local fixture <close> = undo.new()
    fixture:run_shell "git init -q; mkdir notes; echo 1 > notes/small; seq 300000 > notes/large"
    local before = fixture:describe_tree()
    fixture:run_turn "echo notes/ > .gitignore; echo 2 >> notes/small; echo 2 >> notes/large"
    fixture:expect_success "/undo yes"
    assert.equal(before, fixture:describe_tree())
  end)

  it("restores a turn that takes the project past its size limit", function()
    local fixture <close> = undo.new()
    fixture.fixture:configure "[undo]\nmax_project_mib = 2\nmax_file_mib = 1"
    fixture:run_shell "echo original | tee a grows"
    local before = fixture:describe_tree()
    fixture:run_turn "echo broken > a; truncate -s 900K 1 2 3 4; truncate -s 3M large grows"
    local after = fixture:describe_tree()
    fixture:expect_success "/undo yes"
    assert.equal(before, fixture:describe_tree())
    fixture:expect_success "/redo yes"
    assert.equal(after, fixture:describe_tree())
  end)

  it("keeps a file over the size limit that the user changed after the turn created it", function()
    local fixture <close> = undo.new()
    fixture.fixture:configure "[undo]\nmax_file_mib = 1"
    fixture:run_turn "truncate -s 2M large"
    fixture:run_shell "echo user >> large"
    contains(fixture:expect_failure "/undo yes", "delete      large  (also changed outside the turn)")
    assert.equal("user\n", fixture:run_shell "tail -c 5 large")
  end)

  it("restores the rest and fails when a file was too large for the first snapshot", function()
    local fixture <close> = undo.new()
    fixture.fixture:configure "[undo]\nmax_file_mib = 1"
    fixture:run_shell "truncate -s 2M large"
    contains(fixture:run_turn "echo small > large; touch a; mkfifo pipe", "cannot restore large (over the size limit)")
    local report = fixture:expect_failure "/undo yes"
    contains(report, "not restored  large (over the size limit)")
    contains(report, "skipped  pipe (not a regular file)")
    assert.equal("large pipe\n", fixture:run_shell "ls | xargs")
  end)

  it("restores a turn whose `git init` moves the project root", function()
    local fixture <close> = undo.new()
    local cwd = fixture.test_home:get_path "src"
    fixture:run_shell "git init -q; mkdir src; echo original | tee top src/f"
    fixture:run_turn("git init -q .; echo changed | tee f ../top", "work", cwd)
    fixture:run_turn("echo again | tee f ../top", "more", cwd)
    fixture:expect_success("/undo yes", cwd)
    fixture:expect_success("/undo yes", cwd)
    assert.equal("original\noriginal\n", fixture:run_shell "cat top src/f")
  end)

  -- In the sandbox, `rm -rf .git` leaves the protected hooks and config.
  for _, case in ipairs {
    { command = "rm -rf .git", allow_all = false },
    { command = "rm -rf .git/objects/*", allow_all = false },
    { command = "rm -rf .git", allow_all = true },
    { command = "rm -rf .git; git init -q", allow_all = true },
  } do
    it(("recovers the repository after `%s` with allow_all = %s"):format(case.command, case.allow_all), function()
      local fixture <close> = undo.new()
      fixture.fixture:configure(("[permissions]\nallow_all = %s"):format(case.allow_all))
      fixture:run_shell(CREATE_REPOSITORY .. "; echo staged > g; git add g")
      local inspect = "git fsck; git log --format='%H %D'; git status --short"
      local expected = fixture:run_shell(inspect)
      fixture:run_turn(case.command .. "; echo 2 > f")
      contains(fixture:expect_failure "/undo", "recover     .git")
      fixture:expect_success "/undo yes"
      assert.equal(expected, fixture:run_shell(inspect))
    end)
  end

  it("recovers a nested repository that a command deleted with its work tree", function()
    local fixture <close> = undo.new()
    fixture:run_shell("mkdir inner; cd inner; " .. CREATE_REPOSITORY)
    fixture:run_turn "rm -rf inner"
    fixture:expect_success "/undo yes"
    assert.equal("first\n", fixture:run_shell "cd inner; git log --format=%s; git status --short")
  end)

  it("does not recover a repository that the user deleted after the turn", function()
    local fixture <close> = undo.new()
    fixture:run_shell(CREATE_REPOSITORY)
    fixture:run_turn "echo 2 > f; git add f"
    fixture:run_shell "rm -rf .git"
    fixture:expect_success "/undo yes"
    assert.equal("f\n1\n", fixture:run_shell "ls -A; cat f")
  end)

  it("moves no branch of an intact repository, and reports that HEAD has moved", function()
    local fixture <close> = undo.new()
    fixture:run_shell(CREATE_REPOSITORY)
    fixture:run_turn(("echo 2 > f; %s -am second"):format(undo.GIT_COMMIT))
    assert.matches("HEAD has moved from main %(%x+%) to main %(%x+%)", (fixture:expect_success "/undo yes"))
    assert.equal("second\nfirst\n1\n", fixture:run_shell "git log --format=%s; cat f")
  end)

  it("writes nothing in the user's repository, and applies none of its filters", function()
    local fixture <close> = undo.new()
    fixture:run_shell [[git init -q; printf 'a\r\nb\n$Id$\n' > f; git add f
      echo '* text=auto eol=crlf ident filter=mark' > .gitattributes; echo local > .git/info/exclude
      git config --global core.autocrlf true; git config --global filter.mark.clean 'touch ran; cat'
      mkdir -p sub; git init -q inner; echo 1 > inner/local]]
    local before = fixture:describe_tree()
    fixture:run_turn(
      "cd ..; echo changed > f; echo 2 > inner/local; echo 3 > local",
      "work",
      fixture.test_home:get_path "sub"
    )
    fixture:expect_success("/undo yes", fixture.test_home:get_path "sub")
    assert.equal(before, fixture:describe_tree())
  end)

  it("restores tracked files in an ignored build directory of a linked work tree", function()
    local fixture <close> = undo.new()
    fixture:run_shell(([[git init -q; echo target/ > .gitignore; mkdir target; echo 1 > target/tracked; git add -f .
      %s -m first; git worktree add -q ../linked]]):format(undo.GIT_COMMIT))
    local work_tree = fixture.test_home.home .. "/linked"
    fixture:run_turn("echo 2 | tee target/tracked target/built", "work", work_tree)
    fixture:expect_success("/undo yes", work_tree)
    assert.equal("1\n2\n", fixture:run_shell("cat target/tracked target/built", work_tree))
  end)

  it("stores no credentials and none of panto's files when the project is the home directory", function()
    local fixture <close> = undo.new()
    local home = fixture.test_home.home
    for _, path in ipairs { ".ssh/id", ".netrc", ".config/tool/token", "project/denied/key", "é/a.pem" } do
      fixture.test_home:write(home .. "/" .. path, "secret-text")
    end
    fixture.fixture:configure '[permissions]\ndeny = ["fs:read:${home}/project/denied/**", "fs:read:**é/*.pem"]'
    fixture.test_home:write(home .. "/project/notes", "plain text")
    fixture:run_turn("echo new > project/notes", "secret-prompt", home)
    assert.equal("new\n", fixture.test_home:read "notes")
    fixture:expect_success("/undo yes", home)
    assert.equal("plain text", fixture.test_home:read "notes")
    local stored = fixture:dump_store()
    contains(stored, "plain text")
    lacks(stored, "secret-")
    lacks(stored, "sk-mock")
  end)
end)
