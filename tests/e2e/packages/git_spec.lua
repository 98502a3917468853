local async = require "std.system.async"
local fs = require "std.system.fs"
local http_server = require "support.http_server"
local json = require "std.json"
local process = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

-- Terminates TLS and forwards the bytes to a plain server.
local TLS_PROXY = [[
import asyncio, ssl, sys
async def pump(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def start_git_server(reader, writer):
    back_reader, back_writer = await asyncio.open_connection("127.0.0.1", sys.argv[1])
    await asyncio.gather(pump(reader, back_writer), pump(back_reader, writer))
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("leaf.pem", "leaf.key")
    server = await asyncio.start_server(start_git_server, "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())
]]

describe("git installs", function()
  local test_home, origin, clone, symlink
  local function run_git(directory, ...)
    local result =
      test_home:run_program { "git", "-C", directory, "-c", "user.name=Test", "-c", "user.email=test@localhost", ... }
    assert(result.code == 0, result.stderr)
    return (result.stdout:gsub("\n$", ""))
  end
  local function commit_entry(label, file, directory)
    directory = directory or origin
    test_home:write(
      directory .. "/" .. (file or "init.lua"),
      ("return { name = 'acme.%s', activate = function() end }"):format(label)
    )
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", label)
  end
  local function run_extension(...)
    local result = test_home:run { "extension", ... }
    return result.code == 0 and result.stdout or ("%d %s"):format(result.code, result.stderr)
  end
  local function get_loaded_label()
    for _, entry in ipairs(assert(json.decode(run_extension("list", "--json")))) do
      if entry.name:find "^acme%." then
        return entry.name:sub(6)
      end
    end
  end
  local function assert_nothing_installed()
    assert.same({}, fs.list(test_home.data .. "/dist") or {})
    assert.is_nil((uv.fs_lstat(symlink)))
  end

  -- `git http-backend` behind a loopback server. `intercept` may respond first.
  local function start_git_server(intercept)
    return http_server.start(function(request, reply)
      if intercept and intercept(request, reply) then
        return
      end
      local path, query = request.path:match "^([^?]*)%??(.*)"
      local env = {
        GIT_PROJECT_ROOT = test_home.root .. "/it's here",
        GIT_HTTP_EXPORT_ALL = "1",
        REQUEST_METHOD = request.method,
        PATH_INFO = path,
        QUERY_STRING = query,
        CONTENT_TYPE = request.headers["content-type"],
      }
      local head, body = test_home
        :run_program({ "git", "http-backend", env = env, input = request.body }).stdout
        :match "^(.-)\r\n\r\n(.*)"
      reply:send(tonumber(head:match "Status: (%d+)" or 200), body, { ["content-type"] = head:match "Type: ([^\r]+)" })
    end)
  end

  local function assert_install_and_update(url)
    commit_entry "one"
    run_git(origin, "tag", "v1.0.0")
    assert.equal("Installed acme v1.0.0\n", run_extension("install", url))
    for index = 1, 3 do
      commit_entry("step" .. index)
    end
    run_git(origin, "tag", "-am", "annotated", "v1.1.0")
    assert.equal("Updated acme from v1.0.0 to v1.1.0\n", run_extension "update")
    assert.equal("step3", get_loaded_label())
  end

  before_each(function()
    test_home = test_homes.new()
    test_home:configure "[extensions]\nrocks_servers = []"
    origin = test_home.root .. "/it's here/acme"
    clone = test_home.data .. "/dist/acme"
    symlink = test_home.user .. "/extensions/acme"
    assert(fs.mkdir(origin))
    run_git(origin, "init", "-qb", "trunk")
  end)
  after_each(function()
    test_home:close()
  end)

  it("installs and removes a repository without the git program", function()
    commit_entry "one"
    commit_entry("inner", "acme/init.lua")
    local result = test_home:run { "extension", "install", "../../it's here/acme/", env = { PATH = "/nonexistent" } }
    assert.matches("^Installed acme %(trunk at %x+%)\n$", result.stdout)
    assert.equal(clone, uv.fs_readlink(symlink))
    assert.equal("trunk", run_git(clone, "branch", "--show-current"))
    assert.equal("one", get_loaded_label())
    assert.matches("^1 .*installed already; `panto extension update acme`", run_extension("install", origin))

    assert.equal("Removed acme\n", run_extension("remove", "acme"))
    assert_nothing_installed()
    assert.is_nil(get_loaded_label())
  end)

  it("links the <name>/ subdirectory and ignores a rockspec's dependencies", function()
    test_home:write(
      origin .. "/acme-1.0-1.rockspec",
      'package = "acme"\nversion = "1.0-1"\ndependencies = { "absent" }'
    )
    commit_entry("inner", "acme/init.lua")
    assert.matches("^Installed", run_extension("install", "file://" .. origin:gsub(" ", "%%20") .. "/.git"))
    assert.equal(clone .. "/acme", uv.fs_readlink(symlink))
    assert.equal("inner", get_loaded_label())
    assert.same({}, (fs.list(test_home.data .. "/rocks/lua-5.4/lib/luarocks/rocks-5.4")))
  end)

  it("leaves no files after a failed install", function()
    assert.matches("^1 .*has no commits", run_extension("install", origin))
    commit_entry("one", "other/init.lua")
    assert.matches("^1 .*neither init.lua nor acme/init.lua", run_extension("install", origin))
    assert.matches("^1 .*does not exist; pass a git URL, or rock:nowhere", run_extension("install", "nowhere"))
    assert.matches("^1 .*must end in a repository's name", run_extension("install", "file:///srv/.."))
    assert_nothing_installed()
  end)

  it("does not replace the user's directory of the same name", function()
    commit_entry "two"
    test_home:write(symlink .. "/init.lua", "mine")
    assert.matches("^1 .*already exists", run_extension("install", origin))
    assert.matches("^1 .*acme is neither a git install", run_extension("remove", "acme"))
    assert.equal("mine", test_home:read(symlink .. "/init.lua"))
    assert.same({}, (fs.list(test_home.data .. "/dist")))
  end)

  it("enforces the entry, size and depth limits on install and update", function()
    local function write_object(input, ...)
      return test_home:run_program({ "git", "-C", origin, input = input, ... }).stdout:match "%x+"
    end
    -- `levels` of directories, each with `width` copies of the one below.
    local function commit_copies(content, width, levels)
      local item = "100644 blob " .. write_object(content, "hash-object", "-w", "--stdin")
      for _ = 1, levels do
        local lines = {}
        for index = 1, width do
          lines[index] = ("%s\t%d\n"):format(item, index)
        end
        item = "040000 tree " .. write_object(table.concat(lines), "mktree")
      end
      local root =
        write_object(("%s\n%s\tdata\n"):format(run_git(origin, "ls-tree", "HEAD", "init.lua"), item), "mktree")
      run_git(origin, "update-ref", "HEAD", run_git(origin, "commit-tree", "-p", "HEAD", "-m", "copies", root))
    end
    commit_entry "one"
    commit_copies("x", 10, 12)
    assert.matches("^1 .*more than the limit of 100000 files", run_extension("install", origin))
    assert_nothing_installed()
    commit_copies("x", 1, 63)
    assert.matches("^Installed", run_extension("install", origin))
    assert.equal("", run_git(clone, "status", "--porcelain"))
    local installed = run_git(clone, "rev-parse", "HEAD")
    commit_copies("x", 1, 64)
    assert.matches("^1 .*deeper than the limit of 64", run_extension "update")
    commit_copies(("x"):rep(1 << 20), 30, 2)
    assert.matches("^1 .*larger than the limit of 512 MiB", run_extension "update")
    assert.equal(installed, run_git(clone, "rev-parse", "HEAD"))
  end)

  it("aborts a download that exceeds the size limit", function()
    local server <close> = start_git_server()
    local function run_with_small_limit(...)
      local script =
        'require("std.services.packages.limits").download = 1 << 20 os.exit(require("std.cli").main { ... })'
      return test_home:run({ "lua", test_home:write("small.lua", script), "extension", ... }).stderr
    end
    commit_entry "one"
    assert.equal("", run_with_small_limit("install", server.url .. "/acme"))
    test_home:write(origin .. "/noise", assert(uv.random(2 << 20)))
    commit_entry "two"
    assert.matches("download is larger than the limit of 1 MiB", run_with_small_limit "update")
    assert.equal("one", get_loaded_label())
    run_extension("remove", "acme")
    for _, url in ipairs { server.url .. "/acme", origin } do
      assert.matches("download is larger than the limit of 1 MiB", run_with_small_limit("install", url))
      assert_nothing_installed()
    end
  end)

  it("suggests the right command for a packed rock or a plain directory", function()
    assert.matches(
      "^1 .*rock:/.*/a%-1%-1.all.rock for",
      run_extension("install", test_home:write("a-1-1.all.rock", ""))
    )
    test_home:write("plain/init.lua", "return {}")
    assert.matches("^1 .*not a git repository.*rock:plain.*panto %-e DIRECTORY", run_extension("install", "plain"))
  end)

  it("serializes concurrent installs of one repository", function()
    commit_entry "one"
    local function install_origin()
      return run_extension("install", origin)
    end
    local results = async.all { install_origin, install_origin }
    table.sort(results)
    assert.matches("installed already", results[1])
    assert.matches("^Installed", results[2])
    assert.equal("one", get_loaded_label())
  end)

  it("selects the newest v<semver> tag on install and update", function()
    for _, tag in ipairs { "v1.10.0", "v1.9.0", "v1.10.0-rc.1", "v2", "3.0.0", "vnext" } do
      commit_entry(tag)
      run_git(origin, "tag", tag)
    end
    assert.equal("Installed acme v1.10.0\n", run_extension("install", origin))
    assert.equal("v1.10.0", get_loaded_label())
    commit_entry "backport"
    run_git(origin, "tag", "v1.9.1")
    assert.equal("acme is up to date at v1.10.0\n", run_extension "update")
    commit_entry "newer"
    run_git(origin, "tag", "v1.11.0")
    commit_entry "untagged"
    assert.equal("Updated acme from v1.10.0 to v1.11.0\n", run_extension("update", "acme"))
    assert.equal("newer", get_loaded_label())
    assert.equal("", run_git(clone, "status", "--porcelain"))
  end)

  it("follows tags despite a missing default branch or a moved tag", function()
    commit_entry "one"
    run_git(origin, "tag", "v1.0.0")
    run_git(origin, "symbolic-ref", "HEAD", "refs/heads/absent")
    assert.equal("Installed acme v1.0.0\n", run_extension("install", origin))
    run_git(origin, "symbolic-ref", "HEAD", "refs/heads/trunk")
    commit_entry "moved"
    run_git(origin, "tag", "--force", "v1.0.0")
    assert.equal("acme is up to date at v1.0.0\n", run_extension "update")
    commit_entry "two"
    run_git(origin, "tag", "v2.0.0")
    assert.equal("Updated acme from v1.0.0 to v2.0.0\n", run_extension "update")
    assert.equal("two", get_loaded_label())
  end)

  it("updates a branch only by fast-forward", function()
    commit_entry "one"
    run_extension("install", origin)
    commit_entry "two"
    run_git(origin, "tag", "v1.0.0")
    commit_entry "three"
    assert.matches("^Updated acme from %x+ to %x+\n$", run_extension "update")
    assert.same({ "three", "trunk" }, { get_loaded_label(), run_git(clone, "branch", "--show-current") })

    commit_entry("mine", nil, clone)
    assert.matches("up to date", run_extension "update")
    commit_entry "four"
    assert.matches("^1 .*cannot be fast%-forwarded", run_extension "update")
    assert.equal("mine", get_loaded_label())
  end)

  it("skips a detached checkout", function()
    commit_entry "one"
    run_extension("install", origin)
    run_git(clone, "checkout", "-q", "--detach")
    commit_entry "two"
    run_git(origin, "tag", "v1.0.0")
    assert.matches("^Skipped acme: its checkout is detached", run_extension "update")
    assert.equal("one", get_loaded_label())
  end)

  it("preserves local edits that an update would overwrite", function()
    commit_entry "one"
    run_extension("install", origin)
    test_home:write(clone .. "/init.lua", "edited")
    commit_entry "two"
    assert.matches("^1 .*commit or undo your edits", run_extension "update")
    assert.equal("edited", test_home:read(clone .. "/init.lua"))
  end)

  it("validates and prints a plugin's manifest on install and update", function()
    local function commit_manifest(manifest)
      test_home:write(origin .. "/plugin.toml", manifest)
      commit_entry "plugin"
    end
    commit_manifest "nmae = 'acme'"
    assert.matches("^1 .*plugin.toml", run_extension("install", origin))
    assert_nothing_installed()

    commit_manifest "name = 'acme'\n[capabilities.env]\nnames = ['FIRST']"
    assert.matches("FIRST.*\nInstalled acme", run_extension("install", origin))
    assert.equal(clone, uv.fs_readlink(test_home.user .. "/plugins/acme"))
    assert.is_nil((uv.fs_lstat(symlink)))
    commit_manifest "name = 'acme'\n[capabilities.env]\nnames = ['SECOND']"
    assert.matches("SECOND.*\nUpdated acme", run_extension "update")

    commit_manifest "name = "
    assert.matches("^1 .*plugin.toml", run_extension "update")
    run_git(origin, "rm", "-q", "plugin.toml")
    commit_entry "two"
    assert.matches("^1 .*has no plugin.toml", run_extension "update")
    assert.matches("SECOND", test_home:read(clone .. "/plugin.toml"))
    assert.equal("", run_git(clone, "status", "--porcelain"))
  end)

  it("follows an HTTP redirect", function()
    local server <close> = start_git_server(function(request, reply)
      local rest = request.path:match "^/old/acme%.git(.*)"
      if rest then
        reply:send(301, "", { location = "/acme" .. rest })
        return true
      end
    end)
    assert_install_and_update(server.url .. "/old/acme.git")
  end)

  it("sends URL or credential helper credentials only to their origin", function()
    local other_server <close> = start_git_server()
    local server <close> = start_git_server(function(request, reply)
      if request.headers.authorization ~= "Basic " .. require("panto.kernel.bytes").encode_base64 "me:secret" then
        reply:send(401)
        return true
      end
      local rest = request.path:match "^/moved(.*)"
      if rest then
        reply:send(302, "", { location = other_server.url .. rest })
        return true
      end
    end)
    commit_entry "one"
    local error_output = run_extension("install", server.url:gsub("//", "//me:wrong@") .. "/acme")
    assert.matches("^1 .*requires authentication", error_output)
    assert.not_matches("wrong", error_output)
    assert.matches("^Installed", run_extension("install", server.url:gsub("//", "//me:secret@") .. "/acme"))
    run_extension("remove", "acme")

    run_git(origin, "config", "--global", "credential.helper", "!f() { echo username=me; echo password=secret; }; f")
    for _, path in ipairs { "/acme", "/moved/acme" } do
      assert.matches("^Installed", run_extension("install", server.url .. path))
      run_extension("remove", "acme")
    end
    assert.is_true(#other_server.requests > 1)
    assert.same(
      {},
      tables.map(other_server.requests, function(request)
        return request.headers.authorization
      end)
    )
  end)

  it("reports the response of a server that is not a git repository", function()
    local server <close> = start_git_server(function(request, reply)
      if request.path:find "^/page" then
        reply:send(200, "<html>")
        return true
      end
    end)
    assert.matches(
      "^1 panto: could not install acme: the server returned HTTP 404",
      run_extension("install", server.url .. "/no/acme")
    )
    assert.matches("not that of a git repository", run_extension("install", server.url .. "/page/acme"))
    server.close()
    assert.matches("^1 .*refused", run_extension("install", server.url .. "/acme"))
    assert_nothing_installed()
  end)

  it("requires a trusted certificate over HTTPS", function()
    local server <close> = start_git_server()
    local result = test_home:run_program {
      "sh",
      "-ec",
      [[key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN=run_git -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key \
          -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1]],
    }
    assert.equal(0, result.code, result.stderr)
    local tls_proxy <close> = assert(
      process.spawn(
        test_home:build_spawn_options { "python3", "-c", TLS_PROXY, server.url:match "%d+$", stdout = "pipe" }
      )
    )
    local url = ("https://127.0.0.1:%s/acme"):format(tls_proxy.stdout:read_line())
    assert.matches("^1 .*certificate", run_extension("install", url))
    test_home.env.SSL_CERT_FILE = test_home:get_path "ca.pem"
    assert_install_and_update(url)
  end)

  describe("over ssh", function()
    before_each(function()
      local fake_ssh =
        '#!/bin/sh\necho "$*" >> "$HOME/ssh.log"\nfor last; do :; done\ncd "$HOME/.."\nexec sh -c "$last"\n'
      test_home:write(test_home.root .. "/bin/ssh", fake_ssh, { mode = tonumber("755", 8) })
      test_home.env.PATH = test_home.root .. "/bin:" .. test_home.env.PATH
    end)

    it("runs the system's ssh for a URL", function()
      assert_install_and_update("ssh://git@localhost:2222" .. origin)
      assert.matches("^%-p 2222 git@localhost git%-upload%-pack '/", test_home:read(test_home.home .. "/ssh.log"))
    end)

    it("accepts host:path with GIT_SSH_COMMAND", function()
      test_home.env.GIT_SSH_COMMAND = "ssh -i 'my key'"
      assert_install_and_update "git@localhost:it's here/acme"
      assert.matches("^%-i my key git@localhost git%-upload%-pack 'it", test_home:read(test_home.home .. "/ssh.log"))
    end)

    it("rejects a host that ssh would parse as an option", function()
      assert.matches("^1 .*not a valid ssh URL", run_extension("install", "ssh://-oProxyCommand=true/acme"))
      assert.is_nil(test_home:read(test_home.home .. "/ssh.log"))
    end)

    it("reports the error output of ssh", function()
      assert.matches(
        "^1 .*does not appear to be a git repo.*ssh ended early",
        run_extension("install", "localhost:no/acme")
      )
      assert_nothing_installed()
    end)
  end)
end)
