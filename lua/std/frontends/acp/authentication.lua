--- The ways in which an editor can set up credentials, and the error that asks it to.
local async = require "std.system.async"
local json = require "std.json"
local jsonrpc = require "std.system.jsonrpc"
local lazy_require = require "std.util.lazy_require"
local secrets = require "std.system.secrets"

local auth = lazy_require "std.services.auth"
local browser_prompt = lazy_require "std.services.auth.browser_prompt"
local chatgpt_setup = lazy_require "std.services.auth.chatgpt_setup"
local config_loader = lazy_require "std.services.config"

local M = {}

local AUTHENTICATION_REQUIRED <const> = -32000

-- Some editors append `args` to their configured arguments and others replace them, so `panto acp` accepts both.
local TERMINAL_METHOD <const> = {
  id = "setup",
  type = "terminal",
  name = "Set up a provider",
  description = "Paste an API key, log in, or add a local server",
  args = { "acp", "--login" },
}
local CHATGPT_METHOD <const> =
  { id = "chatgpt", name = "Continue with ChatGPT", description = "Log in to your Plus or Pro plan in a browser" }

--- Returns the `authMethods` of the response to `initialize`.
---@param features panto.AcpFeatures
---@return table[]
function M.list_methods(features)
  local methods = json.array()
  if features.terminal_auth then
    table.insert(methods, TERMINAL_METHOD)
  end
  if browser_prompt.find_browser() then
    table.insert(methods, CHATGPT_METHOD)
  end
  return methods
end

--- The protocol cannot show a URL outside a session, so the redirect must come from the browser on this machine.
---@async
---@param url string
local function wait_for_browser(url)
  if browser_prompt.open_browser(url) then
    async.wait(function() end)
  end
end

--- Handles `authenticate`. A terminal method is run by the editor, and is never passed here.
---@async
---@param params { methodId: string }
---@return table? result
---@return panto.RpcError|string|nil err
function M.authenticate_user(params)
  if params.methodId ~= CHATGPT_METHOD.id or not browser_prompt.find_browser() then
    local message = ("there is no method %q; run `panto acp --login` in a terminal"):format(params.methodId)
    return jsonrpc.create_failure(jsonrpc.INVALID_PARAMS, message)
  end
  local config, config_error = config_loader.load_config { trust = false }
  if not config then
    return nil, tostring(config_error)
  end
  local provider_name, err = chatgpt_setup.set_up_provider(config, wait_for_browser)
  if not provider_name then
    return jsonrpc.create_failure(AUTHENTICATION_REQUIRED, err)
  end
  return {}
end

--- Returns whether the selected model lacks a key or a login.
---@param config panto.Config
---@param agent? panto.Agent Nil if no model could be selected.
---@param model_ref? string From the command line.
---@return boolean
local function lacks_credentials(config, agent, model_ref)
  if agent then
    local profile = agent.model.provider.auth
    return profile ~= nil and not auth.get_status(profile).ready
  end
  local provider_name = (model_ref or config.defaults.model or ""):match "^[^:]*"
  return not next(config.providers) or config.keyless[provider_name] ~= nil
end

--- Converts `err` into an error response, which asks for authentication if that is what the session lacks.
---@param err any
---@param launch panto.AcpLaunch
---@param workspace? panto.Workspace
---@param agent? panto.Agent
---@return nil
---@return panto.RpcError
function M.create_failure(err, launch, workspace, agent)
  local code = jsonrpc.INTERNAL_ERROR
  -- An untrusted project may define the provider, and a login would not help then.
  local may_need_trust = workspace and workspace.trust_request and not agent
  if workspace and not may_need_trust and lacks_credentials(workspace.config, agent, launch.agent.model) then
    code = AUTHENTICATION_REQUIRED
  end
  return jsonrpc.create_failure(code, secrets.redact(tostring(err)))
end

return M
