--- Lets `request` hooks change the model, the messages, the system prompt and the tools of a request.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local models = lazy_require "std.services.models"

local M = {}

--- Lets `request` hooks replace the lists in `request`. Returns the model that they selected, if any.
---@async
---@param agent panto.Agent
---@param request { system: string[], messages: panto.Message[], tools: panto.ToolDeclaration[] }
---@return panto.Model?
function M.run_request_hooks(agent, request)
  local initial_ref = agent.model.ref
  local event = { type = "request", model = initial_ref } ---@type table<string, any>
  for field, list in pairs(request) do
    event[field] = tables.copy_list(list)
  end
  agent:run_hooks(event, function(ok, response)
    if not ok then
      error(response .. "; the request was not sent", 0)
    end
    for field in pairs(request) do
      if type(response) == "table" and response[field] then
        event[field] = response[field]
      end
      if type(event[field]) ~= "table" then
        error(("the `%s` of a request hook must be a list; the request was not sent"):format(field), 0)
      end
      -- A provider assumes that a list that it has already encoded can only grow, and a hook may reuse its own.
      request[field] = tables.copy_list(event[field])
    end
    if type(response) == "table" and response.model then
      event.model = response.model
    end
  end)
  if event.model == initial_ref then
    return nil
  end
  local model, err = models.select_model(agent.host.config, tostring(event.model))
  return model or error(("the `model` of a request hook cannot be used: %s"):format(err), 0)
end

return M
