local assets = require "panto.kernel.assets"
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local host = require "panto.kernel.host"
local http_server = require "support.http_server"
local json = require "std.json"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local assert_contains = require("support.agent_fixture").assert_contains

local PLATFORM = require("std.cli.update.release").get_platform()
local EXECUTABLE = { mode = tonumber("755", 8) }
local BINARY = assert(fs.read(test_homes.binary))
local NEWER = "9" .. host.version:sub(2)

local function create_fake_binary(version)
  return ("#!/bin/sh\necho panto %s\n"):format(version)
end

-- A copy of panto under a prefix, and a server of releases that its settings name.
local UpdateFixture = {}
UpdateFixture.__index = UpdateFixture

function UpdateFixture:__close()
  self.server.close()
  self.test_home:close()
end

local function create_fixture()
  local test_home = test_homes.new()
  local fixture =
    setmetatable({ test_home = test_home, prefix = test_home.root .. "/prefix", served = {} }, UpdateFixture)
  fixture.binary = test_home:write(fixture.prefix .. "/bin/panto", BINARY, EXECUTABLE)
  fixture.server = http_server.start(function(request, reply)
    local body = fixture.served[request.path]
    if type(body) == "function" then
      return body(reply)
    end
    reply:send(body and 200 or 404, body)
  end)
  fixture.url = fixture.server.url .. "/latest/release.json"
  test_home:configure(("[update]\nurl = %q"):format(fixture.url))
  return fixture
end

-- Serves `archive` under a manifest, in which `overrides` replaces fields of its entry.
function UpdateFixture:serve_archive(version, archive, overrides)
  local file =
    tables.merge({ url = "panto.tar.gz", size = #archive, sha256 = bytes.compute_sha256(archive) }, overrides)
  self.served["/latest/panto.tar.gz"] = archive
  self.served["/latest/release.json"] = json.encode { format = 1, version = version, files = { [PLATFORM] = file } }
  return archive
end

function UpdateFixture:create_archive(files)
  local directory = self.test_home.root .. "/packed"
  for name, content in pairs(files) do
    self.test_home:write(directory .. "/panto-release/" .. name, content, EXECUTABLE)
  end
  local archive =
    self.test_home:run_program({ "tar", "-I", "gzip -1", "-cf", "-", "panto-release", cwd = directory }).stdout
  assert(fs.remove(directory))
  return archive
end

function UpdateFixture:publish_release(version, binary, overrides)
  return self:serve_archive(
    version,
    self:create_archive { ["bin/panto"] = binary or create_fake_binary(version) },
    overrides
  )
end

function UpdateFixture:run_panto(...)
  return self.test_home:run_program { self.binary, ... }
end

function UpdateFixture:assert_binary_unchanged()
  assert(self.test_home:read(self.binary) == BINARY, "the binary changed")
  assert.same({ "panto" }, (fs.list(self.prefix .. "/bin")))
end

function UpdateFixture:assert_update_fails(code, reason)
  local result = self:run_panto "update"
  assert_contains(result.stderr, reason)
  assert.equal(code, result.code)
  self:assert_binary_unchanged()
end

-- Starts an update and returns it, half way through its download.
function UpdateFixture:start_stalled_update()
  local archive = self:publish_release(NEWER)
  local is_downloading = false
  self.served["/latest/panto.tar.gz"] = function(reply)
    self.served["/latest/panto.tar.gz"] = archive
    is_downloading = true
    reply:head(200)
    reply:write(archive:sub(1, 50))
    reply.socket:read()
  end
  local process = assert(proc.spawn(self.test_home:build_spawn_options { self.binary, "update" }))
  test_homes.wait_until(function()
    return is_downloading
  end)
  return process
end

describe("panto update", function()
  it("installs a newer binary, which upgrades the runtime tree without losing user files", function()
    local fixture <close> = create_fixture()
    local test_home, seed = fixture.test_home, assert(assets.read "runtime-tree/agent/SYSTEM.md"):sub(1, 40)
    assert.equal(0, fixture:run_panto("bootstrap").code)
    test_home:write(test_home.data .. "/agent/COMPACTION.md", "mine")
    local tree = test_home.data .. "/rocks/lua-5.4"
    test_home:write(tree .. "/share/lua/5.4/kept.lua", "return 'kept'")
    local manifest = test_home:read(tree .. "/.staged")

    -- The next release: this binary with another version, digest and prompt.
    local next_binary = BINARY
    for old, new in pairs { [host.version] = NEWER, [assets.digest] = assets.digest:reverse(), [seed] = seed:upper() } do
      next_binary = table.concat(text.split(next_binary, old), new)
    end
    fixture:publish_release(NEWER, next_binary)
    local result = fixture:run_panto "update"
    assert.equal(
      ("updated %s from %s to %s\n"):format(fixture.binary, host.version, NEWER),
      result.stdout,
      result.stderr
    )
    assert_contains(result.stderr, "downloading " .. NEWER)
    assert.same({ "panto" }, (fs.list(fixture.prefix .. "/bin")))
    assert.equal(("panto %s is up to date\n"):format(NEWER), fixture:run_panto("update").stdout)

    local script =
      'assert(require("std.services.staging").ensure_home()) print(require "kept", require("panto.kernel.host").version)'
    assert.equal("kept\t" .. NEWER .. "\n", fixture:run_panto("lua", "-e", script).stdout)
    assert.equal("kept\t" .. NEWER .. "\n", test_home:run_program({ tree .. "/bin/lua", "-e", script }).stdout)
    assert.not_equal(manifest, test_home:read(tree .. "/.staged"))
    assert.equal("mine", test_home:read(test_home.data .. "/agent/COMPACTION.md"))
    assert_contains(test_home:read(test_home.data .. "/agent/SYSTEM.md"), assets.checkout and seed or seed:upper())
  end)

  it("preserves the file mode, symlinks and set of installed files", function()
    local fixture <close> = create_fixture()
    local man_page = fixture.test_home:write(fixture.prefix .. "/share/man/man1/panto.1", "old")
    uv.fs_chmod(fixture.binary, tonumber("750", 8))
    uv.fs_symlink(fixture.binary, fixture.test_home:get_path "link")
    fixture:serve_archive(
      NEWER,
      fixture:create_archive {
        ["bin/panto"] = create_fake_binary(NEWER),
        ["share/man/man1/panto.1"] = "new",
        ["share/x"] = "x",
      }
    )
    local result = fixture.test_home:run_program { fixture.test_home:get_path "link", "update", "--json" }
    assert.same({ current = host.version, release = NEWER, newer = true, installed = true }, json.decode(result.stdout))
    assert.equal(fixture.binary, uv.fs_readlink(fixture.test_home:get_path "link"))
    assert.equal(create_fake_binary(NEWER), fixture.test_home:read(fixture.binary))
    assert.equal("750", ("%o"):format(uv.fs_stat(fixture.binary).mode & 511))
    assert.equal("new", fixture.test_home:read(man_page))
    assert.same({ "man" }, (fs.list(fixture.prefix .. "/share")))
  end)

  it("downloads only a newer release, or an older one with --allow-downgrade", function()
    local fixture <close> = create_fixture()
    fixture:publish_release(NEWER)
    assert_contains(fixture:run_panto("update", "--check").stdout, NEWER .. " is available")
    fixture:publish_release(host.version)
    assert_contains(fixture:run_panto("update").stdout, "is up to date")
    fixture:publish_release "0.0.1"
    assert_contains(fixture:run_panto("update").stdout, "--allow-downgrade")
    assert.equal(3, #fixture.server.requests)
    fixture:assert_binary_unchanged()
    assert.equal(0, fixture:run_panto("update", "--allow-downgrade").code)
    assert.equal("panto 0.0.1\n", fixture:run_panto("--version").stdout)
  end)

  it("keeps the old binary if the release is invalid", function()
    local fixture <close> = create_fixture()
    fixture:publish_release(NEWER, nil, { sha256 = ("0"):rep(64) })
    fixture:assert_update_fails(1, "SHA-256")
    fixture:publish_release(NEWER, nil, { size = 10 })
    fixture:assert_update_fails(1, "is larger than")
    fixture:publish_release(NEWER, nil, { url = "gone" })
    fixture:assert_update_fails(1, "answered 404")
    fixture:serve_archive(NEWER, "not an archive")
    fixture:assert_update_fails(1, "release.tar.gz")
    fixture:serve_archive(NEWER, fixture:create_archive { README = "no binary" })
    fixture:assert_update_fails(1, "bin/panto")
    fixture:publish_release(NEWER, "#!/bin/sh\necho needs a newer libc >&2; exit 127")
    fixture:assert_update_fails(1, "does not run on this machine: status 127 needs a newer libc")
    fixture:publish_release(NEWER, create_fake_binary "0.0.1")
    fixture:assert_update_fails(1, "lists version " .. NEWER)
    fixture.served["/latest/panto.tar.gz"] = function(reply)
      reply:head(200)
      reply:write "half"
      reply:reset()
    end
    fixture:assert_update_fails(1, fixture.server.url)
    assert.equal(("panto %s\n"):format(host.version), fixture:run_panto("--version").stdout)
  end)

  it("reports the error in an invalid manifest", function()
    local fixture <close> = create_fixture()
    for manifest, reason in pairs {
      ["<html>"] = "is not a JSON object",
      ["[]"] = "is not a JSON object",
      ['{"format":2}'] = "is not in format 1",
      ['{"format":1,"version":"soon"}'] = '"version"',
      ['{"format":1,"version":"9.0.0","files":{}}'] = "has no file for " .. PLATFORM,
      [(" "):rep(2 << 20)] = "is larger than",
    } do
      fixture.served["/latest/release.json"] = manifest
      fixture:assert_update_fails(1, reason)
    end
    for _, case in ipairs { { "url", 7 }, { "sha256", "abc" }, { "size", 1 << 40 }, { "size", "1" } } do
      fixture:serve_archive(NEWER, "x", { [case[1]] = case[2] })
      fixture:assert_update_fails(1, ("%q"):format(case[1]))
    end
  end)

  it("accepts a manifest with a BOM and CRLF", function()
    local fixture <close> = create_fixture()
    fixture:publish_release(NEWER)
    fixture.served["/latest/release.json"] = "\u{FEFF}" .. fixture.served["/latest/release.json"] .. "\r\n"
    assert.equal(0, fixture:run_panto("update").code)
  end)

  it("allows plain http only on loopback, including redirects", function()
    local fixture <close> = create_fixture()
    -- Were the guard to fail, the request would end at this proxy.
    local proxy <close> = http_server.start(function(_, reply)
      reply:send(502)
    end)
    fixture.test_home.env.http_proxy, fixture.test_home.env.no_proxy = proxy.url, "127.0.0.1"
    local insecure_url = "http://127.0.0.1.invalid/panto"
    fixture:publish_release(NEWER, nil, { url = insecure_url })
    fixture:assert_update_fails(1, "must come over https")
    fixture:publish_release(NEWER, nil, { url = "file://" .. fixture.binary })
    fixture:assert_update_fails(1, "must come over https")
    fixture.served["/latest/release.json"] = function(reply)
      reply:send(302, "", { location = insecure_url })
    end
    fixture:assert_update_fails(1, "must come over https")
    fixture.test_home:configure(("[update]\nurl = %q"):format(insecure_url))
    fixture:assert_update_fails(1, "must come over https")
    assert.equal(0, proxy.connections)
  end)

  it("ignores the [update] url of a project", function()
    local fixture <close> = create_fixture()
    fixture:publish_release(host.version)
    fixture.test_home:write(".panto/config.toml", ("[update]\nurl = %q"):format(fixture.server.url .. "/project.json"))
    assert_contains(fixture:run_panto("update").stdout, "is up to date")
    assert.equal(0, fixture:run_panto("trust").code)
    assert_contains(fixture:run_panto("update").stdout, "is up to date")
  end)

  it("suggests a command if there is no release URL", function()
    if host.update_url then
      return pending "this build has a release URL"
    end
    local fixture <close> = create_fixture()
    fixture.test_home:configure ""
    fixture:assert_update_fails(2, "git pull && make install")
  end)

  it("refuses to replace a binary that cargo installed or built", function()
    local fixture <close> = create_fixture()
    fixture:publish_release(NEWER)
    for source, origin in pairs {
      ["git+file:///srv/panto#0123abc"] = "--git file:///srv/panto panto",
      ["path+file:///srv/my%20panto"] = "--path '/srv/my panto'",
    } do
      fixture.test_home:write(
        fixture.prefix .. "/.crates.toml",
        ('[v1]\n"panto 0.1.0 (%s)" = ["panto"]\n'):format(source)
      )
      fixture:assert_update_fails(1, ("cargo install --locked --force --root '%s' %s\n"):format(fixture.prefix, origin))
    end
    assert_contains(fixture:run_panto("update", "--check").stdout, "cargo install")
    assert(fs.rename(fixture.prefix .. "/.crates.toml", fixture.prefix .. "/bin/.cargo-lock"))
    assert_contains(fixture:run_panto("update").stderr, "build directory")
  end)

  for signal, code in pairs { sigterm = 143, sigkill = 137 } do
    it("releases its lock and keeps the old binary after " .. signal, function()
      local fixture <close> = create_fixture()
      local process = fixture:start_stalled_update()
      assert_contains(fixture:run_panto("update").stderr, "another `panto update`")
      uv.kill(process.pid, signal)
      assert.equal(code, process:wait())
      assert.equal(signal == "sigterm" and 1 or 2, #fs.list(fixture.prefix .. "/bin"))
      assert(fixture.test_home:read(fixture.binary) == BINARY)
      assert.equal(0, fixture:run_panto("update").code)
      assert.same({ "panto" }, (fs.list(fixture.prefix .. "/bin")))
    end)
  end
end)
