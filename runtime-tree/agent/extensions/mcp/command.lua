--- `/mcp`: shows the status of the servers or the tools of one, or restarts, logs in to or logs out of one.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local server_manager = require(prefix .. ".server_manager")
local tools = panto.lazy_require(prefix .. ".tools")
local values = require(prefix .. ".values")

local M = {}

local ACTIONS <const> = { "restart", "login", "logout" }
local NO_SERVERS_MESSAGE <const> = "No MCP server is configured. Add one to config.toml:\n\n"
  .. '[mcp.NAME]\ncommand = "PROGRAM"   # or url = "https://..."\nargs = []'

---@param server panto.McpServer
---@param connection panto.McpConnection
---@return string
local function format_ready_status(server, connection)
  local tool_count = panto.text.format_count(#server.tools, "tool")
  if server.deferred_tool_count > 0 then
    tool_count = ("%s, %d by search"):format(tool_count, server.deferred_tool_count)
  end
  local product = panto.text.summary(("%s %s"):format(connection.info.name or "", connection.info.version or ""), 80)
  if product == "" then
    product = "unnamed"
  end
  return ("%s: ready, %s (%s, protocol %s)"):format(server.name, tool_count, product, connection.version)
end

---@param server panto.McpServer
---@return string
local function format_status(server)
  local state = server:get_state()
  if state == "ready" then
    return format_ready_status(server, server.connection)
  end
  local status = ("%s: %s"):format(server.name, state)
  if state == "stopped" then
    status = ("%s (%s); the next call starts it again"):format(status, server.connection.peer.closed)
  elseif state == "failed" then
    status = ("%s: %s; try /mcp restart %s"):format(status, server.start_error, server.name)
  end
  local log_tail = server:get_log_tail()
  if log_tail ~= "" then
    status = status .. ("\n" .. log_tail):gsub("\n", "\n    ")
  end
  return status
end

---@param server panto.McpServer
---@return string
local function format_details(server)
  local lines = { format_status(server) }
  for _, tool in ipairs((tools.build_tools(server))) do
    table.insert(lines, ("- %s: %s"):format(tool.name, panto.text.summary(tool.description, 100)))
  end
  for _, name in ipairs(values.list_sorted_keys(server.prompt_commands)) do
    table.insert(lines, ("- /%s: %s"):format(name, server.prompt_commands[name].description))
  end
  local log_tail = server:get_log_tail()
  if server:get_state() == "ready" and log_tail ~= "" then
    table.insert(lines, "\nIts last output:\n" .. log_tail)
  end
  return table.concat(lines, "\n")
end

---@async
---@param server panto.McpServer
---@param action "login"|"logout"
---@param ctx panto.CommandContext
---@return true? ok
---@return string? err
local function change_login(server, action, ctx)
  local oauth_server, err = panto.oauth.resolve_server(server.name, server.block)
  if not oauth_server then
    return nil, err
  elseif action == "logout" then
    return panto.oauth.log_out(oauth_server)
  elseif not panto.ext.ui.interactive then
    return nil, ("run `panto mcp login %s` in a terminal"):format(panto.text.shell_quote(server.name))
  end
  return panto.oauth.log_in(oauth_server, panto.ext.ui, { copy_text = ctx.tui and ctx.tui.copy })
end

--- Runs the command of a prompt once the servers have started, which a script cannot otherwise wait for.
---@async
---@param servers panto.McpServer[]
---@param name string
---@param line string
---@param ctx panto.CommandContext
---@return string? output
---@return string? err
local function run_prompt(servers, name, line, ctx)
  server_manager.wait_for_startup(servers, ctx.agent)
  for _, server in ipairs(servers) do
    if server.prompt_commands[name] then
      return server.prompt_commands[name].handler(line, ctx)
    end
  end
  return nil, ("no MCP server that has started has the prompt %s; see /mcp SERVER"):format(name)
end

---@async
---@param servers panto.McpServer[]
---@param arguments string
---@param ctx panto.CommandContext
---@return string? output
---@return string? err
function M.run_command(servers, arguments, ctx)
  if not servers[1] then
    return NO_SERVERS_MESSAGE
  end
  local prompt_name, prompt_arguments = arguments:match "^([^%s:]+:%S+)%s*(.*)"
  if prompt_name then
    return run_prompt(servers, prompt_name, prompt_arguments, ctx)
  end
  local action, name = arguments:match "^(%a+)%s+(.+)"
  if not values.has_item(ACTIONS, action) then
    action = nil
    name = arguments
  end
  local server_names, selected_servers = {}, {}
  for _, server in ipairs(servers) do
    table.insert(server_names, server.name)
    if name == "" or name == server.name then
      table.insert(selected_servers, server)
    end
  end
  local first_server = selected_servers[1]
  if not first_server then
    return nil,
      ("expected SERVER or `restart|login|logout SERVER`, where SERVER is one of: %s"):format(
        table.concat(server_names, ", ")
      )
  elseif action and first_server:get_state() == "disabled" then
    return nil, name .. " has `enabled = false`; change that and /reload"
  elseif action == "login" or action == "logout" then
    local ok, err = change_login(first_server, action, ctx)
    if not ok then
      return nil, err
    end
  end
  if action then
    first_server:stop_connection()
    first_server:start_connection()
  end
  -- An interactive user can repeat the command, but a script needs the final status.
  if action or not panto.ext.ui.interactive then
    server_manager.wait_for_startup(selected_servers, ctx.agent)
  end
  local format_server = format_details
  if name == "" or action then
    format_server = format_status
  end
  local lines = {}
  for index, server in ipairs(selected_servers) do
    lines[index] = format_server(server)
  end
  return panto.secrets.redact(table.concat(lines, "\n"))
end

---@param servers panto.McpServer[]
---@param argument_prefix string
---@return string[]
function M.complete_arguments(servers, argument_prefix)
  local candidates = {}
  for _, subcommand in ipairs { "", "restart ", "login ", "logout " } do
    for _, server in ipairs(servers) do
      local candidate = subcommand .. server.name
      if panto.text.starts_with(candidate, argument_prefix) then
        table.insert(candidates, candidate)
      end
    end
  end
  return candidates
end

return M
