-- An HTTP/1.1 server on loopback. It runs on the test's own event loop, whenever the test waits.
local async = require "std.system.async"
local stream = require "std.system.stream"
local uv = require "luv"

local M = {}

local Reply = {}
Reply.__index = Reply

-- Starts a chunked response.
function Reply:head(status, headers)
  local lines = { ("HTTP/1.1 %d Scripted"):format(status), "transfer-encoding: chunked" }
  for name, value in pairs(headers or {}) do
    lines[#lines + 1] = name .. ": " .. value
  end
  self.socket:write(table.concat(lines, "\r\n") .. "\r\n\r\n")
end

function Reply:write(data)
  return data == "" or self.socket:write(("%x\r\n"):format(#data) .. data .. "\r\n")
end

function Reply:finish()
  self.socket:write "0\r\n\r\n"
end

function Reply:send(status, body, headers)
  self:head(status, headers)
  self:write(body or "")
  self:finish()
end

-- Closes the connection without finishing the response.
function Reply:reset()
  self.socket:close()
end

local function read_request(socket)
  local method, path = (socket:read_line() or ""):match "^(%u+) (%S+)"
  if not method then
    return nil
  end
  local request = { method = method, path = path, headers = {}, at = uv.hrtime() / 1e6 }
  for line in socket.read_line, socket do
    local name, value = line:match "^([^:]+):%s*(.-)\r$"
    if not name then
      break
    end
    request.headers[name:lower()] = value
  end
  local chunks = {}
  local remaining_bytes = tonumber(request.headers["content-length"] or "0")
  while remaining_bytes > 0 do
    local chunk = socket:read()
    if not chunk then
      return nil
    end
    chunks[#chunks + 1] = chunk
    remaining_bytes = remaining_bytes - #chunk
  end
  request.body = table.concat(chunks)
  return request
end

-- `handler(request, reply)` runs in a task. The server has `url`, `requests` and `connections`.
function M.start(handler)
  local listener = assert(uv.new_tcp())
  local tasks = {}
  assert(listener:bind("127.0.0.1", 0))
  local server = { requests = {}, connections = 0, url = "http://127.0.0.1:" .. listener:getsockname().port }
  assert(listener:listen(1024, function()
    local client = assert(uv.new_tcp())
    listener:accept(client)
    client:nodelay(true)
    server.connections = server.connections + 1
    tasks[#tasks + 1] = async.spawn(function()
      local socket <close> = stream.wrap_handle(client)
      for request in read_request, socket do
        table.insert(server.requests, request)
        handler(request, setmetatable({ socket = socket }, Reply))
      end
    end)
  end))
  function server.close()
    if not listener:is_closing() then
      listener:close()
      async.cancel_tasks(tasks)
    end
  end
  return setmetatable(server, { __close = server.close })
end

return M
