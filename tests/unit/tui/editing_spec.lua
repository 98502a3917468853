local buffers = require "std.frontends.tui.components.editor.buffer"
local input_decoder = require "std.frontends.tui.terminal.input_decoder"
local keymap = require "std.frontends.tui.keymap"
local layout = require "std.frontends.tui.render.layout"
local palettes = require "std.frontends.tui.render.palette"
local tables = require "std.util.tables"
local themes = require "std.frontends.tui.render.themes"
local unicode = require "panto.kernel.unicode"
local views = require "std.frontends.tui.components.editor.view"

local function decode_chunks(...)
  local decoder = input_decoder.new()
  local inputs = {}
  for _, chunk in ipairs { ... } do
    for _, input in ipairs((decoder:feed(chunk))) do
      local last = inputs[#inputs]
      if input.text and last and last.text then
        last.text = last.text .. input.text
      else
        inputs[#inputs + 1] = input
      end
    end
  end
  return tables.extend(inputs, decoder:flush())
end

describe("the decoder", function()
  it("decodes each encoding of a key to the same name", function()
    for name, encodings in pairs {
      ["ctrl+c"] = { "\3", "\27[99;5u", "\27[99;69u", "\27[27;5;99~" },
      ["shift+enter"] = { "\27[13;2u", "\27[27;2;13~" },
      ["alt+b"] = { "\27b", "\27[98;3u" },
      ["alt+backspace"] = { "\27\127", "\27[127;3u" },
      ["alt+up"] = { "\27[1;3A", "\27\27[A" },
      escape = { "\27", "\27[27u" },
      enter = { "\r", "\27OM", "\27[57414u" },
      home = { "\27[H", "\27OH", "\27[1~" },
      ["ctrl+_"] = { "\31" },
    } do
      assert.equal(name, keymap.normalize_key(name))
      for _, bytes in ipairs(encodings) do
        assert.same({ { key = name } }, decode_chunks(bytes))
      end
    end
  end)

  it("returns the same inputs for every chunk boundary", function()
    local bytes =
      "é漢\27[1;5D\27[200~a\r\n\27[Ab\27[201~\27]11;rgb:ffff/fafa/0000\27\\\27[?62;22c\27[?1u\xFFx\27[27;2;65~\r"
    local expected = {
      { text = "é漢" },
      { key = "ctrl+left" },
      { paste = "a\n\27[Ab" },
      { background = "#fffa00" },
      { attributes = true },
      { text = "xA" },
      { key = "enter" },
    }
    for offset = 0, #bytes do
      assert.same(expected, decode_chunks(bytes:sub(1, offset), bytes:sub(offset + 1)))
    end
  end)

  it("returns only valid UTF-8 for random bytes", function()
    math.randomseed(4)
    local fragments =
      { "\27", "[", "]", "O", "1", "99999999999999999999", ";", "u", "~", "\xE2", "\x82", "200", "\a", "x", "\0" }
    for _ = 1, 3000 do
      local bytes = {}
      for index = 1, 10 do
        bytes[index] = fragments[math.random(#fragments)]
      end
      for _, input in ipairs(decode_chunks(table.concat(bytes))) do
        assert.truthy(utf8.len(input.text or input.paste or ""))
      end
    end
  end)
end)

describe("the buffer", function()
  local function apply_actions(start, ...)
    local buffer = buffers.new()
    buffer:set_text(start)
    for _, action in ipairs { ... } do
      assert(buffer:apply_action(action))
    end
    return buffer.text:sub(1, buffer.cursor) .. "|" .. buffer.text:sub(buffer.cursor + 1)
  end

  it("supports the Emacs kill, yank, transpose and undo actions", function()
    assert.equal("src/|", apply_actions("src/main", "kill_word_left"))
    assert.equal("see |", apply_actions("see src/main ", "kill_to_space"))
    assert.equal("b c|a ", apply_actions("a b c", "kill_word_left", "kill_word_left", "line_start", "yank"))
    assert.equal("a|b", apply_actions("a\nb", "draft_start", "line_end", "kill_to_end"))
    assert.equal("bé|", apply_actions("éb", "transpose"))
    assert.equal("one two|", apply_actions("one two", "kill_to_start", "undo"))
    assert.equal("|", apply_actions("one two", "kill_to_start", "undo", "redo"))
  end)

  it("treats a fold as one character", function()
    local buffer = buffers.new()
    local pasted = ("100% x\n"):rep(50)
    buffer:insert_text "a "
    buffer:insert_paste(pasted)
    buffer:apply_action "left"
    assert.equal(2, buffer.cursor)
    buffer:apply_action "delete_right"
    assert.equal("a ", buffer.text)
    buffer:apply_action "undo"
    assert.equal("a " .. pasted, buffer:get_expanded_text())
  end)

  it("preserves its invariants under random edits", function()
    math.randomseed(7)
    local palette = palettes.new(themes[1], {})
    local typed = { "a", " ", "\n", "漢", "👨‍👩‍👧", "e\u{301}", "\t", "word ", ("long"):rep(700) }
    local actions = { "left", "right", "word_left", "word_right", "line_start", "delete_left", "delete_right" }
    tables.extend(actions, { "kill_to_space", "kill_word_right", "transpose", "yank", "undo", "redo" })
    for _ = 1, 40 do
      local buffer = buffers.new()
      local width = math.random(1, 40)
      local view = views.new(buffer)
      for _ = 1, 60 do
        buffer[math.random(5) == 1 and "insert_paste" or "insert_text"](buffer, typed[math.random(#typed)])
        buffer:apply_action(actions[math.random(#actions)])
        view:move_by_rows(math.random(-1, 1))
        local rows, cursor = view:render(width, 4, palette, { prefix = { "› " } })
        assert.truthy(utf8.len(buffer.text) and #rows <= 4 and rows[cursor.row + 1] and cursor.column < width)
        for _, row in ipairs(rows) do
          assert.is_true(unicode.measure_width(layout.strip_escapes(row)) <= width)
        end
      end
      for _ = 1, 130 do
        buffer:apply_action "undo"
      end
      assert.equal("", buffer.text)
    end
  end)
end)
