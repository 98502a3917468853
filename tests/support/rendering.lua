-- Shared by the renderer specs: a palette, assertions on rows, and seeded Markdown.
local layout = require "std.frontends.tui.render.layout"
local palette = require "std.frontends.tui.render.palette"
local tables = require "std.util.tables"
local themes = require "std.frontends.tui.render.themes"
local unicode = require "panto.kernel.unicode"

local M = { palette = palette.new(themes[1], { background = "dark", depth = 24 }) }

function M.strip_rows(rows)
  return tables.map(rows, layout.strip_escapes)
end

-- Raises unless each row fits and contains no control character outside its styles and links.
function M.assert_rows_valid(rows, width)
  for _, row in ipairs(M.strip_rows(rows)) do
    if
      unicode.measure_width(row) > width
      or row:find "[\0-\31\127]"
      or row:find "\xC2[\x80-\x9F]"
      or not utf8.len(row)
    then
      error(("bad row at width %d: %q"):format(width, row))
    end
  end
  return rows
end

-- Returns the rows of `source`, pushed in random chunks. `width` may be a function that returns each frame's width.
function M.render_in_chunks(stream, source, width, max_chunk_size)
  local rows = {}
  local offset = 1
  repeat
    local size = math.random(max_chunk_size)
    stream:push(source:sub(offset, offset + size - 1))
    offset = offset + size
    if offset > #source then
      stream:finish()
    end
    local columns = type(width) == "function" and width() or width
    local final_rows = stream:take_rows(columns, M.palette)
    M.assert_rows_valid(stream:get_live_rows(), columns)
    tables.extend(rows, M.assert_rows_valid(final_rows, columns))
  until offset > #source
  return rows
end

function M.pick_item(list)
  return list[math.random(#list)]
end

-- stylua: ignore
local LINE_PREFIXES = {
  "", "", "", "", "- ", "- ", "* ", "1. ", "7) ", "> ", "> ",
  "  ", "  ", "   ", "    ", "- [ ] ", "- [x] ", "\t", ">", "-",
}
-- stylua: ignore
local LINES = {
  "", "", "", "", "@", "@ @ @", "@ **@** `@`", "# @", "### @ *@*", "```", "```lua", "~~~", "---", "===", "\\* @",
  "| @ | @ |\n|---|--:|", "| @ | @ |", "<div>@", "[@](https://example.com)", "[@]: /path", "日本語 @ 👩‍👩‍👧 e\u{301}",
  "@ \27[2J\27]52;c;AA\7", "@\r", "@\t@", "\xff @",
}

-- Returns deeply nested Markdown and its words. The words are unique, so that a spec can check that each is rendered.
function M.generate_document(line_count, has_long_lines)
  local lines, words = {}, {}
  for index = 1, line_count do
    local line = M.pick_item(LINES)
    if has_long_lines and math.random(6) == 1 and not line:find "[|`~]" then
      line = (M.pick_item { "@ ", "@ **@ @** ", "@語", "`@` " }):rep(math.random(400))
    end
    for _ = 1, math.random(0, 2) do
      line = M.pick_item(LINE_PREFIXES) .. line
    end
    lines[index] = line:gsub("@", function()
      words[#words + 1] = ("w%dx"):format(#words)
      return words[#words]
    end)
  end
  return table.concat(lines, "\n") .. "\n", words
end

return M
