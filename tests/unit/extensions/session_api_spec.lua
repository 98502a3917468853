local message = require "std.services.message"
local panto = require "panto"
local store = require "std.services.session.store"

describe("the session API", function()
  local test_session, conversation, errors

  before_each(function()
    test_session = panto.testing.start { sources = {}, replies = { "ok" } }
    local workspace = test_session.extensions.workspace
    conversation = assert(workspace:create_conversation { is_terminal = true, agent = { session = true } })
    errors = {}
    conversation:subscribe(function(event)
      if event.type == "command_error" then
        table.insert(errors, event.message)
      end
    end)
    conversation:start()
    conversation:run_until_idle "first"
  end)

  after_each(function()
    test_session:close()
  end)

  it("restores labels and custom entries, and keeps them from the model", function()
    local session = conversation.agent.session
    local entry_id = session:append_entry("acme.note", { count = 2 })
    session:set_label(entry_id, "checkpoint")
    session:sync_log()
    session:close()
    local restored <close> = assert(store.open_session(assert(store.find_session(session.id)), session.header.cwd))
    assert.same({ count = 2 }, restored.by_id[entry_id].data)
    assert.same({ [entry_id] = "checkpoint" }, restored.labels)
    assert.equal(2, #restored.view.messages)
  end)

  it("rejects a label for an entry that does not exist", function()
    assert.error_matches(function()
      conversation.agent.session:set_label(999, "a")
    end, "`entry_id` 999 is not an entry")
  end)

  it("stays in the session when a session_switch hook blocks", function()
    panto.ext.on("session_switch", function(event)
      return { block = "no " .. event.reason }
    end)
    local session = conversation.agent.session
    conversation:run_until_idle "/new"
    conversation:run_until_idle "/fork"
    assert.equal(session, conversation.agent.session)
    assert.same({ "/new: Blocked by the script: no new", "/fork: Blocked by the script: no fork" }, errors)
  end)

  it("lets a user_shell hook replace, answer or block a command", function()
    local responses = { a = { command = "echo replaced" }, b = { output = "answered" }, c = { block = "not here" } }
    panto.ext.on("user_shell", function(event)
      return responses[event.command]
    end)
    for _, line in ipairs { "!a", "!b", "!c" } do
      conversation:run_until_idle(line)
    end
    local messages = conversation.agent.session.view.messages
    assert.equal(4, #messages)
    assert.equal("replaced\n", messages[3].content[2].text)
    assert.matches("answered", message.text(messages[4]))
    assert.same({ "Blocked by the script: not here" }, errors)
  end)
end)
