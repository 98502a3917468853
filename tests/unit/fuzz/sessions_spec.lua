local client = require "support.provider_client"
local export = require "std.services.session.export"
local formats = require "std.services.session.format"
local fs = require "std.system.fs"
local fuzz = require "support.fuzz"
local model_server = require "support.model_server"
local request_builder = require "std.services.providers.request_builder"
local sessions = require "std.services.session"
local token_estimate = require "std.agent.token_estimate"
local text = require "std.util.text"

local SAMPLE = assert(fs.read "tests/fixtures/session-v1.jsonl")
-- stylua: ignore
local FIELDS = {
  "text", "arguments", "wire", "signature", "error", "is_error", "details", "summary", "usage", "cost", "stop", "name",
  "call_id", "parent", "first_kept", "tools", "blocks", "message",
}

local function generate_mutated_file()
  if math.random(4) == 1 then
    return fuzz.mutate_text(SAMPLE)
  end
  local lines = text.split(text.trim(SAMPLE), "\n")
  for _ = 1, math.random(3) do
    local index = math.random(#lines)
    lines[index] = math.random(8) == 1 and fuzz.pick_item(lines) or fuzz.mutate_json(lines[index], FIELDS)
  end
  return table.concat(lines, "\n")
end

describe("a session file, fuzzed", function()
  it("is rejected with a message, or can be exported, measured and sent in every style", function()
    fuzz.check_property(1500, generate_mutated_file, function(data)
      local content, err = formats.parse_file(data:gmatch "..?.?.?.?.?.?", "session")
      if not content then
        return assert.matches("newer panto", err)
      end
      local session =
        sessions.restore_session(content.header or sessions.new("/").header, content.entries, content.lines)
      for _, format in ipairs { "text", "markdown", "html" } do
        for chunk in export.iterate_chunks(session, format) do
          assert(utf8.len(chunk) and not chunk:find "\27")
        end
      end
      local added = session:add_message(client.create_user_message "next")
      assert(added.id > 0 and session:path()[#session:path()] == added)
      assert(math.type(token_estimate.estimate_context(session.view, 0)))
      for _, style in ipairs(model_server.STYLES) do
        local fields = { messages = session.view.messages, system = session.view.system }
        assert(
          request_builder.build_request(
            client.create_request({ url = "http://127.0.0.1:9" }, style, fields),
            { token = "t" }
          ).body
        )
      end
    end)
  end)

  it("loses only the damaged line", function()
    local entry_count = #assert(formats.parse_file(SAMPLE:gmatch "..?.?.?.?.?.?", "session")).entries
    fuzz.check_property(300, function()
      local lines = text.split(text.trim(SAMPLE), "\n")
      local index = math.random(#lines)
      lines[index] = lines[index]:sub(1, math.random(#lines[index] - 1))
      return table.concat(lines, "\n")
    end, function(data)
      local content = assert(formats.parse_file(data:gmatch "..?.?.?.?.?.?", "session"))
      assert.equal(content.header and entry_count - 1 or entry_count, #content.entries)
      assert.matches("^session:%d+: the line is damaged", content.warnings[1])
    end)
  end)
end)
