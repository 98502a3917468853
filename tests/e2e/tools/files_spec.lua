local agent_fixture = require "support.agent_fixture"
local uv = require "luv"

local contains = agent_fixture.assert_contains

local function get_file_mode(path)
  return ("%o"):format(uv.fs_stat(path).mode & 511)
end

describe("the edit tool", function()
  local function run_edit(content, old, new, all)
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("f", content)
    local result = fixture:call_tools { "edit", path = "f", old_text = old, new_text = new, replace_all = all }
    return fixture.test_home:read "f", result
  end

  for _, case in ipairs {
    { "matches LF text in a CRLF file and keeps CRLF", "a\r\nb\r\n", "a\nb", "a\nc", "a\r\nc\r\n" },
    { "writes added lines with the file's line end", "a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n" },
    { "keeps CRLF when the match starts at a line end", "a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n" },
    { "matches LF text in a file of CR line ends and keeps CR", "a\rb \rc\r", "a\nb\n", "a\nx\ny\n", "a\rx\ry\rc\r" },
    { "matches CR text in a file of CR line ends", "a\rb\r", "a\rb", "a\rc", "a\rc\r" },
    { "matches across mixed line ends", "a\nb\r\nc\nd\r\n", "a\nb\nc", "x", "x\nd\r\n" },
    { "keeps a byte order mark", "\xEF\xBB\xBFone\ntwo\n", "one", "1", "\xEF\xBB\xBF1\ntwo\n" },
    {
      "changes only the text of a single fuzzy match",
      "x  \nsay “hi” now \n",
      'say "hi"',
      "ok",
      "x  \nok now \n",
    },
    { "ignores trailing whitespace when matching", "a  \nb\t\nc \n", "a\nb\n", "z\n", "z\nc \n" },
    { "keeps bytes that are not UTF-8", "one\n\x99\n", "one", "1", "1\n\x99\n" },
    { "treats patterns and percent signs literally", "a.b axb\n", "a.b", "%1%", "%1% axb\n" },
  } do
    it(case[1], function()
      assert.equal(case[5], (run_edit(case[2], case[3], case[4])))
    end)
  end

  it("rejects missing or ambiguous old_text with a hint", function()
    for old, hint in pairs { x = "replace_all", y = "Read the file again", aa = "2 times", ['"q"'] = "exactly" } do
      local content, result = run_edit("x x aaa “q” “q”", old, "new")
      assert.equal("x x aaa “q” “q”", content)
      assert.is_true(result.is_error)
      contains(result.output, hint)
    end
  end)

  it("rejects an edit that changes nothing", function()
    contains(select(2, run_edit("a\r\nb\r\n", "a\r\n", "a\n")).output, "would change nothing")
  end)

  it("rejects a UTF-16 file", function()
    local content, result = run_edit("\xFF\xFEa\0", "a", "bc")
    assert.equal("\xFF\xFEa\0", content)
    contains(result.output, "UTF-16")
  end)

  it("uses the line ending of each match's own line", function()
    local content = run_edit(("x"):rep(3) .. "\r\nx\nxx", "x", "a\nb", true)
    assert.equal(("a\r\nb"):rep(3) .. "\r\na\nb\n" .. ("a\r\nb"):rep(2), content)
  end)

  it("reports the change with three lines of context", function()
    local _, result = run_edit("1\n2\n3\n4\n5\nsix\n7\n8\n9\n10\n", "ix", "even")
    assert.same({ line = 3, old = "3\n4\n5\nsix\n7\n8\n9", new = "3\n4\n5\nseven\n7\n8\n9" }, result.details)
  end)

  it("replaces every match with replace_all", function()
    local content, result = run_edit("x x\nx", "x", "yy", true)
    assert.equal("yy yy\nyy", content)
    contains(result.output, "3 replacements")
  end)

  it("preserves symlinks, hard links and the file mode", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    test_home:write("script", "old", { mode = tonumber("755", 8) })
    test_home:write("first", "old")
    assert(uv.fs_symlink("script", test_home:get_path "link"))
    assert(uv.fs_link(test_home:get_path "first", test_home:get_path "second"))
    fixture:call_tools(
      { "edit", path = "link", old_text = "old", new_text = "new" },
      { "edit", path = "first", old_text = "old", new_text = "new" }
    )
    assert.same(
      { "script", "new", "755" },
      { uv.fs_readlink(test_home:get_path "link"), test_home:read "script", get_file_mode(test_home:get_path "script") }
    )
    assert.equal("new", test_home:read "second")
  end)

  it("waits for an earlier call that is slow to write the file", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension(
      "slow.lua",
      [[local panto = require "panto"
      return { name = "slow", capabilities = { "fs:write:" .. panto.path.resolve "f" }, handler = function()
        panto.async.sleep(300)
        return panto.fs.write("f", "first")
      end }]]
    )
    fixture:call_tools({ "slow" }, { "edit", path = "f", old_text = "first", new_text = "second" })
    assert.equal("second", fixture.test_home:read "f")
  end)

  it("applies the changes of one reply in order, for any spelling of the path", function()
    local fixture <close> = agent_fixture.new()
    local _, _, _, read = fixture:call_tools(
      { "write", path = "f", content = "1" },
      { "edit", path = "./f", old_text = "1", new_text = "2" },
      { "edit", path = fixture.test_home:get_path "f", old_text = "2", new_text = "3" },
      { "read", path = "f" }
    )
    assert.equal("1\t3", read.output)
  end)
end)

describe("the write tool", function()
  it("creates parent directories and applies the umask", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "write", path = "a/b/c", content = "é\n" }, "done" }
    fixture.test_home:run_program { "sh", "-c", 'umask 022; exec "$0" -p go', require("support.test_home").binary }
    assert.same(
      { "é\n", "644" },
      { fixture.test_home:read "a/b/c", get_file_mode(fixture.test_home:get_path "a/b/c") }
    )
  end)

  it("rejects a directory and a path with a NUL byte", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("directory/file", "x")
    local directory, nul = fixture:call_tools(
      { "write", path = "directory", content = "" },
      { "write", path = "a\0b", content = "" }
    )
    assert.is_true(directory.is_error and nul.is_error)
    assert.equal("x", fixture.test_home:read "directory/file")
    assert.is_nil(fixture.test_home:read "a")
  end)
end)

describe("the read tool", function()
  it("rejects pipes, devices and binary files", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:run_program { "mkfifo", "pipe" }
    fixture.test_home:write("blob", "\0\1\2")
    local causes = { pipe = "pipe", ["/dev/zero"] = "device", blob = "binary", gone = "no such file" }
    causes["/dev/stdin"] = ""
    for path, cause in pairs(causes) do
      local result = fixture:call_tools { "read", path = path }
      assert.is_true(result.is_error, path)
      contains(result.output, cause)
    end
  end)

  it("truncates a long file or line with a continuation hint", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:run_program { "sh", "-c", "seq 100000 > many" }
    fixture.test_home:write("wide", ("é"):rep(2500000))
    local first, later, wide, past = fixture:call_tools(
      { "read", path = "many" },
      { "read", path = "many", offset = 99999 },
      { "read", path = "wide" },
      { "read", path = "many", offset = 100001 }
    )
    contains(first.output, "2000\n[Lines 1-2000; more follow. Continue with offset=2001.]")
    assert.equal("99999\t99999\n100000\t100000\n", later.output)
    assert.is_true(#wide.output < 53000)
    contains(wide.output, "é\n[Line 1 is truncated")
    contains(past.output, "has 100000 lines")
  end)

  it("validates and coerces its input", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("f", "\xEF\xBB\xBF1\n2\n3\n")
    local coerced, invalid = fixture:call_tools({ "read", path = "f", limit = "2" }, { "read", path = { a = 1 } })
    assert.matches("^1\t1\n2\t2\n%[Lines 1%-2", coerced.output)
    assert.is_true(invalid.is_error)
    contains(invalid.output, "`path` must be of type string, not object")
  end)

  for _, style in ipairs(require("support.model_server").STYLES) do
    it("sends an image to the model with " .. style, function()
      local fixture <close> = agent_fixture.new({}, style)
      fixture.test_home:write("picture", "\x89PNG\r\n\x1A\n\0\0\0")
      contains(fixture:call_tools({ "read", path = "picture" }).output, "image/png")
      assert.equal(1, fixture:get_last_request().images)
    end)
  end
end)

describe("a placeholder in read output", function()
  it("is never written over a key", function()
    local fixture <close> = agent_fixture.new()
    local env = "KEY=" .. require("support.model_server").KEY .. "\nPORT=1\n"
    fixture.test_home:write(".env", env)
    local results = {
      fixture:call_tools(
        { "write", path = ".env", content = "KEY=[redacted]\nPORT=2\n" },
        { "edit", path = ".env", old_text = "KEY=[redacted]", new_text = "NAME=[redacted]" },
        { "edit", path = ".env", old_text = "PORT=1", new_text = "COPY=[redacted]" },
        { "edit", path = ".env", old_text = "PORT=1", new_text = "PORT=3" },
        { "write", path = "notes", content = "logs say [redacted]" }
      ),
    }
    for index = 1, 3 do
      contains(results[index].output, "stands for a secret")
    end
    assert.equal((env:gsub("PORT=1", "PORT=3")), fixture.test_home:read ".env")
    assert.equal("logs say [redacted]", fixture.test_home:read "notes")
  end)

  it("is never written over text in another encoding", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("f", "caf\xE9\n")
    local read, written = fixture:call_tools(
      { "read", path = "f" },
      { "write", path = "f", content = "caf\u{FFFD}\nmore\n" }
    )
    contains(read.output, "caf\u{FFFD}\n[The file is not UTF-8")
    assert.is_true(written.is_error)
    assert.equal("caf\xE9\n", fixture.test_home:read "f")
  end)
end)

describe("a file with hard links", function()
  it("is rewritten in place without loss when the file size limit is reached", function()
    local fixture <close> = agent_fixture.new()
    local path = fixture.test_home:write("f", "old content")
    assert(uv.fs_link(path, path .. "2"))
    local script = 'print(require("panto").fs.write("f", ("x"):rep(100000)))'
    local limited = 'trap "" XFSZ; ulimit -f 8; exec "$0" lua -e "$1"'
    fixture.test_home:run { "bootstrap" }
    contains(
      fixture.test_home:run_program({ "sh", "-c", limited, require("support.test_home").binary, script }).stdout,
      "too large"
    )
    assert.equal("old content", fixture.test_home:read "f2")
    for _, content in ipairs { "new", "new and longer" } do
      fixture:call_tools { "write", path = "f", content = content }
      assert.equal(content, fixture.test_home:read "f2")
    end
  end)
end)

describe("an image that the provider rejects", function()
  for _, style in ipairs(require("support.model_server").STYLES) do
    it("is replaced by a note so that the session continues with" .. style, function()
      local script = { agent_fixture.create_call_reply { "read", path = "picture" } }
      function script.otherwise(request)
        return request.images > 0 and { status = 400, body = { error = { message = "Could not process image" } } }
          or "blind"
      end
      local fixture <close> = agent_fixture.new(script, style)
      fixture.test_home:write("picture", "\x89PNG\r\n\x1A\n\0\0\0")
      local run = fixture.test_home:run { "-p", "look" }
      assert.equal("blind\n", run.stdout)
      contains(run.stderr, "Could not process image")
      contains(fixture:get_last_request().raw, "image was omitted")
      assert.equal("blind\n", fixture.test_home:run({ "-cp", "and now?" }).stdout)
    end)
  end
end)
