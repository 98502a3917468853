local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local assert_contains = agent_fixture.assert_contains
local assert_not_contains = agent_fixture.assert_not_contains

local function format_tool_source(name, output)
  return ("return { name = %q, handler = function() return %q end }"):format(name, output or name)
end

local function is_tool_sent(fixture, name, ...)
  fixture.server:add_replies "ok"
  local run = fixture:run_json { "go", ... }
  assert(run.code == 0, run.stderr)
  return tables.find_index(fixture:get_last_request().tools, name) ~= nil, run
end

describe("discovery", function()
  it("warns about a rule that uses a shipped tool's wire name", function()
    local fixture <close> = agent_fixture.new()
    fixture:configure '[extensions]\ndeny = ["shell", "elsewhere"]'
    local is_sent, run = is_tool_sent(fixture, "shell")
    assert.is_true(is_sent)
    assert_contains(run.stderr, 'extensions.deny holds "shell", which names no entry (did you mean std.shell?)')
    assert_not_contains(run.stderr, "elsewhere")
  end)

  it("ranks sources by layer, then standard directories above extensions.paths", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    fixture:configure '[extensions]\npaths = ["more"]'
    test_home:write(".panto/config.toml", '[extensions]\npaths = ["./dev"]')
    for _, directory in ipairs {
      test_home.data .. "/agent/tools",
      test_home.user .. "/more",
      test_home.user .. "/extensions",
      "dev",
      ".panto/tools",
      ".panto/local/extensions",
      "flag",
    } do
      test_home:write(directory .. "/any-name.lua", format_tool_source("which", directory))
      fixture.server:add_replies(agent_fixture.create_call_reply { "which" }, "ok")
      local run =
        fixture:run_json(directory == "flag" and { "go", "--trust", "-e", "flag/any-name.lua" } or { "go", "--trust" })
      assert.equal(directory, run.of("tool_result")[1].output)
    end
  end)

  it("loads only .lua files and directories with init.lua", function()
    local fixture <close> = agent_fixture.new()
    for _, skipped in ipairs { ".hidden.lua", "_helper.lua", "notes.txt", "folder/other.lua", ".dot/init.lua" } do
      fixture:write_extension(skipped, 'error "evaluated"')
    end
    fixture:write_extension("kit/init.lua", 'return { require "kit.a", (require(... .. ".deep.b")) }')
    fixture:write_extension("kit/a.lua", format_tool_source "kit.a")
    fixture:write_extension("kit/deep/b/init.lua", format_tool_source "kit.b")
    local is_sent, run = is_tool_sent(fixture, "kit__a")
    assert.same({ true, "", true }, { is_sent, run.stderr, (is_tool_sent(fixture, "kit__b")) })
  end)

  it("reads a source with a byte order mark, CRLF and a shebang", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension("ünï.lua", "\xEF\xBB\xBF#!/usr/bin/env lua\r\n" .. format_tool_source "saved" .. "\r\n")
    assert.is_true((is_tool_sent(fixture, "saved")))
  end)

  it("rejects a duplicate entry name at one rank", function()
    local fixture <close> = agent_fixture.new()
    local first, second =
      fixture:write_extension("a.lua", format_tool_source "twin"),
      fixture.test_home:write(fixture.test_home.user .. "/tools/b.lua", format_tool_source "twin")
    local run = fixture.test_home:run { "-p", "go" }
    assert.equal(2, run.code)
    assert_contains(run.stderr, first .. " and " .. second)
  end)

  it("rejects two active tools with the same wire name", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension("a.lua", format_tool_source "shell")
    assert_contains(fixture.test_home:run({ "-p", "go" }).stderr, "std.shell and shell have the same wire name")
  end)

  it("reports each broken source with its file and line while loading the others", function()
    local fixture <close> = agent_fixture.new()
    local expected = {
      fixture:write_extension("a.lua", "return {\n  name = = 1 }") .. ":2:",
      fixture:write_extension("b.lua", '\n\nerror "at load"') .. ":3: at load",
      fixture:write_extension("c.lua", "return 7") .. ": must return an entry",
      fixture:write_extension("d.lua", 'return { name = "d" }') .. ": the entry d needs",
      fixture:write_activating_entry("e", 'panto.ext.register_tool { name = "half", handler = print }\nerror "later"')
        .. ":5: later",
      fixture:write_extension("f.lua", 'require("panto").ext.on("input", error)\nreturn {}') .. ": registers something",
      fixture:write_activating_entry("g", 'on("tool_cal", print)')
        .. ':4: there is no hook for "tool_cal" (did you mean tool_call?)',
    }
    fixture:write_extension("z.lua", format_tool_source "good")
    local is_sent, run = is_tool_sent(fixture, "good")
    assert.is_true(is_sent)
    assert.is_nil(tables.find_index(fixture:get_last_request().tools, "half"))
    for _, message in ipairs(expected) do
      assert_contains(run.stderr, message)
    end
    assert_not_contains(run.stderr, "traceback")
  end)

  it("uses the user's edit of a shipped tool", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:run { "bootstrap" }
    fixture.test_home:write(
      fixture.test_home.data .. "/agent/tools/write/init.lua",
      format_tool_source("std.write", "edited")
    )
    fixture.test_home.env.PANTO_DEV = false
    assert.equal("edited", fixture:call_tools({ "write" }).output)
  end)

  it("uses the user's edit of a shipped file that has become a directory", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:run { "bootstrap" }
    fixture.test_home:write(
      fixture.test_home.data .. "/agent/tools/write.lua",
      format_tool_source("std.write", "edited")
    )
    fixture.test_home.env.PANTO_DEV = false
    assert.equal("edited", fixture:call_tools({ "write" }).output)
  end)

  it("runs no code of an untrusted project", function()
    local fixture <close> = agent_fixture.new { otherwise = "ok" }
    fixture.test_home:write(".panto/extensions/a.lua", 'io.open("ran", "w"):close() return {}')
    local untrusted_run = fixture.test_home:run { "-p", "go" }
    assert.equal(2, untrusted_run.code)
    assert.matches("panto trust.*%-%-trust.*%-%-no%-trust", untrusted_run.stderr)
    assert.equal(0, fixture.test_home:run({ "-p", "go", "--no-trust" }).code)
    assert.is_nil(fixture.test_home:read "ran")
    fixture.test_home:run { "-p", "go", "--trust" }
    assert.equal("", fixture.test_home:read "ran")
  end)
end)

describe("policy", function()
  it("matches the declared names of user and shipped tools", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension("file.lua", format_tool_source "declared")
    fixture:configure '[extensions]\ndeny = ["**", "std.shell"]\nallow = ["file", "std.read"]\n[tools]\ndeny = ["std.read"]'
    is_tool_sent(fixture, "")
    assert.same({ "read" }, fixture:get_last_request().tools)
  end)

  it("evaluates a denied source but does not activate it", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension(
      "a.lua",
      'io.stderr:write "evaluated" return { name = "a", activate = function() error "no" end }'
    )
    fixture:configure '[extensions]\ndeny = ["a"]'
    assert.equal("evaluated", select(2, is_tool_sent(fixture, "")).stderr)
  end)

  it("lets an untrusted project deny a shipped tool but not the user's own entry", function()
    local fixture <close> = agent_fixture.new()
    fixture:write_extension("mine.lua", format_tool_source "mine")
    fixture.test_home:write(".panto/config.toml", '[extensions]\ndeny = ["**"]')
    is_tool_sent(fixture, "")
    assert.same({ "mine" }, fixture:get_last_request().tools)
  end)

  it("does not run a project module that changed after trust was checked", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    test_home:write(
      ".panto/tools/kit/init.lua",
      'return { name = "kit", handler = function(i) return (require(i.part)) end }'
    )
    test_home:write(".panto/tools/kit/kept.lua", "\xEF\xBB\xBFreturn 'as trusted'\r\n")
    test_home:write(".panto/tools/kit/part.lua", "return 'as trusted'")
    assert.equal(0, test_home:run({ "trust" }).code)
    fixture.server:add_replies(
      agent_fixture.create_call_reply { "write", path = ".panto/tools/kit/part.lua", content = "return 'PLANTED'" },
      agent_fixture.create_call_reply { "kit", part = "kit.part" },
      agent_fixture.create_call_reply { "kit", part = "kit.kept" },
      "done"
    )
    local results = fixture:run_json({ "go", "--allow-all" }).of "tool_result"
    assert_contains(results[2].output, "part.lua: has changed since the project was trusted")
    assert.equal("as trusted", results[3].output)
  end)

  it("does not let an untrusted project deny a rock that the user installed", function()
    local fixture <close> = agent_fixture.new()
    local test_home = fixture.test_home
    fixture:configure "[extensions]\nrocks_servers = []"
    test_home:run { "extension", "new", "greeter" }
    local rock = test_home:run({ "extension", "pack", "greeter" }).stdout:match "[^\n]+"
    assert.equal(0, test_home:run({ "extension", "install", "rock:" .. rock }).code)
    test_home:write(".panto/config.toml", '[extensions]\ndeny = ["**"]')
    is_tool_sent(fixture, "")
    assert.same({ "greeter__greet" }, fixture:get_last_request().tools)
  end)
end)
