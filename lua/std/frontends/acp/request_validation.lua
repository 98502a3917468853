--- Validates the parameters that panto reads from an editor's requests.
local json = require "std.json"
local json_schema = require "std.util.json_schema"
local jsonrpc = require "std.system.jsonrpc"
local tables = require "std.util.tables"

local M = {}

local TEXT <const> = { type = "string" }
local NAME <const> = { type = "string", minLength = 1 }

---@param required table<string, table>
---@param optional? table<string, table>
---@return table
local function create_object_schema(required, optional)
  return { type = "object", properties = tables.merge(required, optional), required = tables.list_keys(required) }
end

---@param items table
---@return table
local function create_list_schema(items)
  return { type = "array", items = items }
end

local PAIRS <const> = create_list_schema(create_object_schema { name = NAME, value = TEXT })
local SERVERS <const> = create_list_schema(
  create_object_schema(
    { name = NAME },
    { type = TEXT, command = NAME, args = create_list_schema(TEXT), env = PAIRS, url = NAME, headers = PAIRS }
  )
)
local REOPEN <const> = create_object_schema({ sessionId = NAME, cwd = NAME }, { mcpServers = SERVERS })
local SESSION_ID <const> = create_object_schema { sessionId = NAME }

local PARAMS <const> = {
  initialize = create_object_schema { protocolVersion = { type = "integer" } },
  authenticate = create_object_schema { methodId = NAME },
  ["session/new"] = create_object_schema({ cwd = NAME }, { mcpServers = SERVERS }),
  ["session/load"] = REOPEN,
  ["session/resume"] = REOPEN,
  ["session/list"] = create_object_schema({}, { cwd = NAME, cursor = NAME }),
  ["session/close"] = SESSION_ID,
  ["session/cancel"] = SESSION_ID,
  ["session/prompt"] = create_object_schema {
    sessionId = NAME,
    prompt = create_list_schema(create_object_schema { type = NAME }),
  },
  ["session/set_mode"] = create_object_schema { sessionId = NAME, modeId = NAME },
  ["session/set_config_option"] = create_object_schema { sessionId = NAME, configId = NAME, value = NAME },
}

--- Returns `handlers` wrapped so that each receives only valid parameters, with no nulls in the fields above.
---@param handlers table<string, panto.RpcHandler>
---@return table<string, panto.RpcHandler>
function M.add_validation(handlers)
  local validating_handlers = {}
  for method, handler in pairs(handlers) do
    ---@async
    validating_handlers[method] = function(raw_params)
      local params, err = json_schema.check(PARAMS[method], raw_params)
      if params and type(params.cwd) == "string" and not params.cwd:find "^/[^\0]*$" then
        err = "`cwd` must be an absolute path"
      end
      if err then
        return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, ("%s: %s"):format(method, err))
      end
      return handler(params --[[@as table]], method)
    end
  end
  return validating_handlers
end

--- Returns the parts of the protocol that the editor supports.
---@param capabilities any
---@return panto.AcpFeatures
function M.detect_features(capabilities)
  local function get_capability(group, name)
    return json.is_object(capabilities) and json.is_object(capabilities[group]) and capabilities[group][name]
  end
  return {
    forms = json.is_object(get_capability("elicitation", "form")),
    notices = json.is_object(get_capability("session", "notices")),
    terminal_auth = get_capability("auth", "terminal") == true,
    reads_files = get_capability("fs", "readTextFile") == true,
    writes_files = get_capability("fs", "writeTextFile") == true,
  }
end

---@param entries? { name: string, value: string }[]
---@return table<string, string>
local function convert_to_map(entries)
  local map = {}
  for _, entry in ipairs(entries or {}) do
    map[entry.name] = entry.value
  end
  return map
end

--- Returns the editor's MCP servers as `[mcp]` blocks.
---@param servers? table[]
---@return table<string, table>
function M.convert_mcp_servers(servers)
  local blocks = {}
  for _, server in ipairs(servers or {}) do
    local name = server.name:gsub("[^%w_-]", "_")
    while blocks[name] do
      name = name .. "_"
    end
    if server.url then
      blocks[name] = { url = server.url, headers = convert_to_map(server.headers) }
    else
      blocks[name] = { command = server.command, args = server.args, env = convert_to_map(server.env) }
    end
  end
  return blocks
end

return M
