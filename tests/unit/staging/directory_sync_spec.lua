local directory_sync = require "std.services.staging.directory_sync"
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

describe("syncing a staged directory", function()
  local test_home, root

  before_each(function()
    test_home = test_homes.new()
    root = test_home.root .. "/staged"
  end)
  after_each(function()
    test_home:close()
  end)

  local function sync_files(files, keep_edits)
    local list = tables.map(tables.list_keys(files), function(name)
      return { name = name, content = files[name] }
    end)
    return directory_sync.sync_directory {
      root = root,
      header = "header\n",
      files = list,
      keep_edits = keep_edits ~= false,
    }
  end

  local function read_files(path, contents)
    contents = contents or {}
    for _, name in ipairs(assert(fs.list(path or root))) do
      local entry = (path or root) .. "/" .. name
      if fs.kind(entry) == "directory" then
        read_files(entry, contents)
      elseif name ~= ".staged" then
        contents[entry:sub(#root + 2)] = fs.read(entry)
      end
    end
    return contents
  end

  it("updates, creates and removes only the files that it manages", function()
    assert(sync_files { same = "1", changed = "1", ["old/gone"] = "1" })
    test_home:write(root .. "/mine", "mine")
    assert.same({
      { action = "removed", path = root .. "/old/gone" },
      { action = "updated", path = root .. "/changed" },
      { action = "created", path = root .. "/new/file" },
    }, sync_files { same = "1", changed = "2", ["new/file"] = "2" })
    assert.same({ same = "1", changed = "2", ["new/file"] = "2", mine = "mine" }, read_files())
    assert.is_nil(fs.kind(root .. "/old"))
  end)

  it("preserves an edit across versions, with the newest version next to it", function()
    assert(sync_files { a = "1", gone = "1" })
    test_home:write(root .. "/a", "edit")
    test_home:write(root .. "/gone", "edit")
    assert(sync_files { a = "1" })
    assert.same({ a = "edit", gone = "edit" }, read_files())
    assert(sync_files { a = "2" })
    assert(sync_files { a = "3" })
    assert.same({ a = "edit", ["a.new"] = "3", gone = "edit" }, read_files())
  end)

  it("resumes updates once the user adopts the shipped version", function()
    assert(sync_files { a = "1" })
    test_home:write(root .. "/a", "edit")
    assert(sync_files { a = "2" })
    assert(fs.rename(root .. "/a.new", root .. "/a"))
    assert(sync_files { a = "3" })
    assert.same({ a = "3" }, read_files())
  end)

  it("backs up every edit that it replaces", function()
    assert(sync_files { a = "1" })
    for _, edit in ipairs { "first", "second" } do
      test_home:write(root .. "/a", edit)
      assert(sync_files({ a = "1" }, false))
    end
    assert.same({ a = "1", ["a.edited"] = "first", ["a.edited-2"] = "second" }, read_files())
  end)

  it("treats a symlink as an edit and never writes through it", function()
    assert(sync_files { a = "1" })
    local target = test_home:write("dotfiles/a", "1")
    assert(fs.remove(root .. "/a"))
    assert(uv.fs_symlink(target, root .. "/a"))
    assert(sync_files { a = "2" })
    assert.equal(target, uv.fs_readlink(root .. "/a"))
    assert.equal("1", fs.read(target))
  end)

  it("restores emptied code but not an emptied prompt", function()
    local files = { ["a.lua"] = "1", ["a.md"] = "1" }
    assert(sync_files(files))
    test_home:write(root .. "/a.lua", "")
    test_home:write(root .. "/a.md", "")
    assert(sync_files(files))
    assert.same({ ["a.lua"] = "1", ["a.md"] = "" }, read_files())
  end)

  it("backs up a file at the path of a directory, and the reverse", function()
    test_home:write(root .. "/a", "file")
    test_home:write(root .. "/b/inner", "inner")
    assert(sync_files({ ["a/deep/x"] = "1", b = "1" }, false))
    assert.same({ ["a/deep/x"] = "1", b = "1", ["a.edited"] = "file", ["b.edited/inner"] = "inner" }, read_files())
  end)

  it("changes no user file if the manifest is corrupt", function()
    local outside = test_home:write(test_home.root .. "/outside", "x")
    test_home:write(root .. "/a", "unknown")
    test_home:write(
      root .. "/.staged",
      "\0\255\n" .. require("panto.kernel.bytes").compute_sha256 "x" .. " ../outside\n"
    )
    assert(sync_files { a = "1" })
    assert.same({ a = "unknown", ["a.new"] = "1" }, read_files())
    assert.equal("x", fs.read(outside))
  end)

  it("does not mistake an interrupted upgrade for an edit", function()
    local versions = { { a = "1", b = "1", c = "1" }, { a = "2", b = "2", d = "2" }, { a = "3", b = "3" } }
    local rename = fs.rename
    finally(function()
      fs.rename = rename
    end)
    for allowed = 0, 4 do
      assert(fs.remove(root))
      assert(sync_files(versions[1]))
      local remaining_count = allowed
      fs.rename = function(from, to)
        remaining_count = remaining_count - 1
        if remaining_count < 0 then
          return nil, "stopped"
        end
        return rename(from, to)
      end
      assert.same({ nil, "stopped" }, { sync_files(versions[2]) })
      fs.rename = rename
      assert(sync_files(versions[3]))
      assert.same(versions[3], read_files())
    end
  end)
end)
