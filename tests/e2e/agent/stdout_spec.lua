local agent_fixture = require "support.agent_fixture"

local SOURCE = [[
local panto = require "panto"
print "noise 1"
return { name = "noisy", activate = function()
  panto.ext.on("turn_start", function()
    io.write "noise 2\n"
    io.stdout:write "noise 3\n"
    os.execute "echo noise 4"
    panto.proc.run { "echo", "noise 5", stdout = "inherit" }
  end)
  panto.ext.on("shutdown", function() print "noise 6" end)
end }]]
local NOISE = "noise 1\nnoise 2\nnoise 3\nnoise 4\nnoise 5\nnoise 6\n"

describe("an extension's output goes to stderr", function()
  it("under -p", function()
    local fixture <close> = agent_fixture.new { "answer" }
    fixture:write_extension("noisy.lua", SOURCE)
    local run = fixture.test_home:run { "-p", "go" }
    assert.same({ "answer\n", NOISE }, { run.stdout, run.stderr })
  end)

  it("under --json", function()
    local fixture <close> = agent_fixture.new { "answer" }
    fixture:write_extension("noisy.lua", SOURCE)
    local run = fixture:run_json()
    assert.same({ "answer", NOISE }, { run.events[#run.events].text, run.stderr })
  end)

  it("under `panto run`", function()
    local fixture <close> = agent_fixture.new { "answer" }
    fixture.test_home:write("bundle/config.toml", fixture.server:format_config())
    fixture.test_home:write("bundle/extensions/noisy.lua", SOURCE)
    local run = fixture.test_home:run { "run", "bundle", "-p", "go" }
    assert.same({ "answer\n", NOISE }, { run.stdout, run.stderr })
  end)
end)
