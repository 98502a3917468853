-- Starts `scripts/real-model` on a free loopback port.
local async = require "std.system.async"
local http = require "std.system.http"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local STARTUP_TIMEOUT_SECONDS = 300

local function find_free_port()
  local socket = assert(uv.new_tcp())
  assert(socket:bind("127.0.0.1", 0))
  local port = socket:getsockname().port
  socket:close()
  return tostring(port)
end

-- Returns `{ url, process }` once the server is healthy. `flags` are passed to llama-server.
function M.start_server(model_size, flags)
  local port = find_free_port()
  -- One thread, since several spin against each other on a busy machine.
  local command = tables.extend({ test_homes.checkout .. "/scripts/real-model", port, "--threads", "1" }, flags)
  command.env = { PANTO_GGUF = false, PANTO_MODEL_SIZE = model_size }
  local server = { url = "http://127.0.0.1:" .. port, process = assert(proc.spawn(command)) }
  local deadline = os.time() + STARTUP_TIMEOUT_SECONDS
  while (http.fetch(server.url .. "/health") or {}).status ~= 200 do
    assert(not server.process.code and os.time() < deadline, "scripts/real-model did not start; run it to see why")
    async.sleep(50)
  end
  return server
end

return M
