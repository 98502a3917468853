local http_server = require "support.http_server"
local agent_fixture = require "support.agent_fixture"

local contains, lacks = agent_fixture.assert_contains, agent_fixture.assert_not_contains

local function start_site()
  local site
  site = http_server.start(function(request, reply)
    local page = ({
      ["/page"] = {
        200,
        "<title>T</title><script>evil()</script><h1>Caf\xE9</h1><p>See <a href='/x'>this</a>.",
        "text/html; charset=latin1",
      },
      ["/long"] = { 200, ("é"):rep(30000) .. "END", "text/plain" },
      ["/deep"] = { 200, ("<span>"):rep(20000) .. "inside", "text/html" },
      ["/blob"] = { 200, "\0\1\2", "application/zip" },
      ["/huge"] = { 200, ("x"):rep(6 << 20), "text/plain" },
      ["/away"] = { 302, "", "text/plain", site.url:gsub("127.0.0.1", "localhost") .. "/page" },
    })[request.path] or { 404, "not here", "text/plain" }
    reply:send(page[1], page[2], { ["content-type"] = page[3], location = page[4] })
  end)
  return site
end

describe("std.fetch", function()
  it("requires net:private for a loopback address, also after a redirect", function()
    local site <close> = start_site()
    local fixture <close> = agent_fixture.new()
    contains(fixture:call_tools({ "fetch", url = site.url .. "/page" }).output, "net:private:127.0.0.1")
    assert.equal(0, site.connections)
    fixture:configure '[permissions]\nextra_grant = ["net:private:127.0.0.1"]'
    contains(fixture:call_tools({ "fetch", url = site.url .. "/away" }).output, "net:private:localhost")
    assert.equal(1, #site.requests)
    fixture:configure '[permissions]\nextra_grant = ["net:private:**"]'
    assert.matches(
      "^%[Redirected to http://localhost.*Café",
      fixture:call_tools({ "fetch", url = site.url .. "/away" }).output
    )
  end)

  it("returns paginated text, or an error for an unsupported response", function()
    local site <close> = start_site()
    local fixture <close> = agent_fixture.new()
    fixture:configure '[permissions]\nextra_grant = ["net:private:127.0.0.1"]'
    local function build_fetch_call(path, offset)
      return { "fetch", url = site.url .. path, offset = offset }
    end
    local page, first, rest, deep, blob, huge, missing, file = fixture:call_tools(
      build_fetch_call "/page",
      build_fetch_call "/long",
      build_fetch_call("/long", 40960),
      build_fetch_call "/deep",
      build_fetch_call "/blob",
      build_fetch_call "/huge",
      build_fetch_call "/gone",
      { "fetch", url = "file:///etc/passwd" }
    )
    contains(page.output, "# Café\n\nSee [this](/x).")
    lacks(page.output, "evil")
    assert.matches("é\n%[More text follows%. Continue with offset=40960%.%]$", first.output)
    assert.equal(("é"):rep(9520) .. "END", rest.output)
    assert.equal("inside", deep.output)
    contains(blob.output, "binary data")
    contains(huge.output, "limit of 5 MiB")
    assert.same({ "[HTTP status 404]\nnot here", true }, { missing.output, missing.is_error })
    contains(file.output, "must start with http")
  end)

  it("classifies private and reserved IP ranges as not public", function()
    local is_public = require("panto.kernel.assets").load "runtime-tree/agent/tools/fetch/address.lua"().is_public
    for address in
      ("0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 255.255.255.255"):gmatch "%S+"
    do
      assert.is_false(is_public(address), address)
    end
    for address in ("::1 :: fe80::1 fd00::1 ::ffff:127.0.0.1 2002:7f00:1:: 2001::1 200::1"):gmatch "%S+" do
      assert.is_false(is_public(address), address)
    end
    assert.is_true(is_public "172.32.0.1" and is_public "203.0.113.7" and is_public "2001:db8::1")
  end)
end)
