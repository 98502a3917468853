--- Creates agents for `panto.agent`. In a script, the first call opens the default workspace.
local lazy_require = require "std.util.lazy_require"

local ExtensionHost = require "std.extensions.host"
local Workspace = require "std.workspace"
local async = require "std.system.async"
local session_settings = lazy_require "std.workspace.session_settings"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local OPTION_TYPES <const> = {
  model = "string",
  reasoning = "string",
  system = "string or table",
  tools = "table",
  session = "boolean, string or table",
  cwd = "string",
  max_requests = "number",
  max_cost = "number",
  max_tokens = "number",
  temperature = "number",
  grant = "table",
  deny = "table",
  extensions = "boolean",
  read_only = "boolean",
  trust = "boolean",
}

---@param options table
---@return string? err
local function find_option_error(options)
  for name, value in pairs(options) do
    if not OPTION_TYPES[name] then
      local hint = text.format_suggestion(tostring(name), tables.list_keys(OPTION_TYPES))
      return ("panto.agent has no option %s%s"):format(name, hint)
    elseif not OPTION_TYPES[name]:find(type(value), 1, true) then
      return ("the %s of panto.agent must be a %s"):format(name, OPTION_TYPES[name])
    end
  end
  if options.max_tokens and (math.type(options.max_tokens) ~= "integer" or options.max_tokens < 1) then
    return "the max_tokens of panto.agent must be an integer above 0"
  end
end

--- Returns the workspace of the running task, and opens it if necessary. Concurrent callers wait for the same load.
---@async
---@param context table The running task's context.
---@param trust? boolean
---@return panto.Workspace? workspace
---@return panto.ConfigError? err
local function get_workspace(context, trust)
  local host = ExtensionHost.get_current()
  -- An entry cannot wait for the load that is running it.
  if host.workspace and (context.owner or not host.open_task) then
    return host.workspace
  elseif context.owner then
    return nil, { message = "panto.agent is unavailable while extensions are only being listed" }
  end
  host.open_task = host.open_task or async.spawn(Workspace.open, { extensions = host, trust = trust })
  local workspace, err = host.open_task:await()
  host.open_task = nil
  return workspace, err
end

--- Creates an agent on a saved session, with that session's settings wherever `options` has none.
---@async
---@param workspace panto.Workspace
---@param options panto.InternalAgentOptions
---@return panto.Agent? agent
---@return string? err
local function resume_agent(workspace, options)
  local session, open_error = workspace:open_session(options.session --[[@as string]])
  if not session then
    return nil, open_error
  end
  local restored, err =
    session_settings.restore_model(workspace.config, session, tables.merge(options, { session = session }))
  local agent
  if restored then
    if restored.read_only == nil then
      restored.read_only = session_settings.is_read_only(session)
    end
    agent, err = workspace:create_agent(restored)
  end
  if not agent then
    session:close()
  end
  return agent, err
end

--- An agent that a tool, hook or command creates is a child of the agent that called it.
---@async
---@param options panto.AgentOptions|{ trust: boolean? }
---@return panto.Agent? agent
---@return string? err
function M.create_agent(options)
  local option_error = find_option_error(options)
  if option_error then
    return nil, option_error
  end
  local task = async.get_current_task()
  local context = task and task.context or {}
  local workspace, err = get_workspace(context, options.trust)
  if not workspace then
    return nil, assert(err).message
  end
  local agent_options = tables.merge(options, { parent = context.agent or nil })
  if type(options.session) == "string" then
    return resume_agent(workspace, agent_options)
  end
  return workspace:create_agent(agent_options)
end

return M
