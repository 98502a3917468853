local agent_fixture = require "support.agent_fixture"
local test_homes = require "support.test_home"
local toml = require "std.util.toml"

local function read_config(test_home)
  return test_home:read(test_home.user .. "/config.toml")
end

describe("panto mcp", function()
  it("adds servers with their arguments unchanged", function()
    local test_home <close> = test_homes.new()
    assert.equal(0, test_home:run({ "mcp", "add", "a", "--env", "K=v=1", "--", "npx", "-y", 'x "y"\n\\' }).code)
    local url = "http://127.0.0.1:9/private-path"
    assert.equal(0, test_home:run({ "mcp", "add", "b", url, "--header", "X-A: ${env:A}", "--client-id", "id" }).code)
    assert.same({
      a = { command = "npx", args = { "-y", 'x "y"\n\\' }, env = { K = "v=1" } },
      b = { url = url, headers = { ["X-A"] = "${env:A}" }, oauth = { client_id = "id" } },
    }, toml.decode(read_config(test_home)).mcp)
    assert.matches("^a +stdio +npx *\nb +http +http://127.0.0.1:9 *\n$", test_home:run({ "mcp", "list" }).stdout)
  end)

  it("removes a block and its subtables, and preserves all other text", function()
    local test_home <close> = test_homes.new()
    local remainder = '# about b\r\n[mcp.ab]\r\ncommand = "b"\r\n'
    test_home:configure('# mine\r\n[ mcp."a" ] # first\r\ncommand = "a"\r\n[mcp.a.env]\r\nK = "v"\r\n\r\n' .. remainder)
    assert.equal(0, test_home:run({ "mcp", "remove", "a" }).code)
    assert.equal("# mine\r\n" .. remainder, read_config(test_home))
  end)

  it("explains an invalid request and changes nothing", function()
    local test_home <close> = test_homes.new()
    local config = '[mcp]\na = { command = "a" }\n'
    test_home:configure(config)
    for expected, command in pairs {
      ["exists"] = { "mcp", "add", "a", "x" },
      ["a name of letters"] = { "mcp", "add", "b.c", "x" },
      ["give a URL"] = { "mcp", "add", "b" },
      ["not a block of its own"] = { "mcp", "remove", "a" },
      ["name one of: a"] = { "mcp", "logout", "b" },
      ["has no `url`"] = { "mcp", "login", "a" },
    } do
      local run = test_home:run(command)
      assert.not_equal(0, run.code)
      agent_fixture.assert_contains(run.stderr, expected)
    end
    assert.equal(config, read_config(test_home))
  end)
end)
