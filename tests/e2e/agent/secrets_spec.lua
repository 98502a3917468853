local json = require "std.json"
local agent_fixture = require "support.agent_fixture"
local text = require "std.util.text"

local assert_contains = agent_fixture.assert_contains
local lacks = agent_fixture.assert_not_contains

local PASSWORD = "Tr0ub4dor-and-3"
local TOKEN = "ghp_" .. "q7Lw2Zr9Xc4Vb8Nm1Kd6Hs3Jf5Gt0PyRa7Ue"
local DOTENV = ("PORT=8080\nDB_PASSWORD=%s\nmail_password=tulip\n"):format(PASSWORD)

-- Runs one tool call with DEPLOY_SECRET exported, and returns its result and the run.
local function run_call(fixture, call, flag)
  fixture.server:add_replies(agent_fixture.create_call_reply(call), "done")
  local run = fixture:run_json { "go", flag, env = { DEPLOY_SECRET = PASSWORD } }
  assert(run.code == 0, run.stderr)
  return run.of("tool_result")[1], run
end

local function assert_not_leaked(fixture, run, secret)
  lacks(run.stdout, secret)
  lacks(json.encode(fixture:get_last_request().body), secret)
  for _, path in ipairs(fixture:list_session_files()) do
    lacks(fixture.test_home:read(path), secret)
  end
end

describe("a secret", function()
  it("in the environment reaches commands, and not the model", function()
    local fixture <close> = agent_fixture.new()
    local result, run = run_call(fixture, { "shell", command = "env; echo $DEPLOY_SECRET | tee copy" })
    assert_contains(result.output, "DEPLOY_SECRET=[redacted]")
    assert.equal(PASSWORD .. "\n", fixture.test_home:read "copy")
    assert_not_leaked(fixture, run, PASSWORD)
  end)

  it("is shown under allow_all", function()
    local fixture <close> = agent_fixture.new()
    assert.equal(
      PASSWORD .. "\n",
      run_call(fixture, { "shell", command = "echo $DEPLOY_SECRET" }, "--allow-all").output
    )
  end)

  it("in a dotenv file is masked by every tool", function()
    for _, call in ipairs {
      { "read", path = "api/.env", offset = 2 },
      { "grep", pattern = "password", ignore_case = true, path = "api/.env" },
      { "shell", command = "grep -ri password ." },
      { "shell", command = "cd api && tail -n 2 .env" },
    } do
      local fixture <close> = agent_fixture.new()
      fixture.test_home:write("api/.env", DOTENV)
      local result, run = run_call(fixture, call)
      assert_contains(result.output, "mail_password=[redacted]")
      assert_not_leaked(fixture, run, "tulip")
    end
  end)

  it("in a private key is masked in an excerpt", function()
    local lines = {}
    for index = 1, 5 do
      lines[index] = text.base64((TOKEN:rep(2) .. index):reverse():sub(1, 48))
    end
    local label = "PRIVATE" .. " KEY-----\n"
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("deploy", ("-----BEGIN %s%s\n-----END %s"):format(label, table.concat(lines, "\n"), label))
    assert.equal("[redacted]\n", fixture:call_tools({ "shell", command = "sed -n 3p deploy" }).output)
    assert.matches("^3\t%[redacted%]\n", fixture:call_tools({ "read", path = "deploy", offset = 3, limit = 1 }).output)
  end)

  it("that a command prints in parts is masked in progress events", function()
    local fixture <close> = agent_fixture.new()
    local command = [[printf 'is %.7s' $DEPLOY_SECRET; sleep 0.3; echo "${DEPLOY_SECRET#???????}"; sleep 0.2]]
    local result, run = run_call(fixture, { "shell", command = command })
    assert.equal("is [redacted]\n", result.output)
    assert_not_leaked(fixture, run, PASSWORD:sub(1, 7))
  end)

  it("is masked before long output is truncated or logged", function()
    local fixture <close> = agent_fixture.new()
    fixture.server:add_replies(
      agent_fixture.create_call_reply { "shell", command = "yes $DEPLOY_SECRET | head -n 50000" }
    )
    fixture.server:add_replies(
      agent_fixture.create_call_reply { "shell", command = 'sort -u "$TMPDIR"/panto-*/command-1.log | rev' },
      "done"
    )
    local run = fixture:run_json { "go", env = { DEPLOY_SECRET = PASSWORD } }
    assert.equal(("[redacted]"):reverse() .. "\n", run.of("tool_result")[2].output)
    assert_not_leaked(fixture, run, PASSWORD:sub(1, 4))
    assert_not_leaked(fixture, run, PASSWORD:sub(-6))
  end)

  it("is masked in output past the log's limit", function()
    local fixture <close> = agent_fixture.new()
    local result =
      run_call(fixture, { "shell", command = "yes $(printf %099d 0) | head -c 80000000; echo $DEPLOY_SECRET" })
    assert.matches("0\n%[redacted%]\n$", result.output)
  end)

  it("is masked where a line is truncated", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("long.txt", ("."):rep(50 * 1024 - 20) .. TOKEN .. ("."):rep(1000))
    fixture.test_home:write("wide.txt", "needle" .. (" " .. TOKEN):rep(40))
    for _, call in ipairs { { "read", path = "long.txt" }, { "grep", pattern = "needle" } } do
      lacks(fixture:call_tools(call).output, TOKEN:sub(1, 6))
    end
  end)

  it("in piped data is masked in the request and the session", function()
    local fixture <close> = agent_fixture.new { "done" }
    local run = fixture:run_json { "check", input = ("PORT=8080\nDB_PASSWORD=%s\n%s"):format(PASSWORD, TOKEN) }
    assert.equal("check\n\nPORT=8080\nDB_PASSWORD=[redacted]\n[redacted]", fixture:get_last_request().prompt)
    assert_not_leaked(fixture, run, PASSWORD)
  end)

  it("survives an edit of the rest of its file, and stays out of the edit's details", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write(".env", DOTENV)
    local _, run = run_call(fixture, { "edit", path = ".env", old_text = "PORT=8080", new_text = "PORT=9090" })
    assert.equal(DOTENV:gsub("8080", "9090"), fixture.test_home:read ".env")
    assert_not_leaked(fixture, run, "tulip")
  end)

  it("is never replaced by the mask", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write(".env", DOTENV)
    for _, call in ipairs {
      { "write", path = ".env", content = "PORT=1\nDB_PASSWORD=[redacted]\n" },
      { "shell", command = "echo 'DB_PASSWORD=[redacted]' > .env" },
    } do
      local _, result = fixture:call_tools({ "read", path = ".env" }, call)
      assert_contains(result.output, "stands for a secret")
      assert.equal(DOTENV, fixture.test_home:read ".env")
    end
  end)
end)
