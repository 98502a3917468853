local async = require "std.system.async"
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local json = require "std.json"
local test_homes = require "support.test_home"
local uv = require "luv"

local ENSURE <const> =
  'local tree = require "std.services.staging" print(tree.ensure_home()) print(tree.ensure_rocks())'

describe("the runtime tree", function()
  local test_home, root

  before_each(function()
    test_home = test_homes.new()
    root = test_home.data .. "/rocks/lua-5.4"
  end)
  after_each(function()
    test_home:close()
  end)

  local function run_bootstrap(...)
    local result = test_home:run { "bootstrap", "--json", ... }
    assert.equal(0, result.code, result.stderr)
    return json.decode(result.stdout).changes
  end

  local function ensure_staged()
    assert.equal("true\ntrue\n", test_home:run({ "lua", "-e", ENSURE }).stdout)
  end

  -- Makes a staged directory look as if another version, which shipped `files`, had staged it.
  local function simulate_older_version(directory, files)
    local manifest = test_home:read(directory .. "/.staged"):gsub("^[^\n]*", "panto-staged 1 older")
    for name, content in pairs(files) do
      test_home:write(directory .. "/" .. name, content)
      manifest = manifest:gsub("%x+ " .. name:gsub("%p", "%%%0") .. "\n", "")
      manifest = ("%s%s %s\n"):format(manifest, bytes.compute_sha256(content), name)
    end
    test_home:write(directory .. "/.staged", manifest)
  end

  it("is staged completely with no other program on PATH", function()
    assert.equal(0, test_home:run({ "bootstrap", env = { PATH = "/nonexistent" } }).code)
    for name in
      ([[bin/lua include/lua.h include/lauxlib.h include/luaconf.h include/lualib.h include/luv/luv.h
      libuv/include/uv.h libuv/include/uv/unix.h etc/luarocks/config-5.4.lua share/lua/5.4/luarocks/cmd.lua
      share/lua/5.4/std/system/fs/init.lua share/lua/5.4/panto/init.lua ../../config.toml ../../agent/SYSTEM.md]]):gmatch "%S+"
    do
      assert.equal("file", fs.kind(root .. "/" .. name), name)
    end
    assert.equal("directory", fs.kind(root .. "/lib/luarocks/rocks-5.4"))
    assert.equal("!<arch>\n", test_home:read(root .. "/libuv/lib/libuv.a"))
    local shim = root .. "/lib/lua/5.4/panto.so"
    assert.equal(bytes.compute_sha256(test_home:read(shim)) .. "\n", test_home:read(shim .. ".sha256"))
    assert.matches("^libuv %d+%.%d+%.%d+.*\nLua 5%.4%.%d+\n$", test_home:read(root .. "/libuv/abi"))
    assert.is_nil(fs.kind(root .. "/libuv/rebuild"))
    assert.equal(0, fs.stat(test_home.data).mode & 63)
  end)

  it("follows XDG_DATA_HOME", function()
    test_home:run { "bootstrap", env = { XDG_DATA_HOME = test_home.root .. "/данные" } }
    assert.equal("file", fs.kind(test_home.root .. "/данные/panto/rocks/lua-5.4/bin/lua"))
    assert.is_nil(fs.kind(test_home.data))
  end)

  it("loads no staging code on a warm start", function()
    test_home.env.PANTO_DEV = false
    ensure_staged()
    local result = test_home:run { "lua", "-e", ENSURE .. ' print(package.loaded["std.services.staging.stage"])' }
    assert.equal("true\ntrue\nnil\n", result.stdout)
  end)

  it("is repaired by bootstrap, which lists the changes", function()
    run_bootstrap()
    local shim, header = test_home:read(root .. "/lib/lua/5.4/panto.so"), test_home:read(root .. "/include/lua.h")
    test_home:write(root .. "/lib/lua/5.4/panto.so", "damaged")
    test_home:write(root .. "/include/lua.h", "edited")
    assert(fs.remove(root .. "/libuv/include"))
    assert(uv.fs_chmod(root .. "/bin/lua", fs.PRIVATE_FILE))
    local output = test_home:run({ "bootstrap" }).stdout
    assert.matches("replaced [^\n]*/panto%.so\n", output)
    assert.matches("replaced [^\n]*/lua%.h; what was there is now [^\n]*/lua%.h%.edited\n", output)
    assert.matches("created [^\n]*/uv%.h\n", output)
    assert.equal(shim, test_home:read(root .. "/lib/lua/5.4/panto.so"))
    assert.equal(header, test_home:read(root .. "/include/lua.h"))
    assert.equal("edited", test_home:read(root .. "/include/lua.h.edited"))
    assert.equal("1\n", test_home:run_program({ root .. "/bin/lua", "-e", "print(1)" }).stdout)
    assert.same({}, run_bootstrap())
  end)

  it("preserves an edited prompt until --reset", function()
    run_bootstrap()
    local prompt = test_home.data .. "/agent/SYSTEM.md"
    local shipped = test_home:read(prompt)
    test_home:write(prompt, "mine")
    assert.same({ { action = "kept", path = prompt } }, run_bootstrap())
    assert.same({ { action = "replaced", path = prompt, saved = prompt .. ".edited" } }, run_bootstrap "--reset")
    assert.same({ shipped, "mine" }, { test_home:read(prompt), test_home:read(prompt .. ".edited") })
  end)

  it("preserves rocks, edits and the base config in an upgrade", function()
    run_bootstrap()
    local agent = test_home.data .. "/agent"
    local shipped =
      { system = test_home:read(agent .. "/SYSTEM.md"), compaction = test_home:read(agent .. "/COMPACTION.md") }
    simulate_older_version(
      agent,
      { ["SYSTEM.md"] = "old", ["COMPACTION.md"] = "old", ["tools/retired.lua"] = "return {}" }
    )
    simulate_older_version(root, { ["share/lua/5.4/std/retired.lua"] = "return {}" })
    test_home:write(agent .. "/SYSTEM.md", "mine")
    test_home:write(test_home.data .. "/config.toml", "# mine")
    test_home:write(root .. "/share/lua/5.4/rock.lua", "return 1")
    ensure_staged()
    assert.equal("mine", test_home:read(agent .. "/SYSTEM.md"))
    assert.equal(shipped.system, test_home:read(agent .. "/SYSTEM.md.new"))
    assert.equal(shipped.compaction, test_home:read(agent .. "/COMPACTION.md"))
    assert.equal("# mine", test_home:read(test_home.data .. "/config.toml"))
    assert.equal("return 1", test_home:read(root .. "/share/lua/5.4/rock.lua"))
    assert.is_nil(fs.kind(agent .. "/tools/retired.lua"))
    assert.is_nil(fs.kind(root .. "/share/lua/5.4/std/retired.lua"))
    assert.is_nil(fs.kind(root .. "/libuv/rebuild"))
  end)

  it("requests a rebuild of C rocks when the ABI changes", function()
    run_bootstrap()
    local abi = test_home:read(root .. "/libuv/abi")
    simulate_older_version(root, { ["libuv/abi"] = "libuv 1.0.0\nLua 5.4.0\n" })
    ensure_staged()
    assert.equal(abi, test_home:read(root .. "/libuv/abi"))
    assert.equal("file", fs.kind(root .. "/libuv/rebuild"))
  end)

  it("is complete for each of 32 concurrent first starts", function()
    test_home.env.PANTO_DEV = false
    local starts = {}
    for index = 1, 32 do
      starts[index] = function()
        local check = ' assert(io.open(tree.get_paths().share .. "/luarocks/util.lua"))'
        return test_home:run { "lua", "-e", ENSURE .. check }
      end
    end
    for _, result in ipairs(async.all(starts)) do
      assert.same({ 0, "true\ntrue\n", "" }, { result.code, result.stdout, result.stderr })
    end
    assert.same({}, run_bootstrap())
  end)

  it("supports two versions that start concurrently", function()
    test_home.env.PANTO_DEV = false
    local digest = test_home:run({ "lua", "-e", 'io.write(require("panto.kernel.assets").digest)' }).stdout
    local content, match_count = fs.read(test_homes.binary):gsub(digest, digest:reverse())
    assert.equal(1, match_count)
    local binaries, starts =
      { test_homes.binary, test_home:write("other", content, { mode = fs.PRIVATE_DIRECTORY }) }, {}
    local threaded = ' require("luv").new_thread(function() print(require("panto").json.encode {}) end):join()'
    for index = 1, 8 do
      starts[index] = function()
        return test_home:run_program { binaries[index % 2 + 1], "lua", "-e", ENSURE .. threaded }
      end
    end
    for _, result in ipairs(async.all(starts)) do
      assert.same({ "true\ntrue\n{}\n", "" }, { result.stdout, result.stderr })
    end
    assert.equal(
      "",
      test_home:run_program({ "find", test_home.data, "-name", "*.edited*", "-o", "-name", "*.new" }).stdout
    )
  end)

  it("recovers from a start that was killed while writing", function()
    test_home.env.PANTO_DEV = false
    local killed = test_home:run {
      "lua",
      "-e",
      [[local uv, fs = require "luv", require "std.system.fs"
        assert(fs.remove(require("std.services.staging").get_paths().root))
        local write, left = uv.fs_write, 40
        uv.fs_write = function(...)
          left = left - 1
          return left > 0 and write(...) or uv.kill(uv.os_getpid(), "sigkill")
        end
        require("std.services.staging").ensure_rocks()]],
    }
    assert.equal(9, killed.signal)
    assert.is_nil(fs.kind(root))
    ensure_staged()
    assert.same({ "lua-5.4" }, (fs.list(test_home.data .. "/rocks")))
    assert.same({}, run_bootstrap())
  end)

  it("has a bin/lua that finds a moved binary and quotes its path", function()
    local directory = test_home.root .. [[/it's "a" $HOME `x` \ 100%]]
    assert(fs.mkdir(directory))
    assert(uv.fs_copyfile(test_homes.binary, directory .. "/panto"))
    local command = { root .. "/bin/lua", "-e", 'io.write(require("luv").exepath(), arg[#arg])', "-e", " -- a b" }
    test_home:run_program { directory .. "/panto", "bootstrap" }
    assert.equal(directory .. "/panto -- a b", test_home:run_program(command).stdout)

    assert(fs.rename(directory, test_home.root .. "/moved"))
    command.env = { PATH = test_home.root .. "/moved" }
    assert.equal(test_home.root .. "/moved/panto -- a b", test_home:run_program(command).stdout)
    command.env = nil
    assert.equal(test_home.root .. "/moved/panto -- a b", test_home:run_program(command).stdout)
    assert.is_nil(fs.kind(root .. "/bin/lua.edited"))
  end)

  it("follows a data directory that was moved", function()
    run_bootstrap()
    assert(fs.rename(test_home.home .. "/.local/share", test_home.root .. "/elsewhere"))
    test_home:run { "lua", "-e", "", env = { XDG_DATA_HOME = test_home.root .. "/elsewhere" } }
    local config = test_home:read(test_home.root .. "/elsewhere/panto/rocks/lua-5.4/etc/luarocks/config-5.4.lua")
    assert.matches("/elsewhere/panto/rocks", config, 1, true)
    assert.not_matches("/.local/share", config, 1, true)
  end)

  it("is not needed by a script when it cannot be created", function()
    test_home:write(test_home.home .. "/.local", "a file")
    local result = test_home:run { "lua", "-e", ENSURE .. ' print(require("panto").json.encode { 1 })' }
    assert.matches("^nil\t[^\n]*/%.local/[^\n]*\nnil\t[^\n]*\n%[1%]\n$", result.stdout)
    result = test_home:run { "bootstrap" }
    assert.equal(1, result.code)
    assert.matches("^panto: [^\n]*/%.local/.*XDG_DATA_HOME[^\n]*\n$", result.stderr)
  end)

  it("is not needed by a script with no usable HOME", function()
    local result = test_home:run { "lua", "-e", ENSURE, env = { HOME = "relative" } }
    assert.equal(0, result.code)
    assert.matches("^nil\tHOME is not set", result.stdout)
  end)

  it("excludes the working directory from an extension's search paths", function()
    local server <close> = require("support.model_server").start { "answer" }
    test_home:configure(server:format_config "openai_chat")
    test_home:write("optional.lua", "return true")
    local probe = 'io.open("found", "w"):write(tostring((pcall(require, "optional")))):close() return {}'
    test_home:write(test_home.user .. "/extensions/probe.lua", probe)
    assert.equal("answer\n", test_home:run({ "-p", "hi" }).stdout)
    assert.equal("false", test_home:read "found")
    assert.equal("true\n", test_home:run({ "lua", "-e", 'print((require "optional"))' }).stdout)
  end)

  it("stages the prompts of a checkout only while PANTO_DEV is set", function()
    local checkout = test_home.root .. "/checkout"
    test_home:write(checkout .. "/runtime-tree/config.toml", "")
    assert(uv.fs_symlink(test_homes.checkout .. "/lua", checkout .. "/lua"))
    for _, draft in ipairs { "first draft", "second draft" } do
      test_home:write(checkout .. "/runtime-tree/agent/SYSTEM.md", draft)
      test_home:run { "lua", "-e", ENSURE, env = { PANTO_DEV = checkout } }
      assert.equal(draft, test_home:read(test_home.data .. "/agent/SYSTEM.md"))
    end
    ensure_staged()
    assert.not_matches("second draft", test_home:read(test_home.data .. "/agent/SYSTEM.md"))
  end)
end)
