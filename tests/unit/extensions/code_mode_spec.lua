local panto = require "panto"
local tables = require "std.util.tables"

describe("std.lua", function()
  local session

  local function run_code(code)
    return session:call("std.lua", { code = code })
  end

  before_each(function()
    session = panto.testing.start {
      sources = {},
      files = { ["a.txt"] = "alpha\n", ["b.txt"] = "beta\n", ["private.txt"] = "hidden\n" },
      config = '[permissions]\ndeny = ["fs:*:**/private.txt"]\n[sandbox]\nmax_instructions = 2000000',
    }
  end)

  after_each(function()
    session:close()
  end)

  it("returns only what the code prints and returns", function()
    local output = run_code [[print(tools.read { path = "a.txt" }:match "al%a+", { 1 }) return { count = 1 }, nil, 2]]
    assert.equal('alpha\t[1]\n{"count":1}\nnil\n2', output)
    assert.equal("std.read", session:events_of("tool_call")[2].name)
  end)

  it("checks the permissions of parallel calls", function()
    local output = run_code [[
      local outputs, errors = parallel { { "read", { path = "b.txt" } }, { "read", { path = "private.txt" } } }
      return outputs[1]:match "beta", outputs[2], errors[2]:match "Permission denied"]]
    assert.equal("beta\nfalse\nPermission denied", output)
  end)

  it("reports an error with its line, after the earlier output", function()
    assert.same({ "before\nThe code failed: code:2: broken", true }, { run_code 'print "before"\nerror "broken"' })
    assert.matches("^The code failed: code:1:", (run_code "if"))
  end)

  it("stops a loop at the budget", function()
    assert.matches("used up its budget", (run_code "while true do end"))
  end)

  it("has no files, processes or modules", function()
    assert.equal("nil\nnil\nfalse", (run_code 'return io, os.execute, (pcall(require, "panto"))'))
  end)

  it("truncates long output", function()
    local output = run_code 'return ("word "):rep(40000)'
    assert.is_true(#output < 52000)
    assert.matches("truncated; print less", output)
  end)

  it("calls only the tools of its agent", function()
    local agent = panto.agent { tools = { "std.lua", "std.read" } }
    local code = 'return tools.write, select(2, parallel { { "write", { path = "c.txt", content = "" } } })[1]'
    assert.equal(
      "nil\nthere is no tool named write",
      agent:create_context().call_tool("std.lua", { code = code }).output
    )
  end)

  it("cannot call a tool that a request hook removed", function()
    panto.ext.on("request", function(event)
      return { tools = tables.filter(event.tools, function(tool)
        return tool.name ~= "std.write"
      end) }
    end)
    assert.equal("nil\nfunction", (run_code "return tools.write, type(tools.read)"))
  end)

  it("stops when the turn is cancelled", function()
    panto.ext.on("tool_start", function(event, ctx)
      if event.nested then
        ctx.agent:cancel()
      end
    end)
    table.insert(
      session.replies,
      { tool = "std.lua", input = { code = "while true do pcall(tools.read, { path = 'a.txt' }) end" } }
    )
    assert.equal("cancelled", select(2, session.agent:run "go"))
    assert.equal(2, #session:events_of "tool_call")
  end)
end)
