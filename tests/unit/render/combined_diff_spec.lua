local combined_diffs = require "std.frontends.tui.render.combined_diff"
local diff = require "std.util.diff"
local diff_renderer = require "std.frontends.tui.render.diff"
local layout = require "std.frontends.tui.render.layout"
local tables = require "std.util.tables"
local tui_support = require "support.tui"

local function render_diff(change)
  return tables.map(diff_renderer.render_lines(diff_renderer.compare_texts(change), 80, 1000), layout.get_plain_text)
end

describe("a combined diff", function()
  it("is displayed as the diff of the whole files is", function()
    for seed = 1, 100 do
      math.randomseed(seed)
      local lines = tui_support.generate_lines(60, "line %d\n")
      local original = table.concat(lines)
      local combined_diff = combined_diffs.new()
      for edit_index = 1, 6 do
        local previous = table.concat(lines)
        local index = math.random(#lines)
        table.remove(lines, index)
        for line_index = 1, math.random(0, 2) do
          table.insert(lines, index, ("edit %d.%d\n"):format(edit_index, line_index))
        end
        assert.is_true(combined_diff:add_diff(diff.find_changed_region(previous, table.concat(lines), 1000)))
      end
      local expected = render_diff { old = original, new = table.concat(lines), context = 1 }
      assert.same(expected, render_diff(combined_diff:get_diff(1)), "seed " .. seed)
    end
  end)

  it("rejects a diff that contradicts the earlier ones", function()
    local combined_diff = combined_diffs.new()
    assert.is_true(combined_diff:add_diff { line = 5, old = "a\n", new = "b\n" })
    assert.is_false(combined_diff:add_diff { line = 5, old = "c\n", new = "d\n" })
    assert.same({ line = 5, old = "a\n", new = "b\n", context = 1 }, combined_diff:get_diff(1))
  end)
end)
