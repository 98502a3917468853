-- A small MCP server on stdio with tools that misbehave, for `panto lua`. Its arguments are a log file, which gets
-- its process id and then each message, and a JSON table of options:
--   tools (more to list), many (a count to generate), page (size), version, instructions, banner,
--   gate (a file to wait for before answering anything), orphan (a file for a child's process id),
--   probe ("ignore" or "exit" at `server/discover`), stateless (the versions to list there, refusing a handshake)
local json = require "std.json"
local uv = require "luv"

local log, options = assert(io.open(arg[1], "a")), json.decode(arg[2] or "{}")
log:write(json.encode { pid = math.tointeger(uv.os_getpid()) }, "\n"):flush()

local function send_message(message)
  message.jsonrpc = "2.0"
  io.stdout:write(json.encode(message), "\r\n"):flush()
end

local function receive_message()
  local line = io.read() or os.exit(0)
  log:write(line, "\n"):flush()
  return json.decode(line)
end

local function create_text_result(text)
  return { content = { { type = "text", text = text } } }
end

local listed = options.tools or {}
local TOOLS = {
  give = function(input)
    return input.result
  end,
  refuse = function(_, request)
    send_message {
      id = request.id,
      error = { code = -32602, message = "no such city " .. (os.getenv "SERVICE_TOKEN" or "") },
    }
  end,
  die = function()
    io.stderr:write("fatal: out of cheese ", os.getenv "SERVICE_TOKEN" or "", "\n")
    os.exit(3)
  end,
  ignore = function() end,
  freeze = function()
    uv.sleep(600000)
  end,
  env = function()
    return create_text_result(json.encode(uv.os_environ()))
  end,
  big = function()
    return create_text_result(("line\n"):rep(100000) .. "the end")
  end,
  ask = function(input)
    send_message { id = "q", method = input.method, params = input.params }
    if input.withdraw then
      send_message { method = "notifications/cancelled", params = { requestId = "q" } }
      return create_text_result "withdrawn"
    end
    return create_text_result(json.encode(receive_message()))
  end,
  grow = function()
    table.insert(listed, { name = "grown", inputSchema = { type = "object" } })
    send_message { method = "notifications/tools/list_changed" }
    return create_text_result "grew"
  end,
}
for name in pairs(TOOLS) do
  table.insert(listed, { name = name, inputSchema = { type = "object" } })
end
for index = 1, options.many or 0 do
  local schema = { type = "object", properties = { count = { type = "integer" } }, required = { "count" } }
  local description = index == 77 and "Lists the open invoices of a customer" or "Does a thing"
  table.insert(listed, { name = "thing_" .. index, description = description, inputSchema = schema })
end

local METHODS = {
  ping = function()
    return {}
  end,
  ["server/discover"] = function(_, request)
    if options.stateless then
      return { supportedVersions = options.stateless, capabilities = { tools = {} } }
    elseif options.probe == "exit" then
      os.exit(1)
    elseif not options.probe then
      send_message { id = request.id, error = { code = -32601, message = "no such method" } }
    end
  end,
  initialize = function(params, request)
    if options.stateless and not options.version then
      return send_message { id = request.id, error = { code = -32601, message = "no handshake" } }
    end
    local version = options.version or params.protocolVersion
    return { protocolVersion = version, capabilities = { tools = {} }, instructions = options.instructions }
  end,
  ["tools/list"] = function(params)
    local from = tonumber(params.cursor or "1")
    local next_from = from + (options.page or #listed)
    local cursor = listed[next_from] and tostring(next_from) or json.null
    return { tools = table.move(listed, from, next_from - 1, 1, {}), nextCursor = cursor }
  end,
  ["tools/call"] = function(params, request)
    local tool = TOOLS[params.name]
    if tool then
      return tool(params.arguments, request)
    end
    return create_text_result(params.name .. " got " .. json.encode(params.arguments))
  end,
}

io.stdout:write(options.banner or "")
io.stderr:write "warming up\n"
if options.orphan then
  os.execute(("sleep 600 & echo $! > '%s'"):format(options.orphan))
end
while options.gate and not uv.fs_stat(options.gate) do
  uv.sleep(10)
end
while true do
  local request = receive_message()
  local result = request.id and METHODS[request.method](request.params, request)
  if result then
    send_message { id = request.id, result = result }
  end
end
