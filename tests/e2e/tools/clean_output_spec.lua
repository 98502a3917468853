local agent_fixture = require "support.agent_fixture"
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local tool_calls = require "support.tool_calls"

local function load_shell_module(name)
  return assert(load(assert(fs.read(("%s/runtime-tree/agent/tools/shell/%s.lua"):format(test_homes.checkout, name)))))()
end

local escapes, screens = load_shell_module "escapes", load_shell_module "screen"

local function render_output(output, chunk_size)
  local fragments = {}
  local filter = escapes.create_filter()
  local screen = screens.new(function(fragment)
    table.insert(fragments, fragment)
  end)
  for offset = 1, #output, chunk_size do
    screen:push(filter:push(output:sub(offset, offset + chunk_size - 1)))
  end
  screen:finish()
  return table.concat(fragments)
end

describe("command output", function()
  local LONG_TEXT = ("line\n"):rep(30000)
  for title, case in pairs {
    ["loses its colors"] = { "\27[1;31mred\27(B\27[m\27[?25h\n", "red\n" },
    ["loses titles and link targets"] = { "\27]0;title\a\27]8;;http://x\27\\link\27]8;;\27\\\n", "link\n" },
    ["keeps the last frame of a progress bar"] = { "a\n 1%\r50%\r100%\nb", "a\n100%\nb" },
    ["keeps what a shorter frame does not overwrite"] = { "abcdef\rXY\n", "XYcdef\n" },
    ["applies an erasure"] = { "waiting\r\27[Kok\nlong\27[2K\27[1Gx\n", "ok\nx\n" },
    ["applies backspaces"] = { "run |\b/\b-\b.\n", "run .\n" },
    ["has LF for CRLF"] = { "a\r\nb\r\r\n\r\nc\r", "a\nb\n\nc" },
    ["keeps the last frame of several lines"] = { "top\na 1\nb 1\n\27[2Aa 2\nb 2\nend\n", "top\na 2\nb 2\nend\n" },
    ["applies an erasure of later lines"] = { "a\nb\nc\n\27[2F\27[Jd\n", "a\nd\n" },
    ["survives a request to clear the screen"] = { "a\n\27[H\27[2Jb\n", "a\nb\n" },
    ["is unchanged before a progress bar"] = { LONG_TEXT .. "1\r2\n" .. LONG_TEXT, LONG_TEXT .. "2\n" .. LONG_TEXT },
    ["keeps a long line"] = { "\r" .. ("x"):rep(50000) .. "\r\n", ("x"):rep(50000) .. "\n" },
  } do
    it(title .. " for any chunk size", function()
      for _, chunk_size in ipairs(#case[1] > 1000 and { 997, 65536 } or { 1, 2, 3, 1000 }) do
        assert.equal(case[2], render_output(case[1], chunk_size))
      end
    end)
  end

  it("is overwritten by characters, not bytes", function()
    assert.equal("xy░é", render_output("██░é\rxy", 100))
  end)

  it("contains no control sequence after random input", function()
    math.randomseed(17)
    local tokens = { "\27", "[", "]", "A", "K", "G", "2", "\r", "\n", "\b", "\a", "é", "\xFF", "x", "\27[A", "\27[9C" }
    for _ = 1, 300 do
      local input = {}
      for index = 1, 60 do
        input[index] = tokens[math.random(#tokens)]
      end
      assert.is_nil(render_output(table.concat(input), math.random(40)):find "[\27\r\b\a]")
    end
  end)

  it("shows the model a warning between two progress bars", function()
    local fixture <close> = agent_fixture.new()
    local bar = [[printf '\r\033[32mstep %s\033[0m' $(seq 5000); echo]]
    local result = fixture:call_tools { "shell", command = ("%s; echo warning; %s"):format(bar, bar) }
    assert.equal("step 5000\nwarning\nstep 5000\n", result.output)
  end)

  it("of many megabytes has a complete, masked log when the next call starts", function()
    local test_home <close> = test_homes.new()
    test_home:write(".env", "DB_PASSWORD=q7Zt4Lw9Xc2Vb8Nm5Rk3Hs6J\n")
    test_home:write("f", (("x"):rep(4000) .. " q7Zt4Lw9Xc2Vb8Nm5Rk3Hs6J\n"):rep(3000))
    local results = tool_calls.run_steps(test_home, {
      tool_calls.create_shell_call "cat f",
      function(request)
        local log_path = request.results[1].text:match "The full output is in (.-)%]"
        local command = [=[log='%s'; sed 's/q7.*/[redacted]/' f | cmp - "$log" && ls "${log%%/*}" | grep command-]=]
        return tool_calls.create_shell_call(command:format(log_path))
      end,
    })
    assert.matches("x %[redacted%]\n$", results[1].output)
    assert.equal("command-1.log\n", results[2].output)
  end)

  it("has no readable secret in its log, even one that is colored or partly overwritten", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write(".env", "DB_PASSWORD=q7Zt4Lw9Xc2Vb8Nm5Rk3Hs6J\n")
    fixture.test_home:write("f", "q7Zt\27[31m4Lw9Xc2Vb8Nm5Rk3Hs6J\nq7Zt4Lw9Xc2Vb8Nm5Rk3Hs6J\rx\n")
    local output = fixture:call_tools({ "shell", command = "seq 50000; cat f; seq 50000" }).output
    local log = fixture.test_home:read(output:match "The full output is in (.-)%]")
    agent_fixture.assert_contains(log, "\n50000\n[redacted]\nxredacted]\n1\n")
  end)
end)
