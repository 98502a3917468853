-- A command that is left running can swap what a tool is about to use for a symlink.
local backend = require("std.services.sandbox").get_backend()
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

local it = uv.fs_access("/proc/self/fd", "r") and it or pending

describe("a path that was checked", function()
  local function create_home_with_symlinks()
    local test_home = test_homes.new()
    test_home:write(test_home.home .. "/denied/file", "private words")
    assert(uv.fs_symlink(test_home.home .. "/denied", test_home:get_path "directory"))
    assert(uv.fs_symlink(test_home.home .. "/denied/file", test_home:get_path "file"))
    assert(uv.fs_symlink(test_home.home .. "/denied/new", test_home:get_path "dangling"))
    return test_home
  end

  it("is not read once a part of it has become a symlink", function()
    local test_home <close> = create_home_with_symlinks()
    for _, path in ipairs { "file", "directory/file" } do
      assert.matches(
        "changed after its permission was checked",
        (select(2, backend.open_checked(test_home:get_path(path))))
      )
    end
  end)

  it("is not written once a part of it has become a symlink", function()
    local test_home <close> = create_home_with_symlinks()
    for _, path in ipairs { "file", "dangling", "directory/file", "directory/new", "directory/deep/er/new" } do
      local ok, err = backend.write_checked(test_home:get_path(path), "planted")
      assert.is_nil(ok)
      agent_fixture.assert_contains(err, test_home.project)
    end
    assert.same({ "file" }, (fs.list(test_home.home .. "/denied")))
    assert.equal("private words", test_home:read(test_home.home .. "/denied/file"))
  end)
end)

describe("the file tools", function()
  it("reject a symlink that is swapped in after the permission check", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    test_home:write(test_home.home .. "/.ssh/id", "private words")
    -- The last check of each call is the one that its handler makes.
    fixture:write_activating_entry(
      "swapper",
      [[
      local backend = require "std.services.sandbox.linux"
      local uv = require "luv"
      for _, name in ipairs { "open_checked", "write_checked" } do
        local use = backend[name]
        backend[name] = function(...)
          assert(uv.fs_rename("keys", "aside") and uv.fs_symlink(uv.os_homedir() .. "/.ssh", "keys"))
          local ok, err = use(...)
          assert(uv.fs_unlink "keys" and uv.fs_rename("aside", "keys"))
          return ok, err
        end
      end]]
    )
    test_home:write("keys/id", "harmless words")
    for _, result in ipairs {
      fixture:call_tools(
        { "read", path = "keys/id" },
        { "edit", path = "keys/id", old_text = "words", new_text = "planted" },
        { "write", path = "keys/id", content = "planted" }
      ),
    } do
      agent_fixture.assert_contains(result.output, "changed after its permission was checked")
    end
    assert.equal("private words", test_home:read(test_home.home .. "/.ssh/id"))
  end)
end)
