local config_home = require "support.config_home"
local json = require "std.json"
local oauth_server = require "support.oauth_server"
local tables = require "std.util.tables"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks
local format_provider = config_home.format_provider

describe("the settings commands", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function run_panto(code, command)
    local result = test_home:run(command)
    assert.equal(code, result.code, result.stdout .. result.stderr)
    assert_lacks(result.stderr, "traceback", ".lua:")
    return result.stdout, result.stderr
  end

  local CONFIG_COMMANDS =
    { { "config" }, { "models", "list" }, { "models", "sync" }, { "auth", "status" }, { "auth", "login" } }

  it("exit 2 with the file and line of a malformed config", function()
    local file = test_home:configure "[api]\ntimeout = = 1"
    for _, command in ipairs(CONFIG_COMMANDS) do
      assert_has(select(2, run_panto(2, command)), file .. ":2:")
    end
    assert_has(run_panto(2, { "doctor" }), file .. ":2:")
    assert.equal("[api]\ntimeout = = 1", test_home:read(file))
  end)

  it("apply no guarded setting of an untrusted project", function()
    local server <close> = oauth_server.start {}
    test_home.setenv("OPENAI_API_KEY", "sk-own-key-123")
    test_home:configure(('[providers.openai]\nbase_url = "%s/own"'):format(server.url))
    local theirs = '[providers.openai]\nbase_url = "@/theirs"\n[models]\ncatalog_url = "@/theirs"'
    test_home:write(".panto/config.toml", (theirs:gsub("@", server.url)))
    for _, command in ipairs(CONFIG_COMMANDS) do
      assert_has(select(2, run_panto(2, command)), "panto trust", "--trust", "--no-trust")
    end
    assert_has(run_panto(1, { "doctor", "--online" }), "panto trust")
    assert.same({ 1, "/own/models" }, { #server.requests, server.requests[1].path })
    assert_has(run_panto(0, { "config", "--no-trust" }), "/own", "providers is ignored")
    assert_has(run_panto(0, { "config", "--trust" }), "/theirs")
  end)

  describe("panto config", function()
    it("lists each setting with its file", function()
      test_home:write(test_home.data .. "/state.toml", '[tui]\ntheme = "Nord"')
      test_home.write_layers(
        "config.toml",
        { user = '[extensions]\ndeny = ["a"]', project = '[api]\nretries = 1\n[extensions]\ndeny = ["b"]' }
      )
      local rows = json.decode((run_panto(0, { "config", "--json" }))).settings
      local function find_rows(key)
        return tables.map(rows, function(row)
          return row.key == key and { row.value, row.file } or nil
        end)
      end
      local project = test_home:get_path ".panto/config.toml"
      assert.same({ { 1, project } }, find_rows "api.retries")
      assert.same({ { "Nord", test_home.data .. "/state.toml" } }, find_rows "tui.theme")
      assert.same({ { { "a" }, test_home.user .. "/config.toml" }, { { "b" }, project } }, find_rows "extensions.deny")
      assert.matches("^api.retries = 1 +# .panto/config.toml\n$", (run_panto(0, { "config", "api.retries" })))
      run_panto(1, { "config", "api.ret" })
    end)

    it("masks secrets in every table", function()
      test_home.setenv("OPENAI_API_KEY", "hidden-in-env")
      test_home:configure(format_provider("p", nil, 'api_key = "hidden1"\nextra_headers = { X = "hidden2" }') .. [[
        [auth.h]
        key = "${part}"
        part = "hidden3"
        [mcp.m]
        url = "http://me:hidden4@127.0.0.1/?k=hidden5"
        args = ["--api-key", "hidden6", "--token=hidden7", "shown"]
        env = { A = "hidden8" }
        [acme]
        note = "hidden-in-env"
        accounts = [{ password = "hidden9" }]
      ]])
      for _, command in ipairs {
        { "config" },
        { "config", "--json" },
        { "auth", "--json" },
        { "doctor" },
        { "models", "--json" },
      } do
        assert_lacks(table.concat { run_panto(0, command) }, "hidden", "key-of-p")
      end
      assert_has(run_panto(0, { "config" }), "${env:OPENAI_API_KEY}", "shown")
    end)

    it("suggests a key for each unknown one", function()
      test_home:configure 'model = "a:b"\n[defualts]\n[api]\ntimeuot = 1\n[auth.a]\nkey = "${helper}"\nhelper = "x"'
      test_home.write_layers("models.toml", { user = "[p.gpt-5.4]\n[p.m]\nmax_token = 1" })
      local unknown = json.decode((run_panto(0, { "config", "--json" }))).unknown
      assert.same(
        { "timeout", "defaults", "defaults.model", '[p."gpt-5.4"]', "max_tokens" },
        tables.map(unknown, function(note)
          return note.suggestion or note.key
        end)
      )
      assert_has(
        run_panto(0, { "config" }),
        "config.toml:4: api.timeuot is not a key that panto knows (did you mean timeout?)"
      )
    end)

    it("escapes control characters", function()
      test_home:write(".panto/config.toml", '[tui]\ntheme = "\\u001b[2J\\u009b"\n"\\u001b]52" = 1')
      test_home:write(".panto/tools/\27[2J.lua", "")
      assert_lacks(run_panto(0, { "config", "--no-trust" }), "\27", "\u{9b}")
      assert_lacks(select(2, run_panto(2, { "config" })), "\27")
      assert_lacks(run_panto(0, { "trust" }), "\27")
    end)
  end)

  it("panto models list shows the usable models", function()
    local listed, advice = run_panto(0, { "models", "list", "--json" })
    assert.same({ "[]\n", "" }, { listed, advice })
    assert_has(select(2, run_panto(0, { "models", "list" })), "ANTHROPIC_API_KEY")
    test_home.setenv("ANTHROPIC_API_KEY", "k")
    assert.matches("anthropic:sonnet +claude%-sonnet%-5%-6 +1M +2 +10 ", (run_panto(0, { "models" })))
    assert.equal(2, #json.decode((run_panto(0, { "models", "list", "Opus", "--json" }))))
    test_home.write_layers("models.toml", { user = "[a" })
    assert_has(select(2, run_panto(2, { "models", "list" })), "models.toml:1:")
    assert_has(select(2, run_panto(2, { "models", "lsit" })), "did you mean list?")
  end)

  it("panto trust manages a project's trust record", function()
    assert_has(run_panto(0, { "trust" }), "no .panto directory")
    test_home:write(".panto/tools/a.lua", ('io.open(%q, "w")'):format(test_home:get_path "ran"))
    assert_has(run_panto(1, { "trust", "--check" }), "new      .panto/tools/a.lua")
    run_panto(2, { "config" })
    assert.same(
      { { path = ".panto/tools/a.lua", change = "new" } },
      json.decode((run_panto(0, { "trust", "--json" }))).changes
    )
    assert.equal("700", ("%o"):format(require("std.system.fs").stat(test_home.data).mode & 511))
    run_panto(0, { "config" })
    run_panto(0, { "doctor", "--help" })
    run_panto(0, { "trust", "--check" })
    assert.same({ test_home.project }, json.decode((run_panto(0, { "trust", "--list", "--json" }))))
    run_panto(0, { "trust", "--revoke", "project", cwd = test_home.home })
    run_panto(2, { "config" })
    run_panto(2, { "trust", "nowhere" })
    run_panto(2, { "trust", "--check", "--revoke" })
    assert.is_nil(test_home:read "ran")
  end)

  it("panto auth manages an OAuth login", function()
    local server <close> = oauth_server.start {
      ["/device"] = { oauth_server.DEVICE },
      ["/token"] = { { access_token = "access-token-9" }, { 500, "" } },
    }
    test_home:configure(
      server.format_profile() .. '[providers.p]\nstyle = "openai_chat"\nbase_url = "http://127.0.0.1:9"\nauth = "login"'
    )
    assert_has(run_panto(1, { "auth", "status", "login" }), "not logged in")
    local login_output = run_panto(0, { "auth", "login", "p" })
    assert_has(login_output, "http://127.0.0.1/go", "AB-12", "Logged in")
    assert.equal("700", ("%o"):format(require("std.system.fs").stat(test_home.data).mode & 511))
    local status = run_panto(0, { "auth", "status", "login", "--json" })
    assert.same({ { name = "login", type = "oauth_device", ready = true, detail = "logged in" } }, json.decode(status))
    assert_lacks(login_output .. run_panto(0, { "auth" }), "access-token", "device-code")
    run_panto(1, { "auth", "login" })
    run_panto(0, { "auth", "status", "p" })
    run_panto(0, { "auth", "logout", "login" })
    assert.is_nil(test_home:read(test_home.data .. "/auth/login.json"))
    assert_has(select(2, run_panto(2, { "auth", "login", "anthropic" })), "ANTHROPIC_API_KEY")
    assert_has(select(2, run_panto(2, { "auth", "logout", "../x" })), "there is no [auth.../x]")
  end)

  describe("panto doctor", function()
    it("fails with a hint when no model is usable", function()
      local findings = json.decode((run_panto(1, { "doctor", "--json" })))
      local failed = tables.filter(findings, function(finding)
        return finding.status == "fail"
      end)
      assert.same({ 1, "model" }, { #failed, failed[1].check })
      assert_has(failed[1].message, "ANTHROPIC_API_KEY")
    end)

    it("contacts a server only with --online", function()
      local server <close> = oauth_server.start { ["/models"] = { { data = { { id = "a" } } }, { 401, "" } } }
      test_home.setenv("OPENAI_API_KEY", "k")
      test_home:configure(('[providers.openai]\nbase_url = "%s"\nprompt_cach = 1'):format(server.url))
      assert_has(run_panto(0, { "doctor" }), "openai:sol", "did you mean prompt_cache?")
      assert.equal(0, server.connections)
      assert_has(run_panto(0, { "doctor", "--online" }), "openai: serves 1 model")
      assert_has(run_panto(1, { "doctor", "--online" }), "answered 401")
    end)
  end)
end)
