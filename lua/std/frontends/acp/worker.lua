--- The process that runs one session for `panto acp`. Its descriptor 0 is a socket to the router.
local ExtensionHost = require "std.extensions.host"
local async = require "std.system.async"
local authentication = require "std.frontends.acp.authentication"
local config_options = require "std.frontends.acp.config_options"
local connection = require "std.frontends.acp.connection"
local dialogs = require "std.frontends.acp.dialogs"
local jsonrpc = require "std.system.jsonrpc"
local lazy_require = require "std.util.lazy_require"
local session_updates = require "std.frontends.acp.updates"
local sessions = require "std.frontends.acp.session"
local stream = require "std.system.stream"
local tables = require "std.util.tables"
local uv = require "luv"
local watchdog = require "std.system.async.watchdog"

local buffers = lazy_require "std.frontends.acp.buffers"

local M = {}

---@class panto.AcpWorkerState
---@field peer panto.RpcPeer
---@field host panto.ExtensionHost
---@field session panto.AcpSession
---@field turns panto.Task[] The running turn, and those that wait for it.

---@async
---@param state panto.AcpWorkerState
---@param params { launch: panto.AcpLaunch, features: panto.AcpFeatures, mcp_servers: table, id: string?, replay: boolean }
---@return table? result
---@return panto.RpcError? err
local function handle_open(state, params)
  local updates = session_updates.new(state.peer, assert(uv.cwd()), params.features, state.host.ui)
  state.host.ui_hub:attach_backend(dialogs.create_backend(updates))
  params.launch.app.mcp_servers = params.mcp_servers
  local session, err = sessions.open_session(params.launch, state.host, updates, params.id)
  if not session then
    return authentication.create_failure(err, params.launch, state.host.workspace)
  end
  if params.features.reads_files then
    buffers.register_hooks(state.host.registry, updates)
  end
  if params.replay then
    updates:replay_session(session.opened_session)
  end
  state.session = session
  return tables.merge(session:describe_options(), { sessionId = session.opened_session.id })
end

--- A prompt that arrives during a turn waits for it: editors send one immediately after cancelling the previous one.
---@async
---@param state panto.AcpWorkerState
---@param params table
---@return table? result
---@return panto.RpcError? err
local function handle_prompt(state, params)
  local earlier_turns = tables.copy_list(state.turns)
  ---@async
  local turn = async.spawn(function()
    for _, earlier_turn in ipairs(earlier_turns) do
      earlier_turn:join()
    end
    local stop_reason, err = state.session:run_prompt(params.prompt)
    return stop_reason or error(tostring(err), 0)
  end)
  table.insert(state.turns, turn)
  local _ <close> = async.defer(function()
    async.cancel_tasks { turn }
    tables.remove_value(state.turns, turn)
    state.session:send_state()
  end)
  local ok, result = turn:join()
  if turn.cancelled then
    return { stopReason = "cancelled" }
  elseif not ok then
    local session = state.session
    return authentication.create_failure(result, session.launch, session.workspace, session.conversation.agent)
  end
  return { stopReason = result }
end

---@param session panto.AcpSession
---@param option_id string
---@param value string
---@return table? result
---@return panto.RpcError? err
local function handle_set_option(session, option_id, value)
  local ok, err = config_options.set_option(session.conversation, option_id, value)
  if not ok then
    return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, err)
  end
  session:send_state()
  return { configOptions = session:describe_options().configOptions }
end

---@async
---@return integer? status
function M.run_worker()
  watchdog.start()
  io.input "/dev/null" -- so that an extension's `io.read` consumes no message
  local socket = stream.open_descriptor(0)
  local state = { turns = {}, host = ExtensionHost.new() }
  ---@async
  local function cancel_turns()
    async.cancel_tasks(tables.copy_list(state.turns))
  end
  state.peer = connection.create_peer(jsonrpc.lines_to(socket), {
    ---@async
    open = function(params)
      return handle_open(state, params)
    end,
    opened = function()
      state.session.updates:flush_notices()
      state.session:send_state(true)
    end,
    ---@async
    ["session/prompt"] = function(params)
      return handle_prompt(state, params)
    end,
    ["session/cancel"] = cancel_turns,
    ["session/close"] = cancel_turns,
    ["session/set_mode"] = function(params)
      local _, err = handle_set_option(state.session, "mode", params.modeId)
      return nil, err
    end,
    ["session/set_config_option"] = function(params)
      return handle_set_option(state.session, params.configId, params.value)
    end,
  })
  local status = connection.serve_requests(state.peer, socket)
  cancel_turns()
  if state.host.workspace then
    state.host.workspace:run_shutdown_hooks()
  end
  return status
end

return M
