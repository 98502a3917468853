local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local model_server = require "support.model_server"
local process = require "std.system.process"
local tmux = require "support.tmux"

describe("permissions in the terminal", function()
  local it = confinement.is_available and process.which "tmux" and it or pending

  it("prompts for an unconfined command and for a write in read-only mode", function()
    local test_home <close> = confinement.create_test_home()
    local server <close> = model_server.start {
      { calls = { calls.create_shell_call("echo first > ../outside", { unconfined = true }) } },
      "it ran",
      { calls = { calls.create_write_call("inside", "planned text") } },
      function(request)
        return request.results[2].text
      end,
    }
    test_home:configure(server:format_config())
    local term <close> = tmux.start(test_home, { width = 100, height = 40 })
    term:send_line "go"
    term:wait_for "Always allow here"
    term:wait_for "echo first > ../outside"
    assert.is_nil(test_home:read "../outside")
    term:wait_for "to choose"
    term:press_keys "Enter"
    term:wait_for "it ran"
    assert.equal("first\n", test_home:read "../outside")

    term:send_line "/permissions read-only on"
    term:wait_for "Read-only is on"
    term:send_line "/permissions"
    term:wait_for "Hidden"
    term:send_line "again"
    term:wait_for "Asked because panto is read-only"
    term:wait_for "to choose"
    term:press_keys "Escape"
    term:wait_for "The user refused"
    assert.is_nil(test_home:read "inside")
    assert.equal(0, term:quit())
  end)
end)
