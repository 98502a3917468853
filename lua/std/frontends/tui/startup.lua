--- Starts a Tui's conversation while the editor already accepts input: loads the workspace, sets up a provider if
--- there is none, and opens the session.
local async = require "std.system.async"
local commands = require "std.frontends.tui.commands"
local exit_status = require "std.system.exit_status"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local uv = require "luv"

local auth = lazy_require "std.services.auth"
local model_resolution = lazy_require "std.services.models.resolve"
local session_commands = lazy_require "std.workspace.commands.sessions"
local setup = lazy_require "std.frontends.tui.setup"

local M = {}

--- Queues the prompt from the command line. With piped input it attaches no files and runs no shell command.
---@param conversation panto.Conversation
---@param prompt string
local function submit_initial_prompt(conversation, prompt)
  local written_text = uv.guess_handle(0) == "tty" and prompt or prompt:match "^/?"
  conversation:submit { text = prompt, written_text = written_text }
end

---@async
---@param workspace panto.Workspace
---@param launch panto.Launch
---@return panto.Session|false|nil session False if the run saves no session.
---@return string? err
local function open_session(workspace, launch)
  local id = launch.resume
  if launch.pick then
    id = session_commands.pick_session(workspace.ui, workspace.config.cwd)
    if not id then
      workspace.ui.notify "Starting a new session"
    end
  end
  if not launch.save then
    return false
  end
  return workspace:open_session(id)
end

--- Returns the options of the main agent, after running the first-run guide if no provider is configured.
---@async
---@param tui panto.Tui
---@param launch panto.Launch
---@return panto.InternalAgentOptions? options
---@return string? err
local function build_agent_options(tui, launch)
  local workspace = assert(tui.workspace_loader.workspace)
  local options = tables.merge(launch.agent)
  if not next(workspace.config.providers) then
    local model_ref, setup_error = setup.run_guide(tui, "Welcome to panto. How will you reach a model?")
    if not model_ref then
      return nil, setup_error or model_resolution.describe_missing_provider(workspace.config)
    end
    options.model = options.model or model_ref
  end
  local session, err = open_session(workspace, launch)
  if err then
    return nil, err
  end
  options.session = session
  return options
end

---@async
---@param tui panto.Tui
---@param launch panto.Launch
---@return true? ok
---@return string? err
function M.start_conversation(tui, launch)
  local conversation = tui.view:get_conversation()
  if launch.prompt ~= "" and not launch.app.unknown_options then
    submit_initial_prompt(conversation, launch.prompt)
  end
  tui.view.activity:set_label "Starting"
  commands.register_commands(tui)
  async.checkpoint()
  local is_loaded, load_error = tui.workspace_loader:load_workspace()
  if not is_loaded then
    return nil, load_error
  elseif launch.prompt ~= "" and launch.app.unknown_options then
    submit_initial_prompt(conversation, launch.prompt) -- The flags of the extensions have now completed it.
  end
  async.checkpoint()

  if launch.is_setup_only then
    local model_ref = setup.run_guide(tui, "How will you reach a model?")
    tui:request_exit(model_ref and exit_status.SUCCESS or exit_status.FAILED)
    return true
  end
  local options, options_error = build_agent_options(tui, launch)
  if not options then
    return nil, options_error
  end
  local workspace = assert(tui.workspace_loader.workspace)
  local is_open, open_error = conversation:open(workspace, options)
  if not is_open then
    return nil, open_error
  end
  local profile = conversation.agent.model.provider.auth
  if profile and profile.type ~= "api_key" and not auth.get_status(profile).ready then
    setup.prompt_for_login(tui, profile)
  end
  tui.view.editor.completion:set_root_directory(conversation.agent.cwd)
  if launch.save and not workspace.config.bundle then
    tui.history:enable_persistence()
  end
  conversation:start()
  return true
end

return M
