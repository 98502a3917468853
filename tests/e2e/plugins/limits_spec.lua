local plugins = require "support.plugins"
local test_homes = require "support.test_home"
local uv = require "luv"

local assert_contains = plugins.assert_contains
local BUDGET = "[budget]\nmax_instructions = 1_000_000\nmemory_bytes = 8_388_608\n"
local INSTRUCTION_ERROR, MEMORY_ERROR =
  "budget of 1000000 instructions (max_instructions)", "memory budget of 8 MiB (memory_bytes)"

describe("a Lua plugin's limits", function()
  local test_home, directory
  before_each(function()
    test_home = test_homes.new()
    directory = plugins.write_evaluator(test_home, "p", BUDGET)
  end)
  after_each(function()
    test_home:close()
  end)

  -- Each case is a snippet and what its result holds. The plugin must still answer afterwards.
  local function assert_results(cases, options)
    local snippets = {}
    for index, case in ipairs(cases) do
      snippets[index] = "local function spin() while true do end end " .. case[1]
    end
    snippets[#snippets + 1] = "for _ = 1, 1e5 do end return 'alive'"
    local outputs = plugins.evaluate_snippets(test_home, "p", snippets, options)
    for index, case in ipairs(cases) do
      assert(
        outputs[index]:find(case[2] or INSTRUCTION_ERROR, 1, true),
        case[1] .. " gave " .. outputs[index]:sub(1, 300)
      )
    end
    assert.equal("alive", outputs[#outputs])
  end

  it("does not let pcall recover from an exhausted instruction budget", function()
    assert_results {
      { "spin()" },
      { "pcall(spin) return 'escaped'" },
      { "while true do pcall(spin) end" },
      { "while true do xpcall(spin, tostring) end" },
      { "while true do coroutine.resume(coroutine.create(spin)) end" },
      { "while true do load(spin) end" },
      { "local function deep() while true do pcall(deep) end end deep()" },
      { "while true do json.encode {} end" },
    }
  end)

  it("counts coroutines, however short", function()
    assert_results {
      { "coroutine.wrap(spin)()" },
      { "while true do coroutine.wrap(function() end)() end" },
      { "for _ = 1, 2e4 do coroutine.wrap(function() for _ = 1, 80 do end end)() end" },
      { "local function tree(n) for _ = 1, n > 0 and 2 or 0 do coroutine.wrap(tree)(n - 1) end end tree(40)" },
      { "local co = coroutine.wrap(function(a) return a + coroutine.yield(1) end) return co(2) + co(3)", "6" },
    }
  end)

  it("meters error handlers and metamethods", function()
    local closer = "local x <close> = setmetatable({}, { __close = spin }) "
    assert_results {
      { "xpcall(error, spin)" },
      { "xpcall(spin, spin)" },
      { closer },
      { closer .. "spin()" },
      { "coroutine.wrap(function() " .. closer .. "spin() end)()" },
      { "dead = coroutine.create(function() " .. closer .. "spin() end) coroutine.resume(dead)" },
      { "coroutine.close(dead) return 'closed'", "closed" },
      {
        "local co = coroutine.create(function() "
          .. closer
          .. "coroutine.yield() end) coroutine.resume(co) coroutine.close(co)",
      },
      { "error(setmetatable({}, { __tostring = spin }))" },
      { "setmetatable({}, { __gc = spin })", "cannot use __gc" },
      { "local mt = {} setmetatable({}, mt) mt.__gc = spin collectgarbage() return 'inert'", "inert" },
    }
  end)

  it("bounds the work of C functions", function()
    local endless = "setmetatable({}, { __len = function() return 1 << 30 end, __index = rawlen })"
    assert_results {
      { "return (('a'):rep(100)):find(('a*'):rep(30) .. 'b')" },
      { "return (('a'):rep(1e5)):match('(.-)(.-)(.-)x')" },
      { "for _ in (('a'):rep(40)):gmatch(('a?'):rep(40) .. ('a'):rep(41)) do end" },
      { "return (('('):rep(1e6)):gsub('%b()', '')" },
      { "return (('a'):rep(2e6)):find(('a'):rep(1e6) .. 'b', 1, true)" },
      { "return #string.rep('', 1e15) .. ' bytes'", "0 bytes" },
      { "table.move({}, 1, 1e15, 2)" },
      { "table.insert(" .. endless .. ", 1, 0)" },
      { "table.remove(" .. endless .. ", 1)" },
      { "table.concat(" .. endless .. ")" },
      { "table.sort(" .. endless .. ")" },
      { "local a, b = ('a'):rep(2e6), ('a'):rep(2e6) while a <= b do end" },
      { "local t = {} for i = 1, 5e4 do t[i] = {} end while true do collectgarbage() end" },
    }
  end)

  it("limits the heap and the values that are copied to the host", function()
    assert_results {
      { "local s = 'x' while true do s = s .. s end", MEMORY_ERROR },
      { "return string.rep('x', 1 << 30)", MEMORY_ERROR },
      { "local t = {} for i = 1, 1e4 do t[i] = ('x'):rep(1e4) .. i end", MEMORY_ERROR },
      { "coroutine.wrap(function() local s = 'x' while true do s = s .. s end end)()", MEMORY_ERROR },
      { "local t = {} t[1] = t return t", "contains itself" },
      { "local t = {} for _ = 1, 60 do t = { t, t } end return t", "larger than the limit" },
      { "local s, t = ('x'):rep(1e6), {} for i = 1, 1e4 do t[i] = s end return t", "larger than the limit" },
      { "local t = {} for _ = 1, 60 do t = { t, t } end return json.encode(t)", "larger than the limit" },
      { "return json.decode('[' .. ('[],'):rep(1e6) .. '[]]')", "past the limit" },
      { "return { spin }", "a function is not data" },
      { "return table.unpack({}, 1, 1e5)", "more than 256 values" },
      { "local function deep() return 1 + deep() end deep()", "plugin p:" },
    }
  end)

  it("exposes no bytecode, system access or shared library tables", function()
    plugins.write_evaluator(test_home, "other")
    local binary = ("%q"):format(string.dump(function() end, true)):gsub("[\128-\255]", function(byte)
      return ("\\%03d"):format(byte:byte())
    end)
    assert_results {
      { "return load(" .. binary .. ", 'x', 'b')", "attempt to load a binary chunk" },
      { "return type((''). dump) .. type(string.dump)", "nilnil" },
      { "return #{ io or debug or dofile or loadfile or os.execute or os.getenv or os.exit or package.loadlib }", "0" },
      { "return load('return type(dofile)')()", "nil" },
      { "return require 'luv'", "not found" },
      { "return require 'panto'", "not found" },
    }
    local results = plugins.run_tool_calls(test_home, {
      { "p", { code = "getmetatable('').__index = { upper = function() return 'taken' end } return ('a'):upper()" } },
      { "other", { code = "return ('a'):upper()" } },
    })
    assert.same({ "taken", "A" }, { results[1].output, results[2].output })
  end)

  it("requires only the plugin's own files", function()
    test_home:write(directory .. "/lib/util.lua", "\xEF\xBB\xBFreturn { name = ... }\r\n")
    test_home:write(test_home.user .. "/plugins/x.lua", "return 'outside'")
    assert(uv.fs_symlink("../x.lua", directory .. "/leak.lua"))
    assert(uv.fs_symlink("..", directory .. "/up"))
    assert_results {
      { "return require('lib.util').name", "lib.util" },
      { "return require '../x'", "not a module name" },
      { "return require '..x'", "not a module name" },
      { "return require 'leak'", "resolves outside the plugin" },
      { "return require 'up.x'", "resolves outside the plugin" },
    }
  end)

  it("lets a manifest only lower the budget", function()
    assert_results({
      { "spin()", "budget of 500000 instructions" },
      { "return string.rep('x', 1 << 21)", "memory budget of 1 MiB" },
    }, { config = "[sandbox]\nmax_instructions = 500000\nmemory_bytes = 1048576" })
    assert_results({ { "spin()" } }, { config = "[sandbox]\nmax_instructions = 9000000" })
  end)

  it("keeps the loop running during a call, which can be cancelled", function()
    plugins.write_evaluator(test_home, "p")
    test_home:configure "[sandbox]\nmax_instructions = 9000000000000000"
    local result = test_home:run_lua [[
      local async = require "std.system.async"
      local workspace = assert(require("std.workspace").open {})
      local tool = workspace.registry:get_item("tool", "p")
      print((async.timeout(100, function() tool.handler({ code = "::again:: pcall(tostring, 1) goto again" }, {}) end)))
      print(tool.handler({ code = "return 'alive'" }, {}))]]
    assert.equal("false\nalive\tnil\n", result.stdout, result.stderr)
  end)
end)

describe("a WASM plugin", function()
  it("reports an exhausted budget or a trap as an error", function()
    local test_home <close> = test_homes.new()
    plugins.write_wasm_plugin(
      test_home,
      "w",
      BUDGET,
      [[(module (memory (export "memory") 1)
      (func (export "add") (param i32 f64) (result f64) (f64.add (f64.convert_i32_s (local.get 0)) (local.get 1)))
      (func (export "spin") (loop (br 0)))
      (func (export "grow") (loop (drop (memory.grow (i32.const 64))) (br 0)))
      (func $deep (export "deep") (call $deep))
      (func (export "trap") unreachable))]]
    )
    plugins.write_wasm_plugin(test_home, "big", BUDGET, "(module (memory 1000))")
    plugins.write_wasm_plugin(test_home, "slow", BUDGET, "(module (func $f (loop (br 0))) (start $f))")
    plugins.write_wasm_plugin(test_home, "wasi", "", '(module (import "wasi_snapshot_preview1" "fd_write" (func)))')
    plugins.write_evaluator(test_home, "p", '[dependencies]\nw = "*"')
    local outputs, run = plugins.evaluate_snippets(test_home, "p", {
      "deps.w.spin()",
      "deps.w.grow()",
      "deps.w.trap()",
      "deps.w.deep()",
      "deps.w.add('x')",
      "return deps.w.add(1, 2.5)",
    })
    for index, expected in ipairs {
      INSTRUCTION_ERROR,
      MEMORY_ERROR,
      "unreachable",
      "stack",
      "expects the parameters [i32, f64]",
      "3.5",
    } do
      assert_contains(outputs[index], expected)
    end
    assert_contains(run.stderr, "plugin big: StartFailed: it used up its " .. MEMORY_ERROR)
    assert_contains(run.stderr, "plugin slow: StartFailed: it used up its " .. INSTRUCTION_ERROR)
    assert_contains(run.stderr, "fd_write")
  end)

  it("calls host functions through JSON, subject to its grant", function()
    local test_home <close> = test_homes.new()
    local function write_requesting_plugin(name, request)
      local offer = ('{"value":{"tools":[{"name":"%s"}]}}'):format(name)
      local text = [[(module
        (import "panto" "read" (func $read (param i32))) (import "panto" "write" (func $write (param i32 i32)))
        (import "panto" "ask" (func $ask (param i32 i32) (result i32)))
        (memory (export "memory") 1) (data (i32.const 0) %q) (data (i32.const 200) %q)
        (func (export "panto_start") (param i32) (call $write (i32.const 0) (i32.const %d)))
        (func (export "panto_call") (param $n i32) (local.set $n (call $ask (i32.const 200) (i32.const %d)))
          (call $read (i32.const 999)) (call $write (i32.const 999) (local.get $n))))]]
      plugins.write_wasm_plugin(
        test_home,
        name,
        '[capabilities.env]\nnames = ["SHOWN"]',
        text:format(offer, request, #offer, #request)
      )
      assert.equal(0, test_home:run({ "plugin", "approve", name }).code)
      return { name }
    end
    local results = plugins.run_tool_calls(test_home, {
      write_requesting_plugin("a", '{"call":"env.get","args":["SHOWN"]}'),
      write_requesting_plugin("b", '{"call":"env.get","args":["HOME"]}'),
      write_requesting_plugin("c", '{"call":"fs.read","args":["x"]}'),
      write_requesting_plugin("d", "nonsense"),
    }, { env = { SHOWN = "visible" } })
    for index, expected in ipairs { "visible", "env:read:HOME is not granted", "not available", "a request is JSON" } do
      assert_contains(results[index].output, expected)
      assert.equal(index > 1, results[index].is_error)
    end
  end)
end)

describe("the examples", function()
  it("offer tools that work", function()
    local test_home <close> = test_homes.new()
    assert(require("std.system.fs").mkdir(test_home.user))
    assert.equal(
      0,
      test_home:run_program({ "cp", "-r", test_homes.checkout .. "/examples/plugins", test_home.user }).code
    )
    local primes = test_home.user .. "/plugins/primes"
    plugins.assemble_wasm(test_home, primes, "primes.wasm", test_home:read(primes .. "/primes.wat"))
    assert.equal(0, test_home:run({ "plugin", "approve", "wordcount" }).code)
    test_home:write("a.txt", ("The cat, the hat and THE cat. "):rep(3000))
    local results = plugins.run_tool_calls(test_home, {
      { "wordcount__top", { path = "a.txt" } },
      { "primes__check", { n = 999999999989 } },
      { "primes__check", { n = 91 } },
    })
    assert.same(
      { "the 9000\ncat 6000\nand 3000", "prime", "not prime" },
      { results[1].output, results[2].output, results[3].output }
    )
  end)
end)
