local fs = require "std.system.fs"
local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains

local function create_project(files)
  local fixture = agent_fixture.new()
  for path, content in pairs(files) do
    fixture.test_home:write(path, content)
  end
  return fixture
end

describe("std.grep", function()
  it("lists matches by file in a fixed order, without ignored, binary or repository files", function()
    local fixture <close> = create_project {
      ["b.txt"] = "one\nneedle two\n",
      ["a dir/é.c"] = "needle",
      [".hidden"] = "needle\n",
      [".gitignore"] = "\u{FEFF}out/\r\n*.log\r\n",
      ["out/x.c"] = "needle\n",
      ["x.log"] = "needle\n",
      [".git/config"] = "needle\n",
      ["blob"] = "\0needle\n",
    }
    local all, logs, named, binary, none = fixture:call_tools(
      { "grep", pattern = "ne+dle" },
      { "grep", pattern = "needle", glob = "*.log" },
      { "grep", pattern = "needle", path = "x.log" },
      { "grep", pattern = "needle", path = "blob" },
      { "grep", pattern = "absent", path = "b.txt" }
    )
    assert.equal(".hidden\n1:needle\n\na dir/é.c\n1:needle\n\nb.txt\n2:needle two", all.output)
    assert.equal("3 lines in 3 files", all.details.summary)
    assert.equal("No matches.", logs.output)
    assert.equal("x.log\n1:needle", named.output)
    contains(binary.output, "binary data")
    assert.equal("No matches.", none.output)
  end)

  it("supports the glob, ignore_case, literal, context and files_only options", function()
    local fixture <close> =
      create_project { ["src/a.c"] = "1\n2\nF(x)\n4\n5\n", ["src/a.h"] = "f(x)\n", ["test/b.c"] = "f(x)\n" }
    local with_context, headers, outside, anchored = fixture:call_tools(
      { "grep", pattern = "f(x)", literal = true, ignore_case = true, context = 1, glob = "src/*.c" },
      { "grep", pattern = "f", glob = "*.{h,hpp}", files_only = true },
      { "grep", pattern = "f", glob = "!src/", files_only = true },
      { "grep", pattern = "f", glob = "./test/**", files_only = true }
    )
    assert.equal("src/a.c\n2-2\n3:F(x)\n4-4", with_context.output)
    assert.same({ "src/a.h", "test/b.c", "test/b.c" }, { headers.output, outside.output, anchored.output })
  end)

  it("searches files with a BOM, CRLF, Latin-1 or UTF-16", function()
    local fixture <close> = create_project {
      bom = "\u{FEFF}word\n",
      crlf = "x\r\nword\r\n",
      latin = "word\ncaf\xE9\n",
      wide = "\xFF\xFEw\0o\0r\0d\0\n\0",
    }
    local anchored, broken = fixture:call_tools({ "grep", pattern = "^word$" }, { "grep", pattern = "caf" })
    assert.equal("bom\n1:word\n\ncrlf\n2:word\n\nlatin\n1:word\n\nwide\n1:word", anchored.output)
    assert.equal("latin\n2:caf\u{FFFD}", broken.output)
  end)

  it("reports truncated matches", function()
    local fixture <close> = create_project {
      a = ("hit\n"):rep(400),
      b = "hit\n",
      c = "hit\n",
      long = ("é"):rep(5000) .. "mark" .. ("é"):rep(5000),
      wide = ("broad" .. ("x"):rep(390) .. "\n"):rep(200),
    }
    local many, long, wide = fixture:call_tools(
      { "grep", pattern = "hit" },
      { "grep", pattern = "mark" },
      { "grep", pattern = "broad" }
    )
    contains(many.output, "300:hit\n[Not shown: a from line 301, and 2 more matching files.")
    assert.truthy(long.output:find "^long\n1:%[…%]é.*mark.*é%[…%]$")
    assert.is_true(#long.output < 500 and #wide.output < 34 * 1024)
    contains(wide.output, "[Not shown: wide from line ")
  end)

  it("reports an invalid regex, glob or path", function()
    local fixture <close> = create_project { a = "x" }
    fixture.test_home:run_program { "mkfifo", "pipe" }
    local regex, glob, missing, pipe, sibling = fixture:call_tools(
      { "grep", pattern = "(" },
      { "grep", pattern = "x", glob = "{a" },
      { "grep", pattern = "x", path = "nowhere" },
      { "grep", pattern = "x", path = "pipe" },
      { "grep", pattern = "x" }
    )
    assert.is_true(regex.is_error and glob.is_error and missing.is_error and pipe.is_error)
    contains(regex.output, "unclosed group")
    contains(glob.output, "{a")
    contains(missing.output, "nowhere: no such file")
    contains(pipe.output, "neither a directory nor a regular file")
    assert.equal("a\n1:x", sibling.output)
  end)

  it("excludes denied files and symlinks to them", function()
    local fixture <close> =
      create_project { ["private/key"] = "token 1\n", ["open"] = "token 2\n", ["a.pem"] = "token 3\n" }
    fixture.test_home:write(fixture.test_home.home .. "/.ssh/id", "token 4\n")
    fixture:configure '[permissions]\ndeny = ["fs:read:${project}/private/**", "fs:read:**.pem"]'
    assert(uv.fs_symlink("private/key", fixture.test_home:get_path "file link"))
    assert(uv.fs_symlink("private", fixture.test_home:get_path "directory link"))
    local in_project, home, listed, linked, directory = fixture:call_tools(
      { "grep", pattern = "token \\d" },
      { "grep", pattern = "token \\d", path = "~", files_only = true },
      { "find", pattern = "{key,id,*.pem}", path = "~" },
      { "grep", pattern = "token", path = "file link" },
      { "grep", pattern = "token", path = "directory link" }
    )
    assert.same({ "open\n1:token 2", "1 line in 1 file" }, { in_project.output, in_project.details.summary })
    assert.equal("open", home.output)
    assert.equal("No matches.", listed.output)
    contains(linked.output, "Permission denied")
    lacks(directory.output, "token 1")
  end)
end)

describe("std.find", function()
  it("matches globs against files and directories", function()
    local fixture <close> =
      create_project { ["a.c"] = "", ["src/b.c"] = "", ["src/x/c.c"] = "", ["out/d.c"] = "", [".ignore"] = "out" }
    local deep, under, level, inside, absolute, file = fixture:call_tools(
      { "find", pattern = "*.c" },
      { "find", pattern = "src/**/*.c" },
      { "find", pattern = "/*" },
      { "find", pattern = "*", path = "src/x" },
      { "find", pattern = fixture.test_home.project .. "/src/*.c" },
      { "find", pattern = "*", path = "a.c" }
    )
    assert.equal("a.c\nsrc/b.c\nsrc/x/c.c", deep.output)
    assert.equal("src/b.c\nsrc/x/c.c", under.output)
    assert.equal(".ignore\na.c\nsrc/", level.output)
    assert.same({ "src/x/c.c", "src/b.c" }, { inside.output, absolute.output })
    assert.is_true(file.is_error)
  end)

  it("truncates a long path list with a count of the rest", function()
    local fixture <close> = create_project {}
    for index = 1, 2100 do
      assert(fs.open(fixture.test_home:get_path(("f%04d"):format(index)), "create")):close()
    end
    local all, some = fixture:call_tools({ "find", pattern = "f*" }, { "find", pattern = "f0[0-5]*" })
    contains(all.output, "f0500\n[Not shown: at least 1500 more paths.")
    contains(some.output, "f0500\n[Not shown: 99 more paths.")
  end)
end)

describe("panto.search", function()
  it("does not follow a symlink to a directory", function()
    local search = require "panto.search"
    local test_home <close> = require("support.test_home").new()
    local real = test_home:write("real/key", "token")
    assert(uv.fs_symlink("real", test_home:get_path "link"))
    local file_matches = search.lines(
      { test_home:get_path "link/key", real },
      { pattern = "token", width = 80, limit = 9 }
    )
    assert.same({ 0, 1 }, { #file_matches[1].lines, #file_matches[2].lines })
    assert.is_string(file_matches[1].stopped)
    assert.same({}, search.files(test_home:get_path "link", { pattern = "token" }))
  end)
end)
