local fs = require "std.system.fs"
local json = require "std.json"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local tables = require "std.util.tables"

local MIB <const> = 1 << 20
local MEMORY_LIMIT <const> = 'ulimit -v 524288; export MALLOC_ARENA_MAX=1; exec "$@"'

-- Creates a session with `message_count` messages of 1 MiB, all replaced by a summary.
local function create_large_session(message_count)
  local fixture = agent_fixture.new { otherwise = "ok" }
  assert.equal(0, fixture.test_home:run({ "-p", "first" }).code)
  local lines = fixture:read_session_lines()
  local id = lines[#lines].id
  local file <close> = assert(fs.open(fixture:list_session_files()[1], "append"))
  local function append_entry(entry)
    id = id + 1
    assert(file:write(json.encode(tables.merge(entry, { id = id, parent = id - 1, time = 1 })) .. "\n"))
  end
  local padding = ("."):rep(MIB)
  for index = 1, message_count do
    local content = { { type = "text", text = ("message %d "):format(index) .. padding } }
    append_entry { type = "message", message = { role = index % 2 == 1 and "user" or "assistant", content = content } }
  end
  append_entry { type = "message", message = { role = "user", content = { { type = "text", text = "retained" } } } }
  append_entry { type = "compaction", summary = "the summary", first_kept = id }
  return fixture
end

local function run_with_memory_limit(fixture, args)
  local result =
    fixture.test_home:run_program(tables.extend({ "sh", "-c", MEMORY_LIMIT, "sh", test_homes.binary }, args))
  assert.equal(0, result.code, result.stderr)
  return result
end

describe("a large session", function()
  it("resumes past 1 GiB in less memory than its size", function()
    local fixture <close> = create_large_session(1030)
    run_with_memory_limit(fixture, { "-cp", "next" })
    local prompts = table.concat(fixture:get_last_request().users, "\n")
    assert.matches("the summary%s+retained%s+next$", prompts)
  end)

  it("exports the messages that are not in memory", function()
    local fixture <close> = create_large_session(34)
    run_with_memory_limit(fixture, { "sessions", "export", "-o", "out.md" })
    local document = fixture.test_home:read "out.md"
    assert.equal(34, select(2, document:gsub("\nmessage %d+ %.", "")))
    assert.is_true(#document > 34 * MIB)
  end)

  it("encodes the messages that are not in memory as JSON", function()
    local fixture <close> = create_large_session(34)
    local entries = json.decode(run_with_memory_limit(fixture, { "sessions", "show", "--json" }).stdout).entries
    assert.equal("message 34 " .. ("."):rep(MIB), entries[#entries - 2].message.content[1].text)
  end)

  it("branches from a message that is not in memory", function()
    local fixture <close> = create_large_session(34)
    local result = fixture.test_home:run_lua(([[
      local agent = assert(require("panto").agent { session = %q })
      agent:branch(agent.session:path()[7].id)
      assert(agent:run "next")
    ]]):format(fixture:read_session_lines()[1].id))
    assert.equal(0, result.code, result.stderr)
    assert.equal("message 1 " .. ("."):rep(MIB), fixture:get_last_request().users[2])
  end)
end)
