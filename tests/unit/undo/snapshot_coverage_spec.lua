local fixtures = require "support.snapshot_fixture"

local NO_IGNORED_FILES = { max_ignored_files = 0, max_ignored_bytes = 0, max_ignored_file_bytes = 0 }

describe("snapshot coverage", function()
  for format, scripts in pairs {
    ["version 4"] = { "", "git update-index --index-version 4" },
    split = { "", "git update-index --split-index; echo x > extra; git add extra" },
    sparse = { "", "git sparse-checkout set --sparse-index src build" },
    ["SHA-256"] = { "--object-format=sha256", "true" },
  } do
    it(("includes tracked files that match an ignore rule, with a %s index"):format(format), function()
      local fixture <close> = fixtures.new(([[
        git init -q %s; mkdir src other build; printf '*.log\nbuild/\n' > .gitignore
        for path in src/a.log other/b.log build/tracked; do echo old > $path; done
        git add -f .; git commit -qm first; %s
        echo x > src/untracked.log; echo x > build/untracked]]):format(scripts[1], scripts[2]))
      local coverage = fixture:get_coverage(NO_IGNORED_FILES)
      assert.same(
        { "file", "file", "ignored", "ignored" },
        { coverage["src/a.log"], coverage["build/tracked"], coverage["src/untracked.log"], coverage["build/untracked"] }
      )
    end)
  end

  for description, script in pairs {
    ["pattern syntax"] = [=[
      printf '%s\n' '*.{js,map}' '/top' 'd/**/deep' '[[:digit:]]x' '\#hash' 'space\ ' '*.o' '!keep.o' '[' > .gitignore
      printf '!a.o\r\nlocal/\r\n' > d/.gitignore]=],
    ["core.excludesFile"] = "echo '*.js' > ../excludes; git config core.excludesFile $PWD/../excludes",
    ["an included config file"] = [[
      echo '*.o' > ../excludes; git config -f ../included core.excludesFile $PWD/../excludes
      git config "includeIf.gitdir:$PWD/.path" $PWD/../included; echo '!keep.o' > .git/info/exclude]],
    ["core.ignoreCase"] = "echo '*.JS' > .gitignore; git config core.ignoreCase true",
    ["a symlink as .gitignore"] = "echo '*.js' > rules; ln -s rules .gitignore",
  } do
    it("ignores the same files as git for " .. description, function()
      local fixture <close> = fixtures.new([[
        git init -q; mkdir -p d/e/f d/local
        for path in a.js 'a.{js,map}' top d/top d/e/f/deep 1x ax '#hash' 'space ' a.o keep.o d/a.o d/local/f '['; do
          echo x > "$path"
        done
      ]] .. script)
      local expected = {}
      for path in fixture:run_shell("git ls-files -zo --exclude-standard"):gmatch "[^\0]+" do
        expected[path] = true
      end
      local actual = {}
      for path, kind in pairs(fixture:get_coverage(NO_IGNORED_FILES)) do
        if kind == "file" or kind == "link" then
          actual[path] = true
        end
      end
      assert.same(expected, actual)
    end)
  end

  it("includes small ignored files, but no dependency or build directory", function()
    local fixture <close> = fixtures.new [[
      git init -q; echo '*' > .gitignore; mkdir notes node_modules env; seq 1000 > large
      touch .env notes/a node_modules/a env/pyvenv.cfg]]
    local coverage = fixture:get_coverage { max_ignored_file_bytes = 100 }
    assert.same(
      { "file", "file", "ignored", "ignored", "ignored" },
      { coverage[".env"], coverage["notes/a"], coverage.large, coverage.node_modules, coverage["env/pyvenv.cfg"] }
    )
  end)

  it("restores files that became ignored after the base snapshot", function()
    local fixture <close> = fixtures.new "git init -q; mkdir notes build; echo old | tee notes/a > build/a"
    local before = fixture:take_snapshot()
    fixture:run_shell "printf 'notes/\nbuild/\n' > .gitignore; echo new | tee notes/a > build/a"
    fixture:take_snapshot(NO_IGNORED_FILES) -- The cache now describes another snapshot.
    assert.same({}, fixture:restore(before, NO_IGNORED_FILES))
    assert.equal("old\nold\n", fixture:run_shell "cat notes/a build/a")
  end)

  it("omits the largest files of a project that exceeds max_bytes", function()
    local fixture <close> = fixtures.new "echo x > small; seq 1000 > large"
    assert.same({ small = "file", large = "large" }, fixture:get_coverage { max_bytes = 100 })
  end)

  it("restores a file after many smaller ones exceeded the limits", function()
    local limits = { max_bytes = 400, max_files = 10 }
    local fixture <close> = fixtures.new "mkdir -p a/b; seq 100 > a/b/file"
    local before = fixture:take_snapshot(limits)
    fixture:run_shell "seq 101 > a/b/file; for i in $(seq 40); do mkdir -p new/$i; seq 9 | tee f$i > new/$i/f; done"
    assert.is_true(#fixture:restore(before, limits) > 0)
    assert.equal("100\n", fixture:run_shell "tail -1 a/b/file")
  end)

  it("omits directories past max_files and max_depth", function()
    local fixture <close> = fixtures.new "mkdir -p a/b/c"
    assert.equal("excess", fixture:get_coverage({ max_files = 2 })["a/b"])
    assert.equal("deep", fixture:get_coverage({ max_depth = 2 })["a/b"])
  end)

  it("holds only the listed paths in take_paths", function()
    local fixture <close> = fixtures.new "echo old | tee listed > other; seq 2000000 > large"
    local store, project = fixture.store, fixture.home.project
    local paths = { project .. "/listed", project .. "/large", project .. "/new/file" }
    local before = assert(store:take_paths(paths)).id
    fixture:run_shell "mkdir new; echo new | tee listed other large > new/file"
    local changes = assert(store:compare(assert(store:take_paths(paths)).id, before))
    assert.same({}, store:apply(changes, { root = "/" }))
    assert.equal("old\nnew\n2000000\n", fixture:run_shell "cat listed other; tail -1 large; test ! -e new")
  end)
end)
