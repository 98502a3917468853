local assets = require "panto.kernel.assets"

local function load_module(file, library)
  return assets.load("lua/std/extensions/plugins/guest_stdlib/" .. file .. ".lua")(
    library,
    function() end,
    table.concat,
    table.unpack,
    load_module
  )
end

describe("a plugin's library", function()
  it("matches patterns as Lua does", function()
    -- Every search looks too long for C, so that each is matched in Lua.
    local patterns = load_module(
      "string_patterns",
      require("std.util.tables").merge(string, {
        gsub = function(subject, pattern, ...)
          if pattern == "[*+?b1-9-]" then
            return subject, 1000
          end
          return subject:gsub(pattern, ...)
        end,
      })
    )
    local atoms =
      { "a", "b", ".", "%a", "%d", "%s", "[ab]", "[^a]", "[]a]", "[%]1-9]", "%(", "^", "$", "\0", "]", "\xC3" }
    atoms[#atoms + 1] = "[" .. ("a"):rep(40) .. "]"
    local others = { "()", "%b()", "%baa", "%f[%w]", "%f[^a]", "(a*)%1", "(%w+)", "(.-)", "((a)b?)" }
    local function pick_random(list)
      return list[math.random(#list)]
    end
    local function run_pattern_functions(library, subject, pattern, init)
      local matches = {}
      for first, second in library.gmatch(subject, pattern, init) do
        matches[#matches + 1] = { first, second }
      end
      return {
        matches,
        table.pack(library.find(subject, pattern, init)),
        table.pack(library.find(subject, pattern, init, true)),
        table.pack(library.match(subject, pattern, init)),
        table.pack(library.gsub(subject, pattern, "<%0%1%%>")),
        table.pack(library.gsub(subject, pattern, { a = "A", b = false }, 2)),
      }
    end
    math.randomseed(6)
    for _ = 1, 3000 do
      local pattern, subject = "", ""
      for _ = 1, math.random(0, 4) do
        pattern = pattern
          .. (
            math.random(4) == 1 and pick_random(others)
            or pick_random(atoms) .. pick_random { "", "", "*", "+", "-", "?" }
          )
      end
      for _ = 1, math.random(0, 10) do
        subject = subject .. pick_random { "a", "a", "b", "(", ")", " ", "1", "]", "^", "\0", "\xC3" }
      end
      local init = math.random(-12, 12)
      local valid, expected = pcall(run_pattern_functions, string, subject, pattern, init)
      if valid then
        assert.same(
          expected,
          run_pattern_functions(patterns, subject, pattern, init),
          ("%q on %q"):format(pattern, subject)
        )
      end
    end
  end)

  it("handles lists as Lua does, through metamethods too", function()
    local function run_table_functions(library, list)
      library.insert(list, 5)
      library.insert(list, 1, 9)
      library.move(list, 1, 3, 2)
      local removed = { library.remove(list, 2), library.remove(list) }
      library.sort(list)
      return { removed, library.concat(list, ","), library.unpack(list) }
    end
    local lists = load_module("table", table)
    assert.same(run_table_functions(table, { 3, 1, 2 }), run_table_functions(lists, { 3, 1, 2 }))
    assert.same(run_table_functions(table, { 3, 1, 2 }), run_table_functions(lists, setmetatable({ 3, 1, 2 }, {})))
  end)
end)
