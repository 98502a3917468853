--- Workspace: one project's configuration, prompt files and extensions, and the agents that use them.
local ExtensionHost = require "std.extensions.host"
local agent_factory = require "std.workspace.agent_factory"
local async = require "std.system.async"
local budget = require "std.agent.budget"
local configuration = require "std.services.config"
local lazy_require = require "std.util.lazy_require"
local permission_flags = require "std.services.permissions.flags"
local permission_store = require "std.services.permissions.store"
local prompts = require "std.services.config.prompts"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local trust_flow = require "std.workspace.trust_flow"
local Conversation = lazy_require "std.workspace.conversation"
local content = lazy_require "std.extensions.content"
local packages = lazy_require "std.services.packages"
local permission_rules = lazy_require "std.services.permissions.rules"
local summary = lazy_require "std.extensions.content.summary"
local tool_selection = lazy_require "std.workspace.tool_selection"

local M = {}

---@class panto.WorkspaceOptions
---@field cwd? string
---@field trust? boolean Overrides the recorded trust. If nil, a project that needs trust must have it.
---@field on_untrusted? panto.TrustHandler Called by each load for which the project lacks trust.
---@field extensions? panto.ExtensionHost A host that the caller has prepared, and closes. The default is a new one.
---@field bundle? string A directory that replaces the user's and the project's layers.
---@field no_extensions? boolean
---@field sources? string[] Additional sources, which outrank every layer.
---@field tool_names? string[] Agents have only these of the registered tools.
---@field extra_prompts? string[] Follow the prompt files in the system prompt.
---@field reloadable? boolean Track the resources that extensions start, so that a reload or close can end them.
---@field mcp_servers? table<string, table> Additional `[mcp]` blocks, such as an editor's.
---@field check_command? string Replaces `[check] command`.
---@field permissions? panto.PermissionFlags
---@field limits? { max_requests: integer?, max_cost: number? } Apply to the requests made while the entries load.
---@field builtin_flags? { name: string }[] The command-line options that no extension may register.
---@field unknown_options? panto.UnknownOption[] The command-line options that extensions may register.
---@field on_open? fun(workspace: panto.Workspace): string? Called after the first load. Returns an error that fails it.
---@field on_config? fun(config: panto.Config) Called before any entry is loaded.

---@class panto.Workspace
---@field options panto.WorkspaceOptions
---@field config panto.Config Read-only. A reload replaces it.
---@field prompt { blocks: string[], files: string[] }
---@field extensions panto.ExtensionHost
---@field registry panto.Registry That of `extensions`.
---@field ui panto.Ui That of `extensions`.
---@field permission_flags panto.PermissionFlags The mode of each root agent that was not created with its own.
---@field permissions panto.PermissionStore
---@field trust_request? panto.TrustRequest What the last load skipped because the project lacks trust.
---@field agent_host panto.AgentHost
---@field private conversations panto.Conversation[] Those that `create_conversation` returned.
---@field private is_closed? boolean
local Workspace = {}
Workspace.__index = Workspace

---@param workspace panto.Workspace
---@return panto.AgentHost
local function create_agent_host(workspace)
  local registry = workspace.registry
  local totals = { spent = budget.new_totals(), unreported = budget.new_totals() }
  local tool_names = workspace.options.tool_names
  ---@diagnostic disable-next-line: missing-fields
  return {
    extensions = workspace.extensions,
    ui = workspace.ui,
    permissions = workspace.permissions,
    main_account = tables.merge(workspace.options.limits, totals),
    hooks = function(event_type)
      return registry:list_hooks(event_type)
    end,
    prompt = function()
      return workspace.prompt.blocks
    end,
    tools = tool_names and tool_selection.create_lister(registry, tool_names) or function()
      return registry:list_items "tool"
    end,
    protocol = function(name)
      return (registry:get_item("protocol", name))
    end,
  }
end

--- Puts the installed rocks on the module search path.
local function activate_rocks()
  staging.ensure_rocks()
  staging.activate_search_paths()
end

--- Reads the prompt files, and validates the settings that the schema cannot.
---@private
---@param config panto.Config
---@return { blocks: string[], files: string[] }? prompt
---@return string? err
function Workspace:load_prompt(config)
  local prompt, err = prompts.load_system_prompt(config, function(...)
    return self.permissions:check_symlink(...)
  end)
  if not prompt then
    return nil, err
  end
  local errors = config.permissions and permission_rules.list_config_errors(config)
  if errors and errors[1] then
    return nil, table.concat(errors, "\n")
  end
  tables.extend(prompt.blocks, self.options.extra_prompts or {})
  return prompt
end

--- Installs the missing rocks, and evaluates and activates the entries.
---@async
---@private
---@param is_staged? boolean
function Workspace:load_entries(is_staged)
  if self.options.reloadable then
    self.extensions.resources:enable_tracking()
  end
  activate_rocks()
  local install_errors = packages.ensure_rocks(self.config, self.ui.notify)
  local report = self.extensions:scan_sources { extra_sources = self.options.sources, is_unstaged = not is_staged }
  report.problems = tables.extend(install_errors, report.problems)
  self.extensions:activate_entries()
end

--- Loads the configuration, the prompt files and the entries again. If the configuration or a prompt file is invalid,
--- the previous ones stay active.
---@async
---@return true? ok
---@return panto.ConfigError? err
function Workspace:reload()
  local options = self.options
  local is_staged = staging.ensure_home()
  local config_options = {
    cwd = options.cwd,
    trust = options.trust,
    bundle = options.bundle,
    mcp_servers = options.mcp_servers,
    check_command = options.check_command,
  }
  local config, err, trust_request = trust_flow.load_config(config_options, options.on_untrusted)
  if not config then
    return nil, err
  end
  if not options.no_extensions then
    content.discover_other_agents(config, options.trust)
  end
  local prompt, prompt_error = self:load_prompt(config)
  if not prompt then
    return nil, configuration.create_error("invalid_config", prompt_error)
  end
  if self.config then
    self.extensions:unload_entries()
  end
  self.config = config
  self.prompt = prompt
  self.trust_request = trust_request
  self.agent_host.config = config
  self.agent_host.cache = {}
  self.extensions:begin_load(self)
  if options.on_config then
    options.on_config(config)
  end
  self.ui.status("permissions", permission_flags.get_mode(config, self.permission_flags))
  if not options.no_extensions then
    self:load_entries(is_staged)
  end

  local report = self.extensions.report
  for _, warnings in ipairs { config.warnings, report.problems } do
    for _, warning in ipairs(warnings) do
      self.ui.notify(warning, "warning")
    end
  end
  if report.conflicts[1] then
    return nil, configuration.create_error("extension_conflict", table.concat(report.conflicts, "\n"))
  end
  return true
end

--- Returns the rule files that the model receives, and what else has been loaded. Returns nil without extensions.
---@return { rule_paths: string[], summary: string[] }?
function Workspace:describe_content()
  if self.options.no_extensions then
    return nil
  end
  local _ <close> = self.extensions:enter_context()
  local rule_paths = {}
  for _, status in ipairs(self.extensions.report.entries) do
    if status.name == "std.rules" and status.state == "active" then
      rule_paths = tables.map(content.list_rules(self.config.cwd), function(document)
        return document.path
      end)
    end
  end
  return { rule_paths = rule_paths, summary = summary.summarize_content(self.extensions) }
end

--- Grants `trust_request`, and reloads.
---@async
---@return true? ok
---@return panto.ConfigError? err
function Workspace:trust_project()
  local ok, err = trust_flow.grant_request(assert(self.trust_request))
  if not ok then
    return nil, err
  end
  return async.shield(self.reload, self)
end

--- Opens a saved session of the workspace's directory.
---@param id? string|true Nil creates a session, and true opens the latest one.
---@return panto.Session? session
---@return string? err
function Workspace:open_session(id)
  return agent_factory.open_session(self.config.cwd, id)
end

---@param options panto.InternalAgentOptions
---@return panto.Agent? agent
---@return string? err
function Workspace:create_agent(options)
  return agent_factory.create_agent(self, options)
end

--- Creates the front end's agent. Its limits and totals cover every request of the workspace, including those that
--- entries made while they loaded.
---@param options panto.InternalAgentOptions
---@return panto.Agent? agent
---@return string? err
function Workspace:create_main_agent(options)
  local selection_error = self.options.tool_names and tool_selection.check_names(self.registry, self.options.tool_names)
  if selection_error then
    return nil, selection_error
  elseif (self.options.check_command or ""):find "%S" and not self.registry:list_hooks("before_turn_end")[1] then
    return nil, "--check needs the entry std.check, which is not active; see `panto extension list`"
  end
  local agent, err = self:create_agent(options)
  if not agent then
    return nil, err
  end
  local previous_account = assert(self.agent_host.main_account)
  self.agent_host.main_account = agent
  if not previous_account.session then
    agent.spent.requests = previous_account.spent.requests
    agent.limit_error = previous_account.limit_error
    if previous_account.spent.requests > 0 then
      budget.record_usage(agent, previous_account.spent, false)
    end
  end
  return agent
end

--- Creates a conversation and its main agent. A front end that accepts input while the workspace is still loading calls
--- `Conversation.new` and `conversation:open` itself.
---@async
---@param options panto.ConversationOptions|{ agent: panto.InternalAgentOptions? }
---@return panto.Conversation? conversation
---@return string? err
function Workspace:create_conversation(options)
  local conversation = Conversation.new(options)
  local ok, err = conversation:open(self, options.agent or {})
  if not ok then
    return nil, err
  end
  table.insert(self.conversations, conversation)
  return conversation
end

--- Runs the `shutdown` hooks, at most once for each load. A process that is about to exit needs no more than this.
---@async
function Workspace:run_shutdown_hooks()
  if self.config then
    self.extensions:run_shutdown_hooks()
  end
end

--- Closes the conversations, runs the `shutdown` hooks, and ends everything that the entries started.
---@async
function Workspace:close()
  if self.is_closed then
    return
  end
  self.is_closed = true
  for _, conversation in ipairs(self.conversations) do
    conversation:close()
  end
  if not self.options.extensions then
    self.extensions:close()
  elseif self.config then
    self.extensions:unload_entries()
  end
  self.extensions.workspace = nil
end
Workspace.__close = Workspace.close

---@param options panto.WorkspaceOptions
---@return panto.Workspace
local function create_workspace(options)
  local extensions = options.extensions or ExtensionHost.new()
  local workspace = setmetatable({
    options = options,
    extensions = extensions,
    registry = extensions.registry,
    ui = extensions.ui,
    conversations = {},
    permission_flags = options.permissions or {},
  }, Workspace)
  workspace.permissions = permission_store.new(workspace.permission_flags)
  extensions.permissions = workspace.permissions
  workspace.agent_host = create_agent_host(workspace)
  return workspace
end

--- Loads a project's configuration, prompt files and entries.
---@async
---@param options panto.WorkspaceOptions
---@return panto.Workspace? workspace
---@return panto.ConfigError? err
function M.open(options)
  local workspace = create_workspace(options)
  local is_open = false
  local _ <close> = async.defer(function()
    if not is_open then
      workspace:close()
    end
  end)
  local ok, err = workspace:reload()
  if not ok then
    return nil, err
  end
  local usage_error = options.on_open and options.on_open(workspace)
  if usage_error then
    return nil, configuration.create_error("bad_usage", usage_error)
  end
  is_open = true
  return workspace
end

--- Returns the state that each installed entry would have. Installs and activates nothing.
---@async
---@param config panto.Config
---@return panto.LoadReport
function M.scan_extensions(config)
  local is_staged = staging.ensure_home()
  activate_rocks()
  local extensions = ExtensionHost.new()
  extensions.config = config
  local report = extensions:scan_sources { is_unstaged = not is_staged }
  extensions:close()
  return report
end

return M
