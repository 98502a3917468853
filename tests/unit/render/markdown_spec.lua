local parser = require "std.frontends.tui.render.markdown.parser"
local highlight = require "std.frontends.tui.render.highlight"
local kernel = require "panto.kernel.markdown"
local markdown = require "std.frontends.tui.render.markdown"
local row_writer = require "std.frontends.tui.render.row_writer"
local renderers = require "std.frontends.tui.render.markdown.renderer"
local rendering = require "support.rendering"
local tables = require "std.util.tables"
local text = require "std.util.text"

local palette = rendering.palette

local function render_text(source, width, options)
  return table.concat(rendering.strip_rows(markdown.render_rows(source, width or 40, palette, options)), "\n")
end

local function render_live_text(source)
  local stream = markdown.create_stream()
  stream:push(source)
  stream:take_rows(40, palette)
  return table.concat(rendering.strip_rows(stream:get_live_rows()), "\n")
end

describe("Markdown", function()
  it("separates blocks with one blank row for any line ending", function()
    assert.equal("Title\n\none\ntwo\n\nthree", render_text "# Title\none\ntwo\n\n\n\nthree\n\n")
    assert.equal("Title\n\none\ntwo", render_text "Title\r\n===\r\none\r\ntwo\r\n")
  end)

  it("renders nested, numbered and task lists", function()
    local source = "3. one two three\n3. b\n   - c\n     - [x] d\n     - [ ] e\n\n   f\n3. g\n"
    assert.equal("3. one two\n   three\n4. b\n   ◦ c\n     ✓ d\n     ☐ e\n\n   f\n5. g", render_text(source, 14))
  end)

  it("draws a bar on every row of a quote", function()
    assert.equal(
      "▎ one two\n▎ three\n▎\n▎ • a",
      (render_text("> one two three\n>\n> - a", 10):gsub(" \n", "\n"))
    )
  end)

  it("renders code without a side margin", function()
    assert.equal(
      "── lua ─────\nif a then\n\n    b()\n────────────",
      render_text("```lua\nif a then\n\n\tb()\n```", 12)
    )
  end)

  it("fits a table by aligning, wrapping or listing its cells", function()
    local source = "| Name | N |\n|---|--:|\n| alpha beta | 1 |\n| c | 200 |\n"
    assert.equal(
      "Name       │   N\n───────────┼────\nalpha beta │   1\nc          │ 200",
      render_text(source)
    )
    assert.matches(
      "alpha   │   1\nbeta    │\n────────┼────\nc ",
      render_text(source, 13):gsub(" +\n", "\n"),
      1,
      true
    )
    assert.equal("Name:\nalpha beta\nN: 1\n───\nName: c\nN: 200", render_text(source, 10))
  end)

  it("renders links and bare URLs with a visible target", function()
    assert.equal("docs (https://a.test/x)", render_text "[docs](https://a.test/x)")
    assert.equal("https://a.test", render_text "<https://a.test>")
    assert.matches(
      "\27]8;;https://a.test/x\27\\",
      markdown.render_rows("(see https://a.test/x).", 40, palette)[1],
      1,
      true
    )
    assert.equal("[a][1]\n\n[1]: https://a.test", render_text "[a][1]\n\n[1]: https://a.test")
  end)

  it("renders HTML and escape sequences as text, also from entities", function()
    assert.equal("<div>\nbold ␛[2J ␛[2J ␂ ␃", render_text "<div>\n**bold** \27[2J &#27;[2J \2 \3")
    assert.equal("a␂b\n\n␃\n\nc␁", render_text "a&#2;b\n# &#3;\nc&#1;")
  end)

  it("puts a margin before every row", function()
    assert.equal("| one\n|\n| • two", render_text("one\n- two", 20, { margin = { { "| " } } }))
  end)

  it("applies the base style under that of the markup", function()
    assert.same(
      { "\27[3;1mPlan\27[0;3m first\27[m" },
      markdown.render_rows("**Plan** first", 40, palette, { style = "italic" })
    )
  end)

  it("preserves the underscores of an identifier", function()
    assert.equal("pkg/__init__.py, __main__, two words", render_text "pkg/__init__.py, *__main__*, __two words__")
  end)

  it("joins the parts of a long paragraph without an extra break", function()
    local rows = rendering.strip_rows(markdown.render_rows(("some **bold text** `a b` "):rep(400), 19, palette))
    assert.equal(400, #rows)
    assert.same({ "some bold text a b" }, tables.list_keys(tables.to_set(rows)))
  end)
end)

describe("streamed Markdown", function()
  it("hides incomplete markup in the live rows", function()
    assert.equal("a bold", render_live_text "a **bold")
    assert.equal("a code", render_live_text "a `code")
    assert.equal("a ** 3", render_live_text "a ** 3")
    assert.equal("text", render_live_text "text\n-")
    assert.equal("a", render_live_text "a\xe8\xaa")
  end)

  it("finalizes a line of code as soon as it is complete", function()
    local stream = markdown.create_stream()
    stream:push "```\none\ntw"
    assert.same({ "─────", "one" }, rendering.strip_rows(stream:take_rows(5, palette)))
    assert.same({ "tw", "─────" }, rendering.strip_rows(stream:get_live_rows()))
    assert.same({}, stream:take_rows(5, palette))
  end)

  it("renders the same code rows for one chunk as line by line", function()
    local openings = { "```lua", "~~~~", "  ```", "> ```", "- ```", "1. > ~~~" }
    local starts = { "", " ", "  ", "> ", "   > ", "\t" }
    for seed = 1, 300 do
      math.randomseed(seed)
      local lines, default_prefix = { rendering.pick_item(openings) .. "\n" }, rendering.pick_item(starts)
      for index = 2, 12 do
        local start = math.random(6) == 1 and rendering.pick_item(starts) or default_prefix
        lines[index] = start
          .. rendering.pick_item { "a = 1", "a = 1", "\tb", "", "", "- c", "<d>", "[e]: f", "```", "~~~" }
          .. "\n"
      end
      local stream, rows = markdown.create_stream(), {}
      for _, line in ipairs(lines) do
        stream:push(line)
        tables.extend(rows, stream:take_rows(30, palette))
      end
      tables.extend(rows, stream:render_text("", 30, palette))
      assert.same(rows, markdown.render_rows(table.concat(lines), 30, palette), "seed " .. seed)
    end
  end)

  it("renders the same rows for any chunking", function()
    for seed = 1, 150 do
      math.randomseed(seed)
      local source, width = rendering.generate_document(20, seed % 5 == 0), math.random(1, 90)
      local chunked_rows = rendering.render_in_chunks(markdown.create_stream(), source, width, #source // 10)
      assert.same(markdown.render_rows(source, width, palette), chunked_rows, "seed " .. seed)
    end
  end)

  it("renders the same non-empty rows as one parse of the complete document", function()
    local function list_nonblank_rows(rows)
      return tables.filter(rendering.strip_rows(rows), function(row)
        return row:gsub("▎", ""):find "[^ ]"
      end)
    end
    for seed = 1, 300 do
      math.randomseed(seed)
      local source = rendering.generate_document(8)
      local writer, renderer = row_writer.new {}, renderers.new()
      writer.width = 60
      writer.palette = palette
      for _, leaf in ipairs((parser.parse_leaves(text.inert(source)))) do
        renderer:write_leaf(writer, leaf, false)
      end
      assert.same(
        list_nonblank_rows(writer.rows),
        list_nonblank_rows(markdown.render_rows(source, 60, palette)),
        "seed " .. seed
      )
    end
  end)

  it("renders every word once while the width changes", function()
    for seed = 1, 150 do
      math.randomseed(seed)
      local source, words = rendering.generate_document(20, seed % 3 == 0)
      local rows = rendering.render_in_chunks(markdown.create_stream(), source, function()
        return math.random(150, 250)
      end, #source // 10)
      local found = {}
      for word in table.concat(rendering.strip_rows(rows)):gsub("▎", ""):gsub(" ", ""):gmatch "w%d+x" do
        found[#found + 1] = word
      end
      table.sort(found)
      table.sort(words)
      assert.equal(table.concat(words, " "), table.concat(found, " "), "seed " .. seed)
    end
  end)

  for name, case in pairs {
    ["a code block"] = { "```rust\n", "let a = 1;\n" },
    ["a line of code"] = { "> ```\n> ", "abc " },
    ["a paragraph"] = { "", "some **words**\n" },
    ["a line"] = { "- ", "some *words* " },
    ["a word"] = { "", "語" },
    ["a heading"] = { "# ", "word " },
    ["a list"] = { "", "1. item\n   - inner\n" },
    ["a table"] = { "|a|b|\n|-|-|\n", "| one | two |\n" },
    ["nesting"] = { "", ">" },
    ["a gap"] = { "    code\n", "\n" },
    ["a run of definitions"] = { "", "[a]: b\n" },
  } do
    it(("parses and redraws a bounded part of %s of any length"):format(name), function()
      local parse, max_parsed_bytes, max_live_rows = kernel.parse, 0, 0
      finally(function()
        kernel.parse = parse
      end)
      kernel.parse = function(source)
        max_parsed_bytes = math.max(max_parsed_bytes, #source)
        return parse(source)
      end
      local stream = markdown.create_stream()
      stream:push(case[1])
      for _ = 1, 100 do
        stream:push(case[2]:rep(400 // #case[2]))
        stream:take_rows(100, palette)
        max_live_rows = math.max(max_live_rows, #stream:get_live_rows())
      end
      assert.is_true(max_parsed_bytes > 0 and max_parsed_bytes < 6000, "parsed " .. max_parsed_bytes)
      assert.is_true(max_live_rows < 50, "live rows: " .. max_live_rows)
    end)
  end
end)

describe("highlighting", function()
  local function collect_styles(highlighter, source)
    local found = {}
    for _, span in ipairs(highlighter:highlight_line(source)) do
      found[span[2] or ""] = span[1]
    end
    return found
  end

  it("recognizes the common languages by name and by extension", function()
    local names = "rust rs python py js jsx ts typescript tsx toml yaml json jsonc sh bash shell go c c++ java kotlin"
    for name in (names .. " swift ruby lua sql zig csharp"):gmatch "%S+" do
      assert.matches(
        "text",
        collect_styles(highlight.new(name), name:find "json" and '["text"]' or 'x = "text"').string or name
      )
    end
    assert.same({ { "x = 1" } }, highlight.new("no-such-language"):highlight_line "x = 1")
    assert.equal("Makefile", highlight.detect_language "a.b/Makefile")
  end)

  it("carries state from line to line, but not from a copy", function()
    local highlighter = highlight.new "rust"
    highlighter:copy():highlight_line "/* open"
    assert.equal("let", collect_styles(highlighter, "let a = 1; /* open").keyword)
    assert.same({ comment = "let b" }, collect_styles(highlighter, "let b"))
  end)
end)
