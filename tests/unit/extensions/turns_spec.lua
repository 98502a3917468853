local async = require "std.system.async"
local message = require "std.services.message"
local panto = require "panto"
local tables = require "std.util.tables"

describe("the turn API", function()
  local session, workspace

  local function add_replies(...)
    tables.extend(session.replies, { ... })
  end

  local function record_events(agent, event_type, field)
    local values = {}
    agent:listen(function(event)
      if event.type == event_type then
        table.insert(values, event[field])
      end
    end)
    return values
  end

  local function on_first(event_type, handler)
    local unregister
    unregister = panto.ext.on(event_type, function(event, ctx)
      unregister()
      return handler(event, ctx)
    end)
  end

  local function start_conversation()
    local conversation = assert(workspace:create_conversation {})
    conversation:start()
    return conversation
  end

  before_each(function()
    session = panto.testing.start { sources = {} }
    workspace = session.extensions.workspace
  end)

  after_each(function()
    session:close()
  end)

  it("continues a turn with the prompt of a before_turn_end hook", function()
    panto.ext.on("before_turn_end", function(event)
      return { prompt = event.continuation_count == 0 and "fix " .. event.text or nil, fields = { checked = true } }
    end)
    add_replies("draft", "final")
    local prompts = record_events(session.agent, "user_message", "text")
    local result = session.agent:run "go"
    assert.same({ "go", "fix draft" }, prompts)
    assert.equal("final", result.text)
    assert.is_true(result.checked)
  end)

  it("fails a turn with the error of a before_turn_end hook", function()
    panto.ext.on("before_turn_end", function()
      return { error = "tests fail", code = "check_failed", fields = { attempts = 2 } }
    end)
    add_replies "draft"
    local attempts = record_events(session.agent, "error", "attempts")
    assert.same({ nil, "tests fail", "check_failed" }, { session.agent:run "go" })
    assert.same({ 2 }, attempts)
  end)

  it("returns the answer that matches a schema, after telling the model its error", function()
    add_replies('{"count":"many"}', 'Here:\n```json\n{"count":3}\n```')
    local schema = { type = "object", properties = { count = { type = "integer" } } }
    assert.same({ count = 3 }, session.agent:run("count", { schema = schema }).value)
    local messages = session.agent.session.view.messages
    assert.matches('"integer"', message.text(messages[1]), 1, true)
    assert.matches("`answer.count` must be of type integer", message.text(messages[3]), 1, true)
  end)

  it("accepts a schema whose root is not an object", function()
    add_replies "false"
    assert.is_false(session.agent:run("is it?", { schema = { type = "boolean" } }).value)
  end)

  it("fails after three invalid answers", function()
    add_replies("a", "b", "c")
    assert.equal("schema", select(3, session.agent:run("count", { schema = { type = "array" } })))
  end)

  it("names an invalid argument", function()
    assert.error_matches(function()
      session.agent:run("go", { shema = {} })
    end, "`options` has no field `shema`")
    assert.error_matches(function()
      session.agent:create_context().send("go", { mode = "later" })
    end, "`options.mode` must be one of steer, queue")
  end)

  it("reports a turn before the one that its turn_end hook runs", function()
    on_first("turn_end", function(_, ctx)
      ctx.agent:run "second"
    end)
    add_replies("one", "two")
    local results = record_events(session.agent, "result", "text")
    assert.equal("one", session.agent:run("first").text)
    assert.same({ "one", "two" }, results)
  end)

  for _, case in ipairs {
    { hook = "request", mode = "steer", results = { "two" } },
    { hook = "request", mode = "queue", results = { "one", "two" } },
    { hook = "turn_end", results = { "one", "two" } },
    { hook = "result", results = { "one", "two" } },
  } do
    for _, has_conversation in ipairs { false, true } do
      local title = "answers a prompt that a %s hook sends in mode %s, in a %s"
      it(title:format(case.hook, case.mode or "default", has_conversation and "conversation" or "script"), function()
        on_first(case.hook, function(_, ctx)
          ctx.send("second", { mode = case.mode })
        end)
        add_replies("one", "two")
        local conversation = has_conversation and start_conversation()
        local agent = conversation and conversation.agent or panto.agent()
        local results = record_events(agent, "result", "text")
        if conversation then
          conversation:run_until_idle "first"
        else
          agent:run "first"
        end
        assert.same(case.results, results)
      end)
    end
  end

  it("answers a prompt that an error hook sends", function()
    on_first("before_turn_end", function()
      return { error = "rejected" }
    end)
    on_first("error", function(_, ctx)
      ctx.send "retry"
    end)
    add_replies("one", "two")
    local conversation = start_conversation()
    local results = record_events(conversation.agent, "result", "text")
    conversation:run_until_idle "first"
    assert.same({ "two" }, results)
  end)

  it("answers a prompt that is sent after its command has returned", function()
    local command_context
    panto.ext.register_command {
      name = "later",
      handler = function(_, ctx)
        command_context = ctx
      end,
    }
    add_replies "one"
    local conversation = start_conversation()
    local results = record_events(conversation.agent, "result", "text")
    conversation:run_until_idle "/later"
    command_context.send "now"
    conversation:wait_until_idle()
    assert.same({ "one" }, results)
  end)

  it("starts a turn for a prompt that is sent to an idle agent", function()
    add_replies "one"
    local agent = panto.agent()
    agent:send "go"
    local answer = async.wait(function(wake)
      return agent:listen(function(event)
        if event.type == "result" then
          wake(event.text)
        end
      end)
    end)
    assert.equal("one", answer)
  end)
end)
