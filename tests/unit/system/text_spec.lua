local proc = require "std.system.process"
local text = require "std.util.text"

local FRAGMENTS <const> =
  { "a", " ", "\n", "\r", "\27[2J", "\7", "\u{9B}", "\u{202E}", "é", "語", "😀", "'", "$(x)", "\\" }

local function generate_samples(seed, has_invalid_bytes)
  math.randomseed(seed)
  local list = {}
  for index = 1, 500 do
    local fragments = {}
    for fragment_index = 1, math.random(0, 8) do
      fragments[fragment_index] = has_invalid_bytes and math.random(3) == 1 and string.char(math.random(0, 255))
        or FRAGMENTS[math.random(#FRAGMENTS)]
    end
    list[index] = table.concat(fragments)
  end
  return list
end

describe("std.util.text", function()
  it("removes control and bidirectional characters in `inert`", function()
    for _, sample in ipairs(generate_samples(4, true)) do
      local inert = text.inert(sample)
      for _, code in utf8.codes(inert) do
        local control = code < 32 and code ~= 9 and code ~= 10 or code >= 127 and code < 160
        assert.is_false(control or code == 0x202E, ("%q"):format(sample))
      end
      assert.equal(inert, text.inert(inert))
    end
  end)

  it("truncates at the nearest character boundary in `head` and `tail`", function()
    for _, sample in ipairs(generate_samples(5)) do
      local size = math.random(0, #sample)
      local head, tail = text.head(sample, size), text.tail(sample, size)
      assert.same({ sample:sub(1, #head), sample:sub(#sample - #tail + 1) }, { head, tail })
      for _, fragment in ipairs { head, tail } do
        assert.truthy(utf8.len(fragment) and #fragment <= size and #fragment > size - 4)
      end
    end
  end)

  it("splits text without loss", function()
    for _, sample in ipairs(generate_samples(6, true)) do
      local fragments = text.split(sample, "\n")
      assert.same({ sample, text.count(sample, "\n") + 1 }, { table.concat(fragments, "\n"), #fragments })
    end
  end)

  it("quotes any argument for a real shell", function()
    local arguments, quoted = generate_samples(7), {}
    for index, argument in ipairs(arguments) do
      quoted[index] = text.shell_quote(argument)
    end
    local result = assert(proc.run { "sh", "-c", [[printf '%s\0' ]] .. table.concat(quoted, " ") })
    assert.equal(table.concat(arguments, "\0") .. "\0", result.stdout)
  end)

  it("trims megabytes of spaces", function()
    local spaces = (" "):rep(1 << 21)
    assert.is_true(text.trim(spaces .. "a" .. spaces .. "b" .. spaces) == "a" .. spaces .. "b")
    assert.equal("", text.trim(spaces))
  end)

  it("truncates a summary to one line", function()
    assert.equal("a b…", text.summary("  a\n\nb c", 3))
  end)

  it("suggests only a similar name", function()
    assert.equal(" (did you mean model?)", text.format_suggestion("modle", { "theme", "model" }))
    assert.equal("", text.format_suggestion("zzz", { "model" }))
  end)

  it("formats byte sizes in binary units", function()
    assert.same(
      { "1023 bytes", "1.5 KiB", "1 GiB" },
      { text.format_byte_size(1023), text.format_byte_size(1536), text.format_byte_size(1 << 30) }
    )
  end)
end)
