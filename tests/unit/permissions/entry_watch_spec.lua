local async = require "std.system.async"
local entry_watch = require "std.services.sandbox.entry_watch"
local fs = require "std.system.fs"
local hidden_patterns = require "std.services.permissions.hidden_patterns"
local test_homes = require "support.test_home"
local uv = require "luv"

describe("watched directory entries", function()
  local test_home, directory, watch, read_count
  before_each(function()
    test_home = test_homes.new()
    directory = uv.fs_realpath(test_home.project) .. "/watched"
    assert(fs.mkdir(directory))
    assert(fs.write(directory .. "/existing", ""))
    watch = entry_watch.new(function(path)
      read_count = read_count + 1
      return (fs.kind(path))
    end)
    for _, name in ipairs { "a", "b", "c" } do
      watch:add_entry(directory .. "/" .. name)
    end
    for _ = 1, 1000 do
      read_count = 0
      assert.is_true(watch:is_current())
      if read_count == 0 then
        break
      end
      async.sleep(5)
    end
  end)
  after_each(function()
    test_home:close()
  end)

  it("are not read while their directory is unchanged", function()
    assert.is_true(watch:is_current())
    assert.equal(0, read_count)
  end)

  it("stay current when an unrelated entry appears, and not when a watched one follows", function()
    assert(fs.write(directory .. "/unrelated", ""))
    assert.is_true(watch:is_current())
    assert(fs.write(directory .. "/b", ""))
    assert.is_false(watch:is_current())
    assert.is_false(watch:is_current())
  end)

  it("are read again when their directory is replaced", function()
    assert(uv.fs_rename(directory, directory .. ".old"))
    assert(fs.mkdir(directory .. "/a"))
    assert.is_false(watch:is_current())
  end)

  it("keep hidden patterns current below a new directory and through a chain of symlinks", function()
    local rules = { denied = { { access = "read", path = directory .. "/a/key", subpattern = "" } } }
    assert.same({ directory .. "/a/key" }, hidden_patterns.list_patterns(rules))
    assert(fs.mkdir(directory .. "/a"))
    assert(uv.fs_symlink("../b", directory .. "/a/key"))
    assert.same({ directory .. "/b" }, hidden_patterns.list_patterns(rules))
    assert(uv.fs_symlink("c", directory .. "/b"))
    assert.same({ directory .. "/c" }, hidden_patterns.list_patterns(rules))
  end)
end)
