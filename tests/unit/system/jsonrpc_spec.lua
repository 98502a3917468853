local async = require "std.system.async"
local json = require "std.json"
local jsonrpc = require "std.system.jsonrpc"

-- Returns a client and a server connected in memory. The server cancels each request that the client abandons.
local function connect_peers(handlers)
  local client, server
  server = jsonrpc.peer {
    handlers = handlers,
    send = function(line)
      client:receive(line)
      return true
    end,
  }
  client = jsonrpc.peer {
    send = function(line)
      server:receive(line)
      return true
    end,
    on_abandon = function(id)
      server:cancel(id)
    end,
  }
  return client, server
end

describe("std.system.jsonrpc", function()
  it("matches responses that arrive out of order", function()
    local gate = async.channel()
    local client = connect_peers {
      first = function(params)
        return { params.n, gate:receive() }
      end,
      second = function()
        gate:send(json.null)
      end,
    }
    local first = async.spawn(client.request, client, "first", { n = 1 })
    async.checkpoint()
    assert.same({}, client:request "second")
    assert.same({ 1, json.null }, first:await())
  end)

  it("converts each kind of handler failure to an error response", function()
    local client = connect_peers {
      raises = function()
        error("boom", 0)
      end,
      refuses = function()
        return jsonrpc.create_failure(-5, "no")
      end,
      unsendable = function()
        return { print }
      end,
    }
    assert.same({ code = -32603, message = "boom" }, select(2, client:request "raises"))
    assert.same({ code = -5, message = "no" }, select(2, client:request "refuses"))
    assert.equal(-32603, select(2, client:request "unsendable").code)
    assert.equal(-32601, select(2, client:request "missing").code)
  end)

  it("cancels the handler of an abandoned request", function()
    local stopped
    local client, server = connect_peers {
      wait = function()
        stopped = not pcall(async.sleep, 600000)
      end,
    }
    assert.is_false((async.timeout(5, function()
      client:request "wait"
    end)))
    repeat
      async.checkpoint()
    until stopped
    server:close "done"
  end)

  it("fails pending and later calls when the peer closes", function()
    local client, server = connect_peers {
      wait = function()
        async.sleep(600000)
      end,
    }
    async.spawn(client.close, client, "gone")
    assert.same({ code = -32603, message = "gone", unanswered = true }, select(2, client:request "wait"))
    assert.is_nil((client:notify "more"))
    server:close "done"
  end)

  it("starts handlers in the order of arrival, despite malformed input", function()
    local methods = {}
    local peer = jsonrpc.peer {
      handlers = {
        ["*"] = function(_, method)
          methods[#methods + 1] = method
        end,
      },
      send = function(line)
        return assert(json.decode(line))
      end,
    }
    local batch = '[{"id":1,"method":"a"},{"method":"b","params":null},{"id":null,"error":7},{"id":"x","method":"c"}]'
    peer:receive(batch)
    async.checkpoint()
    assert.same({ "a", "b", "c" }, methods)
    math.randomseed(7)
    for _ = 1, 2000 do
      local offset = math.random(#batch)
      peer:receive(
        batch:sub(1, offset - 1)
          .. ({ "", "null", "[", '"', "{}", "1.5" })[math.random(6)]
          .. batch:sub(offset + math.random(4))
      )
    end
    async.checkpoint()
    assert.is_true(#methods > 3)
  end)
end)
