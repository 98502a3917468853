--- Negotiates the protocol version with a server: the stateless version, or one that starts with a handshake.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local values = require(prefix .. ".values")

local M = { STATELESS_VERSION = "2026-07-28" }

-- The newest is first.
local HANDSHAKE_VERSIONS <const> = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" }
local META_PREFIX <const> = "io.modelcontextprotocol/"
local FIRST_PROBE_TIMEOUT_MS <const> = 1000
local SECOND_PROBE_TIMEOUT_MS <const> = 10000
-- Only a stateless server returns these: header mismatch, missing client capability and unsupported version.
local STATELESS_ERROR_CODES <const> = { [-32020] = true, [-32021] = true, [-32022] = true }
local CLIENT_INFO <const> = { name = "panto", version = panto.version }

---@class panto.McpNegotiation
---@field version string
---@field capabilities any
---@field info any
---@field instructions any

---@return table
local function get_client_capabilities()
  local capabilities = { roots = {} }
  if panto.ext.ui.interactive then
    capabilities.elicitation = { form = {} }
  end
  return capabilities
end

--- Returns the `_meta` of a stateless request, which carries the fields of a handshake.
---@return table
function M.build_request_meta()
  return {
    [META_PREFIX .. "protocolVersion"] = M.STATELESS_VERSION,
    [META_PREFIX .. "clientCapabilities"] = get_client_capabilities(),
    [META_PREFIX .. "clientInfo"] = CLIENT_INFO,
    [META_PREFIX .. "logLevel"] = "info",
  }
end

---@param message table
---@return boolean
function M.is_stateless(message)
  local meta = values.coerce_object(values.coerce_object(message.params)._meta)
  return meta[META_PREFIX .. "protocolVersion"] ~= nil
end

---@param server_versions any[]
---@return boolean
local function has_handshake_version(server_versions)
  for _, version in ipairs(HANDSHAKE_VERSIONS) do
    if values.has_item(server_versions, version) then
      return true
    end
  end
  return false
end

---@param server_versions any
---@return nil
---@return panto.RpcError
local function create_version_failure(
  server_versions --[[@as string[] ]]
)
  local message = ("supports protocol version %s, and panto supports %s, %s"):format(
    panto.text.summary(panto.json.encode(server_versions), 80),
    M.STATELESS_VERSION,
    table.concat(HANDSHAKE_VERSIONS, ", ")
  )
  return panto.jsonrpc.create_failure(panto.jsonrpc.INTERNAL_ERROR, message)
end

--- Sends `server/discover`. Returns neither a negotiation nor an error if the server may require a handshake.
---@async
---@param connection panto.McpConnection
---@param timeout_ms number
---@return panto.McpNegotiation? negotiation
---@return panto.RpcError? err
---@return boolean? has_timed_out
local function probe_server(connection, timeout_ms)
  local result, err = connection:send_request("server/discover", { _meta = M.build_request_meta() }, timeout_ms)
  local server_versions = result and result.supportedVersions
  local stateless_error
  if err and STATELESS_ERROR_CODES[err.code] then
    stateless_error = err
    server_versions = values.coerce_object(err.data).supported
  end
  if not server_versions or not panto.json.is_array(server_versions) then
    return nil, stateless_error, err and err.unanswered and values.coerce_object(err.data).timed_out
  elseif result and values.has_item(server_versions, M.STATELESS_VERSION) then
    return {
      version = M.STATELESS_VERSION,
      capabilities = result.capabilities,
      info = values.coerce_object(result._meta)[META_PREFIX .. "serverInfo"],
      instructions = result.instructions,
    }
  elseif not has_handshake_version(server_versions) then
    return create_version_failure(server_versions --[[@as string[] ]])
  end
end

---@async
---@param connection panto.McpConnection
---@param timeout_ms number
---@return panto.McpNegotiation? negotiation
---@return panto.RpcError? err
local function perform_handshake(connection, timeout_ms)
  local params =
    { protocolVersion = HANDSHAKE_VERSIONS[1], capabilities = get_client_capabilities(), clientInfo = CLIENT_INFO }
  local result, err = connection:send_request("initialize", params, timeout_ms)
  if not result then
    return nil, err
  elseif not values.has_item(HANDSHAKE_VERSIONS, result.protocolVersion) then
    return create_version_failure(result.protocolVersion)
  end
  return {
    version = result.protocolVersion,
    capabilities = result.capabilities,
    info = result.serverInfo,
    instructions = result.instructions,
  }
end

--- Probes for the stateless version, and falls back to the handshake after any other response or a timeout.
---@async
---@param connection panto.McpConnection
---@param timeout_ms number
---@param skips_probe? boolean Start with the handshake.
---@return panto.McpNegotiation? negotiation
---@return panto.RpcError? err
function M.negotiate_version(connection, timeout_ms, skips_probe)
  local may_be_stateless = true
  if not skips_probe then
    local negotiation, err, has_timed_out = probe_server(connection, FIRST_PROBE_TIMEOUT_MS)
    if negotiation or err then
      return negotiation, err
    end
    may_be_stateless = has_timed_out == true
  end
  local negotiation, handshake_error = perform_handshake(connection, timeout_ms)
  if negotiation or not may_be_stateless then
    return negotiation, handshake_error
  end
  -- A slow stateless server rejects the handshake and is probed again, so the first probe's timeout can be short.
  local late_negotiation, probe_error = probe_server(connection, SECOND_PROBE_TIMEOUT_MS)
  if late_negotiation then
    return late_negotiation
  end
  return nil, probe_error or handshake_error
end

return M
