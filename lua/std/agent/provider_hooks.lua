--- Runs the hooks that see a provider's HTTP request and response.
local argument_checks = require "std.util.argument_checks"
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

--- Lets `provider_request` hooks replace the headers and the body of `http_request`. Raises if one fails.
---@async
---@param agent panto.Agent
---@param model panto.Model
---@param http_request panto.HttpRequest
function M.run_request_hooks(agent, model, http_request)
  local event = {
    type = "provider_request",
    model = model.ref,
    url = http_request.url,
    headers = http_request.headers,
    body = json.decode(table.concat(http_request.body --[=[@as string[]]=])),
  }
  agent:run_hooks(event, function(ok, response, hook)
    if not ok then
      error(response .. "; the request was not sent", 0)
    end
    local err = argument_checks.find_fields_error("result", response or {}, { headers = "table?", body = "table?" })
    if err then
      error(("the provider_request hook of %s: %s; the request was not sent"):format(hook.owner, err), 0)
    end
    for field, value in pairs(response or {}) do
      event[field] = value
    end
  end)
  local body, encode_error = json.try_encode(event.body)
  if not body then
    error("the `body` of a provider_request hook cannot be encoded as JSON: " .. encode_error, 0)
  end
  http_request.headers = event.headers
  http_request.body = { body }
end

---@async
---@param agent panto.Agent
---@param model panto.Model
---@param response panto.HttpResponse
function M.run_response_hooks(agent, model, response)
  local headers = tables.merge(response.headers)
  local event = { type = "provider_response", model = model.ref, status = response.status, headers = headers }
  agent:notify_hooks(event, event.type)
end

return M
