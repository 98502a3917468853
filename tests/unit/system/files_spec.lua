local async = require "std.system.async"
local fs = require "std.system.fs"
local path = require "std.system.path"
local test_homes = require "support.test_home"
local uv = require "luv"

describe("files", function()
  local test_home

  before_each(function()
    test_home = test_homes.new()
  end)
  after_each(function()
    test_home:close()
  end)

  describe("std.system.path", function()
    it("splits a path into dirname and basename", function()
      for full_path, parts in pairs {
        ["/a/b/"] = { "/a", "b" },
        ["/a"] = { "/", "a" },
        ["/"] = { "/", "/" },
        a = { ".", "a" },
      } do
        assert.same(parts, { path.dirname(full_path), path.basename(full_path) })
      end
    end)

    it("does not treat a sibling with a longer name as inside a directory", function()
      assert.same({ "b", "." }, { path.inside("/a/b", "/a"), path.inside("/a", "/a"), path.inside("/ab", "/a") })
    end)

    it("resolves symlinks, `..` and missing segments as realpath -m does", function()
      assert(fs.mkdir(test_home:get_path "a/b"))
      assert(uv.fs_symlink("a/b", test_home:get_path "deep"))
      assert(uv.fs_symlink(test_home:get_path "gone/x", test_home:get_path "a/dangling"))
      assert(uv.fs_symlink("..", test_home:get_path "a/b/up"))
      local parts = { "a", "b", "deep", "dangling", "up", "..", ".", "", "missing" }
      local command, resolved = { "realpath", "-m" }, {}
      math.randomseed(8)
      for index = 1, 500 do
        local name = "."
        for _ = 1, math.random(6) do
          name = name .. "/" .. parts[math.random(#parts)]
        end
        command[index + 2], resolved[index] = name, path.resolve(name, test_home.project) .. "\n"
      end
      assert.equal(test_home:run_program(command).stdout, table.concat(resolved))
    end)

    it("terminates on a symlink loop", function()
      assert(uv.fs_symlink("loop", test_home:get_path "loop"))
      assert.equal(test_home:get_path "loop/x", path.resolve(test_home:get_path "loop/x"))
    end)
  end)

  describe("std.system.fs", function()
    it("normalizes byte order marks and line endings in read_text", function()
      for _, content in ipairs { "é\nb\n", "\u{FEFF}é\r\nb\r\n", "é\rb\r", "\255\254\233\0\r\0\n\0b\0\n\0" } do
        assert.equal("é\nb\n", fs.read_text(test_home:write("file", content)))
      end
    end)

    it("reports the line of invalid UTF-8 in read_text", function()
      assert.matches("/file:2: is not UTF%-8", select(2, fs.read_text(test_home:write("file", "a\ncaf\233"))))
    end)

    it("returns an error code for a missing file, a directory, a pipe and an oversized file", function()
      test_home:run_program { "mkfifo", "pipe" }
      test_home:write("large", "12345")
      for name, expected in pairs { absent = "ENOENT", ["."] = "EISDIR", pipe = "EINVAL", large = "EFBIG" } do
        local data, err, code = fs.read(test_home:get_path(name), 4)
        assert.same({ nil, expected }, { data, code })
        assert.equal(1, (err:find(test_home:get_path(name) .. ": ", 1, true)))
      end
    end)

    it("preserves the mode, symlinks and hard links of a file that it writes", function()
      local file = test_home:write("file", "old", { mode = tonumber("750", 8) })
      assert(uv.fs_symlink("file", test_home:get_path "soft"))
      test_home:write("soft", "through the link")
      assert.same({ "through the link", "file" }, { fs.read(file), uv.fs_readlink(test_home:get_path "soft") })
      assert.equal(tonumber("750", 8), fs.stat(file).mode & 511)
      assert(uv.fs_link(file, test_home:get_path "hard"))
      test_home:write("file", "shared")
      assert.equal("shared", test_home:read "hard")
      assert.same({ "file", "hard", "soft" }, (fs.list(test_home.project)))
    end)

    it("removes a directory without following its symlinks", function()
      test_home:write("kept/file", "x")
      test_home:write("removed/deep/file", "x")
      assert(uv.fs_symlink("../kept", test_home:get_path "removed/link"))
      assert.is_true(fs.remove(test_home:get_path "removed"))
      assert.is_true(fs.remove(test_home:get_path "removed"))
      assert.same({ { "kept" }, "x" }, { fs.list(test_home.project), test_home:read "kept/file" })
    end)

    it("lists any number of names in sorted order", function()
      local names = {}
      for count = 1, 130 do
        names[count] = ("%03d"):format(count)
        test_home:write("many/" .. names[count], "")
        assert.same(names, (fs.list(test_home:get_path "many")))
      end
      assert.equal("ENOTDIR", select(3, fs.list(test_home:get_path "many/001")))
    end)

    it("does not leak memory when it lists directories", function()
      local function measure_memory_after(rounds)
        for _ = 1, rounds do
          fs.list(test_home.project)
          fs.list(test_home:get_path "absent")
        end
        collectgarbage()
        collectgarbage()
        return collectgarbage "count"
      end
      local before = measure_memory_after(10)
      assert.is_true(measure_memory_after(2000) - before < 200)
    end)

    it("translates EDQUOT, for which libuv has only a number", function()
      local _, err, code = fs.translate_error("file", (uv.translate_sys_error(122)))
      assert.same({ "file: disk quota exceeded", "EDQUOT" }, { err, code })
    end)

    it("uses /tmp as the temporary directory unless TMPDIR is an absolute path", function()
      local script =
        'local fs = require "std.system.fs" local made = fs.temporary_folder "x" fs.remove(made) print(made)'
      for value, parent in pairs { [""] = "/tmp", ["."] = "/tmp", [test_home.root] = test_home.root } do
        assert.equal(
          parent,
          path.dirname(test_home:run_lua(script, { env = { TMPDIR = value, TMP = test_home.home } }).stdout)
        )
      end
    end)

    it("grants a lock to one holder at a time", function()
      local log = {}
      local function hold_lock()
        local _ <close> = assert(fs.lock(test_home:get_path "new/lock"))
        log[#log + 1] = "in"
        async.sleep(15)
        log[#log + 1] = "out"
      end
      async.all { hold_lock, hold_lock }
      assert.same({ "in", "out", "in", "out" }, log)
    end)
  end)
end)
