-- A test home whose default model is scripted. Hold it in a `<close>` variable.
local fs = require "std.system.fs"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local M = {}

local AgentFixture = {}
AgentFixture.__index = AgentFixture

function AgentFixture:__close()
  self.server:close()
  self.test_home:close()
end

-- Returns a reply that makes the given calls, each written as { "shell", command = "ls" }.
function M.create_call_reply(...)
  return {
    calls = tables.map({ ... }, function(call)
      local input = tables.merge(call)
      input[1] = nil
      return { name = call[1], input = input }
    end),
  }
end

-- Adds TOML to the user's config.toml, after the scripted provider.
function AgentFixture:configure(toml)
  self.test_home:configure(self.server:format_config(self.style) .. "\n" .. toml)
end

-- Writes a source into the user's extensions directory.
function AgentFixture:write_extension(name, source)
  return self.test_home:write(("%s/extensions/%s"):format(self.test_home.user, name), source)
end

-- Writes an entry named `name` whose `activate` runs `body`, with `panto` and `on` in scope.
function AgentFixture:write_activating_entry(name, body)
  local source =
    'local panto = require "panto"\nlocal on = panto.ext.on\nreturn { name = %q, activate = function()\n%s\nend }'
  return self:write_extension(name .. ".lua", source:format(name, body))
end

-- Runs `panto -p --json`, and adds `events` and `of(type)` to the result.
function AgentFixture:run_json(command)
  local run = self.test_home:run(tables.extend(tables.merge(command or { "go" }), { "-p", "--json" }))
  run.events = test_homes.decode_json_lines(run.stdout)
  function run.of(event_type)
    return tables.filter(run.events, function(event)
      return event.type == event_type
    end)
  end
  return run
end

-- Makes the model send the calls in one reply, and returns their `tool_result` events in the calls' order.
function AgentFixture:call_tools(...)
  self.server:add_replies(M.create_call_reply(...), "done")
  local run = self:run_json()
  assert(run.code == 0, run.stderr)
  local by_id = {}
  for _, result in ipairs(run.of "tool_result") do
    by_id[result.id] = result
  end
  return table.unpack(tables.map(run.of "tool_call", function(call)
    return by_id[call.id]
  end))
end

function AgentFixture:get_last_request()
  return self.server.requests[#self.server.requests]
end

function AgentFixture:list_session_files()
  local root = self.test_home.data .. "/sessions"
  local files = {}
  for _, directory in ipairs(fs.list(root) or {}) do
    for _, name in ipairs(fs.list(root .. "/" .. directory)) do
      table.insert(files, ("%s/%s/%s"):format(root, directory, name))
    end
  end
  return files
end

-- Returns the decoded lines of the only session.
function AgentFixture:read_session_lines()
  local files = self:list_session_files()
  assert(#files == 1, #files .. " sessions")
  return test_homes.decode_json_lines(self.test_home:read(files[1]))
end

function M.new(script, style)
  local fixture = setmetatable(
    { test_home = test_homes.new(), server = model_server.start(script or {}), style = style },
    AgentFixture
  )
  fixture:configure ""
  return fixture
end

-- Returns whether a process has ended. A zombie counts as ended.
function M.has_ended(pid)
  local stat = fs.read(("/proc/%d/stat"):format(pid))
  return not stat or stat:find "%) Z " ~= nil
end

function M.assert_contains(haystack, needle)
  haystack = tostring(haystack)
  if not haystack:find(needle, 1, true) then
    error(("expected %q in:\n%s"):format(needle, haystack:sub(1, 3000)), 2)
  end
end

function M.assert_not_contains(haystack, needle)
  if haystack:find(needle, 1, true) then
    error(("did not expect %q in:\n%s"):format(needle, haystack:sub(1, 3000)), 2)
  end
end

return M
