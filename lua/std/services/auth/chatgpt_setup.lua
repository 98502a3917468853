--- Logs in to a ChatGPT plan, and then adds its provider to the user's config.toml.
local auth = require "std.services.auth"
local auth_profiles = require "std.services.config.auth_profiles"
local config_editor = require "std.services.config.config_editor"
local toml = require "std.util.toml"

local M = {}

local NAME <const> = "chatgpt"
local PROVIDER_BLOCK <const> = [[

[providers.chatgpt]
style = "openai_responses"
dialect = "chatgpt"
base_url = "https://api.openai.com/v1"
auth = "chatgpt"
model_catalog_name = "openai"
default_model = "gpt-6.2-sol"
]]
local AUTH_BLOCK <const> = [[

[auth.chatgpt]
type = "oauth_browser"
dialect = "chatgpt"
]]

--- Returns whether the names that the blocks use are free. A configured provider has its own entry in the guide.
---@param config panto.Config
---@return boolean
function M.can_add_provider(config)
  local profile = config.auth[NAME]
  return not (config.providers[NAME] or config.keyless[NAME]) and (not profile or profile.dialect == "chatgpt")
end

--- Logs in, and then adds the blocks that `config` lacks.
---@async
---@param config panto.Config
---@param show_prompt panto.BrowserPromptHandler
---@return string? provider_name
---@return string? err
function M.set_up_provider(config, show_prompt)
  local profile = config.auth[NAME]
  local blocks = PROVIDER_BLOCK
  local is_configured = profile and profile.dialect == "chatgpt" and config.providers[NAME]
  if not (is_configured or M.can_add_provider(config)) then
    return nil, ("the name %s is in use by another provider or auth block; rename that block"):format(NAME)
  elseif not profile then
    profile = assert(auth_profiles.resolve_profile(NAME, assert(toml.decode(AUTH_BLOCK)).auth[NAME]))
    profile.login_hint = "choose it again"
    blocks = blocks .. AUTH_BLOCK
  end
  local ok, err = auth.run_browser_login(profile, {}, show_prompt)
  if ok and not is_configured then
    ok, err = config_editor.append_blocks("providers", NAME, blocks)
  end
  return ok and NAME, err
end

return M
