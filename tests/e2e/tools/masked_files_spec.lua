local calls = require "support.tool_calls"
local json = require "std.json"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"

local SECRET = "q7Zt4Lw9Xc2Vb8Nm5Rk3Hs6J"
local ENV = "DB_PASSWORD=" .. SECRET .. "\nPORT=1\n"

local function build_edit_call(path, old_text, new_text)
  return { name = "edit", input = { path = path, old_text = old_text, new_text = new_text } }
end

describe("a secret in a file", function()
  it("is never replaced by its mask", function()
    local test_home <close> = test_homes.new()
    test_home:write("app/.env", ENV)
    local results = calls.run_steps(test_home, {
      calls.create_write_call("app/.env", "DB_PASSWORD=[redacted]\nPORT=2\n"),
      build_edit_call("app/.env", "DB_PASSWORD=[redacted]\nPORT=1", "DB_PASSWORD=[redacted]\nPORT=2"),
      build_edit_call("app/.env", "PORT=1", "PORT=3"),
    })
    agent_fixture.assert_contains(results[1].output, "stands for a secret")
    agent_fixture.assert_contains(results[2].output, "stands for a secret")
    assert.equal("DB_PASSWORD=" .. SECRET .. "\nPORT=3\n", test_home:read "app/.env")
    agent_fixture.assert_not_contains(json.encode(results), SECRET)
  end)

  it("is masked in the diff of the user's change", function()
    local test_home <close> = test_homes.new()
    test_home:write("app/.env", "PORT=1\n")
    local results = calls.run_steps(test_home, {
      calls.create_read_call "app/.env",
      function()
        test_home:write("app/.env", ENV)
        return calls.create_write_call "app/.env"
      end,
    })
    agent_fixture.assert_contains(results[2].output, "+DB_PASSWORD=[redacted]")
  end)

  it("is masked where read, grep or an edit's context truncates its line", function()
    local test_home <close> = test_homes.new()
    test_home:write(".env", ENV)
    for name, width in pairs { read = 50 * 1024, grep = 400, edit = 2000 } do
      test_home:write(name, "start" .. (" "):rep(width - 15) .. SECRET .. (" "):rep(9000))
    end
    local results = calls.run_steps(test_home, {
      calls.create_read_call "read",
      { name = "grep", input = { pattern = "start", path = "grep" } },
      build_edit_call("edit", "start", "Start"),
    })
    for _, result in ipairs(results) do
      agent_fixture.assert_contains(json.encode(result), "[redacted]")
      agent_fixture.assert_not_contains(json.encode(result), SECRET:sub(1, 6))
    end
  end)
end)
