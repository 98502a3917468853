local fuzz = require "support.fuzz"
local merge = require "std.agent.editing.merge"

describe("merging a change, fuzzed", function()
  local FRAGMENTS = { "a", "b", "é", " x", "\n", "\r\n", "y \n", "'", "\u{2019}", "\u{2014}" }

  local function normalize(content)
    return (content:gsub("\u{2019}", "'"):gsub("\u{2014}", "-"):gsub("[ \r]+\n", "\n"))
  end

  it("produces new_text, apart from the differences that a loose match allows", function()
    fuzz.check_property(3000, function()
      return fuzz.generate_text(FRAGMENTS, 12), normalize(fuzz.generate_text(FRAGMENTS, 12))
    end, function(original, new)
      assert.equal(new, normalize(merge.merge_change(original, normalize(original), new, "\n")))
    end)
  end)

  it("preserves every original byte around an insertion", function()
    fuzz.check_property(3000, function()
      return fuzz.generate_text(FRAGMENTS, 6), fuzz.generate_text(FRAGMENTS, 6)
    end, function(before, after)
      local new = normalize(before) .. "#" .. normalize(after)
      assert.equal(before .. "#" .. after, merge.merge_change(before .. after, normalize(before .. after), new, "\n"))
    end)
  end)
end)
