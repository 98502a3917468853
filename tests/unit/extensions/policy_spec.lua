local policy = require "std.extensions.activation_policy"
local entry_patterns = require "std.extensions.entry_patterns"
local tables = require "std.util.tables"

local function is_allowed(name, ...)
  local layers = tables.map({ ... }, function(extensions)
    return { values = { extensions = extensions }, rules_trusted = not extensions.untrusted }
  end)
  return (policy.decide_activation(policy.collect_rules(layers), name, name:find "^mine" ~= nil))
end

describe("an entry glob", function()
  for _, case in ipairs {
    { "std.read", "std.read", true },
    { "std.read", "Std.read", false },
    { "std", "std.read", false },
    { "read", "std.read", false },
    { "std.*", "std.read", true },
    { "std.*", "std", false },
    { "std.*", "std.a.b", false },
    { "std.**", "std.a.b", true },
    { "std.**", "std", false },
    { "**", "a", true },
    { "a.**.z", "a.z", false },
    { "a.**.z", "a.b.c.z", true },
    { "std.rea*", "std.read", false },
    { "std.rea*", "std.rea*", true },
  } do
    it(("%s %s %s"):format(case[1], case[3] and "matches" or "does not match", case[2]), function()
      assert.equal(case[3], entry_patterns.matches_pattern(case[1], case[2]))
    end)
  end

  it("agrees with a backtracking matcher on random patterns", function()
    local function matches_by_backtracking(pattern, name, pattern_index, name_index)
      if not (pattern[pattern_index] and name[name_index]) then
        return not pattern[pattern_index] and not name[name_index]
      end
      local is_segment_match = pattern[pattern_index] == "*"
        or pattern[pattern_index] == "**"
        or pattern[pattern_index] == name[name_index]
      return is_segment_match and matches_by_backtracking(pattern, name, pattern_index + 1, name_index + 1)
        or pattern[pattern_index] == "**" and matches_by_backtracking(pattern, name, pattern_index, name_index + 1)
    end
    local function generate_list(choices)
      local list = {}
      for index = 1, math.random(5) do
        list[index] = choices[math.random(#choices)]
      end
      return list
    end
    math.randomseed(11)
    for _ = 1, 3000 do
      local pattern, name = generate_list { "a", "b", "*", "**", "a*" }, generate_list { "a", "b", "ab" }
      assert.equal(
        matches_by_backtracking(pattern, name, 1, 1),
        entry_patterns.matches_pattern(table.concat(pattern, "."), table.concat(name, "."))
      )
    end
  end)
end)

describe("allow and deny rules", function()
  it("allow an entry that no rule matches", function()
    assert.is_true(is_allowed("a.b", { deny = { "c" } }))
  end)

  it("rank a higher layer above a more specific rule", function()
    assert.is_false(is_allowed("a.b", { deny = { "a.b" } }, { deny = { "c" } }))
    assert.is_true(is_allowed("a.b", { deny = { "a.b" } }, { allow = { "**" } }))
    assert.is_false(is_allowed("a.b", { allow = { "a.b" } }, { deny = { "**" } }))
  end)

  it("rank within a layer by literal segments, then all segments, then fewer **", function()
    assert.is_true(is_allowed("a.b.c", { allow = { "a.**" }, deny = { "*.*.*" } }))
    assert.is_true(is_allowed("a.b.c", { allow = { "a.*.**" }, deny = { "a.**" } }))
    assert.is_true(is_allowed("a.b", { allow = { "a.*" }, deny = { "a.**" } }))
  end)

  it("resolve a tie as deny", function()
    assert.is_false(is_allowed("a.b", { allow = { "a.b" }, deny = { "a.b" } }))
    assert.is_false(is_allowed("a.b", { allow = { "a.*" }, deny = { "*.b" } }))
  end)

  it("can form an allowlist", function()
    local allowlist = { deny = { "**" }, allow = { "mytool" } }
    assert.same({ true, false }, { is_allowed("mytool", allowlist), is_allowed("std.read", allowlist) })
  end)

  it("of an untrusted project cannot override the user's rules or entries", function()
    assert.is_false(is_allowed("std.shell", {}, { deny = { "std.shell" }, untrusted = true }))
    assert.is_false(is_allowed("std.shell", { deny = { "std.*" } }, { allow = { "std.shell" }, untrusted = true }))
    assert.is_true(is_allowed("mine.guard", {}, { deny = { "**" }, untrusted = true }))
  end)
end)
