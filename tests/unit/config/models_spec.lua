local config_home = require "support.config_home"
local fs = require "std.system.fs"
local models = require "std.services.models"
local pricing = require "std.services.models.pricing"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"
local toml = require "std.util.toml"
local uv = require "luv"

local assert_has = config_home.assert_has
local format_provider = config_home.format_provider

describe("models", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function select_model(ref, level)
    return assert(models.select_model(test_home.load_config(), ref, level))
  end

  local function get_selection_error(ref, level)
    local model, err = models.select_model(test_home.load_config(), ref, level)
    assert.is_nil(model)
    return err
  end

  local function write_config(config, entries)
    test_home:configure(config)
    test_home.write_layers("models.toml", { user = entries or "" })
  end

  describe("selection", function()
    it("needs only an exported key", function()
      test_home.setenv("OPENAI_API_KEY", "k")
      assert.same({ "gpt-6.2-sol", "openai_responses" }, { select_model().id, select_model().style })
      test_home.setenv("ANTHROPIC_API_KEY", "k")
      assert.same(
        { "claude-sonnet-5-6", 1000000, 128000 },
        { select_model().id, select_model().context_window, select_model().max_tokens }
      )
    end)

    it("names the variables to export if no provider has a key", function()
      assert_has(get_selection_error(), "export ANTHROPIC_API_KEY or OPENAI_API_KEY", test_home.user .. "/config.toml")
      for _, ref in ipairs { "anthropic:sonnet", "sonnet" } do
        assert_has(get_selection_error(ref), "provider anthropic has no key: ANTHROPIC_API_KEY is empty")
      end
      write_config '[defaults]\nmodel = "openai:sol"'
      assert_has(get_selection_error(), "config.toml:2: defaults.model cannot be used", "OPENAI_API_KEY")
    end)

    it("prefers the reference, then [defaults], then the only alias, then default_model", function()
      write_config(format_provider "p")
      assert_has(get_selection_error(), "no model is chosen", "--model p:MODEL")
      write_config(format_provider("p", nil, 'default_model = "last"'))
      assert.equal("p:last", select_model().ref)
      write_config(format_provider("p", nil, 'default_model = "last"'), "[p.sole]\n[unconfigured.other]")
      assert.equal("p:sole", select_model().ref)
      write_config(format_provider "p" .. '[defaults]\nmodel = "p:default"', "[p.sole]")
      assert.equal("p:default", select_model().ref)
      assert.equal("p:asked", select_model("p:asked").ref)
    end)

    it("fails with two aliases or two providers", function()
      write_config(format_provider "p", "[p.a]\n[p.b]")
      assert_has(get_selection_error(), "no model is chosen")
      write_config(format_provider "p" .. format_provider "q", "[p.a]")
      assert_has(get_selection_error(), "no model is chosen")
    end)

    it("prefers the default_model of a higher layer", function()
      test_home.setenv("ANTHROPIC_API_KEY", "k")
      write_config(format_provider("z", nil, 'default_model = "m"'))
      assert.equal("z:m", select_model().ref)
    end)

    it("resolves a bare alias only if it is unique", function()
      write_config(
        format_provider "p" .. format_provider "q",
        '[p.both]\n[q.both]\n[q.single]\n[q."llama:8b"]\n[gone.single]'
      )
      assert.equal("q:single", select_model("single").ref)
      assert.equal("q:llama:8b", select_model("llama:8b").ref)
      assert_has(get_selection_error "both", "p:both, q:both")
      assert_has(get_selection_error "singel", "did you mean single?")
      assert_has(get_selection_error "gone:single", 'there is no provider "gone"', "p, q")
      assert_has(get_selection_error "p:", "names no model")
    end)

    it("uses an unknown alias as the wire model, including its colons", function()
      write_config(format_provider "p")
      local model = select_model "p:org/name:free"
      model.provider = model.provider.name
      local expected = { ref = "p:org/name:free", provider = "p", alias = "org/name:free", id = "org/name:free" }
      assert.same(tables.merge(expected, { style = "openai_chat", base_url = "http://127.0.0.1:9" }), model)
    end)

    it("skips the model in state.toml only if its provider was removed", function()
      write_config(format_provider "p", "[p.m]")
      test_home:write(test_home.data .. "/state.toml", '[defaults]\nmodel = "gone:m"')
      assert.equal("p:m", select_model().ref)
      test_home:write(test_home.data .. "/state.toml", '[defaults]\nmodel = "openai:sol"')
      assert_has(get_selection_error(), "state.toml", "OPENAI_API_KEY")
    end)

    it("chooses among endpoints by the model's style, then the provider's", function()
      local block = '[auth.k]\nkey = "x"\n[providers.p]\nauth = "k"\nendpoints.openai_chat.base_url = "http://127.0.0.1/c"\n'
        .. 'endpoints.openai_responses.base_url = "http://127.0.0.1/r"\n'
      local entries = '[p.r]\nstyle = "openai_responses"\n[p.a]\nstyle = "anthropic_messages"'
      write_config(block, entries)
      assert.equal("http://127.0.0.1/r", select_model("p:r").base_url)
      assert_has(get_selection_error "p:m", "p:m could use any of openai_chat, openai_responses")
      assert_has(get_selection_error "p:a", "has the style anthropic_messages")
      write_config(block .. 'style = "openai_chat"', entries)
      assert.same(
        { "http://127.0.0.1/c", "http://127.0.0.1/r" },
        { select_model("p:m").base_url, select_model("p:r").base_url }
      )
    end)

    it("sets no endpoint for the model of a protocol provider", function()
      write_config('[providers.e]\nprotocol = "echo"', '[e.m]\nmodel = "wire"')
      local model = select_model(nil, "high")
      assert.same({ "wire", "high" }, { model.id, model.reasoning_level, model.style, model.base_url })
    end)
  end)

  describe("models.toml", function()
    before_each(function()
      test_home.setenv("ANTHROPIC_API_KEY", "k")
      test_home:configure(format_provider "p")
    end)

    it("merges the four layers key by key and replaces arrays", function()
      test_home.write_layers("models.toml", {
        base = '[p.m]\nmodel = "b"\nmax_tokens = 1\ncontext_window = 1\nreasoning_levels = ["low", "high"]\napi_version = "v1"',
        user = '\u{FEFF}[p.m]\r\nmodel = "u"\r\nmax_tokens = 2\r\ncontext_window = 2\r\n[p.other]',
        project = '[p.m]\nmax_tokens = 3\ncontext_window = 3\nreasoning_levels = ["max"]',
        ["local"] = "[p.m]\ncontext_window = 4\nunknown = true",
      })
      local model = select_model "p:m"
      assert.same(
        { "v1", "u", 3, 4, { "max" } },
        { model.api_version, model.id, model.max_tokens, model.context_window, model.reasoning_levels }
      )
      assert.equal("p:other", select_model("other").ref)
    end)

    it("uses the parameters and prices of an entry that omits `model`", function()
      test_home.write_layers("models.toml", { user = '[p."a.b"]\nreasoning = "low"\ninput = 1\noutput = 2' })
      local model = select_model "p:a.b"
      assert.same({ "a.b", "low", { input = 1, output = 2 } }, { model.id, model.reasoning, model.pricing })
    end)

    it("indexes prices by provider and wire model", function()
      test_home:configure(format_provider "p" .. format_provider "q")
      test_home.write_layers("models.toml", {
        base = "[p.wire]\ninput = 1\noutput = 2",
        user = '[p.a]\nmodel = "wire"\n[p.b]\nmodel = "wire"\noutput = 5\n[p.moved]\nmodel = "else"',
      })
      for _, ref in ipairs { "p:a", "p:b", "p:wire" } do
        assert.same({ input = 1, output = 5 }, select_model(ref).pricing)
      end
      assert.is_nil(select_model("q:wire").pricing)
      assert.is_nil(select_model("p:moved").pricing)
    end)

    it("drops the limits and prices of a built-in alias whose `model` is overridden", function()
      test_home.write_layers("models.toml", { user = '[anthropic.sonnet]\nmodel = "claude-sonnet-4-5"' })
      local model = select_model "sonnet"
      assert.same({ "claude-sonnet-4-5" }, { model.id, model.pricing, model.max_tokens })
    end)

    it("names the file, line and key of an invalid value", function()
      for content, expected in pairs {
        ['[p.m]\n\ninput = "3"'] = ":3: p.m.input must be a number",
        ['[p."a.b"]\nthinking = true'] = ':2: p."a.b".thinking must be one of',
        ["[p.m]\ntiers = [{ input = 1 }]"] = ":2: p.m.tiers[1] must be a table with `above`",
        ['[p]\nm = "wire"'] = ":2: p.m must be a table",
        ["[p.m"] = ":1:5:",
      } do
        test_home.write_layers("models.toml", { project = content })
        assert_has(get_selection_error "p:m", test_home.dirs.project .. "/models.toml" .. expected)
        assert_has(select(2, models.list_models(test_home.load_config())), expected)
      end
    end)

    it("lists the models of usable providers, with the default", function()
      write_config(format_provider "p" .. '[defaults]\nmodel = "p:plain"', '[p.a]\nmodel = "wire"\n[gone.b]')
      local refs = table.concat(
        tables.map(models.list_models(test_home.load_config()), function(row)
          return row.ref
        end),
        " "
      )
      assert_has(refs, "anthropic:sonnet p:a p:plain")
      config_home.assert_lacks(refs, "openai", "gone")
    end)
  end)

  describe("a large models.toml", function()
    local catalog_path, index_path

    local function generate_catalog(price)
      local lines = { '[p.short]\nmodel = "m7"\n[q.only]' }
      for number = 1, 3000 do
        lines[#lines + 1] = ("[p.m%d]\ncontext_window = %d\ninput = %d\noutput = 1"):format(number, number, price)
      end
      return table.concat(lines, "\n")
    end

    -- Returns the number of TOML bytes that selecting `ref` parses, and the model.
    local function count_parsed_bytes(ref)
      local config = test_home.load_config()
      local total = 0
      local decode = toml.decode
      toml.decode = function(text, name)
        total = total + #text
        return decode(text, name)
      end
      local _, model = pcall(models.select_model, config, ref)
      toml.decode = decode
      return total, model
    end

    local function wait_for_index()
      test_homes.wait_until(function()
        return count_parsed_bytes "p:m1" == 0
      end, "the index")
    end

    before_each(function()
      test_home:configure(format_provider "p")
      catalog_path = test_home:write(test_home.data .. "/models.toml", generate_catalog(1))
      index_path = test_home.data .. "/cache/models-base.index"
    end)

    it("returns the same models from its index without parsing", function()
      for _, ref in ipairs { "p:m3000", "m12", "short", "p:absent" } do
        assert(fs.remove(index_path))
        local cold_bytes, cold_model = count_parsed_bytes(ref)
        wait_for_index()
        local warm_bytes, warm_model = count_parsed_bytes(ref)
        assert.same({ #generate_catalog(1), 0 }, { cold_bytes, warm_bytes })
        assert.same(cold_model, warm_model)
      end
      assert.same({ 7, 1 }, { select_model("short").context_window, select_model("short").pricing.input })
      assert_has(get_selection_error(), "no model is chosen")
      test_home:configure(format_provider "q")
      assert.equal("q:only", select_model().ref)
    end)

    it("invalidates its index after an edit that keeps the size and modification time", function()
      wait_for_index()
      local before = assert(fs.stat(catalog_path)).mtime
      local handle = assert(io.open(catalog_path, "r+"))
      handle:write(generate_catalog(2))
      handle:close()
      assert(uv.fs_utime(catalog_path, before.sec, before.sec + before.nsec / 1e9))
      assert.equal(2, select_model("p:m5").pricing.input)
    end)

    it("is parsed if its index is corrupt or cannot be written", function()
      wait_for_index()
      local index_content = test_home:read(index_path)
      for _, content in ipairs {
        "",
        "junk\n",
        index_content:match "^[^\n]*\n",
        (index_content:gsub('"ends":%b[]', '"ends":[]')),
      } do
        test_home:write(index_path, content)
        assert.equal(5, select_model("p:m5").context_window)
      end
      assert(fs.remove(test_home.data .. "/cache"))
      test_home:write(test_home.data .. "/cache", "a file")
      assert.equal(5, select_model("p:m5").context_window)
    end)
  end)

  describe("reasoning", function()
    local function get_reasoning_parameters(ref, level)
      local model = select_model(ref, level)
      return {
        reasoning = model.reasoning,
        thinking = model.thinking,
        effort = model.effort,
        budget = model.thinking_budget_tokens,
      }
    end

    local function configure_reasoning(default, entries)
      test_home.setenv("OPENAI_API_KEY", "k")
      write_config(
        format_provider "o"
          .. format_provider("a", "anthropic_messages")
          .. ('[defaults]\nreasoning = "%s"'):format(default),
        entries
      )
    end

    it("sets no parameter by default", function()
      configure_reasoning("default", '[o.d]\nreasoning = "default"')
      assert.same(
        { {}, {}, {} },
        { get_reasoning_parameters "o:m", get_reasoning_parameters "a:claude-opus-5-6", get_reasoning_parameters "o:d" }
      )
    end)

    it("prefers the requested level, then the alias, then the default", function()
      configure_reasoning("high", '[o.own]\nreasoning = "low"\n[o.silent]\nreasoning = "default"')
      assert.same({ reasoning = "high" }, get_reasoning_parameters "o:m")
      assert.same({ reasoning = "low" }, get_reasoning_parameters "o:own")
      assert.same({}, get_reasoning_parameters "o:silent")
      assert.same({ reasoning = "off" }, get_reasoning_parameters("o:own", "none"))
      assert.same({}, get_reasoning_parameters("o:own", "default"))
      assert_has(get_selection_error("o:m", "lots"), "must be one of", '"lots"')
    end)

    it("ignores the default if the alias sets reasoning, thinking or effort", function()
      configure_reasoning(
        "max",
        '[a.e]\neffort = "low"\n[a.t]\nthinking = "disabled"\n[a.r]\nreasoning = "low"\n[o.e]\neffort = "low"'
      )
      assert.same({ effort = "low" }, get_reasoning_parameters "a:e")
      assert.same({ thinking = "disabled" }, get_reasoning_parameters "a:t")
      assert.same({ thinking = "enabled", budget = 2048 }, get_reasoning_parameters "a:r")
      assert.same({}, get_reasoning_parameters "o:e")
    end)

    it("sets a budget for older Claude models and an effort for newer ones", function()
      configure_reasoning(
        "high",
        '[a.claude-haiku-4-5]\nmax_tokens = 8000\n[a.b]\nthinking = "enabled"\nthinking_budget_tokens = 5000'
      )
      assert.same({ thinking = "enabled", budget = 16384 }, get_reasoning_parameters "a:claude-opus-4-20250514")
      assert.same({ thinking = "enabled", budget = 6000 }, get_reasoning_parameters "a:claude-haiku-4-5")
      assert.same({ thinking = "enabled", budget = 5000 }, get_reasoning_parameters "a:b")
      assert.same({ thinking = "enabled", budget = 2048 }, get_reasoning_parameters("a:b", "low"))
      assert.same({}, get_reasoning_parameters "a:claude-3-5-haiku-latest")
      for _, id in ipairs { "claude-opus-4-6", "claude-opus-4.7", "anthropic/claude-fable-5" } do
        assert.same({ thinking = "adaptive", effort = "high" }, get_reasoning_parameters("a:" .. id))
      end
      assert.same({ thinking = "disabled" }, get_reasoning_parameters("a:claude-opus-4-7", "off"))
    end)

    it("falls back to the nearest supported level", function()
      configure_reasoning("minimal", '[o.few]\nreasoning_levels = ["none", "high"]\n[o.plain]\nreasoning_levels = []')
      assert.same({ thinking = "adaptive", effort = "low" }, get_reasoning_parameters("a:claude-sonnet-5-6", "off"))
      assert.same({ thinking = "adaptive", effort = "low" }, get_reasoning_parameters("a:claude-mythos-5-2", "off"))
      assert.same({ reasoning = "low" }, get_reasoning_parameters("openai:sol", "off"))
      assert.same({ reasoning = "high" }, get_reasoning_parameters "o:few")
      assert.same({ {}, {} }, { get_reasoning_parameters "o:plain", get_reasoning_parameters("o:plain", "high") })
    end)

    it("sets a notice if the requested level is unsupported", function()
      configure_reasoning("minimal", '[o.few]\nreasoning_levels = ["none", "high"]\n[o.plain]\nreasoning_levels = []')
      assert.equal("o:few has no reasoning level max; using high", select_model("o:few", "max").notice)
      assert_has(select_model("o:plain", "high").notice, "has no reasoning levels")
      assert.is_nil(select_model("o:few").notice)
    end)

    it("lists the supported levels of a model", function()
      configure_reasoning("minimal", '[o.few]\nreasoning_levels = ["none", "high"]\n[o.plain]\nreasoning_levels = []')
      assert.same(
        { { "off", "high" }, {} },
        { models.list_reasoning_levels(select_model "o:few"), models.list_reasoning_levels(select_model "o:plain") }
      )
      assert.equal(7, #models.list_reasoning_levels(select_model "o:m"))
    end)

    it("sets a budget for a requested level if a sync listed no efforts", function()
      configure_reasoning("high", "[a.claude-sonnet-4-5]\nreasoning_levels = []")
      assert.same({}, get_reasoning_parameters "a:claude-sonnet-4-5")
      assert.same({ thinking = "enabled", budget = 8192 }, get_reasoning_parameters("a:claude-sonnet-4-5", "medium"))
    end)
  end)

  describe("cost", function()
    local function compute_cost(ref, input, cache_read, cache_write, output)
      return pricing.compute_cost(
        select_model(ref),
        { input = input, cache_read = cache_read, cache_write = cache_write, output = output }
      )
    end

    before_each(function()
      test_home.setenv("ANTHROPIC_API_KEY", "k")
      test_home.setenv("OPENAI_API_KEY", "k")
      write_config(format_provider "p", "[p.flat]\ninput = 2\noutput = 0\n[p.half]\ninput = 2")
    end)

    it("uses a separate price for each kind of token", function()
      assert.near(0.002 + 0.001 + 0.0005 + 0.005, compute_cost("sonnet", 1000, 10000, 200, 500), 1e-12)
      assert.near(6, compute_cost("p:flat", 1e6, 1e6, 1e6, 1e6), 1e-12)
    end)

    it("applies the tier that the prompt size selects, including cached tokens", function()
      assert.near(0.01 + 0.5, compute_cost("haiku", 100000, 0, 0, 1e6), 1e-12)
      assert.near(0.05 + 0.005 + 2.5, compute_cost("haiku", 100000, 100000, 0, 1e6), 1e-12)
      assert.near(1.2 + 15, compute_cost("sol", 300000, 0, 0, 1e6), 1e-12)
    end)

    it("is unknown without prices", function()
      assert.is_nil(compute_cost("p:m", 1, 1, 1, 1))
      assert.is_nil(compute_cost("p:half", 1, 1, 1, 1))
    end)
  end)
end)
