local archive = require "std.services.packages.archive"
local fs = require "std.system.fs"
local jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.archive"
local paths = require "std.system.path"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local uv = require "luv"

local FILE, HARD_LINK, SYMLINK, DIRECTORY, PIPE, LONG_NAME = "0", "1", "2", "5", "6", "L"

-- The tar program refuses to create most of these archives. Each entry is { name, kind, content or target }.
local function build_tar(entries)
  local blocks = {}
  for _, entry in ipairs(entries) do
    local name, kind, extra = entry[1], entry[2], entry[3] or ""
    local content, target = extra, ""
    if kind == SYMLINK or kind == HARD_LINK then
      content, target = "", extra
    end
    local start = string.pack("c100", name)
      .. ("%07o\0%07o\0%07o\0%011o\0%011o\0"):format(entry.mode or 420, 0, 0, entry.size or #content, 86400)
    local rest = string.pack("c1c100c255", kind, target, "ustar  ")
    local sum = 0
    for _, byte in ipairs { (start .. "        " .. rest):byte(1, -1) } do
      sum = sum + byte
    end
    blocks[#blocks + 1] = start .. ("%06o\0 "):format(sum) .. rest .. content .. ("\0"):rep(-#content % 512)
  end
  return table.concat(blocks) .. ("\0"):rep(1024)
end

describe("std.services.packages.archive", function()
  local test_home, output_directory
  before_each(function()
    test_home = test_homes.new()
    output_directory = test_home:get_path "deep/out"
    assert(fs.mkdir(output_directory))
  end)
  after_each(function()
    test_home:close()
  end)

  local function assert_rejected(data, cause, limits)
    local file = test_home:write("archive", data)
    local before = rocks.snapshot_directory(test_home.root)
    local ok, err = archive.extract_archive(file, output_directory, limits)
    assert.is_nil(ok)
    assert.equal(file, err:sub(1, #file))
    assert.matches(cause, err)
    assert.same(before, rocks.snapshot_directory(test_home.root))
  end

  local function compress_gzip(data)
    return test_home:run_program({ "gzip", input = data }).stdout
  end

  local function build_zip(name, content)
    test_home:write("zipped/" .. name, content)
    assert(jobs.await_result(kernel.create_zip(test_home:get_path "made.zip", test_home:get_path "zipped", { name })))
    return test_home:read "made.zip"
  end

  it("merges GNU and pax archives with links and long Unicode names into a directory", function()
    local long = "in/" .. ("файл "):rep(20)
    test_home:write(long, "long")
    test_home:write("in/bin/run", "#!/bin/sh", { mode = tonumber("4755", 8) })
    assert(uv.fs_symlink("../bin/run", test_home:get_path "in/bin/alias"))
    assert(uv.fs_link(test_home:get_path "in/bin/run", test_home:get_path "in/twin"))
    test_home:write(output_directory .. "/bin/kept", "kept")
    for _, format in ipairs { "gnu", "pax" } do
      assert.equal(0, test_home:run_program({ "tar", "--format", format, "-czf", "a.tar.gz", "-C", "in", "." }).code)
      assert.is_true(archive.extract_archive(test_home:get_path "a.tar.gz", output_directory))
      assert.equal("long", fs.read(output_directory .. long:sub(3)))
      assert.equal("../bin/run", uv.fs_readlink(output_directory .. "/bin/alias"))
      assert.same(
        { "#!/bin/sh", "kept" },
        { fs.read(output_directory .. "/twin"), (fs.read(output_directory .. "/bin/kept")) }
      )
      assert.equal(tonumber("100", 8), uv.fs_stat(output_directory .. "/bin/run").mode & tonumber("7100", 8))
      assert.equal(3, #fs.list(output_directory))
    end
  end)

  it("reads the zip files that it writes", function()
    assert.is_true(
      archive.extract_archive(test_home:write("a.rock", build_zip("doc/é.txt", "text")), output_directory .. "/new")
    )
    assert.equal("text", fs.read(output_directory .. "/new/doc/é.txt"))
  end)

  it("rejects paths that resolve outside the output directory", function()
    for _, name in ipairs { "../x", "a/../../x", test_home.root .. "/x" } do
      assert_rejected(build_tar { { "fine", FILE, "1" }, { name, FILE, "2" } }, "resolves outside")
    end
    assert_rejected((build_zip("ab/cd/x", "1"):gsub("ab/cd/x", "../../x")), "resolves outside")
  end)

  it("rejects links that resolve outside the output directory", function()
    test_home:write("deep/secret", "secret")
    assert_rejected(build_tar { { "up", SYMLINK, ".." } }, "resolves outside")
    assert_rejected(build_tar { { "a/up", SYMLINK, "../../secret" } }, "resolves outside")
    assert_rejected(build_tar { { "root", SYMLINK, test_home.root } }, "resolves outside")
    assert_rejected(build_tar { { "here", SYMLINK, "." }, { "up", SYMLINK, "here/.." } }, "resolves outside")
    assert_rejected(build_tar { { "here", SYMLINK, "." }, { "here/up", SYMLINK, ".." } }, "exists")
    assert_rejected(build_tar { { "d", DIRECTORY }, { "link", SYMLINK, "d" }, { "link/x", FILE, "1" } }, "exists")
    assert_rejected(build_tar { { "copy", HARD_LINK, "../../secret" } }, "resolves outside")
    assert_rejected(build_tar { { "pipe", PIPE } }, "not a file, a directory or a link")
  end)

  it("does not follow an existing symlink in the output directory", function()
    assert(uv.fs_symlink(test_home:write("secret", "secret"), output_directory .. "/file"))
    assert(uv.fs_symlink(test_home.project, output_directory .. "/folder"))
    assert.is_true(
      archive.extract_archive(test_home:write("a.tar", build_tar { { "file", FILE, "new" } }), output_directory)
    )
    assert.is_nil(
      (
        archive.extract_archive(
          test_home:write("a.tar", build_tar { { "folder/secret", FILE, "new" } }),
          output_directory
        )
      )
    )
    assert.equal("secret", test_home:read "secret")
  end)

  it("enforces the size, entry and depth limits", function()
    local limits = { bytes = 1 << 20, entries = 5, depth = 64 }
    assert_rejected(compress_gzip(build_tar { { "huge", FILE, size = 600 << 20 } }), "limit of 512 MiB")
    assert_rejected(build_zip("zeros", ("\0"):rep(2 << 20)), "limit of 1 MiB", limits)
    assert_rejected(build_tar { { "a/b/c/d/e/f", FILE } }, "limit of 5 entries", limits)
    assert_rejected(
      compress_gzip(build_tar { { "././@LongLink", LONG_NAME, ("a"):rep(2 << 20) }, { "x", FILE } }),
      "header is larger"
    )
    assert_rejected(
      build_tar { { "././@LongLink", LONG_NAME, ("a/"):rep(70) .. "x" }, { "x", FILE } },
      "deeper than the limit"
    )
  end)

  it("rejects corrupt and unrecognized archives", function()
    local complete_tar = build_tar { { "x", FILE, ("text "):rep(500) } }
    assert_rejected("", "the file is empty")
    assert_rejected(("<html>"):rep(200), "not a complete tar")
    assert_rejected(complete_tar:sub(1, 1000), "truncated")
    assert_rejected(compress_gzip(complete_tar):sub(1, -9) .. ("\0"):rep(8), "checksum")
    assert_rejected(build_zip("x", "text"):sub(1, -30), "not a complete")
    assert.matches(
      "missing: no such file",
      select(2, archive.extract_archive(test_home:get_path "missing", output_directory))
    )
  end)

  it("keeps every symlink of a random archive inside the output directory", function()
    math.randomseed(7)
    local function generate_path(parts)
      local components = {}
      for index = 1, math.random(3) do
        components[index] = parts[math.random(#parts)]
      end
      return table.concat(components, "/")
    end
    local extracted_count = 0
    for round = 1, 300 do
      local entries, directory = {}, output_directory .. "/" .. round
      for index = 1, math.random(3) do
        entries[index] = {
          generate_path { "a", "b", "c" },
          math.random(4) > 1 and SYMLINK or FILE,
          generate_path { "a", "b", ".", ".." },
        }
      end
      if archive.extract_archive(test_home:write("a.tar", build_tar(entries)), directory) then
        extracted_count = extracted_count + 1
        for file in pairs(rocks.snapshot_directory(directory)) do
          assert.is_string(paths.inside(uv.fs_realpath(file) or directory, directory))
        end
      end
    end
    assert.is_true(extracted_count > 50)
  end)
end)
