local http_server = require "support.http_server"
local json = require "std.json"
local plugins = require "support.plugins"
local test_homes = require "support.test_home"
local uv = require "luv"

local assert_contains = plugins.assert_contains

describe("a plugin's capabilities", function()
  local test_home
  before_each(function()
    test_home = test_homes.new()
  end)
  after_each(function()
    test_home:close()
  end)

  local function write_approved_plugin(manifest)
    local directory = plugins.write_evaluator(test_home, "p", manifest)
    local result = test_home:run { "plugin", "approve", "p" }
    assert.equal(0, result.code, result.stderr)
    return directory
  end

  -- Each case is a snippet and what its result holds.
  local function assert_results(cases, options)
    local snippets = {}
    for index, case in ipairs(cases) do
      snippets[index] = case[1]
    end
    local outputs, run = plugins.evaluate_snippets(test_home, "p", snippets, options)
    for index, case in ipairs(cases) do
      assert_contains(outputs[index], case[2])
    end
    return run
  end

  it("are denied until granted, even under --allow-all", function()
    plugins.write_plugin(test_home, "needs", '[capabilities.env]\nnames = ["HOME"]')
    plugins.write_plugin(test_home, "odd", "[capabilities.netwrk]")
    plugins.write_evaluator(
      test_home,
      "p",
      '[capabilities.env]\nnames = ["HOME"]\noptional = true\n[capabilities.other]\noptional = true'
    )
    local run = assert_results({ { "return type(env) .. type(other) .. type(fs)", "nilnilnil" } }, { "--allow-all" })
    assert_contains(run.stderr, "needs: CapabilityDenied: it asks for env:read:HOME")
    assert.matches("odd: UnknownCapability.*did you mean network", run.stderr)
  end)

  it("are granted by settings that cover the whole request", function()
    plugins.write_evaluator(test_home, "p", '[capabilities.fs]\nread = ["${project}/docs/**"]')
    for grant, state in pairs {
      ["fs"] = "active",
      ["fs:read:**"] = "active",
      ["fs:read:~/project/docs/**"] = "active",
      ["fs:read:${project}/docs/*"] = "failed",
      ["fs:write:**"] = "failed",
    } do
      test_home:configure(("[plugins.p]\ngrant = [%q]"):format(grant))
      assert.equal(state, plugins.list_plugins(test_home).p.state, grant)
    end
  end)

  it("are not granted if a variable or a symlink resolves outside the grant", function()
    test_home:write(test_home.home .. "/shared/a", "")
    assert(uv.fs_symlink(test_home.home, test_home.home .. "/shared/out"))
    test_home:configure '[plugins.p]\ngrant = ["fs:write:${project}/**", "fs:write:~/shared/**"]'
    for request, state in pairs { ["${caches}"] = "failed", ["~/shared/out"] = "failed", ["~/shared/in"] = "active" } do
      plugins.write_evaluator(test_home, "p", ('[capabilities.fs]\nwrite = ["%s/**"]'):format(request))
      assert.equal(state, plugins.list_plugins(test_home).p.state, request)
    end
  end)

  it("are audited without running anything, and approved by digest", function()
    local directory =
      plugins.write_plugin(test_home, "p", '[capabilities.env]\nnames = ["A\\n\\u001b[2J"]', "print 'it ran' return {}")
    local audit = test_home:run { "plugin", "audit", "p" }
    assert_contains(audit.stdout, "env:read:A␊␛[2J")
    assert.equal("", audit.stderr)
    assert.equal("none", json.decode(test_home:run({ "plugin", "audit", directory, "--json" }).stdout)[1].approval)
    local function assert_state(state, approval)
      local row = plugins.list_plugins(test_home).p
      assert.same({ state, approval }, { row.state, row.approval })
    end
    test_home:run { "plugin", "approve", "p" }
    assert_state("active", "approved")
    local record = test_home.data .. "/trust/plugins/p.json"
    assert.same(
      { 1, "600" },
      { json.decode(test_home:read(record)).version, ("%o"):format(uv.fs_stat(record).mode & 511) }
    )
    test_home:write(directory .. "/deep/new.lua", "")
    assert_state("failed", "changed")
    test_home:run { "plugin", "approve", "p" }
    assert_state("active", "approved")
    assert_contains(test_home:run({ "plugin", "revoke", "p" }).stdout, "Revoked")
    assert_state("failed", "none")
    assert(uv.fs_symlink(test_home.home, directory .. "/out"))
    assert_contains(test_home:run({ "plugin", "approve", "p" }).stderr, "resolves outside the plugin")
    assert.equal(2, test_home:run({ "plugin", "approve", "q" }).code)
  end)

  it("do not pass to code that changed after the start", function()
    local directory = plugins.write_evaluator(test_home, "p", '[capabilities.fs]\nwrite = ["**"]', test_home.project)
    test_home:run { "plugin", "approve", directory }
    assert_results(
      { { "assert(fs.write('p/new.lua', 'return 1')) require 'new'", "has changed since" } },
      { "-e", directory }
    )
  end)

  it("check each path, under the user's deny rules and --read-only", function()
    write_approved_plugin '[capabilities.fs]\nread = ["~/**"]\nwrite = ["out/**", "~/.config/**"]'
    test_home:write(test_home.home .. "/.ssh/id", "secret")
    test_home:write(test_home.root .. "/outside", "secret")
    test_home:write("private/a", "secret")
    assert(uv.fs_symlink(test_home.root .. "/outside", test_home:get_path "link"))
    assert_results({
      {
        "assert(fs.write('out/a', 'hi')) return { fs.read 'out/a', fs.list 'out', fs.stat('out/a').size }",
        '["hi",["a"],2]',
      },
      { "return fs.write('out/../b', '')", "not granted" },
      { "return fs.read 'link'", "not granted" },
      { "return fs.read '~/.ssh/id'", "is denied" },
      { "return fs.read 'private/a'", "is denied" },
      { "return fs.write('~/.config/panto/extensions/x.lua', '')", "is denied" },
    }, { config = '[permissions]\ndeny = ["fs:read:${project}/private/**"]' })
    assert_results({ { "return fs.write('out/b', '')", "read-only" } }, { "--read-only" })
  end)

  it("check each host, redirects included", function()
    local server <close> = http_server.start(function(request, reply)
      local target = request.path == "/away" and "http://localhost:" .. request.headers.host:match "%d+$" .. "/"
      reply:send(target and 302 or 200, "got " .. request.body, { location = target or nil })
    end)
    write_approved_plugin '[capabilities.network]\nhosts = ["127.0.0.1"]'
    assert_results {
      { ("return coroutine.wrap(network.fetch)(%q, { body = 'x' }).body"):format(server.url), "got x" },
      { ("return network.fetch %q"):format(server.url .. "/away"), "net:fetch:localhost is not granted" },
      { ("return network.fetch %q"):format((server.url:gsub("127.0.0.1", "localhost"))), "not granted" },
    }
    assert.equal(2, #server.requests)
  end)

  it("let other calls run while one waits", function()
    local seen = 0
    local server <close> = http_server.start(function(_, reply)
      seen = seen + 1
      test_homes.wait_until(function()
        return seen == 2
      end)
      reply:send(200, "met")
    end)
    local fetch = ("return { tools = { { name = config.n, handler = function() return network.fetch(%q).body end } } }"):format(
      server.url
    )
    for _, name in ipairs { "a", "b" } do
      plugins.write_plugin(
        test_home,
        name,
        ('config = { n = %q }\n[capabilities.network]\nhosts = ["127.0.0.1"]'):format(name),
        fetch
      )
    end
    test_home:run { "plugin", "approve", "a", "b" }
    local script = test_home:run_lua [[
      local workspace = assert(require("std.workspace").open {})
      local function create_tool_caller(name)
        return function() return workspace.registry:get_item("tool", name).handler({}, {}) end
      end
      print(table.concat(require("std.system.async").all { create_tool_caller "a", create_tool_caller "b" }, " "))]]
    assert.equal("met met\n", script.stdout, script.stderr)
  end)

  it("confine shell commands to the plugin's own grant", function()
    if require("panto.kernel.landlock").abi < 4 then
      return pending "needs Landlock"
    end
    write_approved_plugin [[
      [capabilities]
      shell.commands = ["echo **", "cat **"]
      fs.write = ["out/**"]
      env.names = ["SHOWN*"] ]]
    test_home:write("a.txt", "content")
    assert_results({
      { "return shell.run('echo [$SHOWN][$HIDDEN][$SHOWN_KEY]').stdout", "[yes][][]" },
      { "return shell.run 'echo a; rm a.txt'", "shell:exec:rm a.txt is not granted" },
      { "return shell.run('cat a.txt').stderr", "Permission denied" },
      { "return shell.run('echo a > b.txt').stderr", "Permission denied" },
      { "return shell.run('echo a > out/b.txt').code", "0" },
      { "return shell.run('echo a <> /dev/ptmx').stderr", "Permission denied" },
      { "return shell.run('cat < /dev/shm').stderr", "Permission denied" },
      { "return env.get 'SHOWN'", "yes" },
      { "return env.get 'SHOWN_KEY'", "denied" },
    }, {
      env = { SHOWN = "yes", HIDDEN = "no", SHOWN_KEY = "sk-0123456789" },
      config = '[auth.x]\nkey = "${env:SHOWN_KEY}"',
    })
    assert.same({ "a\n" }, { test_home:read "out/b.txt", test_home:read "b.txt" })
  end)

  it("deliver events without letting a handler change them", function()
    write_approved_plugin '[capabilities.events]\nnames = ["tool_call", "turn_end"]'
    local run = assert_results {
      { "return events.on('tool_call', function(event) print('saw', event.name) return { block = true } end)", "true" },
      { "return events.on('turn_end', function() error 'oops' end)", "true" },
      { "events.on('text_delta', print)", "not granted" },
    }
    assert_contains(run.stderr, "p: saw\tp")
    assert_contains(run.stderr, "its turn_end handler is removed")
  end)

  it("show every event to a handler of `*`", function()
    write_approved_plugin '[capabilities.events]\nnames = ["*"]'
    local run = assert_results { { "return events.on('*', function(event) print('saw', event.type) end)", "true" } }
    assert_contains(run.stderr, "p: saw\ttool_result")
    assert_contains(run.stderr, "p: saw\tturn_end")
  end)

  it("can come from an entry, which never sees `optional`", function()
    test_home:write(
      test_home.user .. "/extensions/metrics.lua",
      [[
      return { name = "acme.metrics", activate = function()
        require("panto").ext.register_capability { name = "metrics", provide = function(params, plugin)
          return { params = params, who = function() return plugin.name end, each = function(f) return f() end }
        end }
      end }]]
    )
    plugins.write_evaluator(test_home, "p", '[capabilities.metrics]\noptional = true\nprefix = "x"')
    assert_results { { "return type(metrics)", "nil" } }
    assert_results({
      { "return { metrics.params, metrics.who() }", '[{"prefix":"x"},"p"]' },
      { "metrics.each(print)", "cannot be called while" },
    }, { config = '[plugins.p]\ngrant = ["metrics:use"]' })
  end)
end)
