--- The guide that sets up a provider, on the first run and for /login.
local api_key = require "std.frontends.tui.setup.api_key"
local async = require "std.system.async"
local auth = require "std.services.auth"
local browser_prompt = require "std.services.auth.browser_prompt"
local chatgpt_setup = require "std.services.auth.chatgpt_setup"
local extension_api = require "std.frontends.tui.extension_api"
local models = require "std.services.models"
local server_setup = require "std.frontends.tui.setup.server"
local state = require "std.services.config.state"
local tables = require "std.util.tables"

local M = {}

--- `set_up` returns the name of the provider. If the user cancels, it returns nil with no error.
---@class panto.SetupChoice
---@field label string
---@field description string
---@field set_up async fun(workspace: panto.Workspace, tui: panto.Tui): string?, string?

---@param tui panto.Tui
---@param service_name string
---@return panto.BrowserPromptHandler
local function create_browser_handler(tui, service_name)
  return browser_prompt.create_dialog_handler(tui.extensions.ui, service_name, extension_api.create_api(tui).copy)
end

--- Runs an OAuth login, with a dialog that displays the code or the URL and can cancel the login.
---@async
---@param tui panto.Tui
---@param profile panto.AuthSession
---@return true? ok
---@return string? err
local function run_login(tui, profile)
  local workspace = assert(tui.workspace_loader.workspace)
  local prompts = async.channel()
  local _, ok, err = async.race {
    function()
      return auth.log_in(workspace.config, profile.name, function(prompt)
        prompts:send(prompt)
      end, create_browser_handler(tui, profile.name))
    end,
    function()
      local prompt = prompts:receive()
      local instructions = ("Open %s\nand enter the code %s"):format(prompt.verification_url, prompt.user_code)
      local options = { body = { { text = instructions, role = "text" } } }
      workspace.ui.select("Waiting for you to log in to " .. profile.name, { "Cancel" }, options)
    end,
  }
  if ok then
    workspace.ui.notify("Logged in to " .. profile.name)
  end
  return ok, err
end

--- Asks whether to log in to `profile`, which the selected model needs.
---@async
---@param tui panto.Tui
---@param profile panto.AuthSession
function M.prompt_for_login(tui, profile)
  local workspace = assert(tui.workspace_loader.workspace)
  if workspace.ui.confirm(("You are not logged in to %s. Log in now?"):format(profile.name), { default = true }) then
    local _, err = run_login(tui, profile)
    if err then
      workspace.ui.notify(err, "error")
    end
  end
end

---@async
---@param tui panto.Tui
---@param provider panto.Provider
---@return true? ok
---@return string? err
local function authenticate_provider(tui, provider)
  local workspace = assert(tui.workspace_loader.workspace)
  local profile = assert(provider.auth)
  if profile.type ~= "api_key" then
    return run_login(tui, profile)
  end
  local key = api_key.prompt_for_key(workspace.ui, provider.name)
  if key then
    return api_key.save_key(workspace.ui, profile.name, key)
  end
end

---@param profile panto.AuthSession
---@return string
local function describe_auth_method(profile)
  if profile.type ~= "api_key" then
    return "log in"
  end
  local description = profile.saved and "replace the saved API key" or "paste an API key"
  if profile.variables[1] then
    return description .. ", or export " .. profile.variables[1]
  end
  return description
end

--- Returns nil if `provider` needs no credentials, or its key comes from the configuration or the environment.
---@param provider panto.Provider
---@return panto.SetupChoice?
local function create_provider_choice(provider)
  local profile = provider.auth
  if not profile or profile.key_command or (profile.key and not profile.saved) then
    return nil
  end
  return {
    label = provider.name,
    description = describe_auth_method(profile),
    set_up = function(_, tui)
      local ok, err = authenticate_provider(tui, provider)
      return ok and provider.name or nil, err
    end,
  }
end

---@param config panto.Config
---@return panto.SetupChoice[]
local function list_choices(config)
  local providers = tables.merge(config.providers, config.keyless)
  local choices = tables.map(tables.list_keys(providers), function(name)
    return create_provider_choice(providers[name])
  end)
  if chatgpt_setup.can_add_provider(config) then
    table.insert(choices, {
      label = "Continue with ChatGPT",
      description = "use your Plus or Pro plan",
      ---@async
      set_up = function(workspace, tui)
        local name, err = chatgpt_setup.set_up_provider(workspace.config, create_browser_handler(tui, "ChatGPT"))
        if name then
          workspace.ui.notify "Added the provider chatgpt, which uses your plan; see https://chatgpt.com/settings/usage"
        end
        return name, err
      end,
    })
  end
  return tables.extend(choices, {
    {
      label = "A local or other server",
      description = "Ollama, llama.cpp, or any OpenAI-compatible one",
      set_up = server_setup.add_server,
    },
  })
end

--- Returns the default model if it belongs to the provider, or else the provider's default, or else the user's choice.
---@async
---@param workspace panto.Workspace
---@param provider_name string
---@return string? model_ref
local function choose_model(workspace, provider_name)
  local default_model = models.select_model(workspace.config)
  if default_model and default_model.provider.name == provider_name then
    return default_model.ref
  end
  local provider = workspace.config.providers[provider_name]
  local alias = provider and provider.default_model
  if not alias then
    alias = workspace.ui.input(("Which model of %s? Enter its id."):format(provider_name))
  end
  if not alias or alias == "" then
    return nil
  end
  local model_ref = provider_name .. ":" .. alias
  state.set_value(workspace.config, "defaults.model", model_ref)
  return model_ref
end

---@async
---@param tui panto.Tui
---@param choice panto.SetupChoice
---@return string? model_ref
---@return string? err
local function run_choice(tui, choice)
  local workspace = assert(tui.workspace_loader.workspace)
  local provider_name, setup_error = choice.set_up(workspace, tui)
  if not provider_name then
    return nil, setup_error
  end
  local is_reloaded, reload_error = tui.view:get_conversation():reload()
  if not is_reloaded then
    return nil, reload_error
  end
  return choose_model(workspace, provider_name)
end

---@async
---@param tui panto.Tui
---@param provider_name string
---@return string? model_ref
---@return string? err
local function set_up_named_provider(tui, provider_name)
  local config = assert(tui.workspace_loader.workspace).config
  for _, choice in ipairs(list_choices(config)) do
    if choice.label == provider_name then
      return run_choice(tui, choice)
    end
  end
  local profile, err = auth.find_profile(config, provider_name)
  if not profile then
    return nil, err
  end
  return nil, ("[auth.%s] needs nothing: %s"):format(profile.name, auth.get_status(profile).detail)
end

--- Returns nil with no error if the user dismisses the guide.
---@async
---@param tui panto.Tui
---@param title string
---@param provider_name? string The provider to set up. If nil, the user chooses.
---@return string? model_ref The model to use.
---@return string? err
function M.run_guide(tui, title, provider_name)
  if provider_name then
    return set_up_named_provider(tui, provider_name)
  end
  local workspace = assert(tui.workspace_loader.workspace)
  while true do
    local choice = workspace.ui.select(title, list_choices(workspace.config))
    if not choice then
      return nil
    end
    local model_ref, err = run_choice(tui, choice)
    if model_ref then
      return model_ref
    elseif err then
      workspace.ui.notify(err, "error")
    end
  end
end

return M
