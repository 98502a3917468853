local async = require "std.system.async"
local json = require "std.json"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local uv = require "luv"

local create_call_reply = agent_fixture.create_call_reply
local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local function create_fixture_with_turns(...)
  local fixture = agent_fixture.new { otherwise = "ok" }
  for index, prompt in ipairs { ... } do
    assert.equal(0, fixture.test_home:run({ index == 1 and "-p" or "-cp", prompt }).code)
  end
  return fixture, fixture:list_session_files()[1]
end

describe("a session", function()
  it("is continued from its private file with the same request prefix", function()
    local fixture <close>, file = create_fixture_with_turns("one", "two")
    assert.equal("600", ("%o"):format(uv.fs_stat(file).mode & 511))
    assert.same({ "session", 1 }, { fixture:read_session_lines()[1].type, fixture:read_session_lines()[1].version })
    local first, second = table.unpack(fixture.server.requests)
    assert.same({ "one", "two" }, second.users)
    assert.same({ first.body.system, first.body.tools }, { second.body.system, second.body.tools })
  end)

  it("is not saved with --no-session", function()
    local fixture <close> = agent_fixture.new { "ok" }
    assert.equal(json.null, fixture:run_json({ "go", "--no-session" }).of("result")[1].session)
    assert.same({}, fixture:list_session_files())
  end)

  it("is found through a symlinked directory or by an id prefix", function()
    local fixture <close>, file = create_fixture_with_turns "one"
    assert(uv.fs_symlink(fixture.test_home.project, fixture.test_home.root .. "/link"))
    fixture.test_home:run { "-cp", "two", cwd = fixture.test_home.root .. "/link" }
    fixture.test_home:run {
      "-p",
      "--resume",
      file:match "/(%x%x%x%x%x%x)%x*%.jsonl$",
      "three",
      cwd = fixture.test_home.home,
    }
    assert.same({ "one", "two", "three" }, fixture:get_last_request().users)
  end)

  it("has one result for each tool call after SIGKILL, without rerunning any", function()
    local waiting = "echo run >>runs; until [ -e stop ]; do sleep 0.05; done"
    local fixture <close> = agent_fixture.new {
      create_call_reply(
        { "shell", command = "echo finished" },
        { "shell", command = waiting },
        { "shell", command = waiting }
      ),
      "ok",
    }
    local panto <close> = fixture.test_home:start { "-p", "go" }
    test_homes.wait_until(function()
      local file = fixture:list_session_files()[1]
      return file and fixture.test_home:read(file):find "finished\\n" and fixture.test_home:read "runs" == "run\n"
    end)
    uv.kill(panto.pid, "sigkill")
    panto:wait()
    fixture.test_home:write("stop", "")
    assert.equal(0, fixture.test_home:run({ "-cp", "again" }).code)
    local texts = tables.map(fixture:get_last_request().results, function(result)
      return result.text:match "interrupted" or result.text
    end)
    table.sort(texts)
    assert.same({ "finished\n", "interrupted", "interrupted" }, texts)
    assert.equal("run\n", fixture.test_home:read "runs")
    async.sleep(200) -- for the orphaned command to see `stop`
  end)

  for name, damage in pairs {
    ["a garbage line"] = function(data)
      return (data:gsub('[^\n]*"role":"assistant"[^\n]*', "\0garbage", 1))
    end,
    ["a line of the wrong shape"] = function(data)
      return (data:gsub('"text":"ok"', '"text":7', 1))
    end,
    ["a parent cycle"] = function(data)
      return (data:gsub('"parent":%d+', '"parent":5', 1))
    end,
    ["a torn last line"] = function(data)
      return data:sub(1, -20)
    end,
    ["a damaged header"] = function(data)
      return data:sub(9)
    end,
  } do
    it("loads with a warning despite " .. name, function()
      local fixture <close>, file = create_fixture_with_turns("one", "two")
      local damaged = damage(fixture.test_home:read(file))
      fixture.test_home:write(file, damaged)
      local run = fixture.test_home:run { "-cp", "three" }
      assert.equal(0, run.code)
      assert.matches("jsonl:%d+: ", run.stderr)
      fixture.test_home:run { "-cp", "four" }
      assert.matches("one.*two.*three.*four", table.concat(fixture:get_last_request().users))
      assert.equal(damaged, fixture.test_home:read(file):sub(1, #damaged))
    end)
  end

  it("loads after an editor gave it a byte order mark, CRLF and blank lines", function()
    local fixture <close>, file = create_fixture_with_turns "one"
    fixture.test_home:write(file, "\xEF\xBB\xBF" .. fixture.test_home:read(file):gsub("\n", "\r\n\r\n"))
    assert.equal("", fixture.test_home:run({ "-cp", "two" }).stderr)
    assert.same({ "one", "two" }, fixture:get_last_request().users)
  end)

  it("of a newer format version is rejected without modification", function()
    local fixture <close>, file = create_fixture_with_turns "one"
    local newer = fixture.test_home:read(file):gsub('"version":1', '"version":2')
    fixture.test_home:write(file, newer)
    assert_contains(fixture.test_home:run({ "-cp", "two" }).stderr, "newer panto")
    assert.equal(newer, fixture.test_home:read(file))
  end)

  it("is locked against a second process while it is open", function()
    local fixture <close> = agent_fixture.new { { text = "thinking", hang = true } }
    local _ <close> = fixture.test_home:start { "-p", "one" }
    test_homes.wait_until(function()
      return fixture.server.requests[1]
    end)
    local second = fixture.test_home:run { "-cp", "two" }
    assert.equal(2, second.code)
    assert_contains(second.stderr, "another panto has this session open")
    assert_not_contains(fixture.test_home:read(fixture:list_session_files()[1]), "two")
  end)

  it("waits briefly for a lock to be released", function()
    local fixture <close>, file = create_fixture_with_turns "one"
    local lock <close> = assert(require("std.system.fs").lock(file))
    async.after(100, function()
      lock:close()
    end)
    assert.equal(0, fixture.test_home:run({ "-cp", "two" }).code)
  end)

  it("stores a partial reply without sending it to the model again", function()
    local fixture <close> = agent_fixture.new { { text = "half an ans", reset = true }, "ok" }
    fixture:configure "[api]\nretries = 0"
    assert.equal(1, fixture.test_home:run({ "-p", "one" }).code)
    local lines = fixture:read_session_lines()
    assert.same({ "error", "half an ans" }, { lines[#lines].message.stop, lines[#lines].message.content[1].text })
    fixture.test_home:run { "-cp", "two" }
    assert.same({}, fixture:get_last_request().assistants)
  end)

  it("stores the system prompt only when it changes", function()
    local fixture <close>, file = create_fixture_with_turns("one", "two")
    local function list_system_prompts()
      return tables.map(fixture:read_session_lines(), function(line)
        return line.blocks
      end)
    end
    assert.equal(1, #list_system_prompts())
    local before = fixture.test_home:read(file)
    fixture.test_home:write(fixture.test_home.user .. "/SYSTEM.md", "New seed.")
    fixture.test_home:write(fixture.test_home.user .. "/APPEND_SYSTEM.md", "Appended.")
    fixture.test_home:run { "-cp", "three" }
    assert.same(
      { 2, "New seed.", "Appended." },
      { #list_system_prompts(), list_system_prompts()[2][1], list_system_prompts()[2][2] }
    )
    assert.matches("^New seed%.%s+Appended%.", fixture:get_last_request().system)
    assert.equal(before, fixture.test_home:read(file):sub(1, #before))
  end)

  it("of format version 1 opens completely", function()
    local fixture <close>, file = create_fixture_with_turns "replaced"
    fixture.test_home:write(file, assert(require("std.system.fs").read "tests/fixtures/session-v1.jsonl"))
    assert.equal("", fixture.test_home:run({ "-cp", "next" }).stderr)
    local request = fixture:get_last_request()
    assert.matches("The user greeted.*list the files.*next", table.concat(request.users))
    assert.same({ "a.txt\n", "One file." }, { request.results[1].text, request.assistants[#request.assistants] })
    assert_not_contains(request.raw, "abandoned")
  end)
end)

describe("panto sessions", function()
  local HOSTILE = "<script>alert(1)</script> ``` \27[2J ![x](http://127.0.0.1/)"

  it("lists this directory's sessions or all, newest first", function()
    local fixture <close> = create_fixture_with_turns "older"
    fixture.test_home:run { "-p", "newer" }
    fixture.test_home:run { "-p", "elsewhere", cwd = fixture.test_home.home }
    assert.matches(
      "^%x+  [%d :-]+  newer\n%x+  [%d :-]+  older\n$",
      fixture.test_home:run({ "sessions", "list" }).stdout
    )
    local all = json.decode(fixture.test_home:run({ "sessions", "list", "--all", "--json" }).stdout)
    assert.same({ 3, "elsewhere", fixture.test_home.home }, { #all, all[1].title, all[1].cwd })
  end)

  it("titles a session with the prompt text, without attachments", function()
    local fixture <close> = agent_fixture.new { "ok" }
    fixture.test_home:run_lua [[require("panto").agent { session = true }:run {
      { type = "text", text = "look" }, { type = "text", text = "CONTENT", attached = "a.txt" } }]]
    assert.matches("  look\n$", fixture.test_home:run({ "sessions", "list" }).stdout)
  end)

  it("lists sessions without reading entire files", function()
    local fixture <close>, file = create_fixture_with_turns "sparse"
    assert.equal(0, fixture.test_home:run_program({ "truncate", "-s", "200G", file }).code)
    assert_contains(fixture.test_home:run({ "sessions", "list" }).stdout, "sparse")
  end)

  it("sanitizes the text that it shows and exports", function()
    local fixture <close> = create_fixture_with_turns(HOSTILE)
    local shown = fixture.test_home:run({ "sessions", "show" }).stdout
    assert_contains(shown, "␛[2J")
    fixture.test_home:run { "sessions", "export", "-o", "out.html" }
    local page = fixture.test_home:read "out.html"
    assert_contains(page, "&#60;script&#62;alert(1)")
    assert_not_contains(page, "<script")
    local markdown = fixture.test_home:run({ "sessions", "export" }).stdout
    assert.matches("^# \\<script\\>.*\n````markdown\n<script>[^\n]*\n````\n", markdown)
    assert_not_contains(shown .. page .. markdown, "\27")
    local entries = json.decode(fixture.test_home:run({ "sessions", "show", "--json" }).stdout).entries
    assert.equal(HOSTILE, entries[1].message.content[1].text)
  end)
end)
