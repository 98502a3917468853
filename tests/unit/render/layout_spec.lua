local layout = require "std.frontends.tui.render.layout"
local rendering = require "support.rendering"
local tables = require "std.util.tables"
local unicode = require "panto.kernel.unicode"

local palette = rendering.palette

local function wrap_text(source, width, prefix)
  return rendering.strip_rows(layout.render_rows({ { source } }, width, palette, prefix))
end

describe("grapheme clusters", function()
  it("are traversed as one unit in both directions", function()
    for cluster, width in pairs {
      ["👩‍👩‍👧"] = 2,
      ["e\u{301}"] = 1,
      ["🇯🇵"] = 2,
      ["語"] = 2,
      ["❤️"] = 2,
      ["👍🏽"] = 2,
    } do
      local source = "a" .. cluster .. cluster
      assert.equal(1 + 2 * width, unicode.measure_width(source))
      assert.same({ 1 + #cluster, width }, { unicode.find_next_boundary(source, 1) })
      assert.equal(1 + #cluster, unicode.find_previous_boundary(source, #source))
    end
  end)

  it("have boundaries at the ends of the text and around an invalid byte", function()
    assert.equal(0, unicode.find_previous_boundary("a", 0))
    assert.equal(1, (unicode.find_next_boundary("a", 1)))
    assert.equal(2, (unicode.find_next_boundary("a\xffb", 1)))
    assert.equal(1, unicode.find_previous_boundary("a\xffb", 2))
  end)
end)

describe("layout", function()
  it("wraps at spaces, and inside a word only if it does not fit", function()
    assert.same({ "see", "src/main.rs", "now" }, wrap_text("see src/main.rs now", 12))
    assert.same({ "src/", "main.rs" }, wrap_text("src/main.rs", 8))
    assert.same({ "abcd", "ef" }, wrap_text("abcdef", 4))
    assert.same({ "a", "", "b" }, wrap_text("a\n\nb", 4))
  end)

  it("follows the line breaking rules for wide characters and closing punctuation", function()
    assert.same({ "abc", "語" }, wrap_text("abc語", 4))
    assert.same({ "日本", "語。" }, wrap_text("日本語。", 6))
    assert.equal("ab…", layout.strip_escapes((layout.render_row({ { "ab語語" } }, 4, palette))))
  end)

  it("preserves every space in exact mode", function()
    assert.same({ "a  ", " b" }, tables.map(layout.wrap_line({ { "a   b" } }, 3, true), layout.get_plain_text))
  end)

  it("expands tabs across spans", function()
    assert.equal("ab  c   d\n    e", layout.get_plain_text { { "a" }, { "b\tc" }, { "\td\n" }, { "\te" } })
  end)

  it("indents wrapped rows by the width of the prefix", function()
    assert.same({ "> one", "  two" }, wrap_text("one two", 6, { { "> " } }))
  end)

  it("encodes a style once for adjacent spans and resets it at the end", function()
    assert.equal("\27[1mab\27[mc", (layout.render_row({ { "a", "bold" }, { "b", "bold" }, { "c" } }, 9, palette)))
    assert.equal("\27[1ma\27[0;3mb\27[m", (layout.render_row({ { "a", "bold" }, { "b", "italic" } }, 9, palette)))
  end)

  it("renders escape sequences as text", function()
    assert.equal("␛[2J␛]52;c;AA␇�", (layout.render_row({ { "\27[2J\27]52;c;AA\7\u{9b}" } }, 40, palette)))
  end)

  it("percent-encodes a link's target", function()
    local row = layout.render_row({ { "x", nil, "https://a.test/\27\\\7é" } }, 9, palette)
    assert.equal("\27]8;;https://a.test/%1B\\%07%C3%A9\27\\x\27]8;;\27\\", row)
  end)

  it("does not link to an executable scheme", function()
    assert.equal("x", (layout.render_row({ { "x", nil, "javascript:alert(1)" } }, 9, palette)))
  end)

  it("wraps any text to any width and drops only spaces", function()
    local fragments =
      { "a", "word", " ", "  ", "\n", "\t", "語", "👩‍👩‍👧", "e\u{301}", "-", "/", "\27", "\xff" }
    for seed = 1, 500 do
      math.randomseed(seed)
      local line, width = {}, math.random(2, 20)
      for index = 1, math.random(0, 30) do
        line[index] = { rendering.pick_item(fragments), rendering.pick_item { "bold", "accent", "" } }
      end
      local rows = tables.map(layout.wrap_line(line, width, seed % 2 == 0), function(fitted)
        return layout.encode_row(fitted, palette)
      end)
      rendering.assert_rows_valid(rows, width)
      local rendered = table.concat(rendering.strip_rows(rows)):gsub(" ", "")
      assert.equal(layout.get_plain_text(line):gsub("[ \n]", ""), rendered, "seed " .. seed)
      rendering.assert_rows_valid(layout.render_rows(line, seed % 3, palette, { { "語 " } }), seed % 3)
    end
  end)
end)
