local async = require "std.system.async"
local scheduler = require "std.system.async.scheduler"
local uv = require "luv"

local function sleep_forever()
  async.sleep(1e9)
end

-- Returns a task body that waits forever, and appends `name` to `log` when it is unwound.
local function create_blocking_body(log, name)
  return function()
    local _ <close> = async.defer(function()
      log[#log + 1] = name
    end)
    sleep_forever()
  end
end

describe("std.system.async", function()
  it("preserves nil arguments and results of a task", function()
    local task = async.spawn(function(...)
      async.checkpoint()
      return ...
    end, nil, 2, nil)
    assert.same({ nil, 2, n = 3 }, table.pack(task:await()))
  end)

  it("returns the error object of a failed task from join", function()
    local failure = {}
    assert.equal(failure, select(2, async.spawn(error, failure):join()))
  end)

  it("reports the error of an unobserved task", function()
    local report, reported = scheduler.report_error, async.channel()
    finally(function()
      scheduler.report_error = report
    end)
    scheduler.report_error = function(err)
      reported:send(err)
    end
    async.spawn(error, "lost", 0)
    assert.equal("lost", reported:receive())
  end)

  it("unwinds only the cancelled tasks that have started", function()
    local log = {}
    local started = async.spawn(create_blocking_body(log, "started"))
    async.sleep(1)
    local unstarted = async.spawn(create_blocking_body(log, "unstarted"))
    async.cancel_tasks { started, unstarted }
    assert.same({ "started" }, log)
    assert.is_true(async.is_cancelled(select(2, started:join())))
  end)

  it("defers cancellation until a shield ends", function()
    local gate, entered, received_value = async.channel(), async.channel(), nil
    local task = async.spawn(function()
      entered:send(true)
      received_value = async.shield(gate.receive, gate)
      sleep_forever()
    end)
    entered:receive()
    task:cancel()
    gate:send "passed"
    assert.is_false((task:join()))
    assert.equal("passed", received_value)
  end)

  it("returns the results of `all` in argument order", function()
    math.randomseed(1)
    local bodies, expected = {}, {}
    for index = 1, 200 do
      expected[index] = index
      bodies[index] = function()
        async.sleep(math.random(0, 5))
        return index
      end
    end
    assert.same(expected, async.all(bodies))
    assert.same({}, async.all {})
  end)

  it("leaves no task running after a failed `all`, a race or a timeout", function()
    local log = {}
    assert.has_error(function()
      async.all { create_blocking_body(log, "all"), error }
    end)
    assert.equal(2, (async.race { create_blocking_body(log, "race"), os.time }))
    assert.is_false((async.timeout(5, create_blocking_body(log, "timeout"))))
    assert.same({ "all", "race", "timeout" }, log)
  end)

  it("delivers each item of a channel to one receiver, in order", function()
    local channel, received = async.channel(), {}
    local function receive_items()
      for item in channel.receive, channel do
        received[#received + 1] = item
      end
    end
    local function send_items()
      for item = 1, 5 do
        channel:send(item)
        async.checkpoint()
      end
      channel:close()
    end
    async.all { receive_items, receive_items, send_items }
    assert.same({ 1, 2, 3, 4, 5 }, received)
  end)

  it("waits where a task cannot yield", function()
    local task = async.spawn(function()
      return ("a"):gsub(".", function()
        return async.spawn(string.upper, "b"):await()
      end)
    end)
    assert.equal("B", (task:await()))
  end)

  it("rejects a wait inside a luv callback", function()
    local ok, err = async.wait(function(wake)
      async.after(0, function()
        wake(pcall(async.sleep, 1))
      end)
    end)
    assert.is_false(ok)
    assert.matches("async.spawn", err)
  end)

  it("converts a luv callback to a result or an error", function()
    assert.equal("directory", async.call(uv.fs_stat, "/").type)
    assert.matches("ENOENT", select(2, async.call(uv.fs_stat, "/no/such/file")))
  end)
end)
