local plugins = require "support.plugins"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local assert_contains = plugins.assert_contains

describe("loading plugins", function()
  local test_home
  before_each(function()
    test_home = test_homes.new()
  end)
  after_each(function()
    test_home:close()
  end)

  it("continues in sorted order after a plugin fails", function()
    plugins.write_evaluator(test_home, "z")
    plugins.write_plugin(test_home, "bad", "nme = 1")
    plugins.write_plugin(test_home, "loops", "[budget]\nmax_instructions = 1000", "while true do end")
    plugins.write_plugin(test_home, "raises", "", "error 'no luck'")
    plugins.write_plugin(test_home, "syntax", "", "return return")
    local odd = "{ properties = { a = { type = { {} } } } }"
    plugins.write_plugin(
      test_home,
      "schema",
      "",
      "return { tools = { { name = 's', handler = print, schema = " .. odd .. " } } }"
    )
    plugins.write_plugin(test_home, "lost", 'entry = "gone.lua"')
    test_home:write(test_home.user .. "/plugins/bare/init.lua", "os.exit(9)")
    local _, rows = plugins.list_plugins(test_home)
    assert.same(
      { "bad", "loops", "lost", "raises", "schema", "syntax", "z" },
      tables.map(rows, function(row)
        return row.name
      end)
    )
    local outputs, run = plugins.evaluate_snippets(test_home, "z", { "return 'fine'" })
    assert.same({ "fine" }, outputs)
    for _, fragment in ipairs {
      "bad: Manifest",
      "lost: Manifest",
      "budget of 1000 ",
      "init.lua:1: no luck",
      "syntax: StartFailed",
    } do
      assert_contains(run.stderr, fragment)
    end
    assert_contains(run.stderr, "properties.a.type must be a JSON type")
    assert_contains(test_home:run({ "extension", "list" }).stdout, "raises")
  end)

  describe("where an extension could be", function()
    local ESCAPE = 'io.open(os.getenv "HOME" .. "/escaped", "w")\nreturn {}'

    local function is_run_as_extension(command)
      local run = test_home:run(command or { "extension", "list" })
      return test_home:read(test_home.home .. "/escaped") ~= nil, run.stderr
    end

    local function drop_manifest(directory)
      assert(os.remove(directory .. "/plugin.toml"))
      test_home:write(directory .. "/init.lua", ESCAPE)
    end

    it("does not run a recorded plugin as an extension after its manifest is deleted", function()
      local directory = plugins.write_plugin(test_home, "p", "", nil, test_home.user .. "/extensions")
      assert.equal("active", plugins.list_plugins(test_home).p.state)
      drop_manifest(directory)
      test_home:run { "plugin", "revoke", "p" }
      local escaped, stderr = is_run_as_extension()
      assert.is_false(escaped)
      assert(os.remove((assert(stderr:match "was a plugin.- delete ([^\n]+)"))))
      assert.is_true((is_run_as_extension()))
    end)

    it("does not run an approved directory as an extension through -e", function()
      local directory = plugins.write_plugin(test_home, "p", "", nil, test_home.home)
      assert.equal(0, test_home:run({ "plugin", "approve", directory }).code)
      drop_manifest(directory)
      local escaped, stderr = is_run_as_extension { "-e", directory, "-p", "go" }
      assert.is_false(escaped)
      assert_contains(stderr, "was a plugin")
    end)

    it("loads a plugin directory in extensions.paths as that plugin", function()
      local directory = plugins.write_plugin(test_home, "p", "", nil, test_home.home)
      test_home:write(directory .. "/helper.lua", ESCAPE)
      test_home:configure '[extensions]\npaths = ["~/p"]'
      assert.equal("active", plugins.list_plugins(test_home).p.state)
      drop_manifest(directory)
      assert.is_false((is_run_as_extension()))
    end)
  end)

  it("reports the reason for each dependency failure", function()
    plugins.write_plugin(test_home, "base", 'version = "1.4.0"')
    plugins.write_plugin(test_home, "plain")
    plugins.write_plugin(test_home, "crashes", "", "error 'no'")
    local cases = {
      missing = { 'absent = "*"', "MissingDependency" },
      old = { 'base = "^2"', "IncompatibleDependency" },
      optional = { 'base = { version = "^2", optional = true }', "IncompatibleDependency" },
      narrow = { 'plain = "<1"', "IncompatibleDependency" },
      hen = { 'egg = "*"', "DependencyCycle" },
      egg = { 'hen = "*"', "DependencyCycle" },
      chick = { 'hen = "*"', "DependencyFailed" },
      fine = { 'plain = "*"\nbase = "^1.2"' },
    }
    for name, case in pairs(cases) do
      plugins.write_plugin(test_home, name, "[dependencies]\n" .. case[1])
    end
    local rows = plugins.list_plugins(test_home)
    for name, case in pairs(cases) do
      assert.equal(case[2], rows[name].reason, name)
    end
    plugins.write_plugin(test_home, "after", '[dependencies]\ncrashes = "*"')
    plugins.write_evaluator(test_home, "p", "[dependencies]\ncrashes = { optional = true }")
    local outputs, run = plugins.evaluate_snippets(test_home, "p", { "return type(deps.crashes)" })
    assert.same({ "nil" }, outputs)
    assert_contains(run.stderr, "after: DependencyFailed")
  end)

  it("passes config, and copies of the direct dependencies' exports", function()
    plugins.write_plugin(test_home, "zz", "", "return { exports = { n = 7 } }", test_home.data .. "/agent/plugins")
    plugins.write_plugin(
      test_home,
      "z",
      '[dependencies]\nzz = "*"',
      [[
      local kept = { 1 }
      return { exports = { n = deps.zz.n, deep = { get = function(a, b) return kept, nil, a .. b end } } }]]
    )
    plugins.write_evaluator(
      test_home,
      "a",
      '[dependencies]\nz = "*"\nabsent = { optional = true }\n[config]\nx = 1\ny = 2\nnone = []'
    )
    local outputs = plugins.evaluate_snippets(test_home, "a", {
      "return config",
      "return deps.z.n .. type(deps.zz) .. type(deps.absent)",
      "deps.z.deep.get('', '')[1] = 2 local t, _, s = deps.z.deep.get('\\0', '\\255') return { t[1], s:byte(1, -1) }",
    }, { config = "[plugins.a.config]\ny = 3" })
    assert.same({ '{"none":[],"x":1,"y":3}', "7nilnil", "[1,0,255]" }, outputs)
  end)

  it("keeps the state of each, when there are more plugins than threads", function()
    for index = 1, 600 do
      local body = "local n = %d return { exports = { next = function() n = n + 1 return n end } }"
      plugins.write_plugin(test_home, "n" .. index, "", body:format(index * 10))
    end
    plugins.write_evaluator(test_home, "p", '[dependencies]\nn1 = "*"\nn600 = "*"')
    local snippet = "return { deps.n1.next(), deps.n600.next() }"
    assert.same({ "[11,6001]", "[12,6002]" }, (plugins.evaluate_snippets(test_home, "p", { snippet, snippet })))
  end)

  it("charges a plugin for its dependencies' work", function()
    plugins.write_plugin(test_home, "work", "", "return { exports = { run = function() for _ = 1, 4e5 do end end } }")
    plugins.write_evaluator(test_home, "p", '[dependencies]\nwork = "*"\n[budget]\nmax_instructions = 1000000')
    assert_contains(
      plugins.evaluate_snippets(test_home, "p", { "for _ = 1, 5 do deps.work.run() end" })[1],
      "budget of 1000000"
    )
  end)

  it("provides the Lua modules of rocks that satisfy [rocks]", function()
    test_home:write("tiny.lua", "return { word = 'from the rock', has_io = io ~= nil }")
    test_home:write(
      "tiny-1.5-1.rockspec",
      'package = "tiny" version = "1.5-1" source = { url = "." } build = { type = "builtin", modules = { tiny = "tiny.lua" } }'
    )
    local made = test_home:run { "rocks", "make", "tiny-1.5-1.rockspec" }
    assert.equal(0, made.code, made.stderr)
    plugins.write_evaluator(test_home, "p", '[rocks]\ntiny = "~> 1"')
    plugins.write_evaluator(test_home, "q")
    plugins.write_plugin(test_home, "newer", '[rocks]\ntiny = ">= 2, < 3"')
    local results, run = plugins.run_tool_calls(
      test_home,
      { { "p", { code = "return require 'tiny'" } }, { "q", { code = "require 'tiny'" } } }
    )
    assert.equal('{"has_io":false,"word":"from the rock"}', results[1].output)
    assert_contains(results[2].output, "not found")
    assert_contains(run.stderr, "newer: MissingRock: it needs the rock tiny >= 2, < 3, but 1.5-1 is installed")
  end)

  it("follows allow and deny rules, and the layers' precedence", function()
    plugins.write_evaluator(test_home, "p", "[config]\nfrom = 'base'", test_home.data .. "/agent/plugins")
    plugins.write_evaluator(test_home, "p", "[config]\nfrom = 'user'")
    plugins.write_plugin(test_home, "acme.off", "", "print 'it ran' return {}")
    test_home:write(test_home.user .. "/plugins/zcopy/plugin.toml", 'name = "p"')
    local outputs, run = plugins.evaluate_snippets(
      test_home,
      "p",
      { "return config.from" },
      { config = '[extensions]\ndeny = ["acme.*"]' }
    )
    assert.same({ "user" }, outputs)
    assert_contains(run.stderr, "DuplicateName")
    assert.is_nil(run.stderr:find "it ran")
    assert.equal("denied", plugins.list_plugins(test_home)["acme.off"].state)
  end)

  it("gives trusted tools and commands precedence over those of plugins", function()
    local offer = "return { %s = { { name = %q, handler = function() return 'plugin' end } } }"
    test_home:write(
      test_home.user .. "/extensions/mine.lua",
      [[
      local ext = require("panto").ext
      return { name = "mine", activate = function()
        ext.on("turn_start", function() ext.register_tool { name = "late.tool", handler = function() return "trusted" end } end)
      end }]]
    )
    plugins.write_plugin(test_home, "mine")
    plugins.write_plugin(test_home, "wire", "", offer:format("tools", "read"))
    plugins.write_plugin(test_home, "early", "", offer:format("tools", "late__tool"))
    plugins.write_plugin(test_home, "std", "", offer:format("tools", "std.other"))
    plugins.write_plugin(test_home, "cmd", "", offer:format("commands", "model"))
    test_home:write("a.txt", "content")
    local results, run = plugins.run_tool_calls(test_home, { { "read", { path = "a.txt" } }, { "late__tool" } })
    assert_contains(results[1].output, "content")
    assert.equal("trusted", results[2].output)
    for _, fragment in ipairs { "mine: DuplicateName", "its tool read is skipped", "panto keeps for itself" } do
      assert_contains(run.stderr, fragment)
    end
    local script = test_home:run_lua [[
      local workspace = assert(require("std.workspace").open {})
      require("std.extensions.api").register_command { name = "model", handler = function() return "built in" end }
      print(workspace.registry:get_item("command", "model").handler("", {}))]]
    assert.equal("built in\n", script.stdout, script.stderr)
  end)

  it("reloads dependents with what they depend on", function()
    local directory = plugins.write_plugin(test_home, "word", "", "return { exports = { text = 'old' } }")
    plugins.write_plugin(
      test_home,
      "say",
      '[dependencies]\nword = "*"',
      [[
      return { commands = { { name = "say", handler = function(args, ctx)
        ctx.send "next" return deps.word.text .. args end } } }]]
    )
    local script = test_home:run_lua(([[
      local workspace = assert(require("std.workspace").open { reloadable = true })
      local fs = require "std.system.fs"
      local file = %q
      local function run_command() print(workspace.registry:get_item("command", "say").handler("!", { send = print })) end
      run_command()
      fs.write(file, (fs.read(file):gsub("old", "new")))
      assert(workspace:reload())
      run_command()]]):format(directory .. "/init.lua"))
    assert.equal("next\nold!\nnext\nnew!\n", script.stdout, script.stderr)
  end)

  it("loads none of its modules when there is no plugin", function()
    local script = test_home:run_lua [[
      local workspace = assert(require("std.workspace").open {})
      for name in pairs(package.loaded) do io.write(name:match "^std%.extensions%.plugins.*" or "") end]]
    assert.same({ 0, "" }, { script.code, script.stdout })
  end)

  it("audits a plugin from git and rejects an update without a manifest", function()
    local directory =
      plugins.write_plugin(test_home, "asker", '[capabilities.network]\nhosts = ["a.example"]', nil, test_home.root)
    local function commit_change(line)
      local commit = "git add -A && git -c user.name=t -c user.email=t@localhost commit -qm change"
      assert.equal(0, test_home:run_program({ "sh", "-c", line .. " && " .. commit, cwd = directory }).code)
    end
    commit_change "git init -q"
    assert.matches(
      "net:fetch:a%.example.*panto plugin approve asker.*Installed",
      test_home:run({ "extension", "install", directory }).stdout
    )
    commit_change "rm plugin.toml"
    assert.equal(1, test_home:run({ "extension", "update" }).code)
    assert.equal("CapabilityDenied", plugins.list_plugins(test_home).asker.reason)
  end)
end)
