local fixtures = require "support.snapshot_fixture"
local snapshots = require "panto.snapshots"

-- Enough files for the store to link the objects and to take ids from the index.
local CREATE_FILES = "mkdir src; for i in $(seq 100); do seq $i 200 > src/$i; done\n"
local COMMIT = "sleep 0.02; git add -A; git commit -qm first\n"
local DESCRIBE = "git fsck --no-dangling; git for-each-ref; git symbolic-ref HEAD; git status --short; git stash list"

local function create_repository(init_options)
  return fixtures.new(("git init -q -b main %s\n"):format(init_options or "") .. CREATE_FILES .. COMMIT .. [[
    git branch other; git gc -q; echo second > src/1; git commit -qam second
    echo stashed > src/2; git stash -q; echo staged > src/3; git add src/3]])
end

describe("the backup of a repository", function()
  for script, state in pairs {
    ["rm -rf .git"] = "missing",
    ["rm -rf .git; git init -q -b main; git add -A; git commit -qm new"] = "replaced",
    ["rm -rf .git/objects"] = "damaged",
    ["rm -f .git/objects/pack/*"] = "damaged",
    ["rm -rf .git/refs"] = "damaged",
    ["rm -rf .git/*"] = "damaged",
    ["echo garbage > .git/HEAD"] = "damaged",
    ["echo garbage > .git/index"] = "damaged",
    ["echo garbage > .git/refs/heads/main"] = "damaged",
    ["echo garbage > .git/packed-refs"] = "damaged",
    ["rm .git/packed-refs"] = "damaged",
    ["rm .git/refs/heads/main"] = "damaged",
    [": > .git/config"] = "damaged",
    ["for f in .git/objects/pack/*.pack; do chmod u+w $f; echo garbage > $f; done"] = "damaged",
  } do
    it("restores it after " .. script, function()
      local fixture <close> = create_repository()
      local expected = fixture:run_shell(DESCRIBE)
      local before = fixture:take_snapshot()
      fixture:run_shell(script)
      assert.equal(state, fixture.store:check_repository(before, ".git"))
      assert.same({ state }, { fixture.store:restore_repository(before, ".git") })
      assert.equal(expected, fixture:run_shell(DESCRIBE))
    end)
  end

  for _, script in ipairs {
    "git commit -qm third",
    "git checkout -q --orphan new",
    "git branch -qD other; git pack-refs --all",
    "git stash clear; git reset -q --hard other; git reflog expire --expire=now --all; git gc -q --prune=now",
    "mv .git ../moved; cp -r ../moved .git",
  } do
    it("leaves it unchanged after " .. script, function()
      local fixture <close> = create_repository()
      local before = fixture:take_snapshot()
      fixture:run_shell(script)
      local expected = fixture:run_shell(DESCRIBE)
      assert.same({ "intact" }, { fixture.store:restore_repository(before, ".git") })
      assert.equal(expected, fixture:run_shell(DESCRIBE))
    end)
  end

  it("keeps a later commit when it repairs damage", function()
    local fixture <close> = create_repository()
    local before = fixture:take_snapshot()
    fixture:run_shell "git commit -qm third; git pack-refs --all; rm .git/HEAD"
    assert.equal("damaged", fixture.store:restore_repository(before, ".git"))
    assert.equal("third\n", fixture:run_shell "git log -1 --format=%s")
  end)

  it("restores a SHA-256 repository", function()
    local fixture <close> = create_repository "--object-format=sha256"
    local expected = fixture:run_shell(DESCRIBE)
    local before = fixture:take_snapshot()
    fixture:run_shell "rm -rf .git src"
    fixture:restore(before)
    assert.equal("missing", fixture.store:restore_repository(before, ".git"))
    assert.equal(expected, fixture:run_shell(DESCRIBE))
  end)

  it("restores a nested repository with its work tree", function()
    local fixture <close> = fixtures.new("git init -q nested; cd nested\n" .. CREATE_FILES .. COMMIT)
    local before = fixture:take_snapshot()
    fixture:run_shell "rm -rf nested"
    fixture:restore(before)
    assert.equal("missing", fixture.store:restore_repository(before, fixture.store:list_repositories(before)[1].path))
    assert.equal("first\n", fixture:run_shell "cd nested; git status --short; git log --format=%s")
  end)

  it("records HEAD", function()
    local fixture <close> = create_repository()
    local expected = { branch = "main", commit = fixture:run_shell("git rev-parse HEAD"):match "%x+" }
    local backup = fixture.store:list_repositories(fixture:take_snapshot())[1]
    assert.same(expected, { branch = backup.branch, commit = backup.commit })
    assert.same(expected, snapshots.read_head(fixture.home.project))
  end)
end)

describe("a snapshot that uses git's index", function()
  it("survives git gc, the removal of .git and a prune", function()
    local fixture <close> = fixtures.new("git init -q\n" .. CREATE_FILES .. COMMIT .. "git gc -q; sleep 0.15")
    local expected = fixture:run_shell "cat src/*"
    fixture:take_snapshot { name = "first" }
    fixture:run_shell "rm -rf .git"
    local second = fixture:take_snapshot { name = "second" }
    assert(fixture.store:prune { "first" })
    fixture:run_shell "rm -r src"
    assert.same({}, fixture:restore(second))
    assert.equal(expected, fixture:run_shell "cat src/*")
  end)

  for conversion, script in pairs {
    ["a former core.autocrlf"] = [[printf 'a\r\nb\r\n' > file; sleep 0.02; git -c core.autocrlf=true add file]],
    ["a filter that keeps the size"] = [[
      git config filter.upper.clean 'touch ../filter-ran; tr a-z A-Z'
      echo 'file filter=upper' > .gitattributes; echo abc > file]],
  } do
    it("holds the working file's bytes despite " .. conversion, function()
      local fixture <close> = fixtures.new("git init -q\n" .. CREATE_FILES .. script .. "\n" .. COMMIT)
      local expected = fixture:run_shell "rm -f ../filter-ran; cat file"
      local before = fixture:take_snapshot()
      fixture:run_shell "rm file"
      fixture:restore(before)
      assert.equal(expected, fixture:run_shell "cat file; test ! -e ../filter-ran")
    end)
  end

  it("holds a change that git is told to overlook", function()
    local fixture <close> = fixtures.new("git init -q; echo one > file\n" .. CREATE_FILES .. COMMIT .. [[
      git update-index --assume-unchanged file; touch -r file ../time; echo two > file; touch -r ../time file]])
    local before = fixture:take_snapshot()
    fixture:run_shell "rm file"
    fixture:restore(before)
    assert.equal("two\n", fixture:run_shell "cat file")
  end)
end)
