-- Streams recorded from real servers, if a directory of them exists beside the checkout.
local client = require "support.provider_client"
local fs = require "std.system.fs"
local json = require "std.json"
local message = require "std.services.message"
local model_server = require "support.model_server"
local tables = require "std.util.tables"
local uv = require "luv"

local RECORDINGS_DIRECTORY = "../shared/streams"
local STOPS = { max_tokens = "length", length = "length", refusal = "refusal" }

local function replay_stream(expected, stream, piece_size)
  local server <close> = model_server.start { { raw = stream, piece_size = piece_size }, "next" }
  local request = client.create_request(server, expected.style)
  local result = client.send_request(request)
  local reply = result.reply or result.partial.message or { content = {} }
  assert.equal(expected.text, result.text)
  assert.equal(expected.thinking, result.thinking)
  assert.equal(expected.text, message.text(reply))
  assert.same(expected.usage, (result.reply or result.events[#result.events] or {}).usage)
  local calls = tables.map(message.select(reply, "tool_call"), function(call)
    local input = not call.cut and json.decode(call.arguments, true) or nil
    return { id = call.id, name = call.name, input = input, raw_input = call.cut and call.arguments }
  end)
  assert.same(expected.tool_calls, calls)
  if expected.error then
    assert.truthy(result.failure.message:find(expected.error.message, 1, true))
    return
  end
  local default_stop = "end"
  if calls[1] then
    default_stop = "tool_use"
  elseif stream:find '"refusal":"%a' then
    default_stop = "refusal"
  end
  assert.equal(STOPS[expected.stop] or default_stop, reply.stop)

  tables.extend(request.messages, { reply, client.create_user_message "go on" })
  client.send_request(request)
  local offset = 1
  for _, opaque in ipairs(expected.opaque) do
    offset = assert(server.requests[2].raw:find(json.encode(opaque), offset, true), "not sent back: " .. opaque)
  end
  assert.same({}, server.rejected)
end

describe("a recorded stream", function()
  local listing = uv.fs_scandir(RECORDINGS_DIRECTORY)
  if not listing then
    pending "needs the directory of recordings"
    return
  end
  for file in uv.fs_scandir_next, listing do
    local name = file:match "^(.*)%.sse$"
    if name then
      it(name .. " is parsed to the expected reply with any chunk size", function()
        local expected = assert(json.decode(assert(fs.read(("%s/%s.json"):format(RECORDINGS_DIRECTORY, name))), true))
        local stream = assert(fs.read(RECORDINGS_DIRECTORY .. "/" .. file))
        replay_stream(expected, stream)
        replay_stream(expected, stream, math.max(7, #stream // 2000))
      end)
    end
  end
end)
