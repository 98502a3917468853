local policy = require("panto").policy

describe("capability patterns", function()
  for _, row in ipairs {
    { "fs:read:/data/**", "fs:read:/data/foo/bar", true },
    { "fs:read:/data/**", "fs:read:/data/", true },
    { "fs:read:/data/**", "fs:read:/database", false },
    { "fs:read:/data/*", "fs:read:/data/foo", true },
    { "fs:read:/data/*", "fs:read:/data/foo/bar", false },
    { "fs:read:/data/*", "fs:read:/data/foo.txt", false },
    { "net:fetch:*.example.com", "net:fetch:api.example.com", true },
    { "net:fetch:*.example.com", "net:fetch:a.b.example.com", false },
    { "net:fetch:*.example.com", "net:fetch:example.com", false },
    { "fs:**", "fs:write:/x", true },
    { "fs:*:/x", "fs:write:/x", true },
    { "FS:**", "fs:read:/x", false },
    { "*:read:/x", "fs:read:/x", false },
    { "**", "fs:read:/x", false },
    { "payment", "payment", true },
    { "a:[b]?%d", "a:[b]?%d", true },
    { "a:b**b", "a:b", false },
    { "shell:exec:**", "shell:exec:a\nb", true },
  } do
    it(("%s against %q"):format(row[1], row[2]), function()
      assert.equal(row[3], policy.matches(row[1], row[2]))
    end)
  end

  local function matches_by_backtracking(pattern, subject)
    if pattern == "" then
      return subject == ""
    elseif pattern:find "^%*" then
      local deep = pattern:find "^%*%*"
      return matches_by_backtracking(pattern:sub(deep and 3 or 2), subject)
        or subject:find(deep and "^." or "^[^/.]") ~= nil and matches_by_backtracking(pattern, subject:sub(2))
    end
    return pattern:byte() == subject:byte() and matches_by_backtracking(pattern:sub(2), subject:sub(2))
  end

  local function generate_text(fragments, max_count)
    local chosen = {}
    for index = 1, math.random(0, max_count) do
      chosen[index] = fragments[math.random(#fragments)]
    end
    return table.concat(chosen)
  end

  it("agree with a backtracking matcher", function()
    math.randomseed(6)
    local matched = 0
    for _ = 1, 20000 do
      local pattern = generate_text({ "a", "b", "/", ".", ":", "*", "**" }, 6)
      local subject = generate_text({ "a", "a", "b", "/", ".", ":" }, 6)
      local expected = matches_by_backtracking(pattern, subject)
      matched = matched + (expected and 1 or 0)
      assert(policy.matches("c:" .. pattern, "c:" .. subject) == expected, pattern .. " against " .. subject)
    end
    assert.is_true(matched > 1000)
  end)

  it("match a long generated subject until a literal changes", function()
    math.randomseed(7)
    for _ = 1, 300 do
      local pattern = generate_text({ "ab", "b/", "a.", "*a", "**b" }, 150) .. "*x*"
      local subject = pattern:gsub("%*+", function(stars)
        return generate_text(#stars > 1 and { "a", "/", "." } or { "a", "b" }, 3)
      end)
      assert(policy.matches("c:" .. pattern, "c:" .. subject), pattern)
      assert(not policy.matches("c:" .. pattern, "c:" .. subject:gsub("x", "y")), pattern)
    end
  end)

  it("match escaped text and nothing else", function()
    math.randomseed(8)
    local fragments = { "a", "*", "$", "{", "}", "${*}", "${$}" }
    for _ = 1, 5000 do
      local one, other = generate_text(fragments, 4), generate_text(fragments, 4)
      assert(policy.matches("c:" .. policy.escape(one), "c:" .. one), one)
      assert(policy.matches("c:" .. policy.escape(one), "c:" .. other) == (one == other), one .. " against " .. other)
    end
  end)

  it("finish on inputs that take exponential time with backtracking", function()
    assert.is_false(policy.matches("c:" .. ("**a*a"):rep(40) .. "b**", "c:" .. ("a"):rep(100000)))
  end)
end)

describe("the policy engine", function()
  it("allows everything with no grant and nothing with an empty one", function()
    assert.equal("allow", policy.new():check({ "fs:write:/etc/passwd" }).action)
    assert.same(
      { action = "deny", capability = "fs:read:/x", reason = "fs:read:/x is not granted" },
      policy.new({}):check { "fs:read:/x" }
    )
    assert.equal("allow", policy.new({}):check({}).action)
  end)

  it("ranks ask above deny above allow, in any order", function()
    local engine = policy.new { grant = { "fs:read:**", "payment:small" }, ask = { "payment", "fs:write" } }
    assert.equal("allow", engine:check({ "fs:read:/x", "payment:small" }).action)
    assert.equal("net:fetch:h", engine:check({ "fs:read:/x", "net:fetch:h" }).capability)
    for _, list in ipairs { { "net:fetch:h", "payment:big" }, { "payment:big", "net:fetch:h", "fs:read:/x" } } do
      local decision = engine:check(list)
      assert.same({ "ask", "payment:big" }, { decision.action, decision.capability })
    end
    assert.equal("ask", engine:check("fs:write:/x").action)
    assert.equal("deny", engine:check("payments:big").action)
  end)

  it("gives a deny rule precedence over grants and prompts", function()
    local engine = policy.new { grant = { "fs:**" }, ask = { "*" }, deny = { "fs:read:/secret/**" } }
    local decision = engine:check { "net:fetch:h", "fs:read:/secret/key" }
    assert.equal("deny", decision.action)
    assert.equal("fs:read:/secret/key is denied by the rule fs:read:/secret/**", decision.reason)
    assert.is_false(engine:allows "fs:read:/secret/key")
    assert.is_true(engine:allows "fs:read:/open")
  end)

  it("rejects a malformed grant", function()
    assert.error_matches(function()
      policy.new { "fs:**" }
    end, "has the lists grant, ask and deny")
    assert.error_matches(function()
      policy.new { grant = "fs:**" }
    end, "list of strings")
  end)
end)
