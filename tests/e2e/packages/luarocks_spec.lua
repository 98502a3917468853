local async = require "std.system.async"
local fs = require "std.system.fs"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local uv = require "luv"

local C_SOURCE = [[
#include <lauxlib.h>
#include <uv.h>
int luaopen_native(lua_State *L) {
  lua_newtable(L);
  lua_pushfstring(L, "%s %d.%d", uv_version_string(), UV_VERSION_MAJOR, UV_VERSION_MINOR);
  lua_setfield(L, -2, "version");
  return 1;
}
]]
local NATIVE = {
  files = { ["native.c"] = C_SOURCE },
  extra = "external_dependencies = { LIBUV = { header = 'uv.h', library = 'uv' } }",
  build = [[{ type = "builtin", modules = { native = {
    sources = "native.c", incdirs = { "$(LIBUV_INCDIR)" }, libdirs = { "$(LIBUV_LIBDIR)" }, libraries = { "uv" } } } }]],
}
local NATIVE_VERSION = uv.version_string() .. " " .. uv.version_string():match "^%d+%.%d+"
local NO_TOOLS = { PATH = "/nonexistent" }

local function describe_luarocks(label, sources)
  describe("panto rocks on " .. label, function()
    local it_if_available = sources == false and pending or it
    local site, test_home
    before_each(function()
      site = rocks.new(sources)
      test_home = site.test_home
    end)
    after_each(function()
      site:close()
    end)

    -- A build that creates a marker file, and then blocks until the test releases it.
    local function publish_blocking_rock()
      local wait = ("touch '%s/began'; until [ -e '%s/go' ]; do sleep 0.02; done"):format(
        test_home.root,
        test_home.root
      )
      site:publish_rock("helper", "1.0-1")
      site:publish_rock("slow", "1.0-1", {
        dependencies = { "helper" },
        build = ("{ type = 'command', build_command = %q, install = { lua = { slow = 'main.lua' } } }"):format(wait),
      })
    end

    local function wait_for_build()
      test_homes.wait_until(function()
        return fs.kind(test_home.root .. "/began")
      end, "the build")
    end

    it_if_available("manages pure Lua rocks with an empty PATH", function()
      assert.matches(
        sources and "panto rocks 3.13.0" or "panto rocks 3.",
        site:assert_success { "rocks", "--version" },
        1,
        true
      )
      site:publish_rock("helper", "1.0-1", { rockspec_only = true })
      site:publish_rock("tool", "2.0-1", { dependencies = { "lua >= 5.1", "helper", "luv >= 1.40", "panto" } })
      local _, stderr = site:assert_success { "rocks", "install", "tool", env = NO_TOOLS }
      assert.equal("", stderr)
      assert.same({ "2.0-1", "1.0-1" }, { site:get_module_version "tool", site:get_module_version "helper" })
      assert.matches(
        "helper\t1.0%-1.*tool\t2.0%-1",
        site:assert_success { "rocks", "list", "--porcelain", env = NO_TOOLS }
      )

      site:assert_success { "rocks", "pack", "tool", env = NO_TOOLS }
      site:assert_success { "rocks", "remove", "tool", env = NO_TOOLS }
      assert.equal("none", site:get_module_version "tool")
      site:assert_success { "rocks", "install", "tool-2.0-1.all.rock", env = NO_TOOLS }
      assert.equal("2.0-1", site:get_module_version "tool")
      assert.same({}, (fs.list(test_home.root .. "/tmp")))
    end)

    it_if_available("installs a rock's scripts so that they run on panto's Lua", function()
      site:publish_rock("script", "1.0-1", {
        files = { hello = "#!/usr/bin/env lua\nprint(require('luv').version_string(), ...)" },
        build = "{ type = 'builtin', modules = {}, install = { bin = { 'hello' } } }",
      })
      site:assert_success { "rocks", "install", "script" }
      assert.equal(
        uv.version_string() .. "\tthere\n",
        test_home:run_program({ site.tree .. "/bin/hello", "there" }).stdout
      )
    end)

    it_if_available("neither reads nor writes the user's own LuaRocks", function()
      local failing_script = "error 'this file was read'"
      test_home:write(test_home.home .. "/.luarocks/config-5.4.lua", failing_script)
      test_home:write(test_home.home .. "/.config/luarocks/config-5.4.lua", failing_script)
      test_home:write(".luarocks/config-5.4.lua", failing_script)
      test_home:write("lua_modules/share/lua/5.4/socket/http.lua", "os.exit(9)")
      local env = {
        USER = "root",
        LUAROCKS_CONFIG = test_home:get_path ".luarocks/config-5.4.lua",
        LUAROCKS_SYSCONFDIR = test_home:get_path ".luarocks",
        LUA_PATH = test_home:get_path "lua_modules/share/lua/5.4/?.lua;;",
        LUA_INIT = failing_script,
      }
      site:publish_rock("tool", "1.0-1")
      site:assert_success { "bootstrap" }
      local function snapshot_outside_tree()
        local files = rocks.snapshot_directory(test_home.home)
        for path in pairs(files) do
          files[path] = not path:find(test_home.data, 1, true) and files[path] or nil
        end
        return files
      end
      local before = snapshot_outside_tree()
      site:assert_success { "rocks", "install", "--local", "tool", env = env }
      assert.equal("1.0-1", site:get_module_version "tool")
      assert.same(before, snapshot_outside_tree())

      local result = test_home:run { "rocks", "install", "--tree=" .. test_home.home .. "/.luarocks", "tool" }
      assert.equal(2, result.code)
      assert.matches("--tree is not available", result.stderr, 1, true)
      assert.matches("NAME=value", test_home:run({ "rocks", "config", "variables.CC", "clang" }).stderr)
      assert.same(before, snapshot_outside_tree())
    end)

    it_if_available("ignores a LuaRocks project for another Lua version", function()
      test_home:write(".luarocks/config-5.1.lua", "")
      assert(fs.mkdir(test_home:get_path "lua_modules"))
      site:publish_rock("tool", "1.0-1")
      site:assert_success { "rocks", "install", "tool" }
      assert.equal("1.0-1", site:get_module_version "tool")
      assert.is_nil(fs.kind(test_home.home .. "/.luarocks"))
    end)

    it_if_available("redacts a server URL's password from all output", function()
      site:publish_rock("tool", "1.0-1")
      assert(fs.remove(site.directory .. "/tool-1.0-1.src.rock"))
      test_home:configure(("extensions.rocks_servers = [%q]"):format(site.server.url:gsub("//", "//me:hunter2@")))
      local stderr = test_home:run({ "extension", "install", "rock:tool" }).stderr
      assert.equal("Basic bWU6aHVudGVyMg==", site.server.requests[1].headers.authorization)
      assert.matches(site.server.url .. "/tool-1.0-1.src.rock", stderr, 1, true)
      assert.not_matches("hunter2", stderr)
      for _, args in ipairs { { "search", "tool" }, { "install", "tool" }, { "config" }, { "config", "rocks_servers" } } do
        local result = test_home:run { "rocks", table.unpack(args) }
        assert.matches(site.server.url, result.stdout .. result.stderr, 1, true)
        assert.not_matches("hunter2", result.stdout .. result.stderr)
      end
    end)

    it_if_available("rebuilds a C rock offline when the ABI changes", function()
      site:publish_rock("native", "1.0-1", NATIVE)
      site:publish_rock("plain", "1.0-1")
      assert.matches(site.tree .. "/libuv/include", site:assert_success { "rocks", "install", "native" }, 1, true)
      site:assert_success { "rocks", "install", "plain" }
      assert.equal(NATIVE_VERSION, site:get_module_version "native")

      -- What an earlier panto with another libuv would have left.
      test_home:write(site.tree .. "/libuv/abi", "libuv 0.1\n")
      test_home:write(site.tree .. "/lib/lua/5.4/native.so", "built for another ABI")
      if sources then
        test_home:write(site.tree .. "/libuv/rebuild", "")
      else
        site:assert_success { "bootstrap" }
      end
      site.server.close()
      local failed = site:ensure_rocks { env = NO_TOOLS }
      assert.matches("could not rebuild the rock native 1.0%-1.*panto rocks remove native", failed.problems[1])
      local rebuilt = site:ensure_rocks()
      assert.same({}, rebuilt.problems)
      assert.same({ "Rebuilding the rock native 1.0-1 for this version of panto" }, rebuilt.progress)
      assert.equal(NATIVE_VERSION, site:get_module_version "native")
      assert.is_false(site:ensure_rocks().used_luarocks)
    end)

    it_if_available("builds and rebuilds with a Makefile that does not quote paths", function()
      site:publish_rock("native", "1.0-1", {
        rockspec_only = true,
        files = {
          ["native.c"] = C_SOURCE,
          Makefile = "all:\n\tcc -shared -fPIC -I$(INC) native.c -o native.so\ninstall:\n\tcp native.so $(TO)\n",
        },
        build = "{ type = 'make', variables = { INC = '$(LUA_INCDIR)', TO = '$(LIBDIR)' } }",
      })
      site:assert_success { "rocks", "install", "native" }
      test_home:write(site.tree .. "/lib/lua/5.4/native.so", "built for another ABI")
      test_home:write(site.tree .. "/libuv/rebuild", "")
      assert.same({}, site:ensure_rocks().problems)
      assert.equal(NATIVE_VERSION, site:get_module_version "native")
    end)

    it_if_available("rolls back a failed install", function()
      site:publish_rock("native", "1.0-1")
      site:assert_success { "rocks", "install", "native" }
      local before = rocks.snapshot_directory(site.tree)
      site:publish_rock("helper", "1.0-1")
      site:publish_rock("native", "1.0-1", {
        dependencies = { "helper" },
        files = { ["native.c"] = "not C" },
        build = "{ type = 'builtin', modules = { native = 'native.c' } }",
      })
      site:publish_rock("forged", "1.0-1", { rockspec_only = true, md5 = ("0"):rep(32) })
      site:publish_rock("cut", "1.0-1")
      test_home:write(site.directory .. "/cut-1.0-1.src.rock", "PK\3\4 and no more")
      for name, cause in pairs {
        native = "Failed compiling",
        forged = "MD5",
        cut = "not a complete",
        absent = "No results",
      } do
        local result = test_home:run { "rocks", "install", "--force", name }
        assert.equal(1, result.code)
        assert.matches(cause, result.stderr)
        assert.same(before, rocks.snapshot_directory(site.tree))
      end
    end)

    it_if_available("rolls back an install on SIGINT", function()
      publish_blocking_rock()
      site:assert_success { "rocks", "list" }
      local before = rocks.snapshot_directory(site.tree)
      for _, command in ipairs { { "extension", "install", "rock:slow" }, { "rocks", "install", "slow" } } do
        fs.remove(test_home.root .. "/began")
        local process <close> = test_home:start(command)
        wait_for_build()
        process:kill "sigint"
        assert.equal(130, process:wait())
        assert.same(before, rocks.snapshot_directory(site.tree))
      end
      assert.is_nil(test_home:read(test_home.data .. "/state.toml"))
    end)

    it_if_available("rolls back a killed install at the next start", function()
      publish_blocking_rock()
      local process <close> = test_home:start { "rocks", "install", "slow" }
      wait_for_build()
      process:kill "sigkill"
      process:wait()
      assert.equal("1.0-1", site:get_module_version "helper")
      site:publish_rock("other", "1.0-1")
      site:configure 'rocks = ["other"]'
      assert.same({}, site:ensure_rocks().problems)
      assert.equal("none", site:get_module_version "helper")
      assert.is_nil(fs.kind(site.tree .. "/lib/luarocks/rocks-5.4/slow"))
    end)

    it_if_available("installs a missing rock once across concurrent starts", function()
      site:publish_rock("tool", "1.0-1")
      site:configure 'rocks = ["tool"]'
      local function start_panto()
        return site:ensure_rocks()
      end
      local install_count = 0
      for _, result in ipairs(async.all { start_panto, start_panto, start_panto, start_panto }) do
        assert.same({}, result.problems)
        install_count = install_count + (result.progress[#result.progress] == "Installing the rock tool" and 1 or 0)
      end
      assert.equal(1, install_count)
      assert.equal("1.0-1", site:get_module_version "tool")

      local request_count = #site.server.requests
      assert.same({ problems = {}, progress = {}, used_luarocks = false }, site:ensure_rocks())
      assert.equal(request_count, #site.server.requests)
    end)

    it_if_available("changes an installed version at startup only for an exact pin", function()
      for _, version in ipairs { "1.0-1", "1.5-1", "2.0-1" } do
        site:publish_rock("tool", version)
      end
      local function start_with_spec(spec)
        site:configure(("rocks = [%q]"):format(spec))
        assert.same({}, site:ensure_rocks().problems)
        return site:get_module_version "tool"
      end
      assert.equal("1.5-1", start_with_spec "tool >= 1, < 2")
      assert.equal("2.0-1", start_with_spec "tool == 2.0")
      assert.equal("1.0-1", start_with_spec "tool 1.0-1")
      local request_count = #site.server.requests
      assert.equal("tool is pinned at 1.0-1\n", (site:assert_success { "extension", "update" }))
      assert.equal(request_count, #site.server.requests)
      assert.equal("1.0-1", start_with_spec "tool")
      assert.equal("1.0-1", start_with_spec "tool ~> 1.5")
      assert.equal("Updated tool from 1.0-1 to 1.5-1\n", (site:assert_success { "extension", "update" }))
      assert.equal("1.5-1", start_with_spec "tool")
      site:assert_success { "extension", "update" }
      assert.equal("2.0-1", site:get_module_version "tool")
      assert.equal("tool is up to date at 2.0-1\n", (site:assert_success { "extension", "update", "tool" }))
    end)

    it_if_available("continues with the other specs after an install error", function()
      site:publish_rock("tool", "1.0-1")
      site:configure 'rocks = ["absent", "--tree=/tmp", "tool 9.9", "luv", "good"]'
      site:publish_rock("good", "1.0-1")
      local problems = site:ensure_rocks().problems
      assert.matches('extensions.rocks: the rock spec "--tree=/tmp" is not valid', problems[1], 1, true)
      assert.matches("could not install the rock absent: No results", problems[2], 1, true)
      assert.matches("could not install the rock tool 9.9: No results", problems[3], 1, true)
      assert.matches("already provided", problems[4], 1, true)
      assert.equal("1.0-1", site:get_module_version "good")

      site.server.close()
      assert.matches("refused", site:ensure_rocks().problems[2])
    end)

    it_if_available("reads a rockspec with a byte order mark and CRLF line endings", function()
      site:assert_success { "extension", "new", "acme" }
      local rockspec = "acme/acme-0.1.0-1.rockspec"
      test_home:write(rockspec, "\u{FEFF}" .. test_home:read(rockspec):gsub("\n", "\r\n"))
      site:assert_success { "rocks", "install", (site:assert_success({ "extension", "pack", "acme" }):gsub("\n", "")) }
      assert.equal("acme.greet", site:evaluate_lua "require('acme')[1].name")
    end)

    it_if_available("defaults to LuaRocks' own server, over TLS only", function()
      test_home:configure ""
      local servers = site:assert_success { "rocks", "config", "rocks_servers" }
      assert.matches('^{%s*"https://[^"]+",?%s*}%s*$', servers)
      assert.equal(0, #site.server.requests)
    end)

    it_if_available("serves rocks from a directory after make-manifest", function()
      site:publish_rock("tool", "1.0-1")
      assert(fs.remove(site.directory .. "/manifest-5.4"))
      assert(fs.remove(site.directory .. "/manifest-5.4.zip"))
      site:assert_success { "rocks", "make-manifest", site.directory }
      site:assert_success { "rocks", "install", "tool" }
      assert.equal("1.0-1", site:get_module_version "tool")
    end)
  end)
end

describe_luarocks "the embedded LuaRocks"
-- `make test` sets the variable, through scripts/luarocks-3.13.
describe_luarocks("LuaRocks 3.13.0", os.getenv "PANTO_TEST_LUAROCKS" or false)
