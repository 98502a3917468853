local client = require "support.provider_client"
local formats = require "std.services.session.format"
local fuzz = require "support.fuzz"
local json = require "std.json"
local model_server = require "support.model_server"
local model_streams = require "support.model_streams"
local request_builder = require "std.services.providers.request_builder"
local sse = require "std.util.sse"

local REPLY = {
  thinking = { "Let me ", "see." },
  text = { "One ", "é", ' "two" ', "three\\" },
  calls = { { name = "shell", input = { command = "ls" } }, { name = "shell", input = { command = "pwd" } } },
}
local KEYWORDS = { "data: ", "data:", "event: error\n", "error: ", "id: ", "retry: ", ": ping\n", "[DONE]" }
-- stylua: ignore
local FIELDS = {
  "error", "refusal", "reasoning", "reasoning_details", "extra_content", "signature", "data", "usage", "content", "index",
  "id", "name", "input", "arguments", "output", "status", "phase", "stop_reason", "finish_reason", "message",
}

local function generate_mutated_stream(style)
  local events = model_streams.render_events(style, REPLY, 1)
  if math.random(4) == 1 then
    return fuzz.mutate_text(table.concat(events), KEYWORDS)
  end
  for _ = 1, math.random(2) do
    local index = math.random(#events)
    if math.random(5) == 1 then
      events[index] = fuzz.pick_item { "", fuzz.pick_item(events), events[index]:rep(2) }
    else
      events[index] = events[index]:gsub("{[^\n]*", function(data)
        return fuzz.mutate_json(data, FIELDS)
      end)
    end
  end
  return table.concat(events)
end

describe("the SSE parser, fuzzed", function()
  local function parse_events(chunks)
    local events = {}
    local parser = sse.parser(function(data, is_error)
      events[#events + 1] = (is_error and "error " or "data ") .. data
    end)
    for _, chunk in ipairs(chunks) do
      assert.is_true(parser:feed(chunk))
    end
    parser:feed()
    return events
  end

  it("returns the same events for any chunking", function()
    fuzz.check_property(300, function()
      return fuzz.mutate_text(
        table.concat((model_streams.render_events(fuzz.pick_item(model_server.STYLES), REPLY, 1))),
        KEYWORDS
      )
    end, function(stream)
      assert.same(parse_events { stream }, parse_events(fuzz.split_randomly(stream)))
    end)
  end)
end)

describe("a stream that the fuzzer found", function()
  it("fails with a message if a reasoning detail is not an object", function()
    local raw = 'data: {"choices":[{"delta":{"reasoning_details":["x"]}}]}\n\n'
    assert.matches("event", client.run_script("openai_chat", { { raw = raw } }).failure.message)
  end)
end)

for _, style in ipairs(model_server.STYLES) do
  describe("a stream of " .. style .. ", fuzzed", function()
    it("fails with a message, or yields a reply that can be saved, loaded and sent in every style", function()
      local raw
      local server <close> = model_server.start {
        otherwise = function()
          return { raw = raw }
        end,
      }
      local reply_count = 0
      fuzz.check_property(300, function()
        return generate_mutated_stream(style)
      end, function(stream)
        raw, server.requests[1], server.http.requests[1] = stream, nil, nil
        local result = client.send_request(client.create_request(server, style))
        assert.is_string(result.reply and "" or result.failure.message)
        local message = result.reply or result.partial.message
        reply_count = reply_count + (result.reply and 1 or 0)
        if message then
          local line = json.encode { type = "message", id = 1, time = 1, message = message }
          local content = assert(formats.parse_file(line:gmatch "..?.?.?.?.?.?", "session"))
          assert.same({}, content.warnings, line)
          local messages =
            { client.create_user_message "hi", content.entries[1].message, client.create_user_message "more" }
          for _, next_style in ipairs(model_server.STYLES) do
            local request = request_builder.build_request(
              client.create_request(server, next_style, { messages = messages }),
              { token = "t" }
            )
            assert(json.decode(table.concat(type(request.body) == "table" and request.body or { request.body })))
          end
        end
        for _, event in ipairs(result.events) do
          json.encode(event)
        end
      end)
      assert.is_true(reply_count > 0)
    end)
  end)
end
