local config_home = require "support.config_home"
local fs = require "std.system.fs"
local json = require "std.json"
local models = require "std.services.models"
local oauth_server = require "support.oauth_server"
local tables = require "std.util.tables"
local toml = require "std.util.toml"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks

local CATALOG = [[{
  "acme": { "models": {
    "org/big.1:free": { "limit": { "context": 200000, "input": 128000, "output": 0 }, "reasoning": true,
      "reasoning_options": [{ "type": "toggle" }, { "type": "effort", "values": ["none", null, "default", "high"] }],
      "cost": { "input": 1, "output": 2.5, "cache_read": 0, "audio": 9,
        "tiers": [{ "input": 2, "tier": { "type": "context", "size": 100000 } }, { "tier": { "type": "other" } }] } },
    "plain": { "reasoning": false, "limit": { "context": 0, "output": 4096 }, "cost": { "input": -1, "output": "free" } },
    "budget": { "reasoning": true, "reasoning_options": [{ "type": "budget_tokens", "min": 1024 }],
      "provider": { "npm": "@ai-sdk/anthropic" } },
    "bare": {}, "odd": 7
  } },
  "anthropic": { "models": { "claude-a": {}, "claude-b": {}, "claude-c": {} } },
  "openai": { "models": { "gpt": {} } }
}]]

describe("panto models sync", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function format_provider(extra)
    local block = '[auth.k]\nkey = "sk-sync-secret"\n[providers.p]\nauth = "k"\nmodel_catalog_name = "acme"\n'
    return block .. (extra or 'style = "openai_chat"\nbase_url = "@/v1//"') .. "\n"
  end

  local function start_server(routes, config)
    local server = oauth_server.start(tables.merge({ ["/api.json"] = { { 200, CATALOG } } }, routes))
    test_home:configure((('[models]\ncatalog_url = "@/api.json"\n' .. config):gsub("@", server.url)))
    return server
  end

  local function sync_models()
    local result = test_home:run { "models", "sync" }
    assert.equal(0, result.code, result.stderr)
    return assert(toml.decode(test_home:read(test_home.data .. "/models.toml"))), result
  end

  it("writes the catalog's metadata for usable providers only", function()
    local server <close> = start_server({}, format_provider())
    test_home.write_layers("models.toml", { user = "[p.plain]\nmax_tokens = 7 # mine" })
    local synced, result = sync_models()
    assert.same({
      p = {
        ["org/big.1:free"] = {
          context_window = 200000,
          max_input_tokens = 128000,
          reasoning_levels = { "off", "high" },
          input = 1,
          output = 2.5,
          cache_read = 0,
          tiers = { { above = 100000, input = 2 } },
        },
        plain = { max_tokens = 4096, reasoning_levels = {} },
        budget = { reasoning_levels = {} },
        bare = {},
      },
    }, synced)
    assert_has(result.stdout, "4 models", "not checked against its server")
    assert_has(result.stderr, "fetching the catalog", "asking providers")
    assert.is_nil(server.get_requests("/api.json")[1].headers.authorization)
    assert.equal("[p.plain]\nmax_tokens = 7 # mine", test_home:read(test_home.user .. "/models.toml"))
    assert.equal(7, models.select_model(test_home.load_config(), "plain").max_tokens)
  end)

  it("retains only the models that the provider lists for its endpoint", function()
    local listed = {
      { id = "models/plain" },
      { id = "bare", supported_endpoints = { "/chat/completions" } },
      { id = "budget", supported_endpoints = { "/responses" } },
      { id = "org/big.1:free", policy = { state = "disabled" } },
      { id = "not-in-the-catalog" },
    }
    local server <close> =
      start_server({ ["/v1/models"] = { { data = listed } } }, format_provider() .. 'extra_headers = { X-A = "1" }')
    assert.same({ "bare", "plain" }, tables.list_keys(sync_models().p))
    local headers = server.get_requests("/v1/models")[1].headers
    assert.same({ "Bearer sk-sync-secret", "1" }, { headers.authorization, headers["x-a"] })
  end)

  it("sets each model's style when the provider has several endpoints", function()
    local listed = {
      { id = "plain", supported_endpoints = { "/responses" } },
      { id = "budget", supported_endpoints = { "/chat/completions", "/v1/messages" } },
      { id = "bare" },
    }
    local endpoints = tables.map(require("std.services.config.schema").STYLES, function(style)
      return ('endpoints.%s.base_url = "@"'):format(style)
    end)
    local _server <close> =
      start_server({ ["/models"] = { { data = listed } } }, format_provider(table.concat(endpoints, "\n")))
    sync_models()
    for alias, style in pairs { plain = "openai_responses", budget = "anthropic_messages", bare = "openai_chat" } do
      assert.equal(style, models.select_model(test_home.load_config(), alias).style)
    end
  end)

  it("follows the pagination of Anthropic's model list", function()
    test_home.setenv("ANTHROPIC_API_KEY", "sk-ant-secret")
    local server <close> = start_server({
      ["/v1/models?limit=1000"] = { { data = { { id = "claude-a" } }, has_more = true, last_id = "claude-a" } },
      ["/v1/models?limit=1000&after_id=claude-a"] = { { data = { { id = "claude-c" } }, has_more = false } },
    }, '[providers.anthropic]\nbase_url = "@"')
    local before = models.select_model(test_home.load_config(), "anthropic:sonnet")
    assert.same({ anthropic = { ["claude-a"] = {}, ["claude-c"] = {} } }, (sync_models()))
    local headers = server.requests[2].headers
    assert.same(
      { "sk-ant-secret", "2023-06-01" },
      { headers["x-api-key"], headers["anthropic-version"], headers.authorization }
    )
    assert.same(before, models.select_model(test_home.load_config(), "anthropic:sonnet"))
  end)

  it("parses the Codex model list", function()
    local routes = { ["/models?client_version=1.0.0"] = { { models = { { slug = "bare" } } } } }
    local _server <close> =
      start_server(routes, format_provider 'style = "openai_responses"\ndialect = "codex"\nbase_url = "@"')
    assert.same({ "bare" }, tables.list_keys(sync_models().p))
  end)

  it("retains every catalog model when the model list is unavailable", function()
    for _, response in ipairs { { 401, "sk-sync-secret" }, { 200, "<html>" }, { data = { 1 } } } do
      local _server <close> = start_server({ ["/v1/models"] = { response } }, format_provider())
      local synced, result = sync_models()
      assert.equal(4, #tables.list_keys(synced.p))
      assert_lacks(result.stdout .. result.stderr, "sk-sync-secret")
    end
    local oauth = 'client_id = "c"\ndevice_code_url = "@/d"\ntoken_url = "@/t"'
    local _server <close> = start_server({}, (format_provider():gsub('key = "[^"]*"', oauth)))
    local synced, result = sync_models()
    assert.equal(4, #tables.list_keys(synced.p))
    assert_has(result.stdout, "not logged in")
  end)

  it("requests no model list from a protocol provider", function()
    local server <close> = start_server({}, '[providers.acme]\nprotocol = "x"\n[providers.opnai]\nprotocol = "x"')
    local report = json.decode(test_home:run({ "models", "sync", "--json" }).stdout)
    assert.same({ name = "acme", models = 4, filtered = false }, report.providers[1])
    assert_has(report.providers[2].note, "did you mean openai?")
    assert.equal(1, #server.requests)
  end)

  it("replaces models.toml only after a successful sync", function()
    local file = test_home:write(test_home.data .. "/models.toml", "[p.old")
    for _, response in ipairs { { 500, CATALOG }, { 200, CATALOG:sub(1, 99) }, { 200, "{}" }, { 200, '{"error":"x"}' } } do
      local _server <close> = start_server({ ["/api.json"] = { response } }, format_provider())
      local result = test_home:run { "models", "sync" }
      assert.same({ 1, "[p.old" }, { result.code, test_home:read(file) })
      assert_has(result.stderr, "the sync failed")
    end
    local _server <close> = start_server({}, format_provider())
    assert.is_nil(sync_models().p.old)
    assert.equal("[p.old", test_home:read(file .. ".old"))
  end)

  it("exits 2 with an argument or without a provider", function()
    local server <close> = start_server({}, "")
    assert.equal(2, test_home:run({ "models", "sync", "extra" }).code)
    local result = test_home:run { "models", "sync" }
    assert.same({ 2, {} }, { result.code, server.requests })
    assert_has(result.stderr, "ANTHROPIC_API_KEY")
  end)

  it("converts a copy of the real catalog", function()
    local real = fs.read "../shared/reference/models-dev-api.json"
    if not real then
      return pending "there is no copy of the catalog"
    end
    local catalog, blocks = json.decode(real), { '[auth.k]\nkey = "x"' }
    for name in pairs(catalog) do
      blocks[#blocks + 1] = ('[providers.%s]\nstyle = "openai_chat"\nbase_url = "@"\nauth = "k"'):format(name)
    end
    local _server <close> = start_server({ ["/api.json"] = { { 200, real } } }, table.concat(blocks, "\n"))
    local synced, config = sync_models(), test_home.load_config()
    for name, listed in pairs(catalog) do
      assert.same(tables.list_keys(listed.models), tables.list_keys(synced[name]))
      for id, metadata in pairs(listed.models) do
        local model = assert(models.select_model(config, name .. ":" .. id))
        assert.equal(metadata.limit.context, model.context_window or 0)
        assert.equal(metadata.cost and metadata.cost.output, model.pricing and model.pricing.output)
      end
    end
    assert.same({ "off", "low", "medium", "high", "xhigh" }, synced.openai["gpt-5.4"].reasoning_levels)
    assert.same({ { above = 272000, input = 5, output = 22.5, cache_read = 0.5 } }, synced.openai["gpt-5.4"].tiers)
    assert.same({}, require("std.cli.settings_report").find_unknown_keys(config))
  end)
end)
