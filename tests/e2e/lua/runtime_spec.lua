local async = require "std.system.async"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local uv = require "luv"

local C_MODULE <const> = [[
#include <lauxlib.h>
#include <luv/luv.h>
#include <uv.h>

static int get_probe_values(lua_State *L) {
  lua_pushinteger(L, luaL_checkinteger(L, 1) * 2);
  lua_pushstring(L, uv_version_string());
  lua_pushboolean(L, uv_loop_alive(luv_loop(L)));
  return 3;
}

int luaopen_probe(lua_State *L) {
  lua_pushcfunction(L, get_probe_values);
  return 1;
}
]]

describe("a script under panto lua", function()
  local test_home, root

  setup(function()
    test_home = test_homes.new()
    root = test_home.data .. "/rocks/lua-5.4"
    assert.equal(0, test_home:run({ "bootstrap" }).code)
  end)
  teardown(function()
    test_home:close()
  end)

  local function capture_stdout(source)
    local result = test_home:run_lua(source)
    assert.same({ 0, "" }, { result.code, result.stderr })
    return result.stdout
  end

  it("loads a C module that was built against the tree", function()
    local built = test_home:run_program {
      "cc",
      "-shared",
      "-fPIC",
      "-I" .. root .. "/include",
      "-I" .. root .. "/libuv/include",
      test_home:write("probe.c", C_MODULE),
      root .. "/libuv/lib/libuv.a",
      "-o",
      root .. "/lib/lua/5.4/probe.so",
    }
    assert.equal(0, built.code, built.stderr)
    local source = 'require("luv").new_timer():start(1e6, 0, print) print(require "probe"(21))'
    assert.equal(("42\t%s\ttrue\n"):format(uv.version_string()), capture_stdout(source))
  end)

  it("has panto and the tree's modules in threads and in the work pool", function()
    test_home:write(root .. "/share/lua/5.4/rock.lua", "return 'rock'")
    local source = [[
      local uv = require "luv"
      uv.new_thread(function()
        local panto = require "panto"
        panto.async.sleep(1)
        print(panto.json.encode { (require "rock") })
      end):join()
      uv.new_thread(function() print(require("std.json").encode { 1 }) end):join()
      local sum = 0
      local function decode_number(text) return require("panto").json.decode(text).n end
      local work = uv.new_work(decode_number, function(n) sum = sum + n end)
      for n = 1, 20 do work:queue(('{"n":%d}'):format(n)) end
      uv.run()
      print(sum == 210)
    ]]
    assert.equal('["rock"]\n[1]\ntrue\n', capture_stdout(source))
  end)

  it("continues after an error in a thread", function()
    local result = test_home:run_lua 'require("luv").new_thread(function() error "boom" end):join() print "alive"'
    assert.same({ 0, "alive\n" }, { result.code, result.stdout })
    assert.matches("boom\nstack traceback", result.stderr)
  end)

  it("fails with an explanation if a stock Lua requires panto", function()
    if not proc.which "lua5.4" then
      return pending "lua5.4 is not installed"
    end
    for _, path in ipairs { "none/?.lua", root .. "/share/lua/5.4/?.lua;" .. root .. "/share/lua/5.4/?/init.lua" } do
      local env = { LUA_PATH = path, LUA_CPATH = root .. "/lib/lua/5.4/?.so" }
      local result = test_home:run_program { "lua5.4", "-e", 'require "panto"', env = env }
      assert.equal(1, result.code)
      assert.matches("works only inside panto: run `panto lua`", result.stderr)
    end
  end)

  it("can exit while luv handles are still closing", function()
    local source = [[
      local function close_timers() for _ = 1, 100 do require("luv").new_timer():close() end end
      require("luv").new_thread(close_timers):join()
      close_timers()
      print "end"
    ]]
    for _, ending in ipairs { "", "os.exit(0, true)" } do
      local result = test_home:run_lua(source .. ending, { env = { MALLOC_PERTURB_ = "165" } })
      assert.same({ 0, "end\n", "" }, { result.code, result.stdout, result.stderr })
    end
  end)

  it("can await a task from outside any task", function()
    assert.equal(
      "nil\n1\n",
      capture_stdout [[
      local async = require("panto").async
      print(require("std.system.async").get_current_task())
      print(async.spawn(function() async.sleep(1) return 1 end):await())
    ]]
    )
  end)

  it("abandons tasks that it did not await, unless it runs the loop", function()
    local spawn = 'local async = require("panto").async async.spawn(function() async.sleep(5) print "done" end)'
    assert.equal("", capture_stdout(spawn))
    assert.equal("done\n", capture_stdout(spawn .. ' require("luv").run()'))
  end)

  it("exits 1 at its end after an error in a callback or an unawaited task", function()
    for _, failing_code in ipairs {
      "uv.new_timer():start(0, 0, raise_error)",
      'require("panto").async.spawn(raise_error)',
    } do
      local result = test_home:run_lua(
        ('local uv = require "luv" local function raise_error() error "boom" end %s uv.run() print "on"'):format(
          failing_code
        )
      )
      assert.same({ 1, "on\n" }, { result.code, result.stdout })
      assert.matches("^lua: [^\n]*script.lua:1: boom\nstack traceback:\n\t%[C%]: in function 'error'\n", result.stderr)
    end
  end)

  for location, body in pairs {
    ["a loop"] = "signal_ready() while true do end",
    ["a coroutine"] = "coroutine.resume(coroutine.create(function() signal_ready() while true do end end)) while true do end",
    ["a callback"] = "uv.new_timer():start(0, 1, function() signal_ready() while true do end end) uv.run()",
    ["a task"] = "panto.async.spawn(function() signal_ready() while true do end end) panto.async.sleep(1e9)",
    ["a long wait"] = "panto.async.after(0, signal_ready) panto.async.sleep(1e9)",
  } do
    it("is interrupted in " .. location .. ", which also kills its child processes", function()
      local prelude = [[
        local panto, uv = require "panto", require "luv"
        local child = panto.proc.spawn { "sleep", "1000", stdout = "inherit" }
        local function signal_ready() io.write "ready\n" io.flush() end
      ]]
      local process <close> = test_home:start { "lua", "-e", prelude .. body }
      assert.equal("ready", process.stdout:read_line())
      uv.kill(process.pid, "sigint")
      assert.equal(1, process:wait(60000))
      assert.equal("lua: interrupted!", process.stderr:read_line())
      local has_finished, remaining_output = async.timeout(60000, function()
        return process.stdout:read()
      end)
      assert.same({ true }, { has_finished, remaining_output })
    end)
  end
end)
