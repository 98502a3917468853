local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local assert_contains = agent_fixture.assert_contains
local EXAMPLES = test_homes.checkout .. "/examples/"

local function install_example(fixture, name)
  fixture:write_extension(name, fixture.test_home:read(EXAMPLES .. "extensions/" .. name))
end

describe("the example", function()
  it("guard blocks a push in a headless run", function()
    local fixture <close> = agent_fixture.new()
    install_example(fixture, "guard.lua")
    local push, other = fixture:call_tools({ "shell", command = "git push" }, { "shell", command = "echo fine" })
    assert.same(
      { "Blocked by example.guard: the user did not agree to a push", "fine\n" },
      { push.output, other.output }
    )
  end)

  it("shell replaces std.shell and is sandboxed", function()
    local fixture <close> = agent_fixture.new()
    install_example(fixture, "logged_shell.lua")
    fixture:configure '[extensions]\ndeny = ["std.shell"]'
    local inside, outside = fixture:call_tools(
      { "shell", command = "echo hi" },
      { "shell", command = "touch ~/elsewhere" }
    )
    assert.same({ "shell", "hi\n", true }, { inside.name, inside.output, outside.is_error })
    assert.equal("echo hi\ntouch ~/elsewhere\n", fixture.test_home:read(fixture.test_home.data .. "/commands.log"))
  end)

  it("protocol serves a provider without network access", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure '[providers.echo]\nprotocol = "echo"'
    assert_contains(fixture.test_home:run({ "-p", "hi", "--model", "echo:e1" }).stderr, "no active extension registers")
    install_example(fixture, "echo_protocol.lua")
    assert.equal("e1 heard: hi\n", fixture.test_home:run({ "-p", "hi", "--model", "echo:e1" }).stdout)
  end)

  it("footer item shows the branch", function()
    local fixture <close> = agent_fixture.new { "ok" }
    install_example(fixture, "branch_status.lua")
    fixture.test_home:run_program { "git", "init", "-q", "-b", "topic" }
    local run = fixture.test_home:run_lua [[
      local agent = require("panto").agent()
      agent:run "go"
      print(agent.host.extensions.ui_hub.statuses["example.branch"])]]
    assert.equal("⎇ topic\n", run.stdout)
  end)

  it("script runs its agents concurrently", function()
    local count, files = 100, {}
    local fixture <close> = agent_fixture.new()
    for index = 1, count do
      files[index] = "file" .. index
      fixture.server:add_replies(function(request)
        test_homes.wait_until(function()
          return #fixture.server.requests == count
        end)
        return "saw " .. request.prompt
      end)
    end
    local run = fixture.test_home:run(tables.extend({ "lua", EXAMPLES .. "scripts/review_many.lua" }, files))
    assert.matches("^file1: saw Review file1\n.*\nfile100: saw Review file100\n$", run.stdout)
  end)
end)

describe("the manual's Lua", function()
  local function iterate_lua_blocks(page)
    return assert(require("std.system.fs").read(test_homes.checkout .. "/docs/" .. page)):gmatch "```lua\n(.-)```"
  end

  it("in extensions.md registers its tool, hook and command", function()
    local fixture <close> = agent_fixture.new()
    local next_block = iterate_lua_blocks "extensions.md"
    fixture:write_extension("greet.lua", next_block())
    fixture:write_extension("extras.lua", next_block())
    local greeting, write = fixture:call_tools(
      { "acme__greet", who = "you" },
      { "write", path = "a.lock", content = "" }
    )
    assert.same(
      { "Hello, you!", "Blocked by acme.extras: lock files are generated" },
      { greeting.output, write.output }
    )
    fixture.server:add_replies "ok"
    fixture:run_json { "/explain a.c" }
    assert.equal("Explain a.c to a newcomer.", fixture:get_last_request().prompt)
  end)

  it("in library.md prints the documented output", function()
    local fixture <close> = agent_fixture.new()
    assert.equal(
      'today.md\t2\tship it\n{"lines":["a","b"]}\n',
      fixture.test_home:run_lua(iterate_lua_blocks "library.md"()).stdout
    )
  end)

  it("in plugins.md is a working plugin", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    local manifest = test_home:read(test_homes.checkout .. "/docs/plugins.md"):match "```toml\n(.-)```"
    test_home:write(test_home.user .. "/plugins/wordcount/plugin.toml", manifest)
    test_home:write(test_home.user .. "/plugins/wordcount/init.lua", iterate_lua_blocks "plugins.md"())
    test_home:write("a.txt", "one two three")
    test_home:run { "plugin", "approve", "wordcount" }
    assert.equal("3", fixture:call_tools({ "wordcount__file", path = "a.txt" }).output)
  end)

  it("in scripting.md runs", function()
    local fixture <close> = agent_fixture.new { agent_fixture.create_call_reply { "clock" }, "Monday.", "Tuesday." }
    assert.equal("Monday.\nTuesday.", fixture.test_home:run_lua(iterate_lua_blocks "scripting.md"()).stdout)
  end)
end)

describe("a bundle", function()
  local function run_review(fixture, bundle)
    fixture.server:add_replies(agent_fixture.create_call_reply { "review__verdict", verdict = "pass" }, "No faults.")
    return fixture.test_home:run { "run", bundle, "-p", input = "a diff" }
  end

  it("inherits only providers, auth and the default model", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure '[extensions]\ndeny = ["review.verdict"]'
    fixture:write_extension("ambient.lua", 'error "evaluated"')
    fixture.test_home:write(fixture.test_home.user .. "/APPEND_SYSTEM.md", "Ambient.")
    fixture.test_home:write(".panto/extensions/untrusted.lua", 'error "evaluated"')
    local state = fixture.test_home:write(fixture.test_home.data .. "/state.toml", '[extensions]\nrocks = ["absent"]\n')
    local run = run_review(fixture, EXAMPLES .. "bundle")
    assert.same(
      { 0, "No faults.\n", "", "pass\n" },
      { run.code, run.stdout, run.stderr, fixture.test_home:read "verdict.txt" }
    )
    assert.same({ "review__verdict", "read" }, fixture:get_last_request().tools)
    assert.matches("^You review the diff", fixture:get_last_request().system)
    agent_fixture.assert_not_contains(fixture:get_last_request().system, "Ambient.")
    assert.equal('[extensions]\nrocks = ["absent"]\n', fixture.test_home:read(state))
  end)

  it("runs from an archive with or without a top-level directory", function()
    local fixture <close> = agent_fixture.new()
    for directory, member in pairs { [EXAMPLES] = "bundle", [EXAMPLES .. "bundle"] = "." } do
      fixture.test_home:run_program { "tar", "czf", "b.tar.gz", "-C", directory, member }
      assert.equal("No faults.\n", run_review(fixture, "b.tar.gz").stdout)
      assert.same({ "review__verdict", "read" }, fixture:get_last_request().tools)
    end
    assert.same({}, (require("std.system.fs").list(fixture.test_home.env.TMPDIR)))
  end)

  it("that is missing or not an archive is a usage error", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("broken.tar.gz", "not an archive")
    for _, bundle in ipairs { "absent", "broken.tar.gz" } do
      local run = fixture.test_home:run { "run", bundle, "-p", "go" }
      assert.equal(2, run.code)
      assert_contains(run.stderr, bundle)
    end
  end)
end)
