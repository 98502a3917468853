local agent_fixture = require "support.agent_fixture"
local test_homes = require "support.test_home"
local uv = require "luv"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains

local function create_fixture(files)
  local fixture = agent_fixture.new()
  for path, content in pairs(files) do
    fixture.test_home:write(path, content)
  end
  return fixture
end

-- Makes the call of each case in one reply, and checks that its output contains the case's text.
local function assert_outputs(fixture, cases)
  local calls = {}
  for index, case in ipairs(cases) do
    calls[index] = case[1]
  end
  local results = { fixture:call_tools(table.unpack(calls)) }
  for index, case in ipairs(cases) do
    contains(results[index].output, case[2])
  end
  return results
end

local function build_edit_call(old_text, path)
  return { "edit", path = path or "f", old_text = old_text, new_text = "new" }
end

describe("the read tool", function()
  it("numbers every line, including empty ones", function()
    local fixture <close> = create_fixture { f = "a\n\n\tb\n" }
    assert.equal("1\ta\n2\t\n3\t\tb\n", fixture:call_tools({ "read", path = "f" }).output)
  end)

  it("lists a directory without its denied entries", function()
    local fixture <close> = create_fixture { ["d/a"] = "", ["d/b/c"] = "", ["d/private"] = "" }
    fixture:configure '[permissions]\ndeny = ["fs:read:${project}/d/private"]'
    local listing, page, missing = fixture:call_tools(
      { "read", path = "d" },
      { "read", path = "d", limit = 1 },
      { "read", path = "d/privat" }
    )
    assert.equal("[d is a directory.]\na\nb/", listing.output)
    contains(page.output, "Continue with offset=2")
    lacks(missing.output, "private")
  end)

  it("resolves a name in another Unicode form", function()
    local fixture <close> = create_fixture {
      ["cafe\u{301}/me\u{301}nu"] = "decomposed",
      ["na\u{EF}ve"] = "composed",
      ["1.02\u{202F}PM"] = "space",
      ["\u{1112}\u{1161}\u{11AB}"] = "hangul",
      ["\u{1100}\u{1173}\u{11AF}"] = "other hangul",
      ["日本"] = "unrelated",
    }
    assert_outputs(fixture, {
      { { "read", path = "caf\u{E9}/m\u{E9}nu" }, "1\tdecomposed" },
      { { "read", path = "nai\u{308}ve" }, "1\tcomposed" },
      { { "read", path = "1.02 PM" }, "1\tspace" },
      { { "read", path = "\u{D55C}" }, "1\thangul" },
      { { "read", path = "中国" }, "no such file" },
    })
  end)
end)

describe("a missing path", function()
  it("gets a suggestion from read, edit and grep", function()
    local fixture <close> = create_fixture { ["src/types.py"] = "x", ["README.md"] = "x" }
    assert_outputs(fixture, {
      { { "read", path = "src/type.py" }, "did you mean src/types.py?" },
      { { "read", path = "readme.md" }, "did you mean README.md?" },
      { { "read", path = "types.py" }, "did you mean src/types.py?" },
      { build_edit_call("x", "srcs/types.py"), "did you mean src/types.py?" },
      { { "grep", pattern = "x", path = "srcs" }, "did you mean src?" },
    })
  end)
end)

describe("a failed edit", function()
  it("names the cause and the lines", function()
    local fixture <close> = create_fixture { f = "if ready then\n\tstart(server)\nend\nlog()\nlog()\n\nlog()\n" }
    assert_outputs(fixture, {
      { build_edit_call "if ready then\n    start(server)\n", "line 2 has 1 tab, and old_text has 4 spaces" },
      { build_edit_call "    start(server)", "line 2 has 1 tab, and old_text has 4 spaces" },
      { build_edit_call "if ready then\n\tstop()", "in line 2. The closest match is:\n1\tif ready then\n2\t\tstart" },
      { build_edit_call "start(servers)", "closest match is:\n2\t\tstart(server)" },
      { build_edit_call "log()", "3 times, at lines 4, 5, 7" },
      { build_edit_call "3\tend", "line number from read" },
    })
  end)
end)

describe("other agents' argument names", function()
  it("are accepted by each tool", function()
    local fixture <close> = create_fixture { ["d/f"] = "one\ntwo\nthree\n" }
    assert_outputs(fixture, {
      { { "read", file_path = "d/f", start_line = 2, end_line = 2 }, "2\ttwo\n[Lines 2-2" },
      { { "edit", file_path = "d/f", old_string = "two", new_string = "2" }, "Edited d/f" },
      { { "write", filePath = "g", contents = "x" }, "Created g" },
      { { "grep", query = "ONE", ["-i"] = true, include = "f" }, "1:one" },
      { { "shell", cmd = { "sh", "-c", "cat f" }, workdir = "d" }, "one\n2\n" },
      { { "shell", command = "sleep 600", timeout_ms = 50 }, "after 0.05 s" },
      { { "read", location = "d/f" }, "unknown fields: location; expected fields: limit, offset, path" },
    })
  end)

  it("are converted before hooks and permissions see the call", function()
    local fixture <close> = create_fixture { private = "content" }
    fixture:configure '[permissions]\ndeny = ["fs:read:${project}/private"]'
    fixture.server:add_replies(
      agent_fixture.create_call_reply({ "read", file_path = "private" }, { "shell", cmd = "true", timeout = 120000 }),
      "done"
    )
    local run = fixture:run_json()
    assert.same({ path = "private" }, run.of("tool_call")[1].input)
    assert.same({ command = "true", timeout = 120 }, run.of("tool_call")[2].input)
    lacks(run.stdout, "1\\tcontent")
  end)
end)

describe("the grep tool", function()
  it("matches across lines", function()
    local fixture <close> = create_fixture { a = "x\nopen(\r\n  É,\n)\ny\n", b = "open(\n)\n", c = "\0open(\n)" }
    assert(uv.fs_symlink("b", fixture.test_home:get_path "link"))
    local results = assert_outputs(fixture, {
      { { "grep", pattern = "open\\(\\n\\s+é", ignore_case = true }, "a\n2:open(\n3:  É," },
      {
        { "grep", pattern = "open.*?y", multiline = true, path = "a", context = 1 },
        "1-x\n2:open(\n3:  É,\n4:)\n5:y",
      },
      { { "grep", pattern = "(\n)", literal = true, files_only = true }, "b" },
      { { "grep", pattern = "(\\n" }, "unclosed group" },
      { { "grep", pattern = "y\\nx" }, "No matches" },
    })
    assert.equal("b", results[3].output)
  end)
end)

describe("a PDF", function()
  local PDF = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    .. "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 50]/Contents 4 0 R"
    .. "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
    .. "4 0 obj<</Length 38>>stream\nBT /F 12 Tf 9 9 Td (Total: 42) Tj ET \nendstream endobj\ntrailer<</Root 1 0 R>>\n"

  it("is read as text, or rejected with the cause if it is malformed", function()
    local fixture <close> = create_fixture { ["a.pdf"] = PDF, ["b.pdf"] = "%PDF-1.4\ntruncated" }
    assert_outputs(fixture, {
      { { "read", path = "a.pdf" }, "1\t[Page 1]\n2\tTotal: 42\n" },
      { { "read", path = "b.pdf" }, "pdftotext failed with exit code 1" },
    })
  end)

  it("names the missing program", function()
    local fixture <close> = create_fixture { ["a.pdf"] = PDF }
    fixture.server:add_replies(agent_fixture.create_call_reply { "read", path = "a.pdf" }, "done")
    fixture.test_home:run_program { "env", "PATH=/nonexistent", test_homes.binary, "-p", "go" }
    contains(fixture:get_last_request().results[1].text, "Install poppler-utils")
  end)
end)

describe("a background command", function()
  it("that exits immediately is reported by the starting call", function()
    local fixture <close> = agent_fixture.new()
    local result
    for _ = 1, 10 do -- On a busy machine the command may outlast the wait.
      result = fixture:call_tools { "shell", command = "echo port in use; exit 2", background = true }
      if result.is_error then
        break
      end
    end
    assert.equal("port in use\n[The background command has already exited.]\n[Exit code 2.]", result.output)
  end)

  it("whose shell leaves a process running is reported as started", function()
    local fixture <close> = agent_fixture.new()
    local output = fixture:call_tools({ "shell", command = "sleep 600 &", background = true }).output
    assert(uv.kill(-tonumber(output:match "^Started process (%d+)"), "sigkill"))
  end)
end)

describe("a tool's schema", function()
  it("is sent without exclusive bounds", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension(
      "bounded.lua",
      [[return { name = "bounded", handler = function() end,
        schema = { properties = { count = { type = "integer", exclusiveMinimum = 41 } } } }]]
    )
    contains(fixture:call_tools({ "bounded", count = 41 }).output, "must be more than 41")
    contains(fixture:get_last_request().raw, '"minimum":42')
    lacks(fixture:get_last_request().raw, "exclusiveM")
  end)
end)
