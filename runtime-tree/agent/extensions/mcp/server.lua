--- The lifecycle of one configured server: it is started, monitored, and restarted after it exits.
local prefix = (...):match "^(.*)%."
local connections = require(prefix .. ".connection")
local panto = require "panto"
local prompts = panto.lazy_require(prefix .. ".prompts")
local settings = require(prefix .. ".settings")

local M = {}

local DEFAULT_START_TIMEOUT_SECONDS <const> = 15
local DEFAULT_CALL_TIMEOUT_SECONDS <const> = 120
-- Startup continues in the background after `start_timeout`, for at least this long.
local MIN_CONNECT_TIMEOUT_MS <const> = 120000
local PING_TIMEOUT_MS <const> = 2000
local LOG_BYTES <const> = 16 * 1024
local LOG_TAIL_BYTES <const> = 1000

---@class panto.McpServer
---@field name string
---@field block panto.McpBlock
---@field config panto.Config
---@field tools table[] The server's latest tool list. Each change creates a new table.
---@field instructions? string
---@field has_resources? boolean
---@field connection? panto.McpConnection
---@field start_error? string The reason that the last start failed.
---@field start_task? panto.Task Set while the server starts.
---@field start_wait_task? panto.Task Ends when `start_task` ends, or after `start_timeout_ms`.
---@field has_stale_tools? boolean The server has sent a notification that its tools changed.
---@field deferred_tool_count integer The number of its tools that are available only through `mcp.search`.
---@field prompt_commands table<string, panto.Command> By command name.
---@field unregister_commands fun()[] One for each of its prompts.
---@field start_timeout_ms number
---@field call_timeout_ms number
---@field private tools_expire_at? number The `os.time` at which a stateless server's tool list expires.
---@field private uses_handshake? boolean The last start used a handshake.
---@field private log_chunks string[]
---@field private log_byte_count integer
local Server = {}
Server.__index = Server

---@private
---@param output string
function Server:append_log(output)
  table.insert(self.log_chunks, output)
  self.log_byte_count = self.log_byte_count + #output
  if self.log_byte_count > 2 * LOG_BYTES then
    self.log_chunks = { table.concat(self.log_chunks):sub(-LOG_BYTES) }
    self.log_byte_count = LOG_BYTES
  end
end

--- Returns the end of the server's stderr and log messages.
---@return string
function Server:get_log_tail()
  local log_text = panto.text.to_valid_utf8(panto.secrets.redact(table.concat(self.log_chunks)))
  return panto.text.trim(panto.text.tail(log_text, LOG_TAIL_BYTES))
end

--- Returns `err` prefixed with the server's name.
---@param err string
---@param includes_log? boolean
---@return string
function Server:format_error(err, includes_log)
  local message = ("MCP server %s: %s"):format(self.name, err)
  local log_tail = includes_log and self:get_log_tail() or ""
  if log_tail ~= "" then
    message = message .. "\nIts last output:\n" .. log_tail
  end
  return panto.secrets.redact(message)
end

---@return "disabled"|"starting"|"ready"|"failed"|"stopped"
function Server:get_state()
  if self.block.enabled == false then
    return "disabled"
  elseif self.start_task then
    return "starting"
  elseif self.start_error or not self.connection then
    return "failed"
  elseif self.connection.peer.closed then
    return "stopped"
  end
  return "ready"
end

--- Fetches the server's tool list into `self.tools`, which keeps its identity if the list is unchanged.
---@async
---@param timeout_ms number
---@return true? ok
---@return panto.RpcError? err
function Server:refresh_tools(timeout_ms)
  self.has_stale_tools = false
  if not self.connection.capabilities.tools then
    self.tools = {}
    return true
  end
  local tools, err, ttl_ms = self.connection:list_items("tools/list", "tools", timeout_ms)
  if not tools then
    return nil, err
  end
  local previous_tools = self.connection.tools
  if previous_tools[1] and panto.json.try_encode(tools) == panto.json.try_encode(previous_tools) then
    tools = previous_tools
  end
  self.tools = tools
  self.connection.tools = tools
  self.tools_expire_at = ttl_ms and os.time() + ttl_ms / 1000
  return true
end

--- Returns whether the tool list may have changed without a notification.
---@return boolean
function Server:has_expired_tools()
  if self:get_state() ~= "ready" or self.connection.is_subscribed then
    return false
  end
  return os.time() >= (self.tools_expire_at or math.huge)
end

--- Replaces the connection with a new one, and fetches the tool list.
---@async
---@private
---@param skips_probe? boolean
---@return string? err
function Server:open_connection(skips_probe)
  if self.connection then
    self.connection:close("was restarted"):join()
  end
  self.log_chunks = {}
  self.log_byte_count = 0
  local resolved_settings, settings_error = settings.resolve_settings(self.name, self.block, self.config)
  if not resolved_settings then
    return settings_error
  end
  local connection, open_error = connections.open_connection {
    name = self.name,
    settings = resolved_settings,
    root = self.config.cwd,
    append_log = function(output)
      self:append_log(output)
    end,
    on_tools_changed = function()
      self.has_stale_tools = true
    end,
    on_prompts_changed = function()
      panto.async.spawn(prompts.refresh_commands, self, self.connection)
    end,
  }
  self.connection = connection
  if not connection then
    return open_error
  end
  local timeout_ms = math.max(self.start_timeout_ms, MIN_CONNECT_TIMEOUT_MS)
  local ok, err = connection:initialize_session(timeout_ms, skips_probe)
  if ok then
    self.uses_handshake = not connection.is_stateless
    self.instructions = connection.instructions
    self.has_resources = connection.capabilities.resources ~= nil
    err = select(2, self:refresh_tools(timeout_ms))
  elseif not skips_probe and connection.peer.closed then
    -- Some older servers exit if the first message is not the handshake.
    return self:open_connection(true)
  end
  if err then
    connection:close(err.message)
    return err.message
  elseif connection.capabilities.prompts then
    prompts.refresh_commands(self, connection)
  end
end

--- Starts or restarts the server in the background. It can still become ready after `start_timeout_ms`.
function Server:start_connection()
  if self.start_task then
    return
  end
  local start_task = panto.async.spawn(function()
    local _ <close> = panto.async.defer(function()
      self.start_task = nil
    end)
    self.start_error = self:open_connection(self.uses_handshake)
  end)
  self.start_task = start_task
  self.start_wait_task = panto.async.spawn(function()
    panto.async.timeout(self.start_timeout_ms, function()
      start_task:join()
    end)
  end)
end

--- Returns the reason that the server is unavailable after `start_wait_task` has ended, or nil.
---@return string?
function Server:get_start_error()
  if self.start_task then
    local message = "has not started after %g s; raise its `start_timeout` if it is only slow"
    return self:format_error(message:format(self.start_timeout_ms / 1000), true)
  elseif self.start_error then
    return self:format_error(self.start_error, true)
  end
end

--- Closes a connection that does not respond to a ping, so that the next call restarts the server.
---@async
---@param connection panto.McpConnection
local function close_if_unresponsive(connection)
  local method = connection.is_stateless and "server/discover" or "ping"
  local _, err = connection:send_request(method, {}, PING_TIMEOUT_MS)
  if err and err.unanswered then
    connection:close "stopped responding"
  end
end

--- Calls `send_request` with an open connection. It is retried only if the session had expired before the request,
--- because a request that was in flight when the server exited may have taken effect.
---@async
---@generic T
---@param send_request async fun(connection: panto.McpConnection): T?, panto.RpcError?
---@return T? result
---@return string? err
function Server:run_request(send_request)
  for attempt = 1, 2 do
    if self:get_state() ~= "ready" then
      self:start_connection()
      self.start_wait_task:join()
      local start_error = self:get_start_error()
      if start_error then
        return nil, start_error
      end
    end
    local connection = assert(self.connection)
    local result, err = send_request(connection)
    if not err then
      return result
    end
    local cause = err.unanswered and err.data or {}
    if cause.expired then
      connection:close "the session expired"
    elseif cause.timed_out then
      close_if_unresponsive(connection)
    end
    if not cause.expired or attempt == 2 then
      local hint = connection.peer.closed and "; the next call starts it again" or ""
      return nil, self:format_error(err.message .. hint, err.unanswered)
    end
  end
end

---@async
function Server:stop_connection()
  panto.async.cancel_tasks { self.start_task }
  self.start_task = nil
  self.start_error = nil
  if self.connection then
    self.connection:close("was stopped"):join()
  end
end

---@param seconds number 0 disables the timeout.
---@return number
local function convert_timeout_to_ms(seconds)
  return seconds > 0 and seconds * 1000 or math.huge
end

---@param name string
---@param config panto.Config
---@return panto.McpServer
function M.new(name, config)
  local block = config.mcp[name]
  return setmetatable({
    name = name,
    block = block,
    config = config,
    tools = {},
    deferred_tool_count = 0,
    prompt_commands = {},
    unregister_commands = {},
    log_chunks = {},
    log_byte_count = 0,
    start_timeout_ms = convert_timeout_to_ms(block.start_timeout or DEFAULT_START_TIMEOUT_SECONDS),
    call_timeout_ms = convert_timeout_to_ms(block.timeout or DEFAULT_CALL_TIMEOUT_SECONDS),
  }, Server)
end

return M
