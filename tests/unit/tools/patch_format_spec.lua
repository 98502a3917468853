local fuzz = require "support.fuzz"

local hunks = dofile "runtime-tree/agent/tools/apply_patch/hunks.lua"
local parser = dofile "runtime-tree/agent/tools/apply_patch/parser.lua"
local shell_line = dofile "runtime-tree/agent/tools/apply_patch/shell_line.lua"

local function wrap_patch(body)
  return "*** Begin Patch\n" .. body .. "\n*** End Patch\n"
end

local function apply_rows(content, rows)
  local sections = assert(parser.parse_patch(wrap_patch("*** Update File: f\n" .. rows)))
  return hunks.apply_hunks(content, sections[1].hunks)
end

describe("a hunk", function()
  for _, case in ipairs {
    { "applies after its nested anchors", "A\n f\nx\nB\n f(y)\nx\n", "@@ B\n@@ f\n-x\n+z", "A\n f\nx\nB\n f(y)\nz\n" },
    { "may repeat its anchor as context", "f\nx\n", "@@ f\n f\n-x\n+y", "f\ny\n" },
    { "may repeat the previous anchor", "f\na\nb\n", "@@ f\n-a\n+1\n@@ f\n-b\n+2", "f\n1\n2\n" },
    { "applies after the previous hunk", "x\nx\n", "-x\n+1\n@@\n-x\n+2", "1\n2\n" },
    { "matches the last lines before End of File", "x\nx\n", "-x\n+y\n*** End of File", "x\ny\n" },
    { "inserts after its anchor if it has no context", "a\nb\n", "@@ a\n+x", "a\nx\nb\n" },
    { "appends if it has no anchor or context", "a", "+x", "a\nx" },
    { "fills an empty file", "", "+x", "x\n" },
    { "empties a file", "x\n", "-x", "" },
    { "ignores unified diff line numbers", "a\n", "@@ -9,1 +9,1 @@\n-a\n+b", "b\n" },
    { "reads an empty row as empty context", "a\n\nb\n", " a\n\n-b\n+c\n", "a\n\nc\n" },
    { "reads an indented header as context", "*** Add File: x\na\n", " *** Add File: x\n-a", "*** Add File: x\n" },
    { "keeps the bytes of loosely matched context", "“a” \nb\n", ' "a"\n-b\n+c', "“a” \nc\n" },
    { "prefers an exact match to an earlier loose one", "a \na\n", "-a\n+b", "a \nb\n" },
    { "keeps a BOM and CRLF", "\u{FEFF}a\r\nb\r\n", "-a\n+x\n+y", "\u{FEFF}x\r\ny\r\nb\r\n" },
    { "keeps mixed line endings", "a\nb\r\nc\n", "-b\n+x", "a\nx\r\nc\n" },
    { "keeps CR line endings", "a\rb\r", "-b\n+x", "a\rx\r" },
  } do
    it(case[1], function()
      assert.equal(case[4], (apply_rows(case[2], case[3])))
    end)
  end

  it("names the cause of a mismatch", function()
    for rows, expected in pairs {
      ["-absent"] = "there is no line `absent`",
      [" a\n-other"] = "line 2 is not `other`",
      ["-b"] = "line 2, but with different indentation",
      ["-c\n@@\n-a"] = "hunk 2 does not match: its lines are at line 1",
      ["@@ absent\n-a"] = "which its `@@` names",
    } do
      local content, err = apply_rows("a\n  b\nc\n", rows)
      assert.is_nil(content)
      assert.matches(expected, err, 1, true)
    end
  end)

  it("turns any file into any other", function()
    local lines = { "a\n", "b\n", "\n", " a\n", "@@\n", "*** End Patch\n", "+\n", "%1\n", "é\n" }
    fuzz.check_property(200, function()
      return fuzz.generate_text(lines, 6) .. "old\n", fuzz.generate_text(lines, 6)
    end, function(old, new)
      local rows = old:gsub("[^\n]*\n", "-%0") .. new:gsub("[^\n]*\n", "+%0")
      assert.equal(new, (apply_rows(old, rows)))
    end)
  end)
end)

describe("the patch parser", function()
  it("names the cause of a syntax error", function()
    for patch, expected in pairs {
      [""] = "first line",
      ["*** Begin Patch\n*** Delete File: f"] = "last line",
      [wrap_patch ""] = "no file section",
      [wrap_patch "*** Update File: f"] = "has no hunk",
      [wrap_patch "*** Update File: f\n@@"] = "has no lines",
      [wrap_patch "*** Update File: f\ntext"] = "line 3 is `text`",
      [wrap_patch "*** Add File: f\n-x"] = "must start with `+`",
      [wrap_patch "*** Add File: a\0b"] = "control characters",
    } do
      assert.matches(expected, select(2, parser.parse_patch(patch)), 1, true)
    end
  end)

  it("returns applicable sections or an error for any mutation", function()
    local valid_patch = wrap_patch(
      "*** Add File: n\n+x\n*** Delete File: d\n*** Update File: f\n*** Move to: g\n"
        .. "@@ a\n b\n-c\n+d\n@@\n-e\n*** End of File"
    )
    local keywords = { "\n@@", "\n+", "\n-", "\n*** End of File\n", "\n*** Move to: x\n", "\n*** Update File: y\n" }
    local applied_count = 0
    fuzz.check_property(1000, function()
      return fuzz.mutate_text(valid_patch, keywords), fuzz.mutate_text "a\nb\nc\ne\n"
    end, function(patch, content)
      local sections, err = parser.parse_patch(patch)
      assert.is_string(sections and sections[1].path or err)
      for _, section in ipairs(sections or {}) do
        local new_content, hunk_error = hunks.apply_hunks(content, section.hunks)
        assert.is_string(new_content or hunk_error)
        applied_count = applied_count + 1
      end
    end)
    assert.is_true(applied_count > 0)
  end)
end)

describe("a patch in a shell command", function()
  local PATCH = wrap_patch "*** Delete File: f"

  it("is extracted from a here-document or a quoted argument", function()
    assert.equal(PATCH, shell_line.extract_patch('apply_patch << "END"\n' .. PATCH .. "END"))
    assert.equal(PATCH, shell_line.extract_patch("apply_patch '" .. PATCH .. "'"))
    local patch = shell_line.extract_patch("cd 'a %1' && applypatch <<EOF\n" .. PATCH .. "EOF")
    assert.equal(wrap_patch "*** Delete File: a %1/f", patch)
  end)

  it("is left to the shell if the command does anything else", function()
    assert.is_nil(shell_line.extract_patch "grep apply_patch f")
    assert.is_nil(shell_line.extract_patch("apply_patch <<EOF\n" .. PATCH .. "EOF\nmake"))
    assert.is_nil(shell_line.extract_patch("cd $HOME && apply_patch <<EOF\n" .. PATCH .. "EOF"))
  end)
end)
