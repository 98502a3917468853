--- Resolves an `[mcp.<server>]` block into transport settings, and registers its secrets for masking.
local panto = require "panto"
local uv = require "luv"

local M = {}

local MIN_TOKEN_LENGTH <const> = 16

--- An `[mcp.<server>]` block.
---@class panto.McpBlock
---@field command? string
---@field args? string[]
---@field env? table<string, string>
---@field cwd? string
---@field url? string
---@field headers? table<string, string>
---@field oauth? table<string, string>
---@field enabled? boolean
---@field tools? string[] The names of the tools to enable; all by default.
---@field timeout? number
---@field start_timeout? number

--- Either `spawn` or `url` is set.
---@class panto.McpSettings
---@field spawn? panto.SpawnOptions
---@field url? string
---@field headers? table<string, string>
---@field oauth_server? panto.OAuthServer Set unless `headers` has its own credentials.

--- Returns whether `value` is one word with a long sequence of letters and digits, which is typical of a token.
---@param value string
---@return boolean
local function is_token_like(value)
  if not value:find "^%w[%w_.=+-]+$" then
    return false
  end
  for segment in value:gmatch "%w+" do
    if #segment >= MIN_TOKEN_LENGTH and segment:find "%d" and segment:find "%a" then
      return true
    end
  end
  return false
end

--- Registers the secrets in `value`. Not every value is one: masking a directory or a region name would corrupt every
--- file that mentions it.
---@param name string
---@param value string
local function register_secrets(name, value)
  local is_path = value:find "^/[^+=]*/"
  if (is_token_like(value) or panto.secrets.is_secret_name(name)) and not is_path then
    panto.secrets.remember(value)
    panto.secrets.remember(value:match "^%a+ (%S+)$")
  end
  local url_credential = value:match "^[%w+]+://[^/:@]*:([^/@]+)@" or value:match "^[%w+]+://([^/:@]+)@"
  panto.secrets.remember(url_credential)
  local query = value:match "^[%w+]+://[^?]*%?(.*)" or ""
  for parameter_name, parameter_value in query:gmatch "([^&=]+)=([^&#]*)" do
    register_secrets(parameter_name, parameter_value)
  end
end

--- Replaces each `${env:NAME}` in `value`. Raises if a variable is not set.
---@param key string The key of `value` in the block.
---@param value string
---@param is_secret? boolean Every substituted variable is a secret.
---@return string
local function expand_variables(key, value, is_secret)
  local expanded_value = value:gsub("%${env:([^}]*)}", function(name)
    local variable_value = os.getenv(name)
    if not variable_value or variable_value == "" then
      error(("its %s needs the variable %s, which is not set"):format(key, name), 0)
    elseif is_secret then
      panto.secrets.remember(variable_value)
    end
    register_secrets(name, variable_value)
    return variable_value
  end)
  register_secrets(key, expanded_value)
  return expanded_value
end

--- Returns the changes to panto's environment: the variables of `block` are set, and keys and tokens are removed.
---@param block panto.McpBlock
---@param config panto.Config
---@return table<string, string|false>
local function build_environment(block, config)
  local env = {}
  for name, value in pairs(block.env or {}) do
    env[name] = expand_variables("env." .. name, value)
  end
  for _, auth_block in pairs(config.auth) do
    for _, name in ipairs(auth_block.variables) do
      env[name] = env[name] or false
    end
  end
  for name, value in pairs(uv.os_environ()) do
    if panto.secrets.is_secret_name(name) or panto.secrets.redact(value) ~= value then
      env[name] = env[name] or false
    end
  end
  return env
end

---@param block panto.McpBlock
---@param config panto.Config
---@return panto.SpawnOptions
local function build_spawn_options(block, config)
  local cwd = panto.path.absolute(block.cwd or ".", config.cwd)
  local program = assert(block.command)
  if program:find("/", 1, true) then
    program = panto.path.absolute(program, cwd)
  end
  local options = { program, cwd = cwd, stdin = "pipe", stdout = "pipe", stderr = "pipe" }
  for _, template in ipairs(block.args or {}) do
    local argument = expand_variables("args", template)
    local flag, value = argument:match "^(%-[%w_-]+)=(.*)"
    if flag then
      register_secrets(flag, value)
    elseif argument:find "^[^-]" then
      local previous_flag = options[#options]:match "^%-[%w_-]+$"
      register_secrets(previous_flag or "", argument)
    end
    table.insert(options, argument)
  end
  options.env = build_environment(block, config)
  return options
end

--- Raises if the block is invalid.
---@param name string
---@param block panto.McpBlock
---@param config panto.Config
---@return panto.McpSettings
local function build_settings(name, block, config)
  if name == "" or name:find "[.:]" then
    error("its name may not be empty or contain a dot or a colon; rename its block", 0)
  elseif not block.command == not block.url then
    error("its block needs a `command` or a `url`, and not both", 0)
  elseif block.command then
    return { spawn = build_spawn_options(block, config) }
  end
  local headers = {}
  for header, value in pairs(block.headers or {}) do
    headers[header:lower()] = expand_variables("headers." .. header, value, true)
  end
  local settings = { url = expand_variables("url", block.url), headers = headers }
  if not headers.authorization then
    local oauth_server, err = panto.oauth.resolve_server(name, block)
    settings.oauth_server = oauth_server or error(err, 0)
  end
  return settings
end

---@param name string
---@param block panto.McpBlock
---@param config panto.Config
---@return panto.McpSettings? settings
---@return string? err
function M.resolve_settings(name, block, config)
  local ok, result = pcall(build_settings, name, block, config)
  if not ok then
    return nil, tostring(result)
  end
  return result
end

return M
