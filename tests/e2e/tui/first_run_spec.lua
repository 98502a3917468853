local fs = require "std.system.fs"
local http_server = require "support.http_server"
local json = require "std.json"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"

local KEY = model_server.KEY

local function answer_dialog(term, question, reply)
  term:wait_for(question)
  term:wait_until_gone "Pause typing"
  term:send_line(reply)
end

describe("a first run", function()
  it("stores an API key without displaying it or changing config.toml", function()
    local test_home <close> = test_homes.new()
    local server <close> = model_server.start { otherwise = "welcome" }
    local config = ('# mine\n[providers.anthropic]\nbase_url = "%s"\n'):format(server.url)
    test_home:configure(config)
    local term <close> = tmux.start(test_home, { "hello", ready = false })
    answer_dialog(term, "Welcome to panto", "anthr")
    answer_dialog(term, "Paste the API key", "two words")
    term:wait_for "That is not a key"
    term:paste_text(KEY .. "\n")
    term:press_keys "Enter"
    term:wait_for "  welcome"
    assert.equal(KEY, server.requests[1].headers["x-api-key"])
    assert.falsy(term:get_output():find(KEY, 1, true))
    assert.equal(config, test_home:read(test_home.user .. "/config.toml"))
    assert.equal(fs.PRIVATE_FILE, fs.stat(test_home.data .. "/auth/anthropic_api.json").mode & 511)

    assert.equal("welcome\n", test_home:run({ "-p", "again" }).stdout)
    assert.equal(0, test_home:run({ "auth", "logout", "anthropic" }).code)
    assert.equal(2, test_home:run({ "-p", "again" }).code)
  end)

  it("does not repeat the trust dialog after the setup guide", function()
    local test_home <close> = test_homes.new()
    local server <close> = model_server.start { "welcome" }
    test_home:configure(('[providers.anthropic]\nbase_url = "%s"\n'):format(server.url))
    test_home:write(".panto/extensions/theirs.lua", 'error "it ran"')
    local term <close> = tmux.start(test_home, { "hello", ready = false })
    answer_dialog(term, "Do you trust it?", "")
    answer_dialog(term, "Welcome to panto", "anthr")
    answer_dialog(term, "Paste the API key", KEY)
    assert.falsy(term:wait_for("  welcome"):find "it ran")
  end)

  it("appends a local server to config.toml only if the result is valid", function()
    local test_home <close> = test_homes.new()
    local server <close> = http_server.start(function(_, reply)
      reply:send(200, json.encode { data = { { id = "small", max_model_len = 8192 }, { id = 'qwen "3":8b' } } })
    end)
    test_home:configure "providers = {}"
    local term <close> = tmux.start(test_home, { ready = false })
    for _, before in ipairs { "providers = {}", "\xEF\xBB\xBF# mine\r\n[api]\r\nretries = 1" } do
      test_home:configure(before)
      answer_dialog(term, "Welcome to panto", "local")
      answer_dialog(term, "The server's URL", server.url)
      answer_dialog(term, "? Model", "qwen")
      term:wait_for(#before < 20 and "was left as it is" or 'model    local:qwen "3":8b')
      assert.equal(before, test_home:read(test_home.user .. "/config.toml"):sub(1, #before))
    end
    assert.matches("local:small[^\n]*8", test_home:run({ "models", "list" }).stdout)
    assert.matches("context_window = 8192", test_home:read(test_home.user .. "/models.toml"))
  end)

  it("prompts for the OAuth login that the default model needs", function()
    local test_home <close> = test_homes.new()
    local approved = false
    local server <close> = http_server.start(function(request, reply)
      local code =
        { device_code = "d", user_code = "ABCD-1234", verification_uri = "http://127.0.0.1/enter", interval = 1 }
      local token = approved and { access_token = "a-long-token" } or { error = "authorization_pending" }
      reply:send(200, json.encode(request.path == "/code" and code or token))
    end)
    test_home:configure(([[
      defaults.model = "plan:m"
      providers.plan = { style = "openai_chat", base_url = "URL", auth = "plan" }
      auth.plan = { client_id = "c", device_code_url = "URL/code", token_url = "URL/token" }
    ]]):gsub("URL", server.url) .. "")
    local term <close> = tmux.start(test_home, { ready = false })
    answer_dialog(term, "Log in now?", "")
    term:wait_for "enter the code ABCD-1234"
    approved = true
    term:wait_for "Logged in to plan"
    term:wait_for "◆ panto"
  end)

  it("exits with a hint when the setup guide is dismissed", function()
    local test_home <close> = test_homes.new()
    local term <close> = tmux.start(test_home, { ready = "Welcome to panto" })
    term:press_keys "Escape"
    assert.equal(2, term:wait_for_exit())
    term:wait_for "no provider is set up"
  end)

  it("runs project code only after trust is granted and stored", function()
    local test_home <close> = test_homes.new()
    local server <close> = model_server.start {}
    test_home:configure(server:format_config())
    test_home:write(".panto/extensions/x.lua", 'io.open("ran", "w"):close() return {}')
    for _, reply in ipairs { "", "trust it" } do
      local term <close> = tmux.start(test_home, { ready = "extensions/x.lua" })
      assert.is_nil(test_home:read "ran")
      answer_dialog(term, "Do you trust it?", reply)
      term:wait_for "◆ panto"
    end
    assert.equal("", test_home:read "ran")
    local trusted <close> = tmux.start(test_home)
    assert.equal(0, trusted:count_matches "trust")
  end)
end)
