local event_coalescer = require "std.services.providers.event_coalescer"
local json = require "std.json"
local sse = require "std.util.sse"

local function feed_stream(parser, stream, get_next_size)
  local offset = 1
  while offset <= #stream do
    local size = get_next_size()
    assert.is_true(parser:feed(stream:sub(offset, offset + size - 1)))
    offset = offset + size
  end
  parser:feed()
end

local function parse_stream(stream, size)
  local received = {}
  local parser = sse.parser(function(data, is_error)
    received[#received + 1] = (is_error and "!" or "") .. data
  end)
  feed_stream(parser, stream, function()
    return size
  end)
  return received
end

describe("the SSE parser", function()
  it("parses every form of event with any line ending and any chunk size", function()
    local stream = "\xEF\xBB\xBFdata: é\n\n: note\n\n\n\ndata:tight\n\nid: 1\nevent: x\ndata: a\ndata:  b\nretry: 5\n\n"
      .. "event: x\ndata: 1\n\nevent: x\ndata: 2\n\nevent: error\ndata: 3\n\nevent: error\ndata: 4\n\nerror: 5\n"
    for _, ending in ipairs { "\n", "\r\n", "\r" } do
      for size = 1, #stream * 2 do
        assert.same(
          { "é", "tight", "a\n b", "1", "2", "!3", "!4", "!5" },
          parse_stream(stream:gsub("\n", ending), size)
        )
      end
    end
  end)

  it("drops an event that is truncated inside a line", function()
    assert.same({ "1" }, parse_stream('data: 1\n\ndata: {"cut', 100))
  end)

  it("rejects an event over the size limit", function()
    local parser, chunk, fed_bytes = sse.parser(error), ("x"):rep(1 << 16), 0
    while parser:feed(chunk) do
      fed_bytes = fed_bytes + #chunk
    end
    assert.equal(sse.EVENT_LIMIT, fed_bytes)
  end)

  it("preserves the text and order of random events that it coalesces", function()
    local fragments = { "a", " b", "", '"', "\\", '\\"', "\n\n", "é", '"}\n\n', '","text":"', "data: " }
    math.randomseed(7)
    for _ = 1, 200 do
      local stream, expected, received = {}, {}, {}
      local function record_characters(list, event)
        for character in event.text:gmatch "." do
          list[#list + 1] = event.part .. character
        end
      end
      for index = 1, 60 do
        local event =
          { part = index // 20, text = fragments[math.random(#fragments)], z = math.random(12) == 1 and "z" or nil }
        record_characters(expected, event)
        stream[index] = "event: delta\ndata: " .. json.encode(event) .. "\n\n"
      end
      local parser = sse.parser(function(data)
        record_characters(received, assert(json.decode(data)))
        return "text"
      end, event_coalescer.coalesce_events)
      feed_stream(parser, table.concat(stream), function()
        return math.random(1 << math.random(12))
      end)
      assert.same(expected, received)
    end
    math.randomseed()
  end)
end)
