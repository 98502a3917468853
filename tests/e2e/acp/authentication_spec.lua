local agent_fixture = require "support.agent_fixture"
local async = require "std.system.async"
local browser = require "support.browser"
local json = require "std.json"
local model_server = require "support.model_server"
local oauth_server = require "support.oauth_server"
local protocols = require "support.protocols"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"

local TERMINAL_AUTH = { capabilities = { auth = { terminal = true } } }

local function get_open_error(editor)
  return select(2, editor:request("session/new", { cwd = editor.test_home.project, mcpServers = json.array() }))
end

describe("authentication over ACP", function()
  it("requires a key, which the terminal method sets up in either form", function()
    for _, configured_args in ipairs { { "acp" }, {} } do
      local fixture <close> = agent_fixture.new()
      fixture.test_home:configure(('[providers.anthropic]\nbase_url = "%s"\n'):format(fixture.server.url))
      local editor <close> = protocols.start_editor(fixture, TERMINAL_AUTH)
      assert.equal(-32000, get_open_error(editor).code)
      local args = tables.concat_lists(configured_args, editor.hello.authMethods[1].args)
      local term <close> = tmux.start(fixture.test_home, tables.merge(args, { ready = false }))
      for _, step in ipairs { { "reach a model", "anthr" }, { "Paste the API key", model_server.KEY } } do
        term:wait_for(step[1])
        term:wait_until_gone "Pause typing"
        term:send_line(step[2])
      end
      assert.equal(0, term:wait_for_exit())
      assert.is_nil(get_open_error(editor))
    end
  end)

  it("fails the terminal method if the user dismisses it", function()
    local test_home <close> = test_homes.new()
    local term <close> = tmux.start(test_home, { "acp", "--login", ready = false })
    term:wait_for "reach a model"
    term:wait_until_gone "Pause typing"
    term:press_keys "Escape"
    assert.equal(1, term:wait_for_exit())
  end)

  it("offers no method without a terminal or a browser", function()
    local fixture <close> = agent_fixture.new()
    local editor <close> = protocols.start_editor(fixture, { direct = true })
    assert.same({}, editor.hello.authMethods)
    assert.equal(-32602, select(2, editor:request("authenticate", { methodId = "chatgpt" })).code)
  end)

  it("logs in to a ChatGPT plan in the browser after a prompt has required it", function()
    local fixture <close> = agent_fixture.new({ "hello" }, "openai_responses")
    local issuer <close>, approve = oauth_server.start_chatgpt { access_token = model_server.KEY }
    local provider = '[providers.chatgpt]\nstyle = "openai_responses"\nauth = "chatgpt"\ndefault_model = "m"\n'
    fixture.test_home:configure(issuer.block .. provider .. ('base_url = "%s/v1"\n'):format(fixture.server.url))
    local read_url = browser.install_recorder(fixture.test_home)
    local editor <close> = protocols.start_editor(fixture)
    local id = editor:open()
    assert.equal(-32000, select(2, editor:prompt(id, "go")).code)
    local login =
      async.spawn(editor.request_or_raise, editor, "authenticate", { methodId = editor.hello.authMethods[1].id })
    approve(test_homes.wait_until(read_url))
    login:await()
    assert.same({ "end_turn" }, { editor:prompt(id, "go") })
  end)
end)
