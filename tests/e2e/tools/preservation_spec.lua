local agent_fixture = require "support.agent_fixture"

local BOM = "\u{FEFF}"

-- Makes `call` on a file with `content`, and returns the file's new content and the call's result.
local function change_file(content, call)
  local fixture <close> = agent_fixture.new()
  fixture.test_home:write("f", content)
  call.path = "f"
  local result = fixture:call_tools(call)
  return fixture.test_home:read "f", result
end

describe("a write", function()
  for _, case in ipairs {
    { "keeps a BOM and CRLF", BOM .. "a\r\nb\r\n", "a\nc\n", BOM .. "a\r\nc\r\n" },
    { "doubles no BOM or CR", BOM .. "a\r\n", BOM .. "a\r\nb\n", BOM .. "a\r\nb\r\n" },
    { "keeps CR", "a\rb\r", "a\nc\n", "a\rc\r" },
    { "keeps each of mixed line endings", "a\r\nb\nc\r\nd\n", "a\nB\nc\nd\ne\n", "a\r\nB\nc\r\nd\ne\n" },
    { "writes CRLF over LF on request", "a\n", "a\r\n", "a\r\n" },
    { "replaces Latin-1 with ASCII", "\xF6\n", "o\n", "o\n" },
  } do
    it(case[1], function()
      assert.equal(case[4], (change_file(case[2], { "write", content = case[3] })))
    end)
  end
end)

describe("an edit", function()
  for _, case in ipairs {
    {
      "keeps curly quotes",
      "say “hi” — now\n",
      'say "hi" - now',
      'say "ho" - later',
      "say “ho” — later\n",
    },
    { "keeps a no-break space and an apostrophe", "l’a\u{A0}b\n", "l'a b", "d'o c", "d’o\u{A0}c\n" },
    { "keeps trailing blanks", "a  \nb1\t\nc\n", "a\nb1\nc", "a\nb2\nc\nd", "a  \nb2\t\nc\nd\n" },
    { "removes trailing blanks on request", "“a”  \n", '"a"  \n', '"a"\n', "“a”\n" },
    { "keeps mixed line endings", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nD", "a\r\nB\nc\r\nD\n" },
    { "keeps LF when both texts have CRLF", "a\nb\n", "a\r\nb", "a\r\nc\r\nd", "a\nc\nd\n" },
    { "keeps a character that a damaged UTF-8 file has", "ä1\n\x99\n", "ä1", "ä2", "ä2\n\x99\n" },
  } do
    it(case[1], function()
      assert.equal(case[5], (change_file(case[2], { "edit", old_text = case[3], new_text = case[4] })))
    end)
  end
end)

describe("a change that would mix encodings", function()
  for name, case in pairs {
    ["an edit of Latin-1"] = {
      "a\n\xF6\n",
      { "edit", old_text = "a", new_text = "ä" },
      "not UTF-8 (byte 0xF6 on line 2)",
    },
    ["a write over Latin-1"] = { "\xF6\n", { "write", content = "ö\n" }, "not UTF-8" },
    ["a write over UTF-16"] = { "\xFF\xFEa\0", { "write", content = "b" }, "UTF-16" },
    ["an edit of UTF-16 without a BOM"] = { "a\0b\0", { "edit", old_text = "a", new_text = "cd" }, "UTF-16" },
  } do
    it("is rejected for " .. name, function()
      local content, result = change_file(case[1], case[2])
      assert.equal(case[1], content)
      agent_fixture.assert_contains(result.output, case[3])
    end)
  end
end)
