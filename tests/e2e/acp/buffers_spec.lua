local agent_fixture = require "support.agent_fixture"
local model_server = require "support.model_server"
local protocols = require "support.protocols"

local contains = agent_fixture.assert_contains
local SAVED = "one\ntwo\nthree\n"
local UNSAVED = "one\ntwo\nthree, edited\n"

local function create_edit(old_text, new_text)
  return { "edit", path = "a.txt", old_text = old_text, new_text = new_text }
end

-- Runs each call in its own reply, in an editor whose buffer of a.txt holds `buffer`. Returns the last result.
local function run_calls(fixture, buffer, button, ...)
  for _, call in ipairs { ... } do
    fixture.server:add_replies(agent_fixture.create_call_reply(call))
  end
  fixture.server:add_replies "done"
  local editor <close> = protocols.start_editor(fixture, {
    capabilities = { fs = { readTextFile = true, writeTextFile = true } },
    answer = protocols.create_button_answer(button),
    read_file = function()
      return { content = buffer }
    end,
    write_file = function(params)
      fixture.test_home:write(params.path, params.content)
      return {}
    end,
  })
  assert.equal("end_turn", editor:prompt(editor:open(), "go"))
  local results = fixture:get_last_request().results
  return results[#results].text, editor.questions
end

describe("an editor's unsaved buffer", function()
  it("is shown with the file, and its secrets are masked", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("a.txt", SAVED)
    local output = run_calls(fixture, UNSAVED .. model_server.KEY, "No", { "read", path = "a.txt" })
    contains(output, "-three\n+three, edited\n+[redacted]")
  end)

  it("is saved before an edit if the user agrees", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("a.txt", SAVED)
    run_calls(fixture, UNSAVED, "Yes", create_edit("one", "1"))
    assert.equal("1\ntwo\nthree, edited\n", fixture.test_home:read "a.txt")
  end)

  it("blocks an edit if the user does not save it", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("a.txt", SAVED)
    contains(run_calls(fixture, UNSAVED, "No", create_edit("one", "1")), "Blocked by the editor: ")
    assert.equal(SAVED, fixture.test_home:read "a.txt")
  end)

  it("is not assumed from line endings, or from a buffer that was not reloaded", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("a.txt", "one\r\ntwo\r\n")
    local _, questions = run_calls(fixture, "one\ntwo", "No", create_edit("one", "1"), create_edit("two", "2"))
    assert.same({ {}, "1\r\n2\r\n" }, { questions, fixture.test_home:read "a.txt" })
  end)
end)
