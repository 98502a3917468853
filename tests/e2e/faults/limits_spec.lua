-- Input far past a limit of docs/limits.md, given to a panto that may map only so much memory.
local faults = require "support.fault_injection"
local http_server = require "support.http_server"
local model_server = require "support.model_server"
local plugins = require "support.plugins"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local assert_contains, assert_not_contains, run_shell =
  agent_fixture.assert_contains, agent_fixture.assert_not_contains, faults.run_shell

local MIB <const> = 1 << 20
local NESTED_ARRAYS <const> = ("["):rep(20000) .. ("]"):rep(20000)
-- Each thread's arena of glibc would count 64 MiB that it never touches.
local MEMORY_LIMIT_SCRIPT <const> = 'ulimit -v 524288; export MALLOC_ARENA_MAX=1; exec "$@"'

local function apply_memory_limit(test_home)
  function test_home.run(_, command)
    local run = test_home:run_program(
      tables.merge(command, tables.extend({ "sh", "-c", MEMORY_LIMIT_SCRIPT, "sh", test_homes.binary }, command))
    )
    run.output = run.stdout .. run.stderr
    assert(run.code <= 2 and not run.timed_out, ("exit status %d: %s"):format(run.code, run.stderr))
    assert_not_contains(run.output, "not enough memory")
    assert_not_contains(run.output, "traceback")
    return run
  end
end

-- Creates a sparse file of 3 GiB.
local function create_huge_file(test_home, path, start)
  assert(test_home:run_program({ "truncate", "-s", "3G", test_home:write(path, start or "") }).code == 0)
end

-- Responds to every request with `start`, and then repeats `chunk` until the client disconnects.
local function start_endless_server(status, content_type, start, chunk)
  chunk = chunk:rep(MIB // #chunk + 1)
  return http_server.start(function(_, reply)
    reply:head(status, { ["content-type"] = content_type })
    reply:write(start)
    repeat
    until not reply:write(chunk)
  end)
end

describe("under a memory cap of 512 MiB", function()
  local fixture, test_home
  before_each(function()
    fixture = agent_fixture.new { otherwise = "done" }
    test_home = fixture.test_home
    apply_memory_limit(test_home)
  end)
  after_each(function()
    fixture:__close()
  end)

  local SKILL <const> = ".config/panto/skills/a/SKILL.md"
  for _, case in ipairs {
    { ".config/panto/config.toml", "limit of 1 MiB" },
    { "project/.panto/config.toml", "limit of 1 MiB" },
    { ".config/panto/models.toml", "limit of 16 MiB" },
    { ".config/panto/SYSTEM.md", "limit of 1 MiB" },
    { "project/AGENTS.md", "limit of 1 MiB" },
    { SKILL, "limit of 1 MiB" },
    { ".config/panto/extensions/a.lua", "limit of 16 MiB" },
    { "project/.panto/extensions/a.lua", "128 MiB" },
    { ".config/panto/plugins/a/plugin.toml", "limit of 256 KiB" },
    { ".config/panto/config.toml", "recurs", content = "a = " .. NESTED_ARRAYS },
    { ".config/panto/config.toml", "recurs", content = ("a."):rep(20000) .. "a = 1" },
    { SKILL, "limit of 64 KiB", content = "---\n" .. ("a: b\n"):rep(20000) .. "---\n" },
    { SKILL, "more than 64 levels deep", content = "---\ndescription:\n  " .. ("- "):rep(20000) .. "\n---\n" },
    { SKILL, "alias", content = "---\na: &a\n  - x\nb:\n  - *a\n  - *a\n---\n" },
  } do
    it(("%s is rejected: %s"):format(case[1], case[2]), function()
      local path = test_home.home .. "/" .. case[1]
      if case.content then
        test_home:write(path, case.content)
      else
        create_huge_file(test_home, path)
      end
      local run = test_home:run { "-p", "hi" }
      assert_contains(run.stderr, case[2])
      assert_contains(run.stderr, case[1]:match "[^/]*$")
    end)
  end

  it("huge files in the data directory do not prevent a start", function()
    test_home:run { "-p", "hi" }
    for _, name in ipairs { "state.toml", "history.jsonl", "auth/mock.json", "agent/.staged" } do
      create_huge_file(test_home, test_home.data .. "/" .. name)
    end
    assert.equal("done\n", test_home:run({ "-p", "hi" }).stdout)
    create_huge_file(test_home, fixture:list_session_files()[1])
    assert_contains(test_home:run({ "-cp", "hi" }).stderr, "the line is damaged")
  end)

  it("stdin is accepted up to its limit and rejected beyond it", function()
    create_huge_file(test_home, "input")
    for _, source in ipairs { "yes |", "<input" } do
      local run = test_home:run_program {
        "sh",
        "-c",
        source .. ' sh -c "$0" sh "$1" -p hi',
        MEMORY_LIMIT_SCRIPT,
        test_homes.binary,
      }
      assert_contains(run.stderr, "over the limit of 32 MiB")
    end
    assert.equal("done\n", test_home:run({ "-p", "hi", input = ("0123456789abcde\n"):rep(2 * MIB) }).stdout)
  end)

  local DELTA <const> = 'data: {"choices":[{"delta":{"content":"' .. ("x"):rep(4000) .. '"}}]}\n\n'
  local CALL <const> = 'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%s"}}]}}]}\n\n'
  local DETAIL <const> = 'data: {"choices":[{"delta":{"reasoning_details":[{"data":"%s"}]}}]}\n\n'
  local THINKING <const> = 'data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}\n\n'
  local SIGNATURE <const> = 'data: {"type":"content_block_delta","index":0,"delta":{"signature":"%s"}}\n\n'
  for name, case in pairs {
    ["an event"] = { 200, "data: ", "x", "16 MiB" },
    ["a reply"] = { 200, "", DELTA, "64 MiB" },
    ["a tool call"] = { 200, "", CALL:format(("x"):rep(4000)), "64 MiB" },
    ["encrypted reasoning"] = { 200, "", DETAIL:format(("x"):rep(4000)), "128 MiB" },
    ["a signature"] = { 200, THINKING, SIGNATURE:format(("x"):rep(4000)), "128 MiB", style = "anthropic_messages" },
    ["an error page"] = { 400, "", "x", "400" },
    ["a nest of JSON"] = { 200, "data: " .. NESTED_ARRAYS .. "\n\n", "x", "event" },
  } do
    it(name .. " from a provider is aborted if it never ends", function()
      local server <close> = start_endless_server(case[1], "text/event-stream", case[2], case[3])
      test_home:configure(model_server.format_config(server, case.style or "openai_chat") .. "[api]\nretries = 0")
      local run = test_home:run { "-p", "hi", "--no-session" }
      assert.equal(1, run.code)
      assert_contains(run.stderr, case[4])
    end)
  end

  it("the tools truncate or reject huge input without ending the turn", function()
    create_huge_file(test_home, "huge.txt", ("text\n"):rep(20000))
    create_huge_file(test_home, "huge.png", "\x89PNG\r\n\26\n")
    run_shell(test_home, "truncate -s 400M large.txt")
    test_home:write("many.txt", ("a"):rep(16 * MIB))
    test_home:write("some.txt", ("a"):rep(50000))
    fixture:write_extension("loud.lua", 'return { name = "loud", handler = function() return ("x"):rep(50 << 20) end }')
    local page <close> = start_endless_server(200, "text/html", "", "<p>x")
    fixture:configure '[permissions]\nextra_grant = ["net:private:127.0.0.1"]'
    local cases = {
      { { "read", path = "huge.txt" }, "offset" },
      { { "read", path = "huge.png" }, "limit of" },
      { { "grep", pattern = "a", path = "many.txt" }, "aaaa" },
      { { "edit", path = "large.txt", old_text = "a", new_text = "b" }, "limit of 256 MiB" },
      { { "edit", path = "many.txt", old_text = "a", new_text = "b", replace_all = true }, "limit of 500000" },
      {
        { "edit", path = "some.txt", old_text = "a", new_text = ("b"):rep(50000), replace_all = true },
        "limit of 256 MiB",
      },
      { { "shell", command = "head -c 600M /dev/zero | tr '\\0' x" }, "omitted here" },
      { { "fetch", url = page.url }, "5 MiB" },
      { { "loud" }, "cut from the middle" },
    }
    for _, case in ipairs(cases) do
      local result = fixture:call_tools(case[1])
      assert_contains(result.output, case[2])
      assert.is_true(#result.output < MIB + 1000)
    end
    fixture.server:add_replies { calls = { { name = "read", arguments = '{"path":' .. NESTED_ARRAYS .. "}" } } }
    assert.equal("done\n", test_home:run({ "-p", "hi" }).stdout)
    assert_contains(fixture:get_last_request().results[1].text, "JSON")
  end)

  it("an MCP server that sends an endless message is disconnected", function()
    local events <close> = start_endless_server(200, "text/event-stream", "data: ", "x")
    local body <close> = start_endless_server(200, "application/json", '"', "x")
    for server, limit in pairs {
      ['command = "cat"\nargs = ["/dev/zero"]'] = "64 MiB",
      [("url = %q"):format(events.url)] = "16 MiB",
      [("url = %q"):format(body.url)] = "64 MiB",
    } do
      fixture:configure("[mcp.loud]\nstart_timeout = 0\n" .. server)
      local run = test_home:run { "-p", "hi" }
      assert.equal("done\n", run.stdout)
      assert_contains(run.stderr, limit)
    end
  end)

  it("an endless ACP message is rejected", function()
    local run = test_home:run_program {
      "sh",
      "-c",
      'cat /dev/zero | sh -c "$0" sh "$1" acp',
      MEMORY_LIMIT_SCRIPT,
      test_homes.binary,
    }
    assert_contains(run.stderr, "64 MiB")
  end)

  it("an endless catalog, release manifest or login response is rejected", function()
    local server <close> = start_endless_server(200, "application/json", '{"a":"', "x")
    local settings = '[models]\ncatalog_url = "@"\n[update]\nurl = "@"\n'
      .. '[auth.login]\nclient_id = "a"\ndevice_code_url = "@"\ntoken_url = "@"'
    fixture:configure((settings:gsub("@", server.url)))
    assert_contains(test_home:run({ "models", "sync" }).output, "64 MiB")
    assert_contains(test_home:run({ "update", "--check" }).output, "1 MiB")
    assert_contains(test_home:run({ "auth", "login", "login" }).output, "1 MiB")
  end)

  it("an archive that expands beyond the limit is rejected", function()
    run_shell(test_home, "truncate -s 600M zeros; tar cf - zeros | gzip -1 > bundle.tar.gz; rm zeros")
    assert_contains(test_home:run({ "run", "bundle.tar.gz", "-p", "hi" }).stderr, "512 MiB")
  end)

  it("an endless download from a rocks server is aborted", function()
    local site <close> = rocks.new()
    local server <close> = start_endless_server(200, "application/zip", "", "x")
    apply_memory_limit(site.test_home)
    assert_contains(site.test_home:run({ "rocks", "install", server.url .. "/a-1.0-1.src.rock" }).output, "256 MiB")
  end)

  it("a plugin that exceeds its memory limit is stopped", function()
    plugins.write_plugin(test_home, "a", "", 'local held = "x" while true do held = held .. held end')
    local run = test_home:run { "-p", "hi" }
    assert.equal("done\n", run.stdout)
    assert_contains(run.stderr, "memory")
  end)
end)
