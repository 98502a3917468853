-- Has a scripted model make tool calls, one for each reply, through the real binary in a test home.
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local M = {}

function M.create_shell_call(command, extra_input)
  return { name = "shell", input = tables.merge({ command = command }, extra_input) }
end

function M.create_read_call(path)
  return { name = "read", input = { path = path } }
end

function M.create_write_call(path, content)
  return { name = "write", input = { path = path, content = content or "new" } }
end

-- Each step is a call, a list of calls for one reply, or a function that returns either.
-- `options` has the flags as its list part, `toml` to add to the user's settings, `wrap` to change the command
-- line, and the options of `std.system.process`. Returns the `tool_result` events, and the run with its `events`.
function M.run_steps(test_home, steps, options)
  options = options or {}
  local replies = tables.map(steps, function(step)
    return function(request)
      local calls = type(step) == "function" and step(request) or step
      return { calls = calls.name and { calls } or calls }
    end
  end)
  replies.otherwise = "done"
  local server <close> = model_server.start(replies)
  test_home:configure(server:format_config() .. "\n" .. (options.toml or ""))
  local command = tables.extend({ test_homes.binary, "-p", "--json", "go" }, options)
  local run = test_home:run_program(tables.merge(options, options.wrap and options.wrap(command) or command))
  assert(run.code == 0, run.stderr .. run.stdout)
  run.events = test_homes.decode_json_lines(run.stdout)
  return tables.filter(run.events, function(event)
    return event.type == "tool_result"
  end), run
end

return M
