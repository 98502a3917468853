--- The built-in commands that every front end has. Each handler's module is loaded when it is first called.
local lazy_require = require "std.util.lazy_require"
local scheduler = require "std.system.async.scheduler"
local general = lazy_require "std.workspace.commands.general"
local models = lazy_require "std.workspace.commands.models"
local permissions = lazy_require "std.workspace.commands.permissions"
local project_rules = lazy_require "std.workspace.commands.project_rules"
local sessions = lazy_require "std.workspace.commands.sessions"
local status = lazy_require "std.workspace.commands.status"

local M = {}

--- `module[run]` is called with the conversation, the arguments and `ctx`, and `module[complete]` with the workspace and
--- the prefix. A `fallback` command is replaced by a command file of the same name.
local COMMANDS <const> = {
  { name = "help", description = "List the commands and keys", anytime = true, module = general, run = "show_help" },
  {
    name = "model",
    arguments = "[MODEL]",
    description = "Switch the model",
    anytime = true,
    module = models,
    run = "switch_model",
    complete = "list_model_refs",
  },
  {
    name = "reasoning",
    arguments = "[LEVEL]",
    description = "Set the reasoning level",
    anytime = true,
    module = models,
    run = "set_reasoning",
    complete = "list_reasoning_levels",
  },
  { name = "new", description = "Start a new session", module = sessions, run = "start_session" },
  {
    name = "resume",
    arguments = "[ID | TEXT]",
    description = "Resume an earlier session, or search for one",
    module = sessions,
    run = "resume_session",
  },
  {
    name = "rename",
    arguments = "[TITLE]",
    description = "Set the title of this session",
    anytime = true,
    fallback = true,
    module = sessions,
    run = "rename_session",
  },
  { name = "fork", description = "Copy this branch into a new session", module = sessions, run = "fork_session" },
  {
    name = "compact",
    arguments = "[FOCUS]",
    description = "Replace older messages with a summary",
    module = sessions,
    run = "compact_session",
  },
  {
    name = "context",
    description = "Show what fills the context window",
    anytime = true,
    module = status,
    run = "show_context",
  },
  {
    name = "status",
    description = "Show the model, the session and its cost",
    anytime = true,
    module = status,
    run = "show_status",
  },
  {
    name = "export",
    arguments = "[FILE]",
    description = "Save the conversation as Markdown or HTML",
    anytime = true,
    module = sessions,
    run = "export_session",
  },
  {
    name = "init",
    arguments = "[FOCUS]",
    description = "Have the model write this project's AGENTS.md",
    fallback = true,
    module = project_rules,
    run = "request_rules_file",
  },
  { name = "reload", description = "Reload the settings and extensions", module = general, run = "reload_workspace" },
  {
    name = "permissions",
    arguments = "[read-only [on|off] | forget]",
    description = "Show what the agent may do, or switch read-only mode",
    anytime = true,
    module = permissions,
    run = "run_command",
    complete = "complete_arguments",
  },
}

---@param workspace panto.Workspace
function M.register_commands(workspace)
  for _, definition in ipairs(COMMANDS) do
    local command = {
      name = definition.name,
      description = definition.description,
      arguments = definition.arguments,
      anytime = definition.anytime,
      fallback = definition.fallback,
    }
    function command.handler(arguments, ctx)
      return definition.module[definition.run](scheduler.get_context().conversation, arguments, ctx)
    end
    if definition.complete then
      function command.complete(prefix)
        return definition.module[definition.complete](workspace, prefix)
      end
    end
    -- Among fallbacks the last registration wins, and the entries have already been loaded.
    if not (command.fallback and workspace.registry:get_item("command", command.name)) then
      workspace.registry:add_item("command", command.name, command)
    end
  end
end

return M
