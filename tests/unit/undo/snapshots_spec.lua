local async = require "std.system.async"
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local snapshots = require "panto.snapshots"
local tables = require "std.util.tables"
local uv = require "luv"

local LIMITS = { max_file_bytes = 1 << 20, max_bytes = 1 << 30, max_files = 5000, max_depth = 20 }

local function open_store(test_home)
  local store = snapshots.open(test_home.project)
  store.path = test_home.root .. "/store"
  return store
end

local function take_snapshot(store, options)
  return assert(store:take(tables.merge(LIMITS, options))).id
end

local function describe_tree(test_home)
  return test_home:run_program({ "sh", "-c", "find . -printf '%p %y %m %l\\n' | sort; grep -r . . | sort" }).stdout
end

local function mutate_tree(test_home)
  local path = test_home.project
  for _ = 1, math.random(3) do
    if (uv.fs_lstat(path) or {}).type ~= "directory" then
      break
    end
    path = path .. "/" .. ({ "a", "a.b", "a-", "b" })[math.random(4)]
  end
  local choice = math.random(6)
  assert(fs.remove(path))
  if choice <= 2 then
    assert(fs.mkdir(path, choice == 1 and 448 or 493))
  elseif choice <= 4 then
    test_home:write(path, tostring(math.random(3)), { mode = choice == 3 and 384 or 493 })
  elseif choice == 5 then
    assert(uv.fs_symlink(math.random(2) == 1 and "a" or test_home.root .. "/tmp", path))
  end
end

describe("panto.snapshots", function()
  it("goes from any state of a directory to any other, and never through a symlink", function()
    local test_home <close> = test_homes.new()
    local store, states = open_store(test_home), {}
    math.randomseed(7)
    for index = 1, 25 do
      for _ = 1, 8 do
        mutate_tree(test_home)
      end
      states[index] = { id = take_snapshot(store), description = describe_tree(test_home) }
    end
    for _ = 1, 40 do
      local target = states[math.random(#states)]
      assert.same({}, store:apply(assert(store:compare(take_snapshot(store), target.id))))
      assert.equal(target.description, describe_tree(test_home))
    end
    assert.same({}, (fs.list(test_home.root .. "/tmp")))
  end)

  it("sees a write that keeps a file's size and time, and survives a damaged cache", function()
    local test_home <close> = test_homes.new()
    local store, path = open_store(test_home), test_home:write("f", "one")
    uv.fs_utime(path, 1000, 1000)
    for index = 1, 2100 do -- enough to be listed in parallel
      test_home:write(("d%d/f%d"):format(index % 50, index), "")
    end
    async.sleep(3100) -- only a file this old is cached, since its time is a whole second
    local first = take_snapshot(store)
    assert(io.open(path, "r+")):write("two"):close()
    uv.fs_utime(path, 1000, 1000)
    local second = take_snapshot(store)
    assert.equal("two", store:read(store:compare(first, second)[1].new))
    test_home:write(store.path .. "/cache", "nonsense")
    assert.equal(second, take_snapshot(store))
  end)

  it("replaces nothing that the store does not hold", function()
    local test_home <close> = test_homes.new()
    local store = open_store(test_home)
    for _, path in ipairs { "edited", "lost", "dir/f" } do
      test_home:write(path, "old")
    end
    local old = take_snapshot(store)
    for _, path in ipairs { "edited", "lost", "dir/f" } do
      test_home:write(path, "new " .. path)
    end
    local changes = store:compare(take_snapshot(store), old)
    assert(fs.rename(test_home:get_path "dir", test_home.root .. "/moved"))
    assert(uv.fs_symlink(test_home.root .. "/moved", test_home:get_path "dir"))
    test_home:write("edited", "newer")
    assert(os.remove(("%s/objects/%s/%s"):format(store.path, changes[3].old.id:match "^(..)(.*)")))
    assert.same({ "symlink_parent", "changed", "missing_object" }, select(2, store:apply(changes)))
    assert.same(
      { "new dir/f", "newer", "new lost" },
      { test_home:read "dir/f", test_home:read "edited", test_home:read "lost" }
    )
  end)

  it("keeps every named snapshot whole while others share and prune the store", function()
    local test_home <close> = test_homes.new()
    local store = open_store(test_home)
    async.all(tables.map({ 1, 2, 3, 4 }, function(worker)
      return function()
        for round = 1, 5 do
          test_home:write("d/" .. worker, tostring(round))
          take_snapshot(store, { name = worker .. "-" .. round })
          assert(store:prune { worker .. "-" .. round - 1 })
        end
      end
    end))
    assert(fs.remove(test_home:get_path "d"))
    local empty = take_snapshot(store)
    local names = assert(store:names())
    assert.same({ "1-5", "2-5", "3-5", "4-5" }, tables.list_keys(names))
    for _, id in pairs(names) do
      for _, change in ipairs(assert(store:compare(empty, id))) do
        assert(change.new.kind == "folder" or store:read(change.new))
      end
    end
    assert.equal(0, store:prune(tables.list_keys(names)))
    assert.is_nil(fs.kind(store.path))
  end)

  it("packs many small files as git would, and prunes from the packs what no name needs", function()
    local test_home <close> = test_homes.new()
    local store = open_store(test_home)
    local empty = take_snapshot(store, { name = "empty" })
    for index = 1, 1000 do
      test_home:write(("%s/f%d"):format(index % 2 == 0 and "kept" or "dropped", index), (index .. "\n"):rep(index - 1))
    end
    local all = take_snapshot(store, { name = "all" })
    assert(store:sync())
    local function verify_packs()
      local script = 'set -e; for index in "$0"/objects/pack/*.idx; do git verify-pack "$index"; done'
      local result = test_home:run_program { "sh", "-c", script, store.path }
      assert(result.code == 0, result.stderr)
    end
    verify_packs()
    local gone = assert(store:compare(empty, all))[2]
    assert(fs.remove(test_home:get_path "dropped"))
    local half, expected = take_snapshot(store, { name = "half" }), describe_tree(test_home)
    assert(store:prune {} > store:prune { "all" })
    verify_packs()
    assert.is_nil((store:read(gone.new)))
    assert(fs.remove(test_home:get_path "kept"))
    assert.same({}, store:apply(assert(store:compare(empty, half))))
    assert.equal(expected, describe_tree(test_home))
  end)

  it("names a snapshot whose listings make the store's first pack", function()
    local test_home <close> = test_homes.new()
    for index = 1, 150 do
      test_home:write(("d%d/f%d"):format(index, index), "")
    end
    local store = open_store(test_home)
    assert.same({ first = take_snapshot(store, { name = "first" }) }, store:names())
  end)

  it("prunes a store of more packs than it may have files open", function()
    local test_home <close> = test_homes.new()
    local store, ids = open_store(test_home), {}
    for round = 1, 50 do
      for index = 1, 100 do
        assert(fs.remove(test_home:get_path(("d%d"):format(index))))
        test_home:write(("d%d/%d-%d"):format(index, round, index), "")
      end
      ids[round] = take_snapshot(store, { name = "n" .. round })
    end
    local script = 'local store = require("panto.snapshots").open "." store.path = %q assert(store:prune { "n1" })'
    local run = test_home:run_program {
      "sh",
      "-c",
      'ulimit -n 48; exec "$0" lua -e "$1"',
      test_homes.binary,
      script:format(store.path),
    }
    assert.equal("", run.stderr)
    for round = 3, #ids do
      assert.equal(200, #assert(store:compare(ids[round - 1], ids[round])))
    end
  end)

  it("works while another process is stopped in a snapshot or a prune, and after it is killed", function()
    local test_home <close> = test_homes.new()
    local store = open_store(test_home)
    local script = [[
      local store = require("panto.snapshots").open "."
      store.path = %q
      for round = 1, math.huge do
        io.open("other", "w"):write(tostring(round)):close()
        assert(store:take { name = "other" })
        assert(store:prune { "other" })
        io.open(%q, "w"):close()
      end]]
    local empty = assert(store:take_paths({}, { name = "empty" })).id
    math.randomseed(11)
    local expected_contents = {}
    for process_index = 1, 4 do
      local process = test_home:start { "lua", "-e", script:format(store.path, test_home.root .. "/started") }
      test_homes.wait_until(function()
        return os.remove(test_home.root .. "/started")
      end)
      for round = 1, 10 do
        async.sleep(math.random(5))
        assert(uv.kill(process.pid, "sigstop"))
        local name = process_index .. "-" .. round
        -- The other process has stored this content too, and may be about to collect it.
        test_home:write("file", test_home:read "other")
        expected_contents[name] = test_home:read "file"
        take_snapshot(store, { name = name })
        assert(uv.kill(process.pid, "sigcont"))
      end
      assert(uv.kill(process.pid, "sigkill"))
      assert.equal(128 + 9, process:wait())
    end
    assert(store:prune {})
    local names = assert(store:names())
    for name, expected in pairs(expected_contents) do
      assert.equal(expected, store:read(store:compare(empty, names[name])[1].new))
    end
    assert.same({}, (fs.list(store.path .. "/leases")))
  end)

  it("merges changes to different lines, and reports a conflict for the same line", function()
    local test_home <close> = test_homes.new()
    local store = open_store(test_home)
    local empty = take_snapshot(store)
    local function store_text(content)
      test_home:write("file", content)
      return store:compare(empty, take_snapshot(store))[1].new
    end
    local base = store_text "a\nb\nc\n"
    local ours = store_text "A\nb\nc\n"
    assert.equal("A\nb\nC\n", store:read { id = store:merge(base, ours, store_text "a\nb\nC\n") })
    assert.equal("conflict", select(3, store:merge(base, ours, store_text "x\nb\nc\n")))
  end)
end)
