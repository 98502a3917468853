--- `panto acp`: the Agent Client Protocol, version 1, on stdin and stdout.
---
--- This process only routes. Each session runs in a worker process, so that no extension can write to this stdout, a
--- crash ends only one session, and two projects never share loaded rocks.
local async = require "std.system.async"
local authentication = require "std.frontends.acp.authentication"
local connection = require "std.frontends.acp.connection"
local fs = require "std.system.fs"
local json = require "std.json"
local jsonrpc = require "std.system.jsonrpc"
local kernel_host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local process = require "std.system.process"
local request_validation = require "std.frontends.acp.request_validation"
local stdout = require "std.system.stdout"
local stream = require "std.system.stream"
local tables = require "std.util.tables"
local uv = require "luv"
local store = lazy_require "std.services.session.store"

local M = {}

local PROTOCOL_VERSION <const> = 1
local NOT_FOUND <const> = -32002
local EXIT_TIMEOUT_MS <const> = 3000
local PAGE_SIZE <const> = 100

--- The command-line options, which apply to every session.
---@class panto.AcpLaunch
---@field app panto.WorkspaceOptions
---@field agent panto.InternalAgentOptions
---@field max_requests? integer For each turn.

---@class panto.AcpFeatures
---@field forms boolean
---@field notices boolean
---@field terminal_auth boolean
---@field reads_files boolean
---@field writes_files boolean

---@class panto.AcpWorker
---@field peer panto.RpcPeer
---@field stop async fun()

---@class panto.AcpRouter
---@field launch panto.AcpLaunch
---@field program string
---@field editor panto.RpcPeer
---@field features? panto.AcpFeatures Set by `initialize`.
---@field sessions table<string, panto.AcpWorker>
---@field workers table<panto.AcpWorker, true> Includes those that have no session yet.

--- The worker's input is a socket that carries messages both ways, and its stdout is this stderr.
---@param router panto.AcpRouter
---@param cwd string
---@return panto.AcpWorker? worker
---@return string? err
local function start_worker(router, cwd)
  local descriptors, socket_error = uv.socketpair(nil, 0, { nonblock = true }, { nonblock = true })
  if not descriptors then
    return nil, socket_error
  end
  local socket = stream.open_descriptor(descriptors[1])
  local child, err = process.spawn {
    router.program,
    "acp",
    "--worker",
    cwd = cwd,
    env = { PWD = cwd },
    stdin = descriptors[2],
    stdout = 2,
    stderr = 2,
  }
  uv.fs_close(descriptors[2])
  if not child then
    socket:close()
    return nil, err
  end
  local worker = {}
  worker.peer = connection.create_peer(jsonrpc.lines_to(socket), {
    ["session/update"] = function(params, method)
      router.editor:notify(method, params)
    end,
    ---@async
    ["*"] = function(params, method)
      return router.editor:request(method, params)
    end,
  })
  local reader_task = async.spawn(function()
    worker.peer:read(socket)
    socket:close()
    local status = child:wait(EXIT_TIMEOUT_MS)
    child:stop()
    router.workers[worker] = nil
    worker.peer:close(("the session's process ended with status %s; load the session again"):format(status or 143))
  end)
  ---@async
  function worker.stop()
    socket:close()
    async.shield(reader_task.join, reader_task)
  end
  router.workers[worker] = true
  return worker
end

--- Lets a running turn respond that it was cancelled, and then stops the worker.
---@async
---@param router panto.AcpRouter
---@param id string
local function close_session(router, id)
  local worker = router.sessions[id]
  if worker then
    router.sessions[id] = nil
    local _ <close> = async.defer(worker.stop)
    async.timeout(EXIT_TIMEOUT_MS, function()
      worker.peer:request "session/close"
    end)
  end
end

---@async
---@param router panto.AcpRouter
---@param params table
---@param method string
---@return table? result
---@return panto.RpcError|string|nil err
local function open_session(router, params, method)
  local id = method ~= "session/new" and params.sessionId or nil
  if not router.features then
    return jsonrpc.create_failure(jsonrpc.INVALID_REQUEST, "`initialize` must come first")
  elseif fs.kind(params.cwd) ~= "directory" then
    return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, params.cwd .. ": is not a directory")
  elseif id then
    local path, find_error = store.find_session(id, params.cwd)
    if not (path and paths.basename(path) == id .. ".jsonl") then
      return jsonrpc.create_failure(NOT_FOUND, find_error or ("there is no session with the id %q"):format(id))
    end
    close_session(router, id)
  end
  local worker, start_error = start_worker(router, params.cwd)
  if not worker then
    return nil, start_error
  end
  local result, err
  local _ <close> = async.defer(function()
    if not result then
      worker.stop()
    end
  end)
  result, err = worker.peer:request("open", {
    launch = router.launch,
    features = router.features,
    mcp_servers = request_validation.convert_mcp_servers(params.mcpServers),
    id = id,
    replay = method == "session/load",
  })
  if result then
    router.sessions[result.sessionId] = worker
    if id then
      result.sessionId = nil -- only the response to `session/new` has this field
    end
    -- An editor drops updates for a session that it does not know yet, so this must follow the response.
    async.spawn(worker.peer.notify, worker.peer, "opened")
  end
  return result, err
end

---@param params { cwd: string?, cursor: string? }
---@return table? result
---@return panto.RpcError? err
local function list_sessions(params)
  local offset = tonumber((params.cursor or "0"):match "^%d%d?%d?%d?%d?%d?%d?%d?$")
  if not offset then
    return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, "the cursor is not one that panto returned")
  end
  local sessions = tables.filter(store.list_sessions(params.cwd), function(info)
    return info.cwd
  end)
  local page = tables.map(table.move(sessions, offset + 1, offset + PAGE_SIZE, 1, {}), function(info)
    local updated_at = os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(info.modified))
    return { sessionId = info.id, cwd = params.cwd or info.cwd, title = info.title, updatedAt = updated_at }
  end)
  return { sessions = json.array(page), nextCursor = sessions[offset + PAGE_SIZE + 1] and tostring(offset + PAGE_SIZE) }
end

---@param router panto.AcpRouter
---@return table<string, panto.RpcHandler>
local function create_handlers(router)
  ---@async
  local function handle_open(params, method)
    return open_session(router, params, method)
  end
  ---@async
  local function forward_to_worker(params, method)
    local worker = router.sessions[params.sessionId]
    if not worker then
      return jsonrpc.create_failure(NOT_FOUND, ("no session with the id %s is open"):format(params.sessionId))
    elseif method == "session/close" then
      return close_session(router, params.sessionId)
    end
    return worker.peer:request(method, params)
  end
  return request_validation.add_validation {
    initialize = function(params)
      router.features = request_validation.detect_features(params.clientCapabilities)
      return {
        protocolVersion = PROTOCOL_VERSION,
        agentInfo = { name = "panto", version = kernel_host.version },
        authMethods = authentication.list_methods(router.features),
        agentCapabilities = {
          loadSession = true,
          promptCapabilities = { image = true, embeddedContext = true },
          mcpCapabilities = { http = true },
          sessionCapabilities = { list = {}, resume = {}, close = {} },
        },
      }
    end,
    authenticate = authentication.authenticate_user,
    ["session/new"] = handle_open,
    ["session/load"] = handle_open,
    ["session/resume"] = handle_open,
    ["session/list"] = list_sessions,
    ["session/prompt"] = forward_to_worker,
    ["session/cancel"] = forward_to_worker,
    ["session/close"] = forward_to_worker,
    ["session/set_mode"] = forward_to_worker,
    ["session/set_config_option"] = forward_to_worker,
  }
end

--- Serves the editor until it closes stdin.
---@async
---@param launch panto.AcpLaunch
---@return integer? status
---@return string? err
function M.run_router(launch)
  local input = stream.open_descriptor(0)
  local router = { launch = launch, program = assert(uv.exepath()), sessions = {}, workers = {} }
  router.editor = connection.create_peer(function(line)
    local written, err = stdout.write_all(line .. "\n")
    if not written then
      input:close()
    end
    return written, err
  end, create_handlers(router))
  local status, err = connection.serve_requests(router.editor, input)
  local stop_functions = {}
  for worker in pairs(router.workers) do
    table.insert(stop_functions, worker.stop)
  end
  async.all(stop_functions)
  return status, err
end

return M
