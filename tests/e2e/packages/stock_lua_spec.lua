local model_server = require "support.model_server"
local test_homes = require "support.test_home"

-- `make test` sets the variable, through scripts/build-module.
local MODULE = os.getenv "PANTO_TEST_MODULE"

describe("the panto rock", function()
  it("has the same version as the binary", function()
    local version = require("panto").version
    local rockspec = {}
    assert(loadfile(("%s/rockspecs/panto/panto-%s-1.rockspec"):format(test_homes.checkout, version), "t", rockspec))()
    assert.equal(version .. "-1", rockspec.version)
  end)

  it("lets the system's lua5.4 run an agent with the shipped tools and its own", function()
    if not MODULE then
      return pending "PANTO_TEST_MODULE is not set"
    end
    local test_home <close> = test_homes.new()
    -- The rock's own build step has run already, so here it only hands over the result.
    test_home:write(
      "scripts/build-module",
      '#!/bin/sh\nmkdir -p target/module && cp "$MODULE" target/module/panto.so\n',
      {
        mode = tonumber("755", 8),
      }
    )
    local tree = test_home.root .. "/tree"
    local rockspec = ("%s/rockspecs/panto/panto-%s-1.rockspec"):format(test_homes.checkout, require("panto").version)
    local install_result = test_home:run_program {
      "luarocks",
      "--lua-version=5.4",
      "--only-server=" .. test_home.root,
      "--tree=" .. tree,
      "make",
      rockspec,
      env = { MODULE = MODULE },
    }
    assert.equal(0, install_result.code, install_result.stdout .. install_result.stderr)

    local server <close> = model_server.start {
      { calls = { { name = "shell", input = { command = "echo from-the-shell" } }, { name = "double", input = {} } } },
      function(request)
        return request.results[1].text:match "[%w-]+" .. " " .. request.results[2].text
      end,
    }
    test_home:configure(server:format_config "openai_chat" .. "\n[extensions]\nrocks_servers = []")
    local script = test_home:write(
      "agent.lua",
      [[
        local panto = require "panto"
        local double = { name = "double", description = "Doubles.", handler = function()
          panto.async.sleep(1)
          return tostring(21 * 2)
        end }
        print(assert(panto.agent { tools = { "std.shell", double } }:run "go").text)
        print(require("panto.kernel.host").embedded)
      ]]
    )
    local result =
      test_home:run_program { "lua5.4", script, env = { LUA_CPATH = tree .. "/lib/lua/5.4/?.so", PANTO_DEV = false } }
    assert.same({ "from-the-shell 42\nfalse\n", "", 0 }, { result.stdout, result.stderr, result.code })
  end)
end)
