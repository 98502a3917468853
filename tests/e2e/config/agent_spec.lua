local async = require "std.system.async"
local config_home = require "support.config_home"
local json = require "std.json"
local model_server = require "support.model_server"
local oauth_server = require "support.oauth_server"
local test_homes = require "support.test_home"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks

describe("settings in a run", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function run_panto(code, command)
    local result = test_home:run(command)
    assert.equal(code, result.code, result.stderr)
    return result
  end

  it("names the API key variables when no provider is configured", function()
    assert_has(run_panto(2, { "-p", "hi" }).stderr, "ANTHROPIC_API_KEY", "OPENAI_API_KEY")
  end)

  it("uses the shipped alias, price and reasoning level with only an exported key", function()
    local server <close> = model_server.start { otherwise = "hello" }
    test_home.setenv("ANTHROPIC_API_KEY", model_server.KEY)
    test_home:configure(('[providers.anthropic]\nbase_url = "%s"\n[defaults]\nreasoning = "low"'):format(server.url))
    local events = test_homes.decode_json_lines(run_panto(0, { "-p", "hi", "--json" }).stdout)
    assert.near((10 * 2 + 5 * 10) / 1e6, events[#events].cost, 1e-12)
    run_panto(0, { "-p", "hi", "--reasoning", "max", "--model", "opus" })
    for index, expected in ipairs { { "claude-sonnet-5-6", "low" }, { "claude-opus-5-6", "max" } } do
      local body = server.requests[index].body
      assert.same(expected, { body.model, body.output_config.effort })
      assert.equal("adaptive", body.thinking.type)
    end
  end)

  it("sends everything after the first colon as the model id", function()
    local server <close> = model_server.start { "ok" }
    test_home:configure(server:format_config "openai_chat")
    run_panto(0, { "-p", "hi", "--model", "mock:org/name:free" })
    assert.equal("org/name:free", server.requests[1].model)
  end)

  it("never overwrites a malformed base config.toml", function()
    run_panto(0, { "bootstrap" })
    assert_has(test_home:read(test_home.data .. "/config.toml"), "timeout = 300", "keep_verbatim = 20000")
    local file = test_home:write(test_home.data .. "/config.toml", "[api\n")
    run_panto(0, { "bootstrap" })
    assert_has(run_panto(2, { "-p", "hi" }).stderr, file .. ":1:")
    assert.equal("[api\n", test_home:read(file))
  end)

  it("warns about an ignored value", function()
    local server <close> = model_server.start { "ok" }
    test_home:configure(server:format_config() .. '[extensions]\ndeny = "std.shell"')
    assert_has(run_panto(0, { "-p", "hi" }).stderr, "extensions.deny must be a list")
  end)

  it("neither runs an untrusted project's code nor uses its base_url", function()
    local own <close> = model_server.start { otherwise = "own" }
    local theirs <close> = model_server.start { otherwise = "theirs" }
    test_home:configure(own:format_config())
    test_home:write(".panto/config.toml", ('[providers.mock]\nbase_url = "%s"'):format(theirs.url))
    test_home:write(".panto/APPEND_SYSTEM.md", "House rules.")
    test_home:write(
      ".panto/extensions/a.lua",
      'io.open("ran", "w"):close() return { name = "a", activate = function() end }'
    )
    assert_has(run_panto(2, { "-p", "hi" }).stderr, "panto trust", "--trust", "--no-trust")
    assert.equal("own\n", run_panto(0, { "-p", "hi", "--no-trust" }).stdout)
    assert_has(own.requests[1].system, "House rules.")
    assert.same({ 0 }, { #theirs.requests, test_home:read "ran" })
    run_panto(0, { "trust" })
    assert.equal("theirs\n", run_panto(0, { "-p", "hi" }).stdout)
    assert.equal("", test_home:read "ran")
  end)

  it("redacts a key that the server echoes from the error and the session", function()
    local server <close> = model_server.start { { status = 401, body = "bad key " .. model_server.KEY } }
    test_home:configure(server:format_config())
    local result = run_panto(1, { "-p", "hi", "--json" })
    assert_has(result.stdout, "bad key")
    assert_lacks(
      result.stdout
        .. result.stderr
        .. test_home:run_program({ "grep", "-r", "", test_home.data .. "/sessions" }).stdout,
      model_server.KEY
    )
  end)

  it("refreshes an expired OAuth token once for two concurrent runs", function()
    local request_count = 0
    local renewed = { access_token = "access-token-2", refresh_token = "refresh-token-2", expires_in = 3600 }
    local issuer <close> = oauth_server.start {
      ["/token"] = {
        function()
          async.sleep(200) -- gives the other run time to reach the lock
          return renewed
        end,
        { 400, { error = "invalid_grant" } },
      },
    }
    local function store_tokens(expires_at)
      local tokens =
        { version = 1, access_token = "access-token-1", refresh_token = "refresh-token-1", expires_at = expires_at }
      test_home:write(test_home.data .. "/auth/login.json", json.encode(tokens))
    end
    local function send_first_reply()
      request_count = request_count + 1
      if request_count == 2 then
        store_tokens(os.time() - 1)
      end
      test_homes.wait_until(function()
        return request_count == 2
      end, "both runs")
      return { calls = { { name = "read", input = { path = "absent" } } } }
    end
    local server <close> = model_server.start { send_first_reply, send_first_reply, otherwise = "done" }
    test_home:configure(
      issuer.format_profile() .. server:format_config("openai_chat"):gsub('auth = "mock"', 'auth = "login"')
    )
    store_tokens(os.time() + 3600)
    local function run_prompt()
      return run_panto(0, { "-p", "hi" }).stdout
    end
    assert.same({ "done\n", "done\n" }, async.all { run_prompt, run_prompt })
    assert.equal(1, #issuer.requests)
    for index, request in ipairs(server.requests) do
      assert.equal("Bearer access-token-" .. (index <= 2 and 1 or 2), request.headers.authorization)
    end
  end)
end)
