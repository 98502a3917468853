--- Resolves the keys of an `[mcp.<server>]` block that a login needs.
local secrets = require "std.system.secrets"

local M = {}

--- Returns what a login needs from the `[mcp.<name>]` table `block`, with each `${env:NAME}` replaced. Fails if the
--- server has no `url`, has its own `Authorization` header, or uses a variable that is not set.
---@param name string
---@param block table
---@return panto.OAuthServer? server
---@return string? err
function M.resolve_oauth_server(name, block)
  if not block.url then
    return nil, ("[mcp.%s] has no `url`, so it has no login; pass credentials in its `env`"):format(name)
  end
  local err
  ---@param template string
  ---@return string
  local function expand_variables(template)
    local value = template:gsub("%${env:([^}]*)}", function(variable)
      local variable_value = os.getenv(variable) or ""
      if variable_value == "" then
        err = ("[mcp.%s] needs the variable %s, which is not set"):format(name, variable)
      end
      return variable_value
    end)
    return value
  end
  local server = { name = name, url = expand_variables(block.url), headers = {}, oauth = {} }
  for header, template in pairs(block.headers or {}) do
    server.headers[header:lower()] = expand_variables(template)
  end
  for key, template in pairs(block.oauth or {}) do
    server.oauth[key] = expand_variables(template)
  end
  secrets.remember(server.oauth.client_secret)
  if server.headers.authorization then
    return nil, ("[mcp.%s] has an Authorization header; remove it to use a login"):format(name)
  elseif err then
    return nil, err
  end
  return server
end

return M
