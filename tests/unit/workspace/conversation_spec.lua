local Conversation = require "std.workspace.conversation"
local async = require "std.system.async"
local message = require "std.services.message"
local tables = require "std.util.tables"
local testing = require "panto.testing"

describe("a Conversation", function()
  local session, workspace, conversation, events

  local function open_conversation(options)
    conversation = Conversation.new(options)
    events = {}
    conversation:subscribe(function(event)
      table.insert(events, event)
    end)
    assert(conversation:open(workspace, {}))
  end

  local function start_conversation(options)
    open_conversation(options)
    conversation:start()
    conversation:wait_until_idle()
  end

  local function list_fields(event_type, field)
    return tables.map(events, function(event)
      return event.type == event_type and event[field] or nil
    end)
  end

  local function add_replies(...)
    tables.extend(session.replies, { ... })
  end

  local function register_command(command)
    workspace.registry:add_item("command", command.name, command)
  end

  -- Starts a turn with `start_turn`, and returns a function that lets the model reply.
  local function start_blocked_turn(start_turn)
    local request_started = async.channel()
    local reply_gate = async.channel()
    add_replies(function()
      request_started:close()
      return reply_gate:receive()
    end)
    if start_turn then
      start_turn()
    else
      conversation:submit "first"
    end
    request_started:receive()
    return function(reply)
      reply_gate:send(reply or "ok")
      conversation:wait_until_idle()
    end
  end

  before_each(function()
    session = testing.start { sources = {}, files = { ["notes.txt"] = "file content" } }
    workspace = session.extensions.workspace
  end)

  after_each(function()
    conversation:close()
    session:close()
  end)

  it("queues input until it is started", function()
    open_conversation()
    add_replies "ok"
    conversation:submit "early"
    assert.same({ { "early" }, 0 }, { conversation:list_queued() })
    conversation:start()
    conversation:wait_until_idle()
    assert.same({ "startup", "prompt" }, list_fields("input_started", "kind"))
    assert.same({ "early" }, list_fields("user_message", "text"))
  end)

  it("steers the running turn by default, and queues a prompt in queue mode", function()
    start_conversation()
    local finish_turn = start_blocked_turn()
    add_replies("ok", "ok")
    conversation:submit("queued", { mode = "queue" })
    conversation:submit "steering"
    assert.same({ { "steering", "queued" }, 1 }, { conversation:list_queued() })
    finish_turn()
    assert.same({ "first", "steering", "queued" }, list_fields("user_message", "text"))
    assert.equal(2, #list_fields("turn_start", "type"))
  end)

  it("dequeues the last input first", function()
    start_conversation()
    local finish_turn = start_blocked_turn()
    conversation:submit "steering"
    conversation:submit "/status-later"
    assert.equal("/status-later", conversation:dequeue_last())
    assert.equal("steering", conversation:dequeue_last())
    assert.is_nil(conversation:dequeue_last())
    finish_turn()
    assert.same({ "first" }, list_fields("user_message", "text"))
  end)

  it("returns the queued input when it is cancelled", function()
    start_conversation()
    start_blocked_turn()
    conversation:submit("second", { mode = "queue" })
    conversation:submit("third", { mode = "queue" })
    conversation:cancel()
    conversation:wait_until_idle()
    assert.same({ "third", "second" }, list_fields("input_returned", "text"))
    assert.same({ true }, list_fields("error", "cancelled"))
  end)

  it("returns the queued input when a turn fails", function()
    start_conversation()
    local finish_turn = start_blocked_turn()
    conversation:submit("second", { mode = "queue" })
    finish_turn { error = "broken" }
    assert.same({ "second" }, list_fields("input_returned", "text"))
    assert.equal(1, #session.requests)
  end)

  it("runs queued input after a turn that an extension started", function()
    start_conversation()
    local finish_turn = start_blocked_turn(function()
      async.spawn(conversation.agent.run, conversation.agent, "from an extension")
    end)
    add_replies "ok"
    conversation:submit("queued", { mode = "queue" })
    assert.is_true(conversation:is_busy())
    finish_turn()
    assert.same({ "from an extension", "queued" }, list_fields("user_message", "text"))
  end)

  it("runs an anytime command during a turn", function()
    start_conversation()
    local command_called = async.channel()
    register_command {
      name = "ping",
      anytime = true,
      handler = function()
        command_called:send(conversation.agent:busy())
      end,
    }
    local finish_turn = start_blocked_turn()
    conversation:submit "/ping"
    assert.is_true(command_called:receive())
    finish_turn()
  end)

  it("runs the prompts of a command before the input that was queued earlier", function()
    open_conversation()
    register_command {
      name = "twice",
      handler = function(arguments, ctx)
        ctx.send(arguments .. " 1")
        ctx.send(arguments .. " 2")
        return "sent"
      end,
    }
    add_replies("ok", "ok", "ok")
    conversation:submit "/twice step"
    conversation:submit "last"
    conversation:start()
    conversation:wait_until_idle()
    assert.same({ "step 1", "step 2", "last" }, list_fields("user_message", "text"))
    assert.same({ "sent" }, list_fields("command_output", "text"))
  end)

  it("adds the front end's context fields to the ctx of a command", function()
    start_conversation { context_fields = { tui = "terminal api" } }
    register_command {
      name = "show",
      handler = function(_, ctx)
        return ctx.tui
      end,
    }
    conversation:run_until_idle "/show"
    assert.same({ "terminal api" }, list_fields("command_output", "text"))
  end)

  it("rejects an unknown command and returns its line", function()
    start_conversation()
    conversation:run_until_idle "/statsu now"
    assert.same({ "unknown_command" }, list_fields("command_error", "code"))
    assert.matches("did you mean /status", list_fields("command_error", "message")[1])
    assert.same({ "/statsu now" }, list_fields("input_returned", "text"))
    assert.same({}, session.requests)
  end)

  it("runs a shell command in a terminal, and records it unless it starts with !!", function()
    start_conversation { is_terminal = true }
    conversation:run_until_idle "!echo recorded; exit 3"
    conversation:run_until_idle "!!echo private"
    assert.same({ "recorded\n", "private\n" }, list_fields("shell_finished", "output"))
    assert.same({ "exit status 3" }, list_fields("shell_finished", "outcome"))
    assert.equal(1, #conversation.agent.session.view.messages)
  end)

  it("attaches a mentioned file in a terminal", function()
    start_conversation { is_terminal = true }
    add_replies "ok"
    conversation:run_until_idle "read @notes.txt"
    assert.matches("file content", message.text(conversation.agent.session.view.messages[1]))
  end)

  it("sends ! and @ as plain text outside a terminal", function()
    start_conversation()
    add_replies "ok"
    conversation:run_until_idle "!cat @notes.txt"
    assert.same({ "!cat @notes.txt" }, list_fields("user_message", "text"))
  end)

  it("runs no queued input after it is closed", function()
    start_conversation()
    start_blocked_turn()
    conversation:close()
    conversation:submit "late"
    assert.is_false(conversation:is_busy())
    assert.equal(1, #session.requests)
  end)
end)
