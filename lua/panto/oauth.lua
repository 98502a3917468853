--- Logs in to HTTP servers that use MCP authorization. Tokens are stored by the server's URL.
local discovery = require "std.services.auth.discovery"
local mcp_login = require "std.services.auth.mcp_login"
local mcp_servers = require "std.services.config.mcp_servers"

---@class panto.api.oauth
local M = {
  resolve_server = mcp_servers.resolve_oauth_server,
  log_in = mcp_login.log_in_with_dialog,
  log_out = mcp_login.log_out,
  get_access_token = mcp_login.get_access_token,
  parse_challenge = discovery.parse_challenge,
}

return M
