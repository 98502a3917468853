--- Adds the token of a server's login to HTTP requests, and renews or extends the login when the server rejects it.
local panto = require "panto"

local M = {}

local MAX_STEP_UPS <const> = 3
-- The user causes these requests, so a dialog during one is expected.
local USER_METHODS <const> = { ["tools/call"] = true, ["resources/read"] = true, ["prompts/get"] = true }

---@class panto.McpAuthorizer
---@field private server panto.OAuthServer
---@field private connection panto.McpConnection
---@field private step_up_count integer The number of times that the user was asked to grant more scopes.
---@field private token_error? string The reason that the stored login is unusable.
local Authorizer = {}
Authorizer.__index = Authorizer

--- Returns the scope that `response` demands, which may be empty, or nil if it is no `insufficient_scope` error.
---@param response panto.HttpResponse
---@return string?
local function get_required_scope(response)
  if response.status ~= 403 then
    return nil
  end
  local challenge = panto.oauth.parse_challenge(response.headers["www-authenticate"])
  if challenge.error ~= "insufficient_scope" then
    return nil
  end
  return panto.text.summary(challenge.scope or "", 1000)
end

---@async
---@private
---@param rejected_token? string
---@return string?
function Authorizer:get_token(rejected_token)
  local token, err = panto.oauth.get_access_token(self.server, rejected_token)
  self.token_error = err
  return token
end

--- Asks the user to log in again with `scope` added, and returns the new token.
---@async
---@private
---@param scope string
---@return string?
function Authorizer:request_scope(scope)
  local ui = panto.ext.ui
  if not ui.interactive or scope == "" or self.step_up_count >= MAX_STEP_UPS then
    return nil
  end
  self.step_up_count = self.step_up_count + 1
  local _pause <close> = self.connection:pause_timeouts()
  if not ui.confirm(("The MCP server %s requires the scope %s. Log in again?"):format(self.server.name, scope)) then
    return nil
  end
  local ok, err = panto.oauth.log_in(self.server, ui, { scope = scope })
  if not ok then
    ui.notify(tostring(err), "warning")
    return nil
  end
  return self:get_token()
end

--- Sends `request`, and once more if the server rejects its token and a new one can be obtained.
---@async
---@param request panto.HttpRequest With lowercase header names.
---@param rpc_method? string
---@return panto.HttpResponse? response
---@return string? err
function Authorizer:send_request(request, rpc_method)
  ---@type table<string, string?>
  local headers = assert(request.headers)
  local token = self:get_token()
  headers.authorization = token and "Bearer " .. token
  local response, err = panto.http.request(request)
  if not response then
    return nil, err
  end
  local scope = get_required_scope(response)
  local new_token
  if response.status == 401 and token then
    new_token = self:get_token(token)
  elseif scope and USER_METHODS[rpc_method] then
    new_token = self:request_scope(scope)
  end
  if not new_token then
    return response
  end
  response:close()
  headers.authorization = "Bearer " .. new_token
  response, err = panto.http.request(request)
  return response, err
end

--- Returns what the user can do about `response`, if a login would help.
---@param response panto.HttpResponse
---@return string?
function Authorizer:get_hint(response)
  local command = "panto mcp login " .. panto.text.shell_quote(self.server.name)
  local scope = get_required_scope(response)
  if scope and scope ~= "" then
    return ("run `%s --scope %s`"):format(command, panto.text.shell_quote(scope))
  elseif response.status == 401 then
    return self.token_error or ("log in with /mcp login %s or `%s`"):format(self.server.name, command)
  end
  return nil
end

---@param server panto.OAuthServer
---@param connection panto.McpConnection
---@return panto.McpAuthorizer
function M.new(server, connection)
  return setmetatable({ server = server, connection = connection, step_up_count = 0 }, Authorizer)
end

return M
