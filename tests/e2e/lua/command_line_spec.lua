local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local FILES <const> = {
  ["args.lua"] = "print(select('#', ...), ...) for i = -2, #arg do print(i, arg[i]) end",
  ["hello.lua"] = "print('hello', ...)",
  ["shebang.lua"] = "\u{FEFF}#!/usr/bin/env lua\r\nprint(debug.getinfo(1, 'l').currentline)\r\n",
  ["fails.lua"] = "local function inner() error('boom') end\ninner()",
  ["main.lua"] = "print(pcall(debug.getlocal, 4, 1), debug.getinfo(3), select(2, coroutine.running()))",
  ["broken.lua"] = "x = = 1",
  ["lib/mod.lua"] = "return { name = ... }",
  ["init.lua"] = "print('init file')",
  ["-"] = "print('a file named dash')",
}

-- The arguments, and the expected output of Lua 5.4: `out` exactly and `err` as a pattern.
local CASES <const> = {
  { "-e", "print(1)", "-eprint(2)", out = "1\n2\n" },
  { "hello.lua", "-e", "a b", "", "\255", out = "hello\t-e\ta b\t\t\255\n" },
  { "-e", "", "args.lua", "x", out = "1\tx\n-2\t-e\n-1\t\n0\targs.lua\n1\tx\n" },
  { "-e", "print(#arg, arg[1])", out = "2\t-e\n" },
  { "-e", "arg[1] = 'changed'", "hello.lua", "x", out = "hello\tchanged\n" },
  { "-e", "arg = nil", "hello.lua", err = "^lua: 'arg' is not a table", code = 1 },
  { "shebang.lua", out = "2\n" },
  { "main.lua", out = "false\tnil\ttrue\n" },
  { "-", "a", input = "print(arg[0], ...)", out = "-\ta\n" },
  { "--", "-", out = "a file named dash\n" },
  { input = "print('piped')", out = "piped\n" },
  { "-e", "print(io.read 'a')", input = "data", out = "data\n" },
  { "-llib.mod", "-l", "m=lib.mod", "-e", "print(m.name, m == _G['lib.mod'])", out = "lib.mod\ttrue\n" },
  { "-l", "absent", "-e", "print(1)", err = "^lua: module 'absent' not found", code = 1, differs = true },
  { "-e", "warn 'a'", "-W", "-e", "warn('b', 'c') warn '@off' warn 'd'", err = "^Lua warning: bc\n$" },
  { "-W", "-e", "setmetatable({}, { __gc = function() error('late', 0) end })", err = "late", differs = true },
  { "-e", "print(x)", env = { LUA_INIT = "x = 1", LUA_INIT_5_4 = "x = 2" }, out = "2\n" },
  { "-e", "", env = { LUA_INIT = "@init.lua" }, out = "init file\n" },
  { "-e", "print(1)", env = { LUA_INIT = "error 'no'" }, err = "^lua: LUA_INIT:1: no\n", code = 1 },
  { "-lmod", "-llib.mod", "-e", "print(mod.name)", env = { LUA_PATH = "lib/?.lua;;" }, out = "mod\n" },
  { "-e", "print((pcall(require, 'lib.mod')))", env = { LUA_PATH = "x/?.lua" }, out = "false\n" },
  {
    "-E",
    "-e",
    "print(x, (pcall(require, 'mod')))",
    env = { LUA_INIT = "x=1", LUA_PATH = "lib/?.lua" },
    out = "nil\tfalse\n",
  },
  { "fails.lua", err = "^lua: fails.lua:1: boom\nstack traceback:\n.*main chunk\n\t%[C%]: in %?\n$", code = 1 },
  { "broken.lua", err = "^lua: broken.lua:1: unexpected symbol near '='\n$", code = 1 },
  { "absent.lua", err = "^lua: cannot open absent.lua", code = 1, differs = true },
  { "-e", "error {}", err = "^lua: %(error object is a table value%)\n", code = 1 },
  { "-e", "error(setmetatable({}, { __tostring = function() return 'own' end }))", err = "^lua: own\n$", code = 1 },
  { "-e", "local function f() f() end f()", err = "stack overflow", code = 1, differs = true },
  { "-e", "io.write 'flushed' os.exit(7)", out = "flushed", code = 7 },
  { "-e", "keep = setmetatable({}, { __gc = function() print 'closed' end })", out = "closed\n" },
  {
    "-e",
    "k = setmetatable({}, { __gc = function() print 'gc' end }) error('x', 0)",
    out = "gc\n",
    err = "x",
    code = 1,
  },
  { "-e", "print(collectgarbage 'incremental', collectgarbage 'isrunning')", out = "generational\ttrue\n" },
  { "-e", "local G = _G for k in pairs(G) do G[k] = nil end", "-e", "x()", err = "global 'x'", code = 1 },
  { "-e", "local n = 0 for _ in pairs(_G) do n = n + 1 end print(n)", out = "36\n" },
  { "-x", err = "^lua: unrecognized option '%-x'\nusage: ", code = 1, differs = true },
  { "-e", err = "^lua: '%-e' needs argument\nusage: ", code = 1, differs = true },
}

describe("panto lua", function()
  local test_home

  setup(function()
    test_home = test_homes.new()
    for name, source in pairs(FILES) do
      test_home:write(name, source)
    end
  end)
  teardown(function()
    test_home:close()
  end)

  local function run_case(program, case)
    return test_home:run_program(tables.merge(tables.extend(program, case), { input = case.input, env = case.env }))
  end

  for _, case in ipairs(CASES) do
    it(("matches the standalone interpreter: %q"):format(table.concat(case, " "):gsub("\255", "?")), function()
      local result = run_case({ test_homes.binary, "lua" }, case)
      assert.same({ case.out or "", case.code or 0 }, { result.stdout, result.code }, result.stderr)
      assert.matches(case.err or "^$", result.stderr)
      if proc.which "lua5.4" then
        local stock_result = run_case({ "lua5.4" }, case)
        assert.same({ stock_result.stdout, stock_result.code }, { result.stdout, result.code })
        if not case.differs then
          assert.equal(stock_result.stderr:gsub("^[^:]*lua5%.4:", "lua:"), result.stderr)
        end
      end
    end)
  end

  it("prints its version and reads no input for -v", function()
    local result = test_home:run { "lua", "-v", input = "print 'read'" }
    assert.matches("^Lua 5%.4%.%d+  Copyright %(C%) 1994%-%d+ Lua.org, PUC%-Rio\n$", result.stdout)
  end)

  it("exports no standard function from its own modules, which a traceback would name instead", function()
    local result = test_home:run_lua [[
      local libraries, standard = { "_G", "coroutine", "debug", "io", "math", "os", "string", "table", "utf8" }, {}
      for _, library in ipairs(libraries) do
        for _, value in pairs(_G[library]) do standard[value] = type(value) == "function" end
      end
      require "panto"
      for name, module in pairs(package.loaded) do
        if name:find "^std%." and type(module) == "table" then
          for field, value in pairs(module) do
            if standard[value] then print(name, field) end
          end
        end
      end
      local suspended = coroutine.create(function() coroutine.yield() end)
      coroutine.resume(suspended)
      print(debug.traceback(suspended):match "function '(.-)'")
    ]]
    assert.equal("coroutine.yield\n", result.stdout)
  end)

  it("fails when a program on stdin fails", function()
    assert.equal(1, test_home:run({ "lua", input = "error 'x'" }).code)
  end)

  it("puts a single executable path in arg[-1]", function()
    assert.equal("hello\tagain\n", test_home:run_lua([[os.execute(("'%s' hello.lua again"):format(arg[-1]))]]).stdout)
  end)

  it("finds the tree's modules ahead of all others", function()
    test_home:write("shadowed.lua", "return 'directory'")
    test_home:write(test_home.data .. "/rocks/lua-5.4/share/lua/5.4/shadowed.lua", "return 'tree'")
    assert.equal(
      "tree",
      test_home:run({ "lua", "-e", "io.write((require 'shadowed'))", env = { LUA_PATH = "?.lua" } }).stdout
    )
  end)

  it("exits silently on a broken stdout pipe", function()
    local script = [["$0" lua -e 'while true do print "y" end' | head -n 1; echo "${PIPESTATUS[0]}"]]
    local result = test_home:run_program { "bash", "-c", script, test_homes.binary }
    assert.same({ "y\n141\n", "" }, { result.stdout, result.stderr })
  end)

  it("continues after a child process closes its stdin", function()
    local result = test_home:run_lua 'print(require("panto").proc.run({ "true", input = ("x"):rep(1 << 22) }).code)'
    assert.same({ "0\n", 0 }, { result.stdout, result.code })
  end)
end)
