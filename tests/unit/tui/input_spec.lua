local attachments = require "std.workspace.attachments"
local config_home = require "support.config_home"
local fake_tui = require "support.fake_tui"
local fs = require "std.system.fs"
local input_decoder = require "std.frontends.tui.terminal.input_decoder"
local pasted_paths = require "std.frontends.tui.components.editor.pasted_paths"
local tables = require "std.util.tables"

describe("a modified key", function()
  it("has its US name on a non-Latin layout", function()
    for sequence, expected in pairs {
      ["\27[1089::99;5u"] = "ctrl+c",
      ["\27[1572::99;5u"] = "ctrl+c",
      ["\27[1103:1071:122;6u"] = "ctrl+shift+z",
      ["\27[27;5;1089~"] = "ctrl+c",
      ["\27[968;5u"] = "ctrl+c",
      ["\27[1489;5u"] = "ctrl+c",
      ["\27и"] = "alt+b",
    } do
      assert.same({ { key = expected } }, (input_decoder.new():feed(sequence)))
    end
  end)

  it("has its own name on a Latin layout", function()
    assert.same({ { key = "ctrl+j" } }, (input_decoder.new():feed "\27[106::99;5u"))
  end)
end)

describe("attachments", function()
  local test_home, project

  before_each(function()
    test_home = config_home.new()
    project = test_home.project
    for _, name in ipairs { "app.py", "a b.txt", "说明.md", [[it's "x".txt]] } do
      assert(fs.write(project .. "/" .. name, "one\r\ntwo\r\nthree\r\n"))
    end
  end)

  after_each(function()
    test_home:close()
  end)

  local function list_names(prompt)
    return tables.map(attachments.attach_mentions(prompt, project), function(block)
      return block.attached:match "^(.*) %("
    end)
  end

  it("contain only the mentioned lines", function()
    for _, prompt in ipairs { "@app.py:2-3", "@app.py#L2-L3.", "见@app.py:2-99，好", '@"app.py":2-3' } do
      local blocks = attachments.attach_mentions(prompt, project)
      assert.equal('<file path="app.py" lines="2-3">\ntwo\nthree\n</file>', blocks[1].text)
    end
    assert.same({ "app.py:1-1", "app.py:3-3" }, list_names "@app.py:1 @app.py:3 @app.py:1")
  end)

  it("warn of a range that the file lacks", function()
    for _, range in ipairs { "4-5", "3-2", "0", "99999999999999999999" } do
      local blocks, warnings = attachments.attach_mentions("@app.py:" .. range, project)
      assert.same({}, blocks)
      assert.matches("app.py: has no lines .* within 1%-3", warnings[1])
    end
  end)

  it("are found beside any script's punctuation", function()
    for _, template in ipairs {
      "请看%s，谢谢",
      "%sを見て",
      "«%s»",
      "[%s]",
      '"%s"',
      "%s؟",
      "%s।",
      "%s's",
      "%s...",
      "%s—x",
    } do
      assert.same({ "app.py" }, list_names(template:format "@app.py"), template)
    end
    assert.same({ "说明.md", "app.py", "a b.txt" }, list_names "@说明.md、@app.py,@a\\ b.txt")
  end)

  it("ignore addresses and longer names", function()
    assert.same({}, list_names "me@app.py josé@app.py x/@app.py @app.py.bak @app.pyc @ \xFF@\xFF")
  end)

  it("are created for pasted paths in any quoting", function()
    for template, name in pairs {
      ["'%s/a b.txt' "] = "a b.txt",
      ['"%s/a b.txt"'] = "a b.txt",
      ["%s/a b.txt\n"] = "a b.txt",
      ["file://%s/a%%20b.txt"] = "a b.txt",
      [ [['%s/it'\''s "x".txt']] ] = [[it's "x".txt]],
    } do
      assert.same({ project .. "/" .. name }, list_names(pasted_paths.convert_to_mentions(template:format(project))))
    end
    local two_paths = ("'%s/app.py' %s"):format(project, (project .. "/a b.txt"):gsub(" ", "\\ "))
    assert.equal(2, #list_names(pasted_paths.convert_to_mentions(two_paths)))
  end)

  it("are not created for other pasted text", function()
    for _, pasted_text in ipairs { "", "/", "//", "app.py", project .. "/missing", project .. "/app.py failed" } do
      assert.is_nil(pasted_paths.convert_to_mentions(pasted_text))
    end
  end)
end)

describe("the editor", function()
  it("converts a dragged path to a mention, except in a command", function()
    local fixture <close> = fake_tui.start()
    local project = fixture.test_home.project
    local paste = ("\27[200~'%s'\27[201~"):format(project)
    fixture.terminal:send_bytes("see" .. paste)
    assert.equal(('see @"%s" '):format(project), fixture.tui.view.editor:get_draft())
    fixture.terminal:send_bytes("\3!ls " .. paste)
    assert.equal(("!ls '%s'"):format(project), fixture.tui.view.editor:get_draft())
  end)

  it("opens /tree on a second Esc", function()
    local fixture <close> = fake_tui.start()
    fixture:run_turn()
    fixture.terminal:send_bytes "\27\27"
    fixture.terminal:wait_for "you: go"
  end)
end)
