-- Run by scripts/test-dist, on the binary of the release's archive.
local fs = require "std.system.fs"
local host = require "panto.kernel.host"
local http_server = require "support.http_server"
local proc = require "std.system.process"
local rocks = require "support.rocks"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local paths = require "std.system.path"

local contains = agent_fixture.assert_contains

local PACKAGES = test_homes.checkout .. "/target/packages"
local PREFIX = paths.dirname(paths.dirname(test_homes.binary))
local ROOT, CARGO_ROOT = os.getenv "PANTO_TEST_ROOT", os.getenv "PANTO_TEST_CARGO_ROOT"
local DEBIAN_ROOT = test_homes.checkout .. "/scripts/debian-root"
local NOBODY = "65534"

local function assert_success(command)
  local result = assert(proc.run(command))
  assert(result.code == 0, table.concat(command, " ") .. "\n" .. result.stdout .. result.stderr)
  return result.stdout
end

local function run_in_root(command)
  return assert_success(tables.extend({ DEBIAN_ROOT, "run", ROOT }, command))
end

-- From now on the sandbox runs `binary` in the bare root, as a user who owns nothing else there.
local function use_root_binary(test_home, binary)
  function test_home.run(_, command)
    assert_success { "chown", "-R", NOBODY .. ":" .. NOBODY, test_home.root }
    local expected_text = { DEBIAN_ROOT, "run", ROOT, "--share", test_home.root, "--user", NOBODY, binary }
    return test_home:run_program(tables.extend(expected_text, command))
  end
end

local function assert_main_task(binary)
  local fixture <close> = agent_fixture.new {
    agent_fixture.create_call_reply { "read", path = "sum.sh" },
    agent_fixture.create_call_reply { "edit", path = "sum.sh", old_text = "2 - 3", new_text = "2 + 3" },
    agent_fixture.create_call_reply {
      "shell",
      command = ("sh sum.sh; id -u; ls '%s/Cargo.toml' 2>&-; echo end"):format(test_homes.checkout),
    },
    "Fixed.",
  }
  fixture.test_home:write("sum.sh", "echo $((2 - 3))\n")
  use_root_binary(fixture.test_home, binary)
  local run = fixture.test_home:run { "-p", "Fix the sum." }
  assert.equal("Fixed.\n", run.stdout, run.stderr)
  local results = fixture:get_last_request().results
  contains(results[1].text, "2 - 3")
  contains(results[3].text, "5\n" .. NOBODY .. "\nend")
  assert.equal("echo $((2 + 3))\n", fixture.test_home:read "sum.sh")
  contains(fixture.test_home:run({ "sessions", "list" }).stdout, "Fix the sum.")
end

local function assert_rock_install(binary)
  local fixture <close> = rocks.new()
  fixture:publish_rock("base", "1.0-1", { rockspec_only = true })
  fixture:publish_rock("greeter", "2.0-1", { dependencies = { "base", "luv" } })
  use_root_binary(fixture.test_home, binary)
  fixture:assert_success { "rocks", "install", "greeter" }
  assert.same({ "2.0-1", "1.0-1" }, { fixture:get_module_version "greeter", fixture:get_module_version "base" })
end

local function assert_update_hint(binary, hint)
  local test_home <close> = test_homes.new()
  local server <close> = http_server.start(function(_, reply)
    reply:send(200, (assert(fs.read(PACKAGES .. "/release.json")):gsub('"version":"', '"version":"9')))
  end)
  test_home:configure(("[update]\nurl = %q"):format(server.url))
  use_root_binary(test_home, binary)
  local result = test_home:run { "update" }
  contains(result.stderr, hint)
  assert.equal(1, result.code)
end

describe("a release", function()
  it("has checksums that match", function()
    local checked = assert_success { "sh", "-c", "sha256sum --check *.sha256", cwd = PACKAGES }
    contains(checked, ".tar.gz: OK")
    contains(checked, ".deb: OK")
  end)

  it("embeds LuaRocks 3.13.0", function()
    local fixture <close> = rocks.new()
    contains(fixture:assert_success { "rocks", "--version" }, "3.13.0")
  end)

  it("includes the licenses of its components", function()
    local licenses = assert(fs.read(PREFIX .. "/share/doc/panto/THIRD-PARTY-LICENSES"))
    for _, expected_text in ipairs {
      "PUC-Rio",
      "\nluv\n",
      "\nlibuv ",
      "Kepler",
      "libgit2 contributors",
      "K.Kosako",
      "\nring ",
      "Sublime",
    } do
      contains(licenses, expected_text)
    end
  end)

  it("is what `panto update` installs from its manifest", function()
    local test_home <close> = test_homes.new()
    local server <close> = http_server.start(function(request, reply)
      reply:send(200, assert(fs.read(PACKAGES .. request.path)))
    end)
    test_home:configure(("[update]\nurl = %q"):format(server.url .. "/release.json"))
    local released = assert(fs.read(test_homes.binary))
    local older = table.concat(require("std.util.text").split(released, host.version), (host.version:gsub("%d", "0")))
    local binary = test_home:write(test_home.root .. "/bin/panto", older, { mode = tonumber("755", 8) })
    local result = test_home:run_program { binary, "update" }
    assert(test_home:read(binary) == released, result.stdout .. result.stderr)
  end)
end)

if not ROOT then
  return pending "a bare Debian root"
end

describe("in a bare Debian root", function()
  it("there is no Lua, luv, compiler or downloader", function()
    local search = "for name in lua lua5.4 luarocks cc make git curl wget unzip; do command -v $name; done; "
      .. "find /usr -name 'liblua*' -o -name 'libuv*' -o -name 'luv*'"
    assert.equal("", run_in_root { "sh", "-c", search })
  end)

  it("the archive's panto runs a task and installs a rock", function()
    run_in_root { "--share", PACKAGES, "sh", "-c", 'tar -xzf "$0"/*.tar.gz -C /usr/local --strip-components=1', PACKAGES }
    assert_main_task "/usr/local/bin/panto"
    assert_rock_install "/usr/local/bin/panto"
    assert_update_hint("/usr/local/bin/panto", "as a user who may write there")
  end)

  it("the Debian package works from installation to removal", function()
    run_in_root { "--share", PACKAGES, "sh", "-c", 'dpkg --install "$0"/*.deb', PACKAGES }
    assert.equal("", run_in_root { "dpkg", "--verify", "panto" })
    local files = run_in_root { "dpkg", "--listfiles", "panto" }
    for _, file in ipairs {
      "man1/panto.1.gz",
      "completions/panto",
      "vendor-completions/_panto",
      "panto.fish",
      "LICENSES",
    } do
      contains(files, file .. "\n")
    end
    assert_main_task "/usr/bin/panto"
    assert_rock_install "/usr/bin/panto"
    assert_update_hint("/usr/bin/panto", "sudo apt install")
    run_in_root { "dpkg", "--purge", "panto" }
    assert.is_nil(fs.kind(ROOT .. "/usr/bin/panto"))
  end)

  it("the binary from `cargo install --locked --git` runs a task and installs a rock", function()
    if not CARGO_ROOT then
      return pending "cargo install"
    end
    assert_success { "cp", "-r", CARGO_ROOT, ROOT .. "/opt/cargo" }
    assert_success { "chmod", "-R", "a+rX", ROOT .. "/opt/cargo" }
    assert_main_task "/opt/cargo/bin/panto"
    assert_rock_install "/opt/cargo/bin/panto"
    assert_update_hint("/opt/cargo/bin/panto", "cargo install --locked --force --root /opt/cargo --git file://")
  end)
end)
