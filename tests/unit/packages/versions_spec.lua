local semver = require "panto.kernel.semver"
local spec = require "std.services.packages.spec"

describe("panto.kernel.semver", function()
  it("parses a version", function()
    assert.same({ major = 1, minor = 2, patch = 3, pre = "rc.1", build = "x" }, semver.parse "1.2.3-rc.1+x")
  end)

  it("compares versions by precedence", function()
    assert.equal(1, semver.compare("1.10.0", "1.9.0"))
    assert.equal(-1, semver.compare("1.0.0-rc.1", "1.0.0"))
    assert.equal(0, semver.compare("1.0.0+a", "1.0.0+b"))
  end)

  it("matches a version against a range", function()
    assert.is_true(semver.satisfies("1.4.0", "^1.2"))
    assert.is_false(semver.satisfies("2.0.0", ">=1, <2"))
  end)

  it("returns an error for an invalid version or range", function()
    assert.matches('"1.2" is not a version', select(2, semver.parse "1.2"))
    assert.matches("is not a version", select(2, semver.compare("1.0.0", "\255")))
    assert.matches('"=> 1" is not a range', select(2, semver.satisfies("1.0.0", "=> 1")))
  end)
end)

describe("std.services.packages.spec", function()
  it("distinguishes exact pins from bare and range specs", function()
    assert.same({ name = "tool", text = "tool" }, spec.parse_spec " Tool ")
    assert.same({ name = "tool", text = "me/tool 1.4.2-1", pin = "1.4.2-1" }, spec.parse_spec "me/tool  1.4.2-1")
    assert.equal("1.4", spec.parse_spec("tool==1.4").pin)
    assert.equal("scm-1", spec.parse_spec("tool scm-1").pin)
    assert.same({ name = "tool", text = "tool >= 1, < 2" }, spec.parse_spec "tool >= 1, < 2")
    assert.is_nil(spec.parse_spec("tool ~> 1.4").pin)
  end)

  it("rejects options, paths, URLs and malformed ranges", function()
    local long = "tool " .. ("1 "):rep(100000)
    for _, invalid_spec in ipairs {
      "",
      "--local",
      "../x",
      "a/b/c",
      "x.rockspec",
      "http://x",
      "tool => 1",
      "tool@1",
      "é",
      long,
    } do
      local parsed, err = spec.parse_spec(invalid_spec)
      assert.is_nil(parsed)
      assert.matches("is not valid", err)
    end
  end)

  it("lets a later spec replace an earlier one for the same rock", function()
    local specs, errors = spec.parse_specs { "a 1.0", "b", "!", "a 2.0" }
    assert.same({ "a 2.0", "b" }, { specs[1].text, specs[2].text, specs[3] })
    assert.equal(1, #errors)
  end)
end)
