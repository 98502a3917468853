local fs = require "std.system.fs"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local uv = require "luv"

local CACHE <const> = os.getenv "XDG_CACHE_HOME" or uv.os_homedir() .. "/.cache"
local RUN <const> = test_homes.checkout .. "/scripts/run"

describe("the script behind make run", function()
  local test_home

  before_each(function()
    test_home = test_homes.new()
    test_home.env.PANTO_BIN = test_homes.binary
  end)
  after_each(function()
    test_home:close()
  end)

  it("uses a configured provider, for a sample prompt or the given one", function()
    local server <close> = model_server.start { "first", "second" }
    test_home:configure(server:format_config "openai_chat")
    assert.equal("first\n", test_home:run_program({ RUN }).stdout)
    assert.equal("second\n", test_home:run_program({ RUN, "-p", "my own" }).stdout)
    assert.matches("Say hello", server.requests[1].prompt)
    assert.equal("my own", server.requests[2].prompt)
  end)

  it("starts no model for a subcommand or a broken configuration", function()
    assert.equal("1\n", test_home:run_program({ RUN, "lua", "-e", "print(1)" }).stdout)
    test_home:configure "not toml"
    local result = test_home:run_program { RUN }
    assert.equal(2, result.code)
    assert.matches("config.toml:1", result.stderr)
    assert.not_matches("llama", result.stderr)
  end)

  it("serves a real model when there is no provider, and leaves nothing behind", function()
    if not (os.getenv "CI" or fs.kind(CACHE .. "/panto-real-model/smol.gguf")) then
      return pending "needs scripts/real-model --prepare"
    end
    test_home:configure "[api]\nretries = 0"
    local env = { XDG_CACHE_HOME = CACHE, PATH = os.getenv "PATH", LLAMA_ARG_THREADS = "1" }
    local result = test_home:run_program { RUN, "--json", "--no-extensions", env = env, timeout_ms = 600000 }
    assert.equal(0, result.code, result.stderr)
    assert.matches("only proves the set-up", result.stderr, 1, true)
    assert.matches("%a", table.remove(test_homes.decode_json_lines(result.stdout)).text)
    assert.equal("[api]\nretries = 0", test_home:read(test_home.user .. "/config.toml"))
    assert.same({}, (fs.list(test_home.env.TMPDIR)))
  end)
end)

describe("the runner behind make test", function()
  it("counts failures, crashes and errors in callbacks", function()
    local test_home <close> = test_homes.new()
    test_home:write("good_spec.lua", 'it("a", function() end) it("b", function() end) pending "c"')
    test_home:write("deep/bad_spec.lua", 'it("d", function() assert.equal(1, 2) end)')
    test_home:write("quits_spec.lua", "require('luv').kill(require('luv').os_getpid(), 'sigkill')")
    test_home:write("late_spec.lua", 'local async = require "std.system.async" async.after(0, error) async.sleep(5)')
    local result = test_home:run { "lua", "tests/run_parallel.lua", test_home.project, cwd = test_homes.checkout }
    assert.equal(1, result.code)
    assert.equal("2 passed, 3 failed, 1 skipped", result.stdout:match "([^\n]*)\n$")
  end)
end)
