local assert_contains = require("support.plugins").assert_contains
local test_homes = require "support.test_home"
local plugin_reader = require "std.extensions.plugins.plugin"

describe("plugin.toml", function()
  local test_home
  setup(function()
    test_home = test_homes.new()
  end)
  teardown(function()
    test_home:close()
  end)

  local function read_manifest(content)
    test_home:write("plugin.toml", content)
    local plugin, err = plugin_reader.read_plugin(test_home.project)
    return not err and plugin.manifest, err, plugin.requests
  end
  local function assert_rejected(content, ...)
    local _, err = read_manifest(content)
    for _, fragment in ipairs { test_home.project .. "/plugin.toml", ... } do
      assert_contains(err, fragment)
    end
  end

  it("needs only a name", function()
    local manifest = assert(read_manifest 'name = "grumpy"')
    manifest.source = nil
    assert.same({
      name = "grumpy",
      version = "0.0.0",
      versioned = false,
      plugin_type = "lua",
      entry = "init.lua",
      dependencies = {},
      capabilities = {},
      rocks = {},
      config = {},
    }, manifest)
    assert_rejected("", "name is required")
  end)

  it("parses every field in any supported encoding", function()
    local manifest, _, requests = read_manifest("\xEF\xBB\xBF" .. ([[
      name = "greeter"
      version = "1.2.0"
      [dependencies]
      formatter = "^1.0"
      logger = { version = "^2.0", optional = true }
      [capabilities.network]
      hosts = ["API.example.com"]
      [capabilities.metrics]
      optional = true
      prefix = "g"
      [rocks]
      lpeg = ">= 1.0, < 2.0"
      [config]
      anything = { at = ["all"] }
      [budget]
      max_instructions = 5_000_000
    ]]):gsub("\n", "\r\n"))
    assert.same(
      { formatter = { version = "^1.0", optional = false }, logger = { version = "^2.0", optional = true } },
      manifest.dependencies
    )
    assert.same(
      { { anything = { at = { "all" } } }, { max_instructions = 5000000 } },
      { manifest.config, manifest.budget }
    )
    assert.same({ { prefix = "g" }, true }, { requests[1].params, requests[1].optional })
    assert.same({ "net:fetch:api.example.com" }, requests[2].patterns)
  end)

  it("names an unknown key and the nearest known one", function()
    assert_rejected('name = "a"\npluginType = "lua"', ":2: pluginType", "did you mean plugin_type?")
    assert_rejected('name = "a"\n[dependancies]', "did you mean dependencies?")
    assert_rejected('name = "a"\nzzz = 1', "zzz", "use budget, capabilities")
    assert_rejected(
      'name = "a"\n[budget]\nmax_instructions = 1\nmemory_byte = 1',
      "budget.memory_byte",
      "memory_bytes?"
    )
    assert_rejected('name = "a"\n[dependencies]\nb = { optinal = true }', "dependencies.b.optinal", "optional?")
    assert_rejected('name = "a"\n[capabilities.network]\nhost = ["a"]', "capabilities.network.host", "hosts?")
  end)

  it("rejects an invalid plugin name", function()
    for _, name in ipairs { "my-plugin", "weather_v2", "a.b.c", "30log", "...", ("x"):rep(128) } do
      assert(read_manifest(("name = %q"):format(name)))
    end
    for _, name in ipairs { "a/b", "../evil", "has space", "", ".", "..", "é", ("x"):rep(129), "std.shell" } do
      assert_rejected(("name = %q"):format(name), "name must")
    end
  end)

  it("rejects an entry outside the plugin or of the wrong type", function()
    assert(read_manifest 'name = "a"\nentry = "src/init.lua"')
    assert(read_manifest 'name = "a"\nplugin_type = "wasm"\nentry = "./build/plugin.wasm"')
    for _, entry in ipairs { "../elsewhere/x.lua", "/etc/init.lua", "a/../b.lua", "", "x.wasm" } do
      assert_rejected(('name = "a"\nentry = %q'):format(entry), "entry must")
    end
    assert_rejected('name = "a"\nplugin_type = "wasm"', "entry must end in .wasm")
  end)

  it("rejects malformed values", function()
    for content, key in pairs {
      ['version = "1.2"'] = "version",
      ['plugin_type = "js"'] = "plugin_type",
      ['dependencies = { b = "soon" }'] = "dependencies.b",
      ['dependencies = { "a/b" = "*" }'] = 'dependencies."a/b"',
      ["capabilities = { network = true }"] = "capabilities.network",
      ["capabilities = { network = {} }"] = "must list its hosts",
      ['capabilities = { network = { hosts = ["https://a.b"] } }'] = "no scheme",
      ['capabilities = { fs = { read = ["${projct}/**"] } }'] = "project?",
      ['rocks = { lpeg = "^1" }'] = "rocks.lpeg",
      ["budget = { memory_bytes = 1 }"] = "budget.max_instructions is required",
      ["budget = { max_instructions = -1 }"] = "budget.max_instructions",
      ["config = 3"] = "config",
      ["= 3"] = ":2:",
    } do
      assert_rejected('name = "a"\n' .. content, key)
    end
  end)
end)
