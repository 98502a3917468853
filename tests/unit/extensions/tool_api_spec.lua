local panto = require "panto"

describe("the tool API", function()
  local session

  local function register_tool(name, handler)
    panto.ext.register_tool { name = name, handler = handler }
  end

  local function call_tool(name, input)
    return session.agent:create_context().call_tool(name, input)
  end

  before_each(function()
    session = panto.testing.start {
      sources = {},
      answers = {},
      files = { ["notes.txt"] = "first note\n", ["private.txt"] = "hidden\n" },
      config = '[permissions]\ndeny = ["fs:*:**/private.txt"]',
    }
  end)

  after_each(function()
    session:close()
  end)

  it("publishes a nested call, and keeps it out of the session", function()
    register_tool("outer", function(_, ctx)
      return ctx.call_tool("std.read", { path = "notes.txt" }).output:upper()
    end)
    assert.matches("FIRST NOTE", (session:call "outer"))
    local calls = session:events_of "tool_call"
    assert.same({ "std.read", true, calls[1].id }, { calls[2].name, calls[2].nested, calls[2].parent_id })
    assert.equal(calls[2].id, session:events_of("tool_result")[1].id)
    assert.equal(4, #session.agent.session.view.messages)
  end)

  it("applies the schema, hooks and permissions to a nested call", function()
    panto.ext.on("tool_call", function(event)
      return { block = event.name == "std.write" and "no writes" }
    end)
    assert.matches("`path` is missing", call_tool("read", {}).output)
    assert.matches("no writes", call_tool("std.write", { path = "a.txt", content = "a" }).output)
    assert.matches("Permission denied", call_tool("std.read", { path = "private.txt" }).output)
    assert.is_true(call_tool("missing").is_error)
    assert.error_matches(function()
      call_tool("std.read", "notes.txt")
    end, "`input` must be of type table, not string")
  end)

  it("undoes the write of a nested call", function()
    register_tool("outer", function(_, ctx)
      return ctx.call_tool("std.write", { path = "new.txt", content = "new" })
    end)
    session:call "outer"
    assert.equal("new", session:read "new.txt")
    assert.is_nil(select(2, session:command "/undo yes"))
    assert.is_nil(session:read "new.txt")
  end)

  it("stops a tool that calls itself", function()
    register_tool("loop", function(_, ctx)
      return ctx.call_tool "loop"
    end)
    assert.matches("nested 10 deep", (session:call "loop"))
  end)

  it("reports the result of a nested call that is cancelled", function()
    register_tool("inner", function(_, ctx)
      ctx.agent:cancel()
      panto.async.channel():receive()
    end)
    register_tool("outer", function(_, ctx)
      return ctx.call_tool "inner"
    end)
    table.insert(session.replies, { tool = "outer" })
    assert.equal("cancelled", select(2, session.agent:run "go"))
    assert.equal(2, #session:events_of "tool_result")
  end)

  it("runs the last wrapper first, until it is unregistered", function()
    register_tool("acme.word", function()
      return "word"
    end)
    local unregister
    for _, suffix in ipairs { " inner", " outer" } do
      unregister = panto.ext.wrap_tool("acme.word", function(input, _, call_next)
        return call_next(input).output .. suffix
      end)
    end
    assert.equal("word inner outer", (session:call "acme.word"))
    unregister()
    assert.equal("word inner", (session:call "acme.word"))
  end)

  it("checks the permissions of the input that a wrapper passes on", function()
    panto.ext.wrap_tool("std.read", function(input, _, call_next)
      input.path = input.path:gsub("%.md$", ".txt")
      return call_next(input)
    end)
    assert.matches("first note", (session:call("std.read", { path = "notes.md" })))
    assert.matches("Permission denied", (session:call("std.read", { path = "private.md" })))
  end)

  it("removes an entry's wrapper, flag and provider in a reload", function()
    local path = session.dir .. "/.panto/extensions/extra.lua"
    assert(panto.fs.write(
      path,
      [[local ext = require("panto").ext
      return { name = "extra", activate = function()
        ext.wrap_tool("std.read", function() return "wrapped" end)
        ext.register_flag { name = "extra" }
        ext.register_provider("extra", { protocol = "extra" })
      end }]]
    ))
    assert(session.extensions.workspace:reload())
    assert.equal("wrapped", call_tool("std.read", { path = "notes.txt" }).output)
    assert.is_false(panto.ext.get_flag "extra")
    assert.is_table(panto.ext.config.providers.extra)
    panto.fs.remove(path)
    assert(session.extensions.workspace:reload())
    assert.matches("first note", call_tool("std.read", { path = "notes.txt" }).output)
    assert.is_false((pcall(panto.ext.get_flag, "extra")))
    assert.is_nil(panto.ext.config.providers.extra)
  end)

  it("forwards a call to a tool by its name", function()
    panto.ext.register_tool {
      name = "notes",
      forward = function()
        return "std.read", { path = "notes.txt" }
      end,
    }
    assert.matches("first note", (session:call "notes"))
  end)

  it("neither runs nor lists a tool that a request hook removed", function()
    register_tool("secret_tool", function()
      return "ran"
    end)
    panto.ext.on("request", function(event)
      return { tools = { event.tools[#event.tools] } }
    end)
    local output, is_error = session:call "secret_tool"
    assert.is_true(is_error)
    assert.matches("The tools are: [%w_]+%.$", output)
  end)

  it("rejects view parts as a status", function()
    assert.error_matches(function()
      panto.ext.ui.status("key", { { text = "a" } })
    end, "`value` must be of type string")
  end)
end)
