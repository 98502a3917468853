--- The stdio transport: a child process that reads and writes one message per line.
local panto = require "panto"

local M = {}

local EXIT_TIMEOUT_MS <const> = 300

--- Waits until the process exits or closes stdout, and returns the reason. Either can happen without the other: a
--- child of the server can keep the pipe open, and a server can close it and keep running.
---@async
---@param process panto.Process
---@param stdout_task panto.Task
---@param stderr_task panto.Task
---@return string reason
local function wait_for_disconnect(process, stdout_task, stderr_task)
  panto.async.race {
    function()
      process:wait()
    end,
    function()
      stdout_task:join()
    end,
  }
  panto.async.timeout(EXIT_TIMEOUT_MS, function()
    stdout_task:join()
    stderr_task:join()
    process:wait()
  end)
  local read_error = stdout_task.done and select(2, stdout_task:join())
  if read_error then
    return tostring(read_error)
  elseif process.code then
    return "exited with status " .. process.code
  end
  return "closed its output"
end

---@param settings panto.McpSettings
---@param connection panto.McpConnection
---@return panto.McpTransport? transport
---@return string? err
function M.open_transport(settings, connection)
  local process, err = panto.proc.spawn(settings.spawn)
  if not process then
    if settings.spawn[1]:find "^[^/]+ " then
      err = err .. "; `command` is the program alone, and its arguments go in `args`"
    end
    return nil, err
  end
  local stderr_task = panto.async.spawn(function()
    for chunk in process.stderr.read, process.stderr do
      connection.options.append_log(chunk)
    end
  end)
  local stdout_task = panto.async.spawn(connection.peer.read, connection.peer, process.stdout)
  local monitor_task = panto.async.spawn(function()
    connection.peer:close(wait_for_disconnect(process, stdout_task, stderr_task))
  end)

  return {
    send = panto.jsonrpc.lines_to(process.stdin),
    close = function()
      monitor_task:cancel()
      process.stdin:close()
      process:wait(EXIT_TIMEOUT_MS)
      process:stop()
      -- Ends any process that remains in the server's process group.
      process:kill "sigkill"
      process:close()
    end,
  }
end

return M
