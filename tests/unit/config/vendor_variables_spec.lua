-- These tests inspect the resolved settings and send nothing, so a default URL is never contacted.
local config_home = require "support.config_home"

local GATEWAY_URL = "http://127.0.0.1:9/gateway"
local BASE_FILE_OF_0_1_0 = [[
[providers.anthropic]
style = "anthropic_messages"
base_url = "https://api.anthropic.com"
auth = "anthropic_api"
[auth.anthropic_api]
key = "${env:ANTHROPIC_API_KEY}"
[providers.openai]
style = "openai_responses"
base_url = "https://api.openai.com/v1"
auth = "openai_api"
[auth.openai_api]
key = "${env:OPENAI_API_KEY}"
]]

describe("the vendors' environment variables", function()
  local test_home

  local function get_base_urls(options)
    local providers = test_home.load_config(options).providers
    return { providers.anthropic.endpoints.anthropic_messages, providers.openai.endpoints.openai_responses }
  end

  before_each(function()
    test_home = config_home.new()
    test_home.setenv("ANTHROPIC_API_KEY", "anthropic-key-0123456789")
    test_home.setenv("OPENAI_API_KEY", "openai-key-0123456789")
    test_home.setenv("ANTHROPIC_BASE_URL", " " .. GATEWAY_URL .. "/\n")
    test_home.setenv("OPENAI_BASE_URL", GATEWAY_URL .. "/v1")
  end)
  after_each(function()
    test_home.close()
  end)

  it("replace the built-in base URLs", function()
    assert.same({ GATEWAY_URL, GATEWAY_URL .. "/v1" }, get_base_urls())
  end)

  it("replace the base URLs that release 0.1.0 generated, also in a bundle", function()
    test_home.write_layers("config.toml", { base = BASE_FILE_OF_0_1_0 })
    assert.same({ GATEWAY_URL, GATEWAY_URL .. "/v1" }, get_base_urls())
    assert.same({ GATEWAY_URL, GATEWAY_URL .. "/v1" }, get_base_urls { bundle = test_home.project })
  end)

  it("are ignored when blank", function()
    test_home.setenv("ANTHROPIC_BASE_URL", " ")
    test_home.setenv("OPENAI_BASE_URL", "")
    assert.same({ "https://api.anthropic.com", "https://api.openai.com/v1" }, get_base_urls())
  end)

  it("do not replace a base_url that the user set, in the base file or to the default value", function()
    test_home.write_layers("config.toml", {
      base = BASE_FILE_OF_0_1_0:gsub("https://api.anthropic.com", "http://127.0.0.1:7"),
      user = '[providers.openai]\nbase_url = "https://api.openai.com/v1"',
    })
    assert.same({ "http://127.0.0.1:7", "https://api.openai.com/v1" }, get_base_urls())
    assert.same({ "http://127.0.0.1:7", "https://api.openai.com/v1" }, get_base_urls { bundle = test_home.project })
  end)

  it("do not fall back to the vendor's host when they are not URLs", function()
    test_home.setenv("OPENAI_BASE_URL", "gateway")
    assert.equal("gateway", get_base_urls()[2])
  end)

  it("prefer ANTHROPIC_API_KEY to ANTHROPIC_AUTH_TOKEN", function()
    test_home.setenv("ANTHROPIC_AUTH_TOKEN", "gateway-token-0123456789")
    assert.equal("anthropic-key-0123456789", test_home.load_config().auth.anthropic_api.key)
    test_home.setenv("ANTHROPIC_API_KEY", "")
    assert.equal("gateway-token-0123456789", test_home.load_config().auth.anthropic_api.key)
  end)
end)
