local fs = require "std.system.fs"
local json = require "std.json"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local toml = require "std.util.toml"

describe("panto extension", function()
  local site, test_home
  before_each(function()
    site = rocks.new()
    test_home = site.test_home
  end)
  after_each(function()
    site:close()
  end)

  local function format_entry(name)
    return ("return { name = %q, activate = function() end }"):format(name)
  end
  local function publish_tool(version)
    site:publish_rock("tool", version, { files = { ["main.lua"] = format_entry("tool." .. version) } })
  end
  local function list_entries(...)
    local by_name = {}
    for _, item in ipairs(assert(json.decode((site:assert_success { "extension", "list", "--json", ... })))) do
      by_name[item.name] = by_name[item.name] or {}
      table.insert(by_name[item.name], item)
    end
    return by_name
  end
  local function read_saved_specs()
    return (assert(toml.decode(test_home:read(test_home.data .. "/state.toml"))).extensions or {}).rocks
  end
  local function run_for_status(...)
    local result = test_home:run { "extension", ... }
    return ("%d %s"):format(result.code, result.stderr)
  end

  describe("with rocks", function()
    it("tracks a rock's spec in state.toml from install to removal", function()
      publish_tool "1.0-1"
      publish_tool "2.0-1"
      test_home:write(test_home.data .. "/state.toml", '[tui]\ntheme = "Mossmallow"\n')
      assert.equal("Installed tool 1.0-1\n", (site:assert_success { "extension", "install", "rock:tool 1.0-1" }))
      assert.same({ "tool 1.0-1" }, read_saved_specs())
      assert.equal("rock:tool", list_entries()["tool.1.0-1"][1].source)

      site:assert_success { "extension", "install", "rock:tool" }
      assert.same({ "tool" }, read_saved_specs())
      assert.is_table(list_entries()["tool.2.0-1"])

      assert.equal("Removed tool\n", (site:assert_success { "extension", "remove", "rock:tool" }))
      assert.same({}, read_saved_specs())
      assert.matches("Mossmallow", test_home:read(test_home.data .. "/state.toml"))
      assert.equal("false", site:evaluate_lua "pcall(require, 'tool')")
    end)

    it("installs a library rock without a warning at startup", function()
      site:publish_rock("plain", "1.0-1")
      site:publish_rock("lua-other", "1.0-1", { build = "{ type = 'builtin', modules = { other = 'main.lua' } }" })
      site:assert_success { "extension", "install", "rock:plain", "rock:lua-other" }
      assert.equal("0 ", run_for_status "list")
      assert.equal("1.0-1", site:get_module_version "other")
    end)

    it("installs missing rocks at startup, except with --no-extensions", function()
      local model <close> = require("support.model_server").start { otherwise = "hello" }
      publish_tool "1.0-1"
      site:configure 'rocks = ["tool"]'
      test_home:configure(model:format_config "openai_chat" .. "\n" .. test_home:read(test_home.user .. "/config.toml"))
      site:assert_success { "--no-extensions", "-p", "hi" }
      assert.is_nil(fs.kind(site.tree))
      local stdout, stderr = site:assert_success { "-p", "hi" }
      assert.same({ "hello\n", "panto: Installing the rock tool\n" }, { stdout, stderr })
      assert.equal("", select(2, site:assert_success { "-p", "hi" }))
    end)

    it("continues after a failed install without saving its spec", function()
      publish_tool "1.0-1"
      assert.matches("^1 .*could not install the rock absent", run_for_status("install", "rock:absent", "rock:tool"))
      assert.same({ "tool" }, read_saved_specs())
    end)

    it("exits with status 2 for an invalid rock argument", function()
      assert.matches("^2 .*is not valid", run_for_status("install", "rock:tool => 1"))
      assert.matches("^2 .*no such file", run_for_status("install", "rock:x-1.0-1.all.rock"))
    end)

    it("rejects changes to a rock that config.toml lists", function()
      publish_tool "1.0-1"
      publish_tool "2.0-1"
      site:configure 'rocks = ["tool 1.0-1"]'
      assert.matches("^1 .*config.toml pins tool 1.0%-1", run_for_status("install", "rock:tool 2.0-1"))
      assert.matches("^1 .*config.toml lists tool", run_for_status("remove", "tool"))
      assert.matches("did you mean tool", run_for_status("update", "tol"))
    end)

    it("installs and evaluates a rock even though policy denies its entry", function()
      publish_tool "1.0-1"
      site:configure 'rocks = ["tool"]\ndeny = ["tool.**"]'
      site:ensure_rocks()
      assert.equal("denied", list_entries()["tool.1.0-1"][1].state)
    end)

    it("skips the rocks of an untrusted project", function()
      publish_tool "1.0-1"
      test_home:write(".panto/config.toml", '[extensions]\nrocks = ["tool"]')
      assert.matches("^0 .*is not trusted", run_for_status "update")
      assert.is_nil(list_entries()["tool.1.0-1"])
      assert.equal(0, #site.server.requests)
      site:assert_success { "extension", "update", "--trust" }
      assert.equal("project", list_entries("--trust")["tool.1.0-1"][1].layer)
    end)

    it("reports missing rocks in a listing without installing them", function()
      publish_tool "1.0-1"
      site:configure 'rocks = ["tool >= 1"]'
      site:assert_success { "bootstrap" }
      test_home:write(site.tree .. "/libuv/rebuild", "")
      local before = rocks.snapshot_directory(site.tree)
      for _, command in ipairs { { "extension", "list" }, { "plugin", "list" }, { "plugin", "audit" } } do
        local _, stderr = site:assert_success(command)
        assert.matches("the rock tool >= 1 is not installed.*update tool`\n.*next start rebuilds", stderr)
      end
      assert.equal(0, #site.server.requests)
      assert.same(before, rocks.snapshot_directory(site.tree))
    end)

    it("sends no request when rocks_servers is empty", function()
      test_home:configure "[extensions]\nrocks_servers = []"
      assert.matches("^1 .*No results", run_for_status("install", "rock:tool"))
      assert.equal(0, #site.server.requests)
    end)

    it("evaluates LuaRocks version constraints without starting a process", function()
      site:publish_rock("tool", "1.10.2-3")
      site:assert_success { "rocks", "install", "tool" }
      local checks = [[
        local satisfies = require("std.services.packages.requirements").satisfies_requirement
        for _, requirement in ipairs { "*", ">= 1.9", "~> 1.10", "1.10.2", "== 1.10.2-3", "> 1, < 2", "> 1.10.2rc1" } do
          assert(satisfies("tool", requirement) == true, requirement)
        end
        for _, requirement in ipairs { "< 1.9", "~> 1.1", "~= 1.10.2", "1.10.2-1", "> 1, < 1.10" } do
          assert(satisfies("tool", requirement) == false, requirement)
        end
        print(satisfies("tool", ">= 2"))
        print(satisfies("absent", ""))
        print((satisfies("luv", ">= 1.40")), (satisfies("tool", "^1")), (satisfies("../x", "")))
        print(package.loaded["std.system.process"], package.loaded["luarocks.core.cfg"])
      ]]
      local expected = "false\t1.10.2-3\nfalse\tnil\ntrue\tnil\tnil\nnil\tnil\n"
      assert.equal(expected, (site:assert_success { "lua", "-e", checks }))
    end)
  end)

  it("lists each entry with its source, shadowed sources and deciding rule", function()
    site:configure 'deny = ["std.*"]\nallow = ["std.shell"]'
    local user_file = test_home:write(test_home.user .. "/tools/shell.lua", format_entry "std.shell")
    test_home:write(test_home.user .. "/extensions/broken.lua", "\nreturn {")
    test_home:write(test_home.user .. "/extensions/loud.lua", "return { name = 'loud\27[31m', activate = error }")
    local entries = list_entries()
    local active, shipped = table.unpack(entries["std.shell"])
    assert.same({ "active", user_file, { shipped.source } }, { active.state, active.source, active.shadows })
    assert.same({ "shadowed", "base", "tool" }, { shipped.state, shipped.layer, shipped.kind })
    local rule = { effect = "deny", pattern = "std.*", layer = "user", file = test_home.user .. "/config.toml" }
    assert.same({ "denied", rule }, { entries["std.read"][1].state, entries["std.read"][1].rule })

    local stdout, stderr = site:assert_success { "extension", "list" }
    assert.matches(
      "std.shell +active +user +~/.config/panto/tools/shell.lua +allow std.shell %(user%) +%S+/shell\n",
      stdout
    )
    assert.matches("loud␛%[31m +active", stdout)
    assert.matches("broken.lua:2:", stderr)
  end)

  it("reports usage errors", function()
    assert.matches("^2 .*name an action; `panto extension` takes install, list", run_for_status())
    assert.matches("^2 .*did you mean install", run_for_status "instal")
    assert.matches("^2 .*usage: panto extension new NAME", run_for_status "new")
    assert.matches("^2 .*cannot name a rock", run_for_status("new", "My Tool"))
    assert.matches("^2 .*built%-in module", run_for_status("new", "table"))
    assert.matches("^2 .*has no tests", run_for_status "test")
    assert.matches("^2 .*must have one rockspec", run_for_status "pack")
  end)

  it("does not scaffold into a non-empty directory", function()
    test_home:write("acme/mine", "mine")
    assert.matches("^1 .*exists already", run_for_status("new", "acme"))
    assert.same({ "mine" }, (fs.list(test_home:get_path "acme")))
  end)

  it("scaffolds an extension that can be tested, packed and installed with an empty PATH", function()
    test_home.env.PATH = "/nonexistent"
    site:assert_success { "extension", "new", "my-tool" }
    local cwd = test_home:get_path "my-tool"
    local library = json.decode(test_home:read "my-tool/.luarc.json")["workspace.library"][1]
    assert.equal("file", fs.kind(library:gsub("^~", test_home.home) .. "/panto/testing.lua"))
    assert.matches("\n2 passed, 0 failed\n$", (site:assert_success { "extension", "test", cwd = cwd }))

    test_home:write("my-tool/util.lua", "return {}")
    local rock, warnings = site:assert_success { "extension", "pack", "my-tool" }
    assert.equal("my-tool/my-tool-0.1.0-1.all.rock\n", rock)
    assert.matches("^panto: util.lua is not in the rock[^\n]*\n$", warnings)
    assert.is_nil(list_entries()["my-tool.greet"])

    site:assert_success { "extension", "install", "rock:" .. rock:sub(1, -2) }
    assert.same({ "my-tool 0.1.0-1" }, read_saved_specs())
    assert.equal("active", list_entries()["my-tool.greet"][1].state)
    assert.equal("my-tool is pinned at 0.1.0-1\n", (site:assert_success { "extension", "update" }))

    -- The directory is tested, even when its rock is installed too.
    test_home:write("my-tool/init.lua", (test_home:read("my-tool/init.lua"):gsub("Hello", "Bye")))
    local failed = test_home:run { "extension", "test", "my-tool/tests/my-tool_test.lua" }
    assert.equal(1, failed.code)
    assert.matches('FAIL  the model can greet someone\n +tests/my%-tool_test.lua:%d+: expected "Hello', failed.stdout)
    assert.matches("1 passed, 1 failed", failed.stdout)

    test_home:write("my-tool/my-tool-0.1.0-1.rockspec", "package = ")
    assert.matches("^1 .*could not pack my%-tool%-0.1.0%-1.rockspec", run_for_status("pack", "my-tool"))
  end)

  it("registers seven theme families from panto-popular-themes", function()
    test_home:run_program { "cp", "-r", test_homes.checkout .. "/rockspecs/panto-popular-themes", "themes" }
    local rock = site:assert_success { "extension", "pack", "themes" }
    site:assert_success { "extension", "install", "rock:" .. rock:sub(1, -2) }
    local script = [[
      local workspace = assert(require("std.workspace").open {})
      for _, theme in ipairs(workspace.registry:list_items "theme") do
        assert(require("std.frontends.tui.render.palette").validate_theme(theme))
        io.write(theme.name, ";")
      end
    ]]
    local names = site:assert_success { "lua", "-e", script }
    assert.matches("Tokyo Night;Catppuccin;Gruvbox;Solarized;Nord;Dracula;Kanagawa;", names, 1, true)
  end)
end)
