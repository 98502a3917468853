-- Run by scripts/test-dist. This root gets packages, so it is not the one that must stay bare.
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local text = require "std.util.text"

local contains = require("support.agent_fixture").assert_contains

if not os.getenv "PANTO_TEST_ROOT" then
  return pending "a bare Debian root"
end

local ROOT = os.getenv "PANTO_TEST_ROOT" .. "-for-setup"
local DEBIAN_ROOT = test_homes.checkout .. "/scripts/debian-root"
local TOOLCHAIN = text.trim(assert(proc.run { "rustc", "--print", "sysroot" }).stdout)

local function run(script, search_path)
  local words = { DEBIAN_ROOT, "run", ROOT, "--share", test_homes.checkout, "--share", TOOLCHAIN, stderr = "stdout" }
  local path = "PATH=/usr/sbin:/usr/bin" .. (search_path or "")
  return assert(proc.run(tables.extend(words, { "env", "-i", "HOME=/root", path, "bash", "-ec", script })))
end

local function assert_success(script)
  local result = run(script, ":" .. TOOLCHAIN .. "/bin")
  assert(result.code == 0, text.tail(result.stdout, 4000))
  return result.stdout
end

describe("scripts/setup, with the build packages absent,", function()
  setup(function()
    assert(assert(proc.run { DEBIAN_ROOT, "new", ROOT }).code == 0)
    -- Syncing each file is most of the time that dpkg takes.
    assert_success "echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/fast"
  end)

  it("asks for Rust", function()
    contains(run("scripts/setup build").stdout, "rustup")
  end)

  it("lists the missing packages for a user without sudo", function()
    local result = run "setpriv --reuid 65534 bash -s root <scripts/setup"
    contains(result.stdout, "As root, run: apt-get install debootstrap")
  end)

  it("installs the build dependencies", function()
    assert_success "scripts/setup build"
    -- The whole build would take minutes more; these are the parts of it that depend on the system.
    assert_success [[
      make --dry-run run test
      rustc --edition 2024 kernel/luv-sys/build.rs -o /tmp/find-luv
      OUT_DIR=/tmp CARGO_CFG_TARGET_ARCH=$(uname -m) /tmp/find-luv
      ls /usr/share/lua/5.*/luarocks/cmd.lua /etc/ssl/certs/ca-certificates.crt]]
    assert.equal("", assert_success "scripts/setup build")
  end)
end)
