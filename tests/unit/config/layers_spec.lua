local config_home = require "support.config_home"
local fs = require "std.system.fs"
local models = require "std.services.models"
local settings_report = require "std.cli.settings_report"
local state = require "std.services.config.state"
local toml = require "std.util.toml"

local assert_has = config_home.assert_has
local format_provider = config_home.format_provider

describe("config layers", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  it("use the embedded base config without writing a file when none exists", function()
    local config = test_home.load_config {}
    assert.same({ timeout = 300, retries = 3, overload_timeout = 120 }, config.api)
    assert.same({ keep_verbatim = 20000 }, config.compaction)
    assert.same({ tools_collapsed = true }, config.tui)
    assert.same({ allow = {}, deny = {}, paths = {}, rocks = {} }, config.extensions)
    assert.equal("openai_responses", config.keyless.openai.style)
    assert.equal("anthropic_messages", config.keyless.anthropic.style)
    assert.equal(2, #config.layers)
    assert.same({ "project" }, (fs.list(test_home.home)))
  end)

  it("use an existing base file instead of the embedded one", function()
    test_home.write_layers("config.toml", { base = "[api]\nretries = 9" })
    local config = test_home.load_config()
    assert.same({ timeout = 300, retries = 9, overload_timeout = 120 }, config.api)
    assert.same({}, config.keyless)
  end)

  it("rank state, base, user, project and local from lowest to highest", function()
    test_home:write(test_home.data .. "/state.toml", '[tui]\ntheme = "state"')
    assert.equal("state", test_home.load_config().tui.theme)
    for _, layer in ipairs { "base", "user", "project", "local" } do
      test_home.write_layers("config.toml", { [layer] = ('[tui]\ntheme = "%s"'):format(layer) })
      assert.equal(layer, test_home.load_config().tui.theme)
    end
  end)

  it("are located by the XDG variables, not by PANTO_HOME", function()
    test_home.setenv("PANTO_HOME", test_home.root .. "/elsewhere")
    assert.same(test_home.dirs, test_home.load_config().dirs)
    test_home.setenv("XDG_DATA_HOME", test_home.root .. "/données")
    test_home.setenv("XDG_CONFIG_HOME", test_home.root .. "/設定 files")
    test_home:write(test_home.root .. "/données/panto/config.toml", "[api]\nretries = 1")
    test_home:write(test_home.root .. "/設定 files/panto/config.toml", "[api]\ntimeout = 2")
    assert.same({ retries = 1, timeout = 2, overload_timeout = 120 }, test_home.load_config().api)
  end)

  it("merge tables recursively while replacing scalars and arrays", function()
    test_home.write_layers("config.toml", {
      user = format_provider "a" .. "[acme]\nlist = [1, 2]\nkept = 1\n[acme.deep]\nx = 1\ny = 1",
      project = format_provider "b" .. "[providers.a]\nprompt_cache = false\n[acme]\nlist = [3]\n[acme.deep]\ny = 2",
    })
    local config = test_home.load_config()
    assert.same({ list = { 3 }, kept = 1, deep = { x = 1, y = 2 } }, config.acme)
    assert.same({ "openai_chat", false }, { config.providers.a.style, config.providers.a.prompt_cache })
    assert.equal("key-of-b", config.providers.b.auth.key)
    assert.same({ x = 1, y = 1 }, config.layers[2].values.acme.deep)
  end)

  it("retain a base provider's other keys when only base_url is set", function()
    test_home.setenv("ANTHROPIC_API_KEY", "k")
    test_home:configure '[providers.anthropic]\nbase_url = "http://127.0.0.1:9/"'
    local model = assert(models.select_model(test_home.load_config()))
    assert.same({ "anthropic:sonnet", "http://127.0.0.1:9" }, { model.ref, model.base_url })
  end)

  it("accumulate the extension and permission lists", function()
    local function format_lists(name)
      local text = '[extensions]\nallow = ["@"]\ndeny = ["@"]\nrocks = ["@"]\npaths = ["/@"]\nrocks_servers = ["@"]\n'
      return ((text .. '[permissions]\ndeny = ["@"]\nextra_grant = ["@"]\ngrant = ["@"]'):gsub("@", name))
    end
    test_home:write(test_home.data .. "/state.toml", '[extensions]\nrocks = ["s"]')
    test_home.write_layers(
      "config.toml",
      { base = format_lists "b", user = format_lists "u", project = format_lists "p", ["local"] = format_lists "l" }
    )
    local config, all = test_home.load_config(), { "b", "u", "p", "l" }
    assert.same({
      allow = all,
      deny = all,
      rocks = { "s", "b", "u", "p", "l" },
      paths = { "/b", "/u", "/p", "/l" },
      rocks_servers = { "l" },
    }, config.extensions)
    assert.same({ deny = all, extra_grant = all, grant = { "l" } }, config.permissions)
    assert.same({ "s", "b" }, config.layers[1].values.extensions.rocks)
    assert.same({ "u" }, config.layers[2].values.extensions.deny)
  end)

  it("resolve relative extension paths against the project or the user directory", function()
    local paths = '[extensions]\npaths = ["./dev/ext", "~/ext"]'
    test_home.write_layers("config.toml", { user = paths, project = paths, ["local"] = paths })
    local in_project, in_home = test_home.project .. "/dev/ext", test_home.home .. "/ext"
    assert.same(
      { test_home.user .. "/dev/ext", in_home, in_project, in_home, in_project, in_home },
      test_home.load_config().extensions.paths
    )
  end)

  it("ignore unknown tables and keys", function()
    test_home:configure(
      'bundle = "x"\ncwd = 1\n[tools]\ndeny = 5\n[api]\nnew = 1\n' .. format_provider("a", nil, "color = 3")
    )
    local config = test_home.load_config()
    assert.same({}, config.warnings)
    assert.same({}, config.extensions.deny)
    assert.is_nil(config.bundle)
    assert.equal(test_home.project, config.cwd)
    assert.is_table(config.providers.a)
  end)

  for toml_text, expected in pairs {
    ["[tui]\ntheme = 3"] = ":2: tui.theme must be a string that is not empty",
    ['[tui]\n\ntheme = ""'] = ":3: tui.theme must be a string that is not empty",
    ["tui = 1"] = ":1: tui must be a table",
    ['api = "x"'] = ":1: api must be a table",
    ["[[api]]"] = ":1: api must be a table",
    ['[api]\ntimeout = "5"'] = ":2: api.timeout must be a number of seconds",
    ["[api]\ntimeout = -1"] = ":2: api.timeout must be",
    ["[api]\ntimeout = nan"] = ":2: api.timeout must be",
    ["[api]\ntimeout = 9223372036854775807"] = ":2: api.timeout must be",
    ["api = { retries = 1.5 }"] = ":1: api.retries must be an integer",
    ["api.timeout = 1\napi.retries = -1"] = ":2: api.retries must be an integer",
    ["[api]\nretries = 4294967296"] = ":2: api.retries must be an integer",
    ["[api]\nretries = 99999999999999999999"] = ":2:11: the number is too large",
    ['[permissions]\ndeny = "x"'] = ":2: permissions.deny must be a list of strings",
    ["[permissions]\ndeny = [\n1]"] = ":2: permissions.deny[1] must be a string",
    ['[permissions]\nask = ["fs:write:**"]'] = ':2: permissions.ask[1] must be "*" or a class with no wildcard',
    ["[api\n"] = ":1:5: ",
    ["[api]\n[api]"] = ":2:2: duplicate key",
  } do
    it("reject " .. toml_text:gsub("\n", " "), function()
      assert_has(test_home.get_config_error(toml_text), test_home.user .. "/config.toml" .. expected)
    end)
  end

  it("ignore invalid values of lenient keys with a warning", function()
    test_home.write_layers("config.toml", {
      base = '[tui]\neditor = "vi"',
      user = '[defaults]\nmodel = 1\nreasoning = "lots"\n[tui]\neditor = 1\ntools_collapsed = "no"\nkeys = 1\n'
        .. '[compaction]\nkeep_verbatim = -1\n[extensions]\nallow = "a"\ndeny = [1, "b", 2]',
      project = "defaults = 1\ncompaction = 1\nextensions = 1",
    })
    local config = test_home.load_config()
    assert.same({}, config.defaults)
    assert.same({ editor = "vi", tools_collapsed = true }, config.tui)
    assert.equal(20000, config.compaction.keep_verbatim)
    assert.same({ {}, { "b" } }, { config.extensions.allow, config.extensions.deny })
    assert.equal(12, #config.warnings)
    assert_has(table.concat(config.warnings), "config.toml:6: tui.tools_collapsed must be true or false; it is ignored")
  end)

  it("read [api], [tui] and [compaction]", function()
    test_home:configure(
      '[api]\ntimeout = 0\nretries = 0\n[compaction]\nkeep_verbatim = 0\nmodel = "p:m"\n'
        .. '[tui]\neditor = "code -w"\ntools_collapsed = false\n[tui.keys]\nsubmit = ["ctrl+s"]'
    )
    local config = test_home.load_config()
    assert.same({ timeout = 0, retries = 0, overload_timeout = 120 }, config.api)
    assert.same({ keep_verbatim = 0, model = "p:m" }, config.compaction)
    assert.same({ editor = "code -w", tools_collapsed = false, keys = { submit = { "ctrl+s" } } }, config.tui)
  end)

  it("decode a byte order mark, CRLF and UTF-16", function()
    test_home:configure '\u{FEFF}# заметка\r\n\r\n[tui]\r\ntheme = "夜"\r\n'
    assert.equal("夜", test_home.load_config().tui.theme)
    test_home:configure("\xFF\xFE" .. ('[tui]\r\ntheme = "wide"'):gsub(".", "%0\0"))
    assert.equal("wide", test_home.load_config().tui.theme)
    assert_has(test_home.get_config_error '[tui]\ntheme = "caf\xE9"', "config.toml:2: is not UTF-8")
  end)

  it("hint at paste artifacts and quoted numbers in an error", function()
    assert_has(test_home.get_config_error "[api]\nretries =\u{A0}1", "config.toml:2:", "no-break space")
    assert_has(test_home.get_config_error "[tui]\ntheme = “Nord”", "config.toml:2:", "curly quotes")
    assert_has(test_home.get_config_error "```toml\n[api]", "config.toml:1:", "Markdown fence")
    assert_has(test_home.get_config_error '[api]\nretries = "3"', "with no quotes")
  end)

  it("reject a config.toml that is too deeply nested, too large or a directory", function()
    assert_has(test_home.get_config_error("a = " .. ("["):rep(100000)), "config.toml:1:")
    assert_has(test_home.get_config_error(("#"):rep((1 << 20) + 1)), "larger than the limit of 1 MiB")
    assert(fs.mkdir(test_home.data .. "/config.toml"))
    assert_has(select(2, test_home.try_load_config()), "config.toml: is a directory")
  end)

  it("return a config or a located error for random keys and values", function()
    local values =
      { "1", "-1", '"x"', '""', "true", "[]", "[1]", '["x"]', "{}", "{ a = 1 }", "[{}]", "nan", "1979-05-27" }
    local keys = "a providers auth extensions paths rocks deny tui api key style endpoints openai_chat base_url mcp env "
      .. "defaults model protocol client_id extra_headers type editor permissions"
    keys = require("std.util.text").split(keys, " ")
    local settings = require "std.services.config.report"
    math.randomseed(7)
    for _ = 1, 400 do
      local path = {}
      for depth = 1, math.random(4) do
        path[depth] = keys[math.random(depth == 1 and 9 or #keys)]
      end
      test_home.write_layers(
        "config.toml",
        { project = table.concat(path, ".") .. " = " .. values[math.random(#values)] }
      )
      for _, options in ipairs { {}, { trust = true }, { trust = false } } do
        local config, err = test_home.try_load_config(options)
        if config then
          assert.is_table(settings.list_merged_settings(config)[1])
          assert.is_table(settings_report.find_unknown_keys(config))
        else
          assert_has(err, ".panto/config.toml")
        end
      end
    end
  end)

  describe("state", function()
    local function read_saved_state()
      return toml.decode(test_home:read(test_home.data .. "/state.toml"))
    end

    it("contributes only its four keys", function()
      test_home:write(
        test_home.data .. "/state.toml",
        '[tui]\ntheme = "t"\neditor = "e"\n[defaults]\nmodel = "a:m"\nreasoning = "low"\n[api]\nretries = 8\n'
          .. '[extensions]\nrocks = ["r"]\ndeny = ["**"]\n'
          .. format_provider "a"
      )
      local config = test_home.load_config()
      assert.same({ theme = "t", tools_collapsed = true }, config.tui)
      assert.same({ model = "a:m", reasoning = "low" }, config.defaults)
      assert.same(
        { { "r" }, {}, 3, {} },
        { config.extensions.rocks, config.extensions.deny, config.api.retries, config.providers }
      )
    end)

    it("is ignored when malformed", function()
      for _, content in ipairs { "[tui", "tui = 1", '[tui]\ntheme = ""', "\xFF", "[extensions]\nrocks = 1" } do
        test_home:write(test_home.data .. "/state.toml", content)
        local config = test_home.load_config()
        assert.same({ { tools_collapsed = true }, {} }, { config.tui, config.warnings })
      end
    end)

    it("retains another process's change when one key is set", function()
      local config = test_home.load_config()
      assert.equal(
        0,
        test_home:run_lua('assert(require("std.services.config.state").set_value(nil, "defaults.model", "a:m"))').code
      )
      assert(state.set_value(config, "tui.theme", "Nord"))
      assert.same({ version = 1, tui = { theme = "Nord" }, defaults = { model = "a:m" } }, read_saved_state())
      assert(state.set_value(config, "defaults.model", nil))
      assert.same({ version = 1, tui = { theme = "Nord" } }, read_saved_state())
    end)

    it("loses no update under concurrent writes", function()
      local script = test_home:write(
        test_home.root .. "/add.lua",
        [[for _ = 1, 10 do
          assert(require("std.services.config.state").update_state(nil, function(state)
            state.extensions.rocks = state.extensions.rocks or {}
            table.insert(state.extensions.rocks, "rock")
          end))
        end]]
      )
      local function append_rocks()
        return test_home:run({ "lua", script }).code
      end
      assert.same(
        { 0, 0, 0, 0 },
        require("std.system.async").all { append_rocks, append_rocks, append_rocks, append_rocks }
      )
      assert.equal(40, #read_saved_state().extensions.rocks)
    end)

    it("rejects unknown keys and invalid values", function()
      assert.has_error(function()
        state.set_value(nil, "tui.editor", "x")
      end, "state.toml does not hold tui.editor")
      assert_has(select(2, state.set_value(nil, "tui.theme", "")), "tui.theme must be")
    end)

    it("renames a malformed file to state.toml.broken", function()
      test_home:write(test_home.data .. "/state.toml", "[broken")
      assert(state.set_value(nil, "extensions.rocks", {}))
      assert.equal("[broken", test_home:read(test_home.data .. "/state.toml.broken"))
    end)
  end)

  describe("a bundle", function()
    local bundle
    before_each(function()
      bundle = test_home.root .. "/bundle"
      test_home:write(bundle .. "/config.toml", '[api]\nretries = 7\n[extensions]\npaths = ["more"]')
      test_home:write(test_home.data .. "/state.toml", '[tui]\ntheme = "s"\n[extensions]\nrocks = ["s"]')
      test_home.write_layers("config.toml", {
        base = "[api]\ntimeout = 1\n" .. format_provider "b",
        user = format_provider "a"
          .. '[defaults]\nmodel = "a:m"\nreasoning = "low"\n[tui]\ntheme = 1\n[extensions]\ndeny = ["**"]\n[mcp.x]',
        project = format_provider "p" .. "[compaction]\nkeep_verbatim = 1",
      })
    end)

    it("imports only auth, providers and the default model", function()
      local config = test_home.load_config { bundle = bundle }
      assert.equal(bundle, config.bundle)
      assert.same({ "a", "b" }, require("std.util.tables").list_keys(config.providers))
      assert.same({ model = "a:m" }, config.defaults)
      assert.same({ timeout = 300, retries = 7, overload_timeout = 120 }, config.api)
      assert.same({ tools_collapsed = true }, config.tui)
      assert.same({ allow = {}, deny = {}, rocks = {}, paths = { bundle .. "/more" } }, config.extensions)
      assert.equal(20000, config.compaction.keep_verbatim)
      assert.is_nil(config.mcp)
      assert.same({ base = test_home.data, user = bundle }, config.dirs)
      assert.same({ 2, bundle }, { #config.layers, config.layers[2].dir })
    end)

    it("writes no state", function()
      assert(state.set_value(test_home.load_config { bundle = bundle }, "tui.theme", "new"))
      assert.equal("s", toml.decode(test_home:read(test_home.data .. "/state.toml")).tui.theme)
    end)

    it("uses its own prompts and models.toml above the imported aliases", function()
      test_home.write_layers("SYSTEM.md", { base = "edited", user = "mine", project = "the project's" })
      test_home:write(bundle .. "/APPEND_SYSTEM.md", "bundled")
      test_home.write_layers("models.toml", { user = '[a.m]\nmodel = "wire"', project = "[a.m]\ncontext_window = 9" })
      test_home:write(bundle .. "/models.toml", "[a.m]\nmax_tokens = 5")
      local config = test_home.load_config { bundle = bundle }
      assert.same(
        { "(built-in)", bundle .. "/APPEND_SYSTEM.md" },
        require("std.services.config.prompts").load_system_prompt(config).files
      )
      local model = assert(models.select_model(config))
      assert.same({ "wire", 5 }, { model.id, model.max_tokens, model.context_window })
    end)

    it("must be a directory", function()
      assert_has(select(2, test_home.try_load_config { bundle = "nowhere" }), "nowhere: is not a directory")
    end)
  end)
end)
