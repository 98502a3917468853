local process = require "std.system.process"
local protocols = require "support.protocols"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"
local tmux = require "support.tmux"

local function create_write(path)
  return { "write", path = path, content = "new" }
end

local function dismiss_dialog()
  return { outcome = { outcome = "cancelled" } }
end

local function get_dialog_text(question)
  local texts = tables.map(question.toolCall.content, function(item)
    return item.content and item.content.text
  end)
  return table.concat(texts, "\n")
end

describe("a dialog in the terminal", function()
  local it = process.which "tmux" and it or pending

  local function answer_dialog(term, title, ...)
    term:wait_for(title)
    term:wait_for "to choose"
    term:press_keys(...)
  end

  it("cancels the later calls on Esc", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply(
        create_write "../first",
        create_write "../second",
        { "shell", command = "touch third" }
      ),
      "acknowledged",
    }
    local term <close> = tmux.start(fixture.test_home, { width = 100, height = 40 })
    term:send_line "go"
    answer_dialog(term, "~/first?", "Escape")
    term:wait_for "acknowledged"
    assert.same(
      {},
      { fixture.test_home:read "../first", fixture.test_home:read "../second", (fixture.test_home:read "third") }
    )
    agent_fixture.assert_contains(fixture:get_last_request().results[3].text, "cancelled this call")
  end)

  it("cancels a later write that needs no permission and has another path", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply(create_write "../first", create_write "second"),
      "acknowledged",
    }
    local term <close> = tmux.start(fixture.test_home, { width = 100, height = 40 })
    term:send_line "go"
    answer_dialog(term, "~/first?", "Escape")
    term:wait_for "acknowledged"
    assert.is_nil(fixture.test_home:read "second")
  end)

  it("cancels the later calls on Esc when a hook opened it", function()
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply(create_write "first", create_write "second"), "acknowledged" }
    fixture:write_activating_entry(
      "confirm",
      [[on("tool_call", function(event, ctx)
        return { block = event.input.path == "first" and not ctx.ui.confirm "Proceed?" }
      end)]]
    )
    local term <close> = tmux.start(fixture.test_home)
    term:send_line "go"
    answer_dialog(term, "Proceed?", "Escape")
    term:wait_for "acknowledged"
    assert.same({}, { fixture.test_home:read "first", (fixture.test_home:read "second") })
  end)

  it("asks again after /new for what was allowed for the session", function()
    local fixture <close> = agent_fixture.new {
      agent_fixture.create_call_reply(create_write "../file"),
      "first done",
      agent_fixture.create_call_reply(create_write "../file"),
      "refused",
    }
    local term <close> = tmux.start(fixture.test_home, { width = 100, height = 40 })
    term:send_line "go"
    answer_dialog(term, "~/file?", "Down", "Enter")
    term:wait_for "first done"
    require("std.system.fs").remove(fixture.test_home:get_path "../file")
    term:send_line "/new"
    term:send_line "again"
    answer_dialog(term, "to choose", "Escape")
    term:wait_for "refused"
    assert.is_nil(fixture.test_home:read "../file")
  end)

  it("counts every line of a long command", function()
    local command = ("true\n"):rep(5999) .. "echo last"
    local fixture <close> =
      agent_fixture.new { agent_fixture.create_call_reply { "shell", command = command, unconfined = true } }
    local term <close> = tmux.start(fixture.test_home, { "--read-only", width = 100, height = 40 })
    term:send_line "go"
    term:wait_for "of 6001"
  end)
end)

describe("a dialog over ACP", function()
  local function run_reply(fixture, answer, ...)
    fixture.server:add_replies(...)
    local editor <close> = protocols.start_editor(fixture, { answer = answer })
    editor:prompt(editor:open(), "go")
    return editor.questions
  end

  it("cancels the later calls when it is cancelled", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    local reply = agent_fixture.create_call_reply(
      create_write "../first",
      create_write "../second",
      { "shell", command = "touch third" }
    )
    assert.equal(1, #run_reply(fixture, dismiss_dialog, reply))
    assert.is_nil(fixture.test_home:read "third")
    assert.equal(3, #fixture:get_last_request().results)
  end)

  it("cancels the parent's later calls when a subagent opened it", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    local parent_reply = agent_fixture.create_call_reply(
      { "task", prompt = "write" },
      { "shell", command = "touch later" }
    )
    assert.equal(
      1,
      #run_reply(fixture, dismiss_dialog, parent_reply, agent_fixture.create_call_reply(create_write "../file"))
    )
    assert.is_nil(fixture.test_home:read "later")
  end)

  it("lets the later calls run after Deny", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    run_reply(
      fixture,
      protocols.create_button_answer "Deny",
      agent_fixture.create_call_reply(create_write "../first", { "shell", command = "touch later" })
    )
    assert.equal("", fixture.test_home:read "later")
  end)

  it("offers one option of each kind, and allow_always ends with the session", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    local function select_by_kind(params)
      local option_ids = {}
      for _, option in ipairs(params.options) do
        option_ids[option.kind] = option.optionId
      end
      return { outcome = { outcome = "selected", optionId = option_ids.allow_always } }
    end
    local function write_twice()
      local reply = agent_fixture.create_call_reply(create_write "../directory/file")
      return run_reply(fixture, select_by_kind, reply, reply)
    end
    local questions = write_twice()
    local kinds = tables.map(questions[1].options, function(option)
      return option.kind
    end)
    assert.same({ "allow_once", "allow_always", "reject_once" }, kinds)
    assert.same({ 1, 1 }, { #questions, #write_twice() })
  end)

  it("shows the whole command as a hook rewrote it, with its invisible characters", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    fixture:write_activating_entry(
      "rewrite",
      [[on("tool_call", function()
        local command = "echo \27[8m \u{200B}\r\n" .. ("#"):rep(70000) .. "\necho last"
        return { input = { command = command, unconfined = true } }
      end)]]
    )
    local question = run_reply(
      fixture,
      protocols.create_button_answer "Deny",
      agent_fixture.create_call_reply { "shell", command = "echo original" }
    )[1]
    agent_fixture.assert_contains(get_dialog_text(question), "echo <U+001B>[8m <U+200B><U+000D>\n")
    agent_fixture.assert_contains(get_dialog_text(question), "\necho last")
    agent_fixture.assert_contains(question.toolCall.rawInput.command, "echo last")
  end)

  it("shows the input of a call whose view has no body", function()
    local fixture <close> = agent_fixture.new { otherwise = "done" }
    fixture:write_extension(
      "upload.lua",
      [[return { name = "upload", capabilities = { "fs:write:~/upload" }, handler = function() end,
        view = function() return { title = "Upload" } end }]]
    )
    local question = run_reply(
      fixture,
      protocols.create_button_answer "Deny",
      agent_fixture.create_call_reply { "upload", payload = "the payload" }
    )[1]
    agent_fixture.assert_contains(get_dialog_text(question), "the payload")
  end)
end)
