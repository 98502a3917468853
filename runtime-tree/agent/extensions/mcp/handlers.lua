--- Handles the requests and notifications that a server sends to the client.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local elicitation = panto.lazy_require(prefix .. ".elicitation")
local values = require(prefix .. ".values")

local M = {}

--- Returns the handlers of the input requests, which a server may send in any protocol version.
---@param connection panto.McpConnection
---@return table<string, panto.RpcHandler>
function M.create_input_handlers(connection)
  local options = connection.options
  return {
    ["roots/list"] = function()
      local uri = "file://" .. options.root:gsub("[^/]+", panto.http.escape)
      return { roots = { { uri = uri, name = panto.path.basename(options.root) } } }
    end,
    ["elicitation/create"] = function(params)
      local _pause <close> = connection:pause_timeouts()
      local response, err = elicitation.prompt_for_form(options.name, params)
      if response and response.action ~= "accept" then
        connection.rejection_count = connection.rejection_count + 1
      end
      return response, err
    end,
  }
end

--- Returns the handlers of all messages, including `connection.input_handlers`.
---@param connection panto.McpConnection
---@return table<string, panto.RpcHandler>
function M.create_message_handlers(connection)
  local options = connection.options
  return setmetatable({
    ping = function() end,
    ["notifications/cancelled"] = function(params)
      -- The subscription is the only request that a stateless server may cancel.
      connection.is_subscribed = false
      connection.peer:cancel(params.requestId)
    end,
    ["notifications/subscriptions/acknowledged"] = function(params)
      connection.is_subscribed = values.coerce_object(params.notifications).toolsListChanged == true
      if connection.has_subscription_gap then
        options.on_tools_changed()
      end
    end,
    ["notifications/progress"] = function(params)
      local on_progress = connection.progress_listeners[params.progressToken]
      if on_progress then
        on_progress(params)
      end
    end,
    ["notifications/message"] = function(params)
      local message = values.coerce_string(params.data) or panto.json.encode(params.data)
      options.append_log(message .. "\n")
    end,
    ["notifications/tools/list_changed"] = options.on_tools_changed,
    ["notifications/prompts/list_changed"] = options.on_prompts_changed,
  }, { __index = connection.input_handlers })
end

return M
