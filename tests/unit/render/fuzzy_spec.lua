local file_index = require "std.frontends.tui.components.editor.file_index"
local fuzzy = require "std.frontends.tui.render.fuzzy"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local function list_texts(matches)
  return tables.map(matches, function(match)
    return match.text
  end)
end

describe("fuzzy filtering", function()
  it("ranks matches, and preserves the order for an empty query", function()
    local names = { "openai:gpt", "anthropic:sonnet", "a:some-other-name" }
    assert.same({ "anthropic:sonnet", "a:some-other-name" }, list_texts(fuzzy.find_matches(names, "son")))
    assert.same(names, list_texts(fuzzy.find_matches(names, "")))
    assert.equal(1, #fuzzy.find_matches(names, "o", 1))
    assert.same({}, fuzzy.find_matches({}, "x"))
  end)

  it("highlights the matched characters in any script", function()
    local match = fuzzy.find_matches({ "x", "日本 Café \xff" }, "本 cafe")[1]
    assert.equal(2, match.index)
    local highlighted = tables.map(fuzzy.highlight_match(match), function(span)
      return span[2] and span[1]
    end)
    assert.equal("本Café", table.concat(highlighted))
  end)
end)

describe("the file index", function()
  it("lists the files and directories that are not ignored at each scan", function()
    local test_home <close> = test_homes.new()
    test_home:write(".gitignore", "build/\r\n*.log\r\n")
    for _, path in ipairs { "src/my main.rs", "build/out", "a.log", ".git/HEAD" } do
      test_home:write(path, "")
    end
    local index = file_index.new(test_home.project)
    assert.same({}, (index:search_paths("", 9)))
    index:scan_directory()
    assert.same({ "src/", ".gitignore", "src/my main.rs" }, list_texts(index:search_paths("", 9)))
    test_home:write("main.c", "")
    index:scan_directory()
    assert.same({ "main.c", "src/my main.rs" }, list_texts(index:search_paths("main", 9)))
  end)

  it("can be searched during a scan", function()
    local test_home <close> = test_homes.new()
    for number = 1, 1500 do
      assert(io.open(test_home:get_path("file" .. number), "w")):close()
    end
    local index, totals = file_index.new(test_home.project), {}
    index:scan_directory(function()
      totals[#totals + 1] = select(2, index:search_paths("file", 1))
    end)
    assert.is_true(totals[1] > 0 and totals[1] < 1500)
    assert.equal(1500, totals[#totals])
    assert.is_true(index.is_complete)
  end)

  it("is empty for a missing directory", function()
    local index = file_index.new "/no/such/directory"
    index:scan_directory()
    assert.same({ {}, true }, { (index:search_paths("", 9)), index.is_complete })
  end)
end)
