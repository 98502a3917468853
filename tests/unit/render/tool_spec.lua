local diff = require "std.frontends.tui.render.diff"
local layout = require "std.frontends.tui.render.layout"
local rendering = require "support.rendering"
local tables = require "std.util.tables"
local tool = require "std.frontends.tui.render.tool"

local function render_call(call, view, options)
  options = tables.merge({ width = 40, palette = rendering.palette }, options)
  options.view = view and function()
    return view
  end
  return rendering.strip_rows(rendering.assert_rows_valid(tool.render_rows(call, options), options.width))
end

local function generate_numbered_lines(count)
  local lines = {}
  for index = 1, count do
    lines[index] = ("line %d\n"):format(index)
  end
  return table.concat(lines)
end

local function render_diff(change, limit)
  local lines, hidden = diff.render_lines(diff.compare_texts(change), 40, limit or 100)
  return tables.map(lines, function(line)
    return (layout.get_plain_text(line):gsub(" +$", ""))
  end), hidden
end

local DONE = { name = "t", output = "" }

describe("a tool call", function()
  it("shows its arguments and the start of its output if it has no view", function()
    local rows = render_call(
      { name = "std.t", input = { b = { 1, 2 }, a = "x" }, output = generate_numbered_lines(6) },
      nil,
      { hint = "^O" }
    )
    assert.same({ "● t a=x b=[2 items]", "  │ line 1" }, { rows[1], rows[2] })
    assert.same({ "  │ line 4", "  │ … 2 more lines (^O)" }, { table.unpack(rows, 5) })
  end)

  it("shows the end of its progress while it runs", function()
    local rows = render_call { name = "t", progress = generate_numbered_lines(50000) }
    assert.same({ "○ t", "  │ … 49996 earlier lines", "  │ line 49997" }, { table.unpack(rows, 1, 3) })
    assert.equal(6, #rows)
  end)

  it("shows its output up to the row limit when expanded", function()
    assert.equal(101, #render_call({ name = "t", output = generate_numbered_lines(100) }, nil, { expanded = true }))
    assert.equal(
      "  │ … 500 more lines",
      table.remove(render_call({ name = "t", output = generate_numbered_lines(2500) }, nil, { expanded = true }))
    )
  end)

  it("moves a failure's summary to its own row if it does not fit", function()
    local view, call = { title = "run the tests", summary = "exit 1" }, { name = "t", output = "", is_error = true }
    assert.same({ "✗ run the tests · exit 1" }, render_call(call, view))
    assert.same({ "✗ run the tests", "  exit 1" }, render_call(call, view, { width = 18 }))
  end)

  it("truncates a long title", function()
    assert.same({ "● a", "  b", "  c…" }, render_call(DONE, { title = "a\nb\nc\nd" }))
  end)

  it("strips a program's styles and overwritten progress bars but no other escapes", function()
    local rows = render_call { name = "t", output = "\27[31mred\27[0m\r\n10%\r99%\n\27[2J\27]52;c;AA\7" }
    assert.same({ "● t", "  │ red", "  │ 99%", "  │ ␛[2J␛]52;c;AA␇" }, rows)
    local spinner = "\27[?25l⠋\27[1G\27[0Kok\27(B\27[m \27]8;;file:///a\27\\a.c\27]8;;\a\27[?25h\27[1G"
    assert.same({ "● t", "  │ ok a.c" }, render_call { name = "t", output = spinner })
  end)

  it("renders code, Markdown and diffs", function()
    local body = { { diff = { old = "a", new = "b" } }, { code = "x = 1", path = "a.py" }, { markdown = "- **item**" } }
    local rows = render_call(DONE, { title = "t", body = body })
    assert.same({ "● t · +1 -1", "  │ 1 - a ", "  │ 1 + b ", "  │ x = 1", "  │ • item" }, rows)
  end)

  it("falls back to the default view with a warning if its view is invalid", function()
    for _, view in ipairs { "text", {}, { title = "t", body = { { text = {} } } } } do
      local rows = render_call({ name = "t", output = "out" }, view)
      assert.same({ "● t", "  │ out" }, { rows[1], rows[2] })
      assert.matches("view failed", rows[3])
    end
  end)

  it("stays within the row limits at any width with huge or malformed parts", function()
    for _, source in ipairs { ("語\t\xff\27"):rep(50000), generate_numbered_lines(20000), "", "\n\n\r" } do
      local body = { { text = source, tail = true }, { code = source, language = "rust" }, { markdown = source } }
      body[4] = { diff = { old = source, new = source:upper() .. "x" } }
      for _, width in ipairs { 1, 2, 10, 80 } do
        assert.is_true(#render_call(DONE, { title = source, summary = source, body = body }, { width = width }) < 50)
      end
    end
  end)
end)

describe("a diff", function()
  it("numbers its lines and separates distant hunks", function()
    local old = generate_numbered_lines(12)
    local lines = render_diff { old = old, new = old:gsub("line 1\n", ""):gsub("line 11\n", "%0new\n"), line = 91 }
    local first = { " 91 - line 1", " 91   line 2", " 92   line 3", " 93   line 4", "  …" }
    local second = { " 98   line 9", " 99   line 10", "100   line 11", "101 + new", "102   line 12" }
    assert.same(tables.extend(first, second), lines)
  end)

  it("highlights the changed words unless most words changed", function()
    local function list_highlighted_words(old, new)
      return tables.map(diff.render_lines(diff.compare_texts { old = old, new = new }, 40, 9)[2], function(span)
        return span[2] and span[2]:find "word" and span[1] or nil
      end)
    end
    assert.same({ "write" }, list_highlighted_words("let a = file.read(1)", "let a = file.write(1)"))
    assert.same({}, list_highlighted_words("one thing", "quite another"))
  end)

  it("renders CRLF files, new files and unchanged files", function()
    assert.same({ "1   a", "2 - b", "2 + c" }, (render_diff { old = "a\r\nb\r\n", new = "a\r\nc\r\n" }))
    assert.same({ "1 + a", "2 +" }, (render_diff { new = "a\n\n" }))
    assert.same({}, (render_diff { old = "a", new = "a" }))
  end)

  it("is truncated to a prefix with a count of the hidden lines", function()
    for seed = 1, 200 do
      math.randomseed(seed)
      local change = { old = generate_numbered_lines(9) }
      change.new = change.old
        :gsub("[^\n]*\n", function(line)
          return rendering.pick_item { line, line, line, line, "", "\n", "other\n" .. line }
        end)
        :match(("[^\n]*\n?"):rep(9))
      local all_lines, limit = render_diff(change), math.random(12)
      local start, hidden = render_diff(change, limit)
      assert.same(table.move(all_lines, 1, limit, 1, {}), start, "seed " .. seed)
      assert.equal(#all_lines - #start, hidden, "seed " .. seed)
    end
  end)
end)
