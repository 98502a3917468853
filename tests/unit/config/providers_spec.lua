local config_home = require "support.config_home"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks
local format_provider = config_home.format_provider

local KEYED = '[auth.k]\nkey = "x"\n[providers.p]\nauth = "k"\n'
local CHAT = '[providers.p.endpoints.openai_chat]\nbase_url = "http://127.0.0.1:9/chat//"\n'
local MESSAGES = '[providers.p.endpoints.anthropic_messages]\nbase_url = "http://127.0.0.1:9/messages"\n'
local OAUTH = '[auth.o]\nclient_id = "c"\ndevice_code_url = "http://127.0.0.1/d"\ntoken_url = "http://127.0.0.1/t"\n'

describe("provider and auth resolution", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function load_user_config(toml)
    test_home:configure(toml)
    return test_home.load_config()
  end

  it("resolves a single endpoint with the defaults of the shared options", function()
    local config = load_user_config(format_provider "p")
    assert.same({
      name = "p",
      style = "openai_chat",
      endpoints = { openai_chat = "http://127.0.0.1:9" },
      auth = { name = "p", type = "api_key", key = "key-of-p", variables = {} },
      prompt_cache = true,
      extra_headers = {},
      model_catalog_name = "p",
    }, config.providers.p)
  end)

  it("reads the shared options", function()
    local options = 'dialect = "codex"\nprompt_cache = false\nmodel_catalog_name = "c"\nextra_headers = { X-A = "1" }'
    local resolved = load_user_config(format_provider("p", "openai_responses", options)).providers.p
    assert.same(
      { "codex", false, "c", { ["X-A"] = "1" } },
      { resolved.dialect, resolved.prompt_cache, resolved.model_catalog_name, resolved.extra_headers }
    )
  end)

  it("infers the style only from a single endpoint", function()
    assert.equal("openai_chat", load_user_config(KEYED .. CHAT).providers.p.style)
    local both = load_user_config(KEYED .. CHAT .. MESSAGES).providers.p
    assert.is_nil(both.style)
    assert.same(
      { openai_chat = "http://127.0.0.1:9/chat", anthropic_messages = "http://127.0.0.1:9/messages" },
      both.endpoints
    )
    assert.equal(
      "openai_chat",
      load_user_config(KEYED .. 'style = "openai_chat"\n' .. CHAT .. MESSAGES).providers.p.style
    )
  end)

  it("accepts a protocol provider without auth", function()
    local resolved = load_user_config('[providers.p]\nprotocol = "echo"').providers.p
    assert.same({ "echo", {} }, { resolved.protocol, resolved.endpoints, resolved.auth, resolved.style })
  end)

  for field, value in pairs {
    style = '"openai_chat"',
    endpoints = "{}",
    base_url = '"http://127.0.0.1"',
    auth = '"k"',
    dialect = '"codex"',
    prompt_cache = "false",
    extra_headers = "{}",
  } do
    it("rejects " .. field .. " on a protocol provider", function()
      local message = test_home.get_config_error(('[providers.p]\nprotocol = "echo"\n%s = %s'):format(field, value))
      assert_has(message, ("config.toml:3: providers.p.%s cannot be set together with `protocol`"):format(field))
    end)
  end

  for expected, toml in pairs {
    [":3: providers.p needs `style`"] = KEYED,
    [":3: providers.p.base_url is required"] = KEYED .. 'style = "openai_chat"',
    [":5: providers.p.style must be one of"] = KEYED .. 'style = "openai"',
    [":5: providers.p.base_url must be a URL"] = KEYED .. 'base_url = "localhost:8080"',
    [":5: providers.p.base_url needs a `style`"] = KEYED .. 'base_url = "http://127.0.0.1"\n' .. CHAT,
    ["needs a base_url for openai_chat"] = KEYED .. "[providers.p.endpoints.openai_chat]",
    ['has "chat", which is not a style'] = KEYED .. "[providers.p.endpoints.chat]",
    ["providers.p.auth is required"] = CHAT,
    ["providers.p.auth must name an [auth.<name>] block (did you mean openai_api?)"] = '[providers.p]\nauth = "openai-api"\n'
      .. CHAT,
    ['providers.p.dialect needs the style "openai_responses"'] = format_provider("p", nil, 'dialect = "codex"'),
    ["providers.p.dialect must be"] = format_provider("p", nil, 'dialect = "other"'),
    ["providers.p.prompt_cache must be true or false"] = format_provider("p", nil, "prompt_cache = 1"),
    ["providers.p.extra_headers.A must be a string on one line"] = format_provider(
      "p",
      nil,
      'extra_headers = { A = "1\\r\\nB: 2" }'
    ),
    ["not a header's name"] = format_provider("p", nil, 'extra_headers = { "A B" = "1" }'),
    ['providers."a:b" needs a name with no colon'] = '[providers."a:b"]\nprotocol = "x"',
    ["providers.p must be a table"] = "[providers]\np = 1",
    [":2: auth.a.type must be one of"] = '[auth.a]\ntype = "basic"\nkey = "x"',
    [":1: auth.a needs `key`"] = '[auth.a]\ndomain = "x"',
    ["auth.a.device_code_url is required"] = '[auth.a]\nclient_id = "c"',
    ["auth.a.client_id is required for OAuth, but UNSET_ID is empty"] = '[auth.a]\nclient_id = "${env:UNSET_ID}"',
    ["auth.o.exchange_url must be a URL"] = OAUTH .. 'exchange_url = "ftp://x"',
    ["auth.o.exchange_method must be"] = OAUTH .. 'exchange_method = "PUT"',
    ["cannot have a slash"] = '[auth."../o"]\nclient_id = "c"',
  } do
    it("reports the error " .. expected, function()
      assert_has(test_home.get_config_error(toml), test_home.user .. "/config.toml:", expected)
    end)
  end

  it("omits a misplaced API key from error messages", function()
    assert_lacks(test_home.get_config_error('[providers.p]\nauth = "sk-pasted-here-123"\n' .. CHAT), "sk-pasted")
    assert_lacks(test_home.get_config_error "[auth.a]\nkey = sk-unquoted-123", "sk-unquoted")
    assert_lacks(test_home.get_config_error '[auth.a]\nkey = ["sk-listed-123"]', "sk-listed")
  end)

  it("removes only the providers whose API key is empty", function()
    local config = load_user_config(OAUTH .. '[auth.e]\ntype = "api_key"\n[providers.p]\nauth = "o"\n' .. CHAT)
    assert.same({ "p" }, require("std.util.tables").list_keys(config.providers))
    assert.same({ "ANTHROPIC_API_KEY" }, config.keyless.anthropic.auth.variables)
    test_home.setenv("ANTHROPIC_API_KEY", " ")
    assert.is_nil(test_home.load_config().providers.anthropic)
    test_home.setenv("ANTHROPIC_API_KEY", "pasted\r\n")
    assert.equal("pasted", test_home.load_config().providers.anthropic.auth.key)
  end)

  it("infers the auth type from client_id, then from key", function()
    assert.equal("oauth_device", load_user_config(OAUTH .. 'key = "x"').auth.o.type)
    assert.equal("api_key", load_user_config(OAUTH .. 'key = "x"\ntype = "api_key"').auth.o.type)
    local profile = load_user_config(OAUTH).auth.o
    assert.same(
      { "token", "form", "GET", "http://127.0.0.1/t" },
      { profile.dialect, profile.token_request_format, profile.exchange_method, profile.device_poll_url }
    )
  end)

  for key, expected in pairs {
    ["a${env:PART}b${env:PART}"] = "a%1${domain}b%1${domain}",
    ["${domain}/x"] = "example.test/x",
    ["a${missing}${env:UNSET_PART}${number}${}b"] = "ab",
    ["${nested}"] = "${domain}",
    ["${domain}${open"] = "example.test${open",
    ["$domain {x}"] = "$domain {x}",
  } do
    it("expands the references in " .. key, function()
      test_home.setenv("PART", "%1${domain}")
      local block = '[auth.a]\nkey = "%s"\ndomain = "example.test"\nnested = "${domain}"\nnumber = 1'
      assert.equal(expected, load_user_config(block:format(key)).auth.a.key)
    end)
  end

  it("expands references in every OAuth field", function()
    local fields = require("std.services.config.schema").OAUTH_FIELDS
    assert.equal(13, #fields)
    local lines = { '[auth.o]\nurl = "http://127.0.0.1"\nverb = "POST"' }
    for _, field in ipairs(fields) do
      lines[#lines + 1] = ('%s = "${%s}"'):format(field, field == "exchange_method" and "verb" or "url")
    end
    local profile = load_user_config(table.concat(lines, "\n")).auth.o
    for _, field in ipairs(fields) do
      assert.equal(field == "exchange_method" and "POST" or "http://127.0.0.1", profile[field])
    end
    assert.is_nil(load_user_config(OAUTH .. 'scope = "${nothing}"').auth.o.scope)
  end)

  it("expands references in no other field", function()
    for field, value in pairs { type = "oauth_device", dialect = "codex", token_request_format = "json" } do
      assert_has(
        test_home.get_config_error(OAUTH .. ('v = "%s"\n%s = "${v}"'):format(value, field)),
        "auth.o." .. field .. " must be one of"
      )
    end
    local config = load_user_config(OAUTH .. 'unused = "${env:HOME}"')
    assert.same({}, config.auth.o.variables)
  end)
end)
