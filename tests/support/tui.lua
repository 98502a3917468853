-- A test home, a scripted model server and panto in tmux, which are closed together.
local async = require "std.system.async"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"

local M = {}

-- `options` are those of `tmux.start`, with `config` (more TOML), `files` and `extension` (the body of its `activate`).
function M.start(script, options)
  options = options or {}
  local test_home = test_homes.new()
  local server = model_server.start(script or {})
  test_home:configure(server:format_config() .. (options.config or ""))
  for path, content in pairs(options.files or {}) do
    test_home:write(path:gsub("^<user>", test_home.user):gsub("^<data>", test_home.data) .. "", content)
  end
  if options.extension then
    local source = 'local panto = require "panto"\nreturn { name = "test.one", activate = function()\n%s\nend }'
    test_home:write(test_home.user .. "/extensions/one.lua", source:format(options.extension))
  end
  local term = tmux.start(test_home, options)
  term.server = server
  return setmetatable(term, {
    __index = getmetatable(term),
    __close = function()
      term:close()
      server:close()
      test_home:close()
    end,
  })
end

-- Returns a function for a reply's `gate`, and a function that opens the gate.
function M.create_gate()
  local channel = async.channel()
  return function()
    channel:receive()
  end, function()
    channel:close()
  end
end

-- Waits for the model server's request with the index `number`.
function M.wait_for_request(term, number)
  return term:wait_until(function()
    return term.server.requests[number]
  end, "request " .. number)
end

function M.generate_lines(count, pattern)
  local lines = {}
  for number = 1, count do
    lines[number] = pattern:format(number)
  end
  return lines
end

return M
