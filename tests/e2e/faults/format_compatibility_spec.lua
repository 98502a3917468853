-- Files as the first release stored them, under the names that it gave them. A sample is never changed: a new format
-- gets a new one. The session's is opened in tests/e2e/agent/sessions_spec.lua.
local faults = require "support.fault_injection"
local fs = require "std.system.fs"
local json = require "std.json"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local text = require "std.util.text"

local run_quietly, run_shell = faults.run_quietly, faults.run_shell

describe("a stored sample", function()
  local fixture, test_home
  before_each(function()
    fixture = agent_fixture.new { otherwise = "done" }
    test_home = fixture.test_home
  end)
  after_each(function()
    fixture:__close()
  end)

  -- Copies a sample into the data directory, with `/project` replaced by the test's project.
  local function install_sample(sample, name)
    local content = assert(fs.read("tests/fixtures/" .. sample)):gsub(
      '"/project"',
      { ['"/project"'] = json.encode(test_home.project) }
    )
    return test_home:write(test_home.data .. "/" .. name, content)
  end

  local function evaluate_expression(expression)
    return json.decode(
      run_quietly(test_home, { "lua", "-e", ('print(require("std.json").encode(%s))'):format(expression) })
    )
  end

  it("of a login yields its tokens", function()
    install_sample("login-v1.json", "auth/login.json")
    assert.same({
      version = 1,
      access_token = "sample-access-token",
      refresh_token = "sample-refresh-token",
      expires_at = 32503680000,
      account_id = "account-1",
      exchange = { token = "sample-exchanged-token", expires_at = 32503680000, base_url = "http://127.0.0.1:9/api" },
    }, evaluate_expression 'assert(require("std.services.auth.token_store").read_tokens { name = "login" })')
  end)

  it("of a saved API key is sent", function()
    install_sample("key-v1.json", "auth/mock.json")
    test_home:configure((fixture.server:format_config():gsub(model_server.KEY:gsub("%-", "%%-"), "${env:UNSET_KEY}")))
    run_quietly(test_home, { "-p", "hi" })
    assert.equal("sample-saved-key", fixture:get_last_request().headers["x-api-key"])
  end)

  -- Only read, since a start would install the rock that it lists.
  it("of the state yields every setting", function()
    install_sample("state-v1.toml", "state.toml")
    assert.same({
      defaults = { model = "p:m", reasoning = "high" },
      extensions = { rocks = { "lpeg >= 1.0" } },
      tui = { theme = "light" },
    }, evaluate_expression 'require("std.services.config.state").read_state().values')
  end)

  it("of trust still covers the same files, and no others", function()
    test_home:write(".panto/extensions/a.lua", "return {}\n")
    test_home:write(".panto/config.toml", '[permissions]\nextra_grant = ["env:read:CI"]\n')
    install_sample("trust-v1.json", ("trust/projects/%s.json"):format(text.sha256(test_home.project)))
    assert.equal("done\n", run_quietly(test_home, { "-p", "hi" }))
    test_home:write(".panto/extensions/a.lua", "return { }\n")
    assert.equal(2, test_home:run({ "-p", "hi" }).code)
  end)

  it("of approvals yields each approval", function()
    install_sample("approvals-v1.json", ("trust/approvals/%s.json"):format(text.sha256(test_home.project)))
    assert.same(
      { "fs:write:/srv/notes/**", "shell:unconfined:git push **" },
      evaluate_expression(
        ('require("std.services.permissions.approvals").load_approvals(%q).always'):format(test_home.project)
      )
    )
  end)

  it("of a plugin's approval still covers the same files", function()
    test_home:write(
      test_home.user .. "/plugins/sample/plugin.toml",
      'name = "sample"\n[capabilities.env]\nnames = ["CI"]\n'
    )
    test_home:write(test_home.user .. "/plugins/sample/init.lua", "return {}\n")
    install_sample("plugin-approval-v1.json", "trust/plugins/sample.json")
    assert.equal("approved", json.decode(run_quietly(test_home, { "plugin", "list", "--json" }))[1].approval)
  end)

  it("of the prompt history yields each prompt", function()
    install_sample("history-v1.jsonl", "history.jsonl")
    assert.same(
      { "two\nlines, é", "first prompt" },
      evaluate_expression 'require("std.frontends.tui.components.editor.history").new():list_prompts()'
    )
  end)

  it("of the staging manifest distinguishes an edited file from an outdated one", function()
    install_sample("staged-v1.txt", "agent/.staged")
    test_home:write(test_home.data .. "/agent/COMPACTION.md", "As shipped.\n")
    test_home:write(test_home.data .. "/agent/SYSTEM.md", "As edited.\n")
    assert.equal(0, test_home:run({ "bootstrap" }).code)
    assert.equal("", test_home:run_program({ "grep", "-rl", "As shipped.", test_home.data .. "/agent" }).stdout)
    assert.equal(0, test_home:run_program({ "grep", "-rq", "As edited.", test_home.data .. "/agent" }).code)
  end)

  it("of snapshots, with their session, undoes its turn", function()
    install_sample("undo-session-v1.jsonl", "sessions/project/0f2bf37d5c0b.jsonl")
    local store = ("%s/snapshots/%s"):format(test_home.data, text.sha256(test_home.project):sub(1, 16))
    assert(fs.mkdir(store))
    assert.equal(
      0,
      test_home:run_program({ "tar", "xzf", test_homes.checkout .. "/tests/fixtures/snapshots-v1.tar.gz", cwd = store }).code
    )
    run_shell(test_home, "echo new > run; chmod 755 run")
    run_quietly(test_home, { "--resume", "0f2bf37d5c0b", "-p", "/undo yes" })
    assert.equal("old\n755\nrun\nempty\n", run_shell(test_home, "cat run; stat -c %a run; readlink link; ls -d empty"))
  end)
end)
