local async = require "std.system.async"
local http = require "std.system.http"
local http_server = require "support.http_server"
local proc = require "std.system.process"
local test_homes = require "support.test_home"

local function start_fixed_server(body)
  return http_server.start(function(_, reply)
    reply:send(200, body)
  end)
end

-- Responds to /STATUS/TARGET with that redirect, and to any other path with 200.
local function start_redirect_server()
  return http_server.start(function(request, reply)
    local status, target = request.path:match "^/(%d+)/(.*)"
    reply:send(tonumber(status or 200), "", { location = target })
  end)
end

describe("std.system.http", function()
  it("sends headers and a chunk list on a reused connection", function()
    local server <close> = start_fixed_server "reply"
    for _ = 1, 2 do
      local response =
        assert(http.fetch { url = server.url .. "/p?q", headers = { ["X-A"] = "1" }, body = { "a", "b" } })
      assert.same({ 200, "reply" }, { response.status, response.body })
    end
    local received = server.requests[2]
    assert.same(
      { "POST", "/p?q", "1", "ab" },
      { received.method, received.path, received.headers["x-a"], received.body }
    )
    assert.equal(1, server.connections)
  end)

  it("drains a body only if it ends before the timeout", function()
    local server <close> = http_server.start(function(request, reply)
      reply:head(200)
      while reply:write "more" and request.path == "/endless" do
        async.sleep(1)
      end
      reply:finish()
    end)
    for path, milliseconds in pairs { ["/short"] = 60000, ["/endless"] = 20 } do
      local response <close> = assert(http.request { url = server.url .. path })
      assert.equal(path == "/short", response:drain(milliseconds))
    end
  end)

  it("reports a connection error after the chunks of a truncated body", function()
    local gate = async.channel()
    local server <close> = http_server.start(function(_, reply)
      reply:head(200)
      reply:write "first"
      gate:receive()
      reply:reset()
    end)
    local response <close> = assert(http.request { url = server.url })
    assert.equal("first", (response:read()))
    gate:send(true)
    assert.equal("connection", select(3, response:read()))
  end)

  it("reports an idle timeout without the URL's query", function()
    local server <close> = http_server.start(function() end)
    local _, err, code = http.fetch { url = server.url .. "/?key=secret", timeout_ms = 30 }
    assert.same({ server.url .. " sent nothing for 0.03 s", "timeout" }, { err, code })
  end)

  it("rejects an invalid URL, a header with a line break and an oversized body", function()
    local server <close> = start_fixed_server "12345"
    for _, request in ipairs {
      "no url",
      "file:///x",
      { url = server.url, headers = { a = "secret\r\nb: c" } },
      server.url,
    } do
      local _, err, code = http.fetch(request, 4)
      assert.equal("request", code)
      assert.not_matches("secret", err)
    end
    assert.equal(1, #server.requests)
  end)

  it("changes the method of a same-origin redirect according to its status", function()
    local server <close> = start_redirect_server()
    for status, expected in pairs { [303] = { "GET", "", "key" }, [307] = { "POST", "body", "key" } } do
      assert(http.fetch { url = ("%s/%d//end"):format(server.url, status), body = "body", headers = { key = "key" } })
      local last = server.requests[#server.requests]
      assert.same(expected, { last.method, last.body, last.headers.key })
    end
  end)

  it("never sends headers or a body to another origin", function()
    local server <close>, other = start_redirect_server(), start_fixed_server "other"
    local _ <close> = other
    local request = { url = server.url .. "/307/" .. other.url, headers = { authorization = "secret", key = "secret" } }
    assert.equal("other", assert(http.fetch(request)).body)
    for _, value in pairs(other.requests[1].headers) do
      assert.not_equal("secret", value)
    end
    request.body = "secret"
    assert.matches("redirects to " .. other.url, select(2, http.fetch(request)), 1, true)
    assert.equal(1, #other.requests)
  end)

  it("stops at a rejected or an endless redirect", function()
    local server <close> = http_server.start(function(_, reply)
      reply:send(302, "", { location = "/" })
    end)
    assert.matches("was refused", select(2, http.fetch { url = server.url, on_redirect = function() end }))
    assert.equal(1, #server.requests)
    assert.matches("more than 10 times", select(2, http.fetch(server.url)))
  end)

  describe("with environment variables", function()
    local function fetch_status(test_home, url, env)
      local source = ('local r, err = require("std.system.http").fetch %q print(r and r.status, err)'):format(url)
      return test_home:run({ "lua", "-e", source, env = env }).stdout
    end

    it("uses a proxy except for loopback hosts", function()
      local test_home <close> = test_homes.new()
      local proxy <close> = start_fixed_server "proxy"
      local server <close> = start_fixed_server "server"
      local env = { http_proxy = proxy.url }
      for _, url in ipairs { "http://model.invalid", server.url, (server.url:gsub("127.0.0.1", "localhost")) } do
        assert.equal("200\tnil\n", fetch_status(test_home, url .. "/a", env))
      end
      assert.same({ 1, 2 }, { #proxy.requests, #server.requests })
      assert.equal("http://model.invalid/a", proxy.requests[1].path)
    end)

    it("keeps the hosts of no_proxy when it adds the loopback hosts", function()
      local test_home <close> = test_homes.new()
      local source = 'require("std.system.http").exclude_loopback_from_proxy() print(os.getenv "NO_PROXY")'
      local run = test_home:run { "lua", "-e", source, env = { all_proxy = "proxy.invalid", no_proxy = ".corp" } }
      assert.matches("^%.corp,localhost,", run.stdout)
    end)

    it("trusts a certificate only if SSL_CERT_FILE or SSL_CERT_DIR contains its root", function()
      if not proc.which "openssl" then
        return pending "openssl is not installed"
      end
      local test_home <close> = test_homes.new()
      local openssl_result = test_home:run_program {
        "sh",
        "-ec",
        [[mkdir roots; new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
          $new -subj /CN=root -keyout root.key -out roots/root.pem
          $new -subj /CN=leaf -keyout leaf.key -out leaf.pem -CA roots/root.pem -CAkey root.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE]],
      }
      assert.equal(0, openssl_result.code, openssl_result.stderr)
      local serve = "exec openssl s_server -accept 127.0.0.1:0 -cert leaf.pem -key leaf.key -www"
      local server <close> = assert(proc.spawn(test_home:build_spawn_options { "sh", "-c", serve, stdout = "pipe" }))
      local address
      repeat
        address = assert(server.stdout:read_line()):match "^ACCEPT (.+)"
      until address
      local url = "https://" .. address
      assert.matches("^nil\t.*certificate", fetch_status(test_home, url))
      assert.equal("200\tnil\n", fetch_status(test_home, url, { SSL_CERT_FILE = test_home:get_path "roots/root.pem" }))
      assert.equal("200\tnil\n", fetch_status(test_home, url, { SSL_CERT_DIR = test_home:get_path "roots" }))
    end)
  end)
end)
