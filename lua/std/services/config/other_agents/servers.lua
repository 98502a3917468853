--- Translates the MCP servers of Claude Code and Codex to `[mcp]` blocks.
local json = require "std.json"
local schema = require "std.services.config.schema"
local validators = require "std.services.config.validators"

local M = {}

--- Returns a copy of `value` in which `${NAME}` and `${NAME:-default}` have panto's syntax.
---@param value any
---@return any
local function convert_variables(value)
  if type(value) == "table" then
    local copy = setmetatable({}, getmetatable(value))
    for key, item in pairs(value) do
      copy[key] = convert_variables(item)
    end
    return copy
  elseif type(value) == "number" or type(value) == "boolean" then
    return tostring(value)
  elseif type(value) ~= "string" then
    return value
  end
  return (
    value:gsub("%${([%a_][%w_]*)([^}]*)}", function(name, modifier)
      local default = modifier:match "^:%-(.*)"
      if default and (os.getenv(name) or "") == "" then
        return default
      elseif default or modifier == "" then
        return ("${env:%s}"):format(name)
      end
    end)
  )
end

---@param server table
---@return table? block
---@return string? err
local function translate_claude_server(server)
  if server.type == "sse" or server.type == "ws" then
    return nil, ("panto does not support the %s transport; use the server's streamable HTTP URL"):format(server.type)
  end
  local block = convert_variables {
    command = server.command,
    args = server.args,
    env = server.env,
    cwd = server.cwd,
    url = server.url,
    headers = server.headers,
  }
  if server.disabled == true then
    block.enabled = false
  end
  return block
end

---@param server table
---@return table? block
---@return string? err
local function translate_codex_server(server)
  if json.is_array(server.disabled_tools) and server.disabled_tools[1] then
    return nil, "panto has no `disabled_tools`; list the other tools in `enabled_tools`"
  end
  local headers = json.is_object(server.http_headers) and server.http_headers or {}
  for header, name in pairs(json.is_object(server.env_http_headers) and server.env_http_headers or {}) do
    headers[header] = ("${env:%s}"):format(name)
  end
  if server.bearer_token_env_var then
    headers.Authorization = ("Bearer ${env:%s}"):format(server.bearer_token_env_var)
  end
  local env = json.is_object(server.env) and server.env or {}
  for _, name in ipairs(json.is_array(server.env_vars) and server.env_vars or {}) do
    if type(name) == "string" and (os.getenv(name) or "") ~= "" then
      env[name] = env[name] or ("${env:%s}"):format(name)
    end
  end
  return {
    command = server.command,
    args = server.args,
    env = next(env) and env,
    cwd = server.cwd,
    url = server.url,
    headers = next(headers) and headers,
    enabled = server.enabled,
    tools = server.enabled_tools,
    timeout = server.tool_timeout_sec,
    start_timeout = server.startup_timeout_sec,
  }
end

local TRANSLATORS <const> = { claude = translate_claude_server, codex = translate_codex_server }

---@param format "claude"|"codex"
---@param server any
---@return table? block
---@return string? err
function M.translate_server(format, server)
  if not json.is_object(server) then
    return nil, "it is not a table of settings"
  end
  local block, err = TRANSLATORS[format](server)
  if not block then
    return nil, err
  end
  local violation = validators.remove_invalid_values({ mcp = { server = block } }, schema.CONFIG)[1]
  if violation then
    return nil, ("its `%s` must be %s"):format(violation.path[3], violation.expected)
  elseif not block.command == not block.url then
    return nil, "it needs a `command` or a `url`, and not both"
  end
  return block
end

return M
