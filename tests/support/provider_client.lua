-- Calls `std.services.providers` directly, as the agent does, against a scripted server.
local model_server = require "support.model_server"
local providers = require "std.services.providers"
local tables = require "std.util.tables"

local M = {}

function M.create_user_message(text)
  return { role = "user", content = { { type = "text", text = text } } }
end

function M.create_tool_result(call_id, text, fields)
  return tables.merge({ role = "tool", call_id = call_id, content = { { type = "text", text = text } } }, fields)
end

function M.create_tool_call(id, fields)
  return tables.merge({ type = "tool_call", id = id, name = "std.shell", arguments = "{}" }, fields)
end

function M.create_tool(name, schema_json)
  return { name = name, description = "A tool.", schema_json = schema_json or '{"type":"object"}' }
end

-- `fields` overrides the default fields, except that its `model` and `provider` are merged into the default ones.
function M.create_request(server, style, fields)
  fields = fields or {}
  local auth = { name = "mock", type = "api_key", key = model_server.KEY, variables = { "MOCK_KEY" } }
  local provider = { name = "mock", auth = auth, prompt_cache = true, extra_headers = {}, model_catalog_name = "mock" }
  local model = { id = "m", style = style, base_url = model_server.get_base_url(server, style) }
  model.provider = tables.merge(provider, fields.provider)
  return tables.merge({
    system = { "Be brief." },
    messages = { M.create_user_message "hi" },
    tools = { M.create_tool "std.shell" },
    api = { timeout = 60, retries = 0 },
    session_id = "session-1",
    cache = {},
    responsive_providers = {},
  }, fields, { model = tables.merge(model, fields.model) })
end

-- Returns `reply` or `failure`, `partial`, `events`, and the `text` and `thinking` that a front end would display at the end.
function M.send_request(request, result)
  result = result or {}
  result.events = {}
  result.retries = {}
  result.partial = {}
  result.text = ""
  result.thinking = ""
  result.reply, result.failure = providers.request_reply(request, function(event)
    table.insert(result.events, event)
    if event.type == "retry" then
      table.insert(result.retries, event)
      result.text = ""
      result.thinking = ""
    elseif event.text then
      local field = event.type:match "^%a+"
      result[field] = result[field] .. event.text
    end
  end, result.partial)
  return result
end

-- Sends one request to a server with `script`. The result also has the `requests` that the server received.
function M.run_script(style, script, fields)
  local server <close> = model_server.start(script)
  local result = M.send_request(M.create_request(server, style, fields))
  assert(not server.rejected[1], server.rejected[1])
  result.requests = server.requests
  result.sent = server.requests[1]
  return result
end

return M
