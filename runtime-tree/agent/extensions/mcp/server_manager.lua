--- Starts the servers, and updates their registered tools only between turns.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local Catalog = panto.lazy_require(prefix .. ".catalog")
local Server = panto.lazy_require(prefix .. ".server")
local values = require(prefix .. ".values")

local M = {}

local REFRESH_TIMEOUT_MS <const> = 5000
local MAX_INSTRUCTION_BYTES <const> = 2048

--- Waits for each server that is starting, up to its start timeout, and shows its name as the agent's wait status.
---@async
---@param servers panto.McpServer[]
---@param agent panto.Agent
function M.wait_for_startup(servers, agent)
  local has_status = false
  local _ <close> = panto.async.defer(function()
    if has_status then
      agent:set_wait_status(nil)
    end
  end)
  for _, server in ipairs(servers) do
    if server.start_task and not server.start_wait_task.done then
      has_status = true
      agent:set_wait_status("the MCP server " .. server.name)
      server.start_wait_task:join()
    end
  end
end

---@async
---@param server panto.McpServer
---@param agent panto.Agent
local function refresh_server(server, agent)
  local is_finished, _, err = panto.async.timeout(REFRESH_TIMEOUT_MS, function()
    return server:refresh_tools(math.huge)
  end)
  if err or not is_finished then
    local reason = err and err.message or "the request timed out"
    agent:warn(server:format_error("could not refresh its tool list: " .. reason))
  end
end

---@async
---@param servers panto.McpServer[]
---@param agent panto.Agent
---@param is_first_turn boolean The lists were fetched for this turn, so they count as valid.
local function refresh_stale_servers(servers, agent, is_first_turn)
  local operations = {}
  for _, server in ipairs(servers) do
    local is_stale = server.has_stale_tools or (not is_first_turn and server:has_expired_tools())
    if is_stale and server:get_state() == "ready" then
      table.insert(operations, function()
        refresh_server(server, agent)
      end)
    end
  end
  panto.async.all(operations)
end

---@param servers panto.McpServer[]
---@return string
local function format_instructions(servers)
  local sections = {}
  for _, server in ipairs(servers) do
    if server.instructions and not panto.text.is_blank(server.instructions) then
      local text = panto.text.head(panto.secrets.redact(server.instructions), MAX_INSTRUCTION_BYTES)
      table.insert(sections, ("The MCP server %s says of its tools:\n%s"):format(server.name, panto.text.trim(text)))
    end
  end
  return table.concat(sections, "\n\n")
end

---@param servers panto.McpServer[] The enabled servers.
local function register_hooks(servers)
  local running_agents = {}
  local instructions = ""
  local catalog

  -- This event follows the recording of the prompt, so that cancelling the wait does not lose the prompt.
  panto.ext.on("user_message", function(_, ctx)
    local is_only_agent = next(running_agents) == nil
    running_agents[ctx.agent] = true
    if is_only_agent or not catalog then
      M.wait_for_startup(servers, ctx.agent)
    end
    if is_only_agent then
      refresh_stale_servers(servers, ctx.agent, not catalog)
    end
    if is_only_agent or not catalog then
      catalog = catalog or Catalog.new(servers)
      for _, warning in ipairs(catalog:update_tools()) do
        ctx.agent:warn(warning)
      end
      instructions = format_instructions(servers)
    end
  end, { timeout_ms = math.huge, quiet = true })

  panto.ext.on("turn_end", function(_, ctx)
    running_agents[ctx.agent] = nil
  end)
  panto.ext.on("system_prompt", function()
    return instructions
  end)
  panto.ext.on("shutdown", function()
    local operations = {}
    for index, server in ipairs(servers) do
      operations[index] = function()
        server:stop_connection()
      end
    end
    panto.async.all(operations)
  end)
end

--- Starts the enabled servers, and returns every configured server, sorted by name.
---@param config panto.Config
---@return panto.McpServer[]
function M.start_servers(config)
  local servers, enabled_servers = {}, {}
  for _, name in ipairs(values.list_sorted_keys(config.mcp)) do
    local server = Server.new(name, config)
    table.insert(servers, server)
    if server:get_state() ~= "disabled" then
      table.insert(enabled_servers, server)
      server:start_connection()
      server.start_wait_task:add_done_callback(function()
        local err = server:get_start_error()
        if err then
          panto.ext.ui.notify(err, "warning")
        end
      end)
    end
  end
  register_hooks(enabled_servers)
  return servers
end

return M
