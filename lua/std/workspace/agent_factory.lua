--- Creates the agents of a workspace: resolves their model, tools and session.
local Agent = require "std.agent"
local lazy_require = require "std.util.lazy_require"
local models = require "std.services.models"
local paths = require "std.system.path"
local pricing = require "std.services.models.pricing"
local tables = require "std.util.tables"
local toolset = require "std.agent.toolset"
local Session = lazy_require "std.services.session"
local patterns = lazy_require "std.services.permissions.patterns"
local persistence = lazy_require "std.services.session.persistence"
local session_store = lazy_require "std.services.session.store"
local tool_selection = lazy_require "std.workspace.tool_selection"

local M = {}

local MAX_AGENT_DEPTH <const> = 10

---@class panto.AgentOptions
---@field model? string `provider:alias`, or an alias that only one provider has.
---@field reasoning? string
---@field system? string|string[] Replaces the prompt files and what hooks add.
---@field tools? (panto.Tool|string)[] Tool tables, or the names of active tools. The default is all active tools.
---@field session? boolean|string|panto.Session True saves a new session, and an id resumes one.
---@field cwd? string
---@field max_requests? integer
---@field max_cost? number
---@field max_tokens? integer The limit of each reply.
---@field temperature? number
---@field grant? string[] Capabilities in addition to the configured ones, as with `--grant`. A child cannot have any.
---@field deny? string[] Capabilities that the agent and its children never have, even under `allow_all`.
---@field extensions? boolean If false, no hook runs for the agent or its children, and only `tools` are offered.
---@field read_only? boolean The agent and its children write only temporary files, and cannot ask for more.

---@class panto.InternalAgentOptions: panto.AgentOptions
---@field parent? panto.Agent The agent whose limits and permission mode it shares.
---@field permission_flags? panto.PermissionFlags The mode of a root agent. The default is the workspace's table.

---@param registry panto.Registry
---@param requested (panto.Tool|string)[]
---@return panto.Tool[]? tools
---@return string? err
local function resolve_tools(registry, requested)
  local tools = {}
  for index, tool in ipairs(requested) do
    if type(tool) == "string" then
      tools[index] = registry:get_item("tool", tool)
      if not tools[index] then
        return nil, tool_selection.describe_unknown_tool(registry, tool)
      end
    else
      tools[index] = tool
    end
  end
  local is_valid, err = pcall(toolset.get_toolset, tools)
  if not is_valid then
    return nil, err --[[@as string]]
  end
  return tools
end

--- A child uses its parent's model unless `options` selects another model or reasoning level.
---@param config panto.Config
---@param options panto.InternalAgentOptions
---@return panto.Model? model
---@return string? err
local function resolve_model(config, options)
  local parent_model = options.parent and options.parent.model
  if parent_model and not (options.model or options.reasoning) then
    return parent_model
  end
  return models.select_model(config, options.model or (parent_model and parent_model.ref), options.reasoning)
end

--- Opens a saved session.
---@param cwd string
---@param id? string|true Nil creates a session, and true opens the latest one of `cwd`.
---@return panto.Session? session
---@return string? err
function M.open_session(cwd, id)
  if not id then
    return persistence.create_session(cwd)
  end
  local path, err = session_store.find_session(id ~= true and id or nil, cwd)
  if not path then
    return nil, err
  end
  return session_store.open_session(path, cwd)
end

---@param cwd string
---@param option? boolean|string|panto.Session
---@return panto.Session? session
---@return string? err
local function resolve_session(cwd, option)
  if not option then
    return Session.new(cwd)
  elseif type(option) == "table" then
    return option
  elseif type(option) == "string" then
    return M.open_session(cwd, option)
  end
  return M.open_session(cwd)
end

---@param agent? panto.Agent
---@return integer
local function get_depth(agent)
  return agent and 1 + get_depth(agent.parent) or 0
end

--- Returns the `grant` and `deny` options, combined with those of the parent.
---@param options panto.InternalAgentOptions
---@return panto.PermissionOverrides? overrides
---@return string? err
local function resolve_permission_overrides(options)
  local inherited = options.parent and options.parent.permission_overrides
  if not (options.grant or options.deny) then
    return inherited
  elseif options.grant and options.parent then
    return nil, "a child agent cannot have a `grant`, because it never has more permissions than its parent"
  end
  for _, pattern in ipairs(tables.concat_lists(options.grant or {}, options.deny or {})) do
    local err = type(pattern) ~= "string" and "is not a string" or patterns.find_pattern_error(pattern)
    if err then
      return nil, ("%q in `grant` or `deny` %s"):format(tostring(pattern), err)
    end
  end
  inherited = inherited or { grant = options.grant or {}, deny = {} }
  return { grant = inherited.grant, deny = tables.concat_lists(inherited.deny, options.deny or {}) }
end

--- Returns the services of the agent, which have no hooks and no tools if `options.extensions` is false.
---@param workspace panto.Workspace
---@param options panto.InternalAgentOptions
---@return panto.AgentHost
local function select_host(workspace, options)
  if options.extensions ~= false then
    return options.parent and options.parent.host or workspace.agent_host
  end
  local empty_list = {}
  local function list_nothing()
    return empty_list
  end
  return setmetatable({ hooks = list_nothing, tools = list_nothing }, { __index = workspace.agent_host })
end

---@param workspace panto.Workspace
---@param options panto.InternalAgentOptions
---@return panto.Agent? agent
---@return string? err
function M.create_agent(workspace, options)
  local parent = options.parent
  if get_depth(parent) >= MAX_AGENT_DEPTH then
    local template = "agents are nested %d deep; hooks also run for child agents, so check `ctx.agent.parent` first"
    return nil, template:format(MAX_AGENT_DEPTH)
  end
  local model, err = resolve_model(workspace.config, options)
  if not model then
    return nil, err
  end
  local cost_limit_error = options.max_cost and pricing.get_cost_limit_error(model)
  if cost_limit_error then
    return nil, cost_limit_error
  end
  if model.notice and not parent then
    workspace.ui.notify(model.notice, "warning")
  end
  local tools
  if options.tools then
    tools, err = resolve_tools(workspace.registry, options.tools)
    if not tools then
      return nil, err
    end
  end

  local permission_overrides, permission_error = resolve_permission_overrides(options)
  if permission_error then
    return nil, permission_error
  end

  local cwd = paths.absolute(options.cwd or ".", (parent or workspace.config).cwd)
  local session, session_error = resolve_session(cwd, options.session)
  if not session then
    return nil, session_error
  end
  local agent = Agent.new {
    host = select_host(workspace, options),
    model = model,
    session = session,
    cwd = cwd,
    parent = parent,
    own_tools = tools,
    system = type(options.system) == "string" and { options.system } or options.system --[[@as string[]?]],
    max_requests = options.max_requests,
    max_cost = options.max_cost,
    max_tokens = options.max_tokens,
    temperature = options.temperature,
    reasoning = options.reasoning,
    permission_overrides = permission_overrides,
    read_only = options.read_only,
    permission_flags = options.permission_flags or (parent or workspace).permission_flags,
  }
  return agent
end

return M
