--- Assembles an HTTP request from JSON fragments, each of which is encoded only once.
local HistoryEncoder = require "std.services.providers.history_encoder"
local host = require "panto.kernel.host"
local identifiers = require "std.services.providers.identifiers"
local json = require "std.json"
local quirks = require "std.services.providers.quirks"
local styles = require "std.services.providers.styles"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- A model at one endpoint, with the encoded fragments that are valid only for it.
---@class panto.Target
---@field key? string
---@field model panto.Model
---@field quirks panto.Quirks
---@field writer panto.RequestWriter
---@field history panto.HistoryEncoder
---@field reserved_tokens? integer The output limit of the latest request. `build_parameters` sets it.
---@field truncation? panto.TruncationState
---@field preamble? panto.Preamble
---@field system? string[] The system prompt of the latest request.
---@field tools? panto.ToolDeclaration[] The tools of the latest request.

--- The encoded system prompt and tools.
---@class panto.Preamble
---@field inputs string[] The strings that it was encoded from.
---@field fields string JSON fields, without braces.
---@field first_items? string
---@field declared_names table<string, string>

---@param model panto.Model
---@param base_url string
---@param credentials panto.Credentials
---@return panto.Target
function M.create_target(model, base_url, credentials)
  return {
    model = model,
    quirks = quirks.detect_quirks(model, base_url, credentials),
    writer = styles[model.style].request,
    history = HistoryEncoder.new(),
  }
end

--- Returns the cached target of `request`, which is replaced if the model or the endpoint has changed.
---@param request panto.Request
---@param base_url string
---@param credentials panto.Credentials
---@return panto.Target
local function get_target(request, base_url, credentials)
  local model = request.model
  local target = request.cache.target
  local key = ("%s %s %s %s"):format(model.provider.name, model.id, model.style, base_url)
  if not (target and target.key == key) then
    target = M.create_target(model, base_url, credentials)
    target.key = key
    request.cache.target = target
  end
  target.model = model
  return target
end

--- Applies the quirk `name` to later requests. Returns false if it was already enabled.
---@param target panto.Target
---@param name string
---@return boolean
function M.enable_quirk(target, name)
  if target.quirks[name] then
    return false
  end
  target.quirks[name] = true
  target.system = nil
  target.preamble = nil
  target.history:invalidate_rounds(1)
  return true
end

---@param object table
---@return string fields Each field is followed by a comma.
local function encode_fields(object)
  return next(object) and json.encode(object):sub(2, -2) .. "," or ""
end

---@param request panto.Request
---@return string[]
local function list_preamble_inputs(request)
  local inputs = tables.extend({ tostring(#request.system) }, request.system)
  for _, tool in ipairs(request.tools) do
    tables.extend(inputs, { tool.name, tool.description or "", tool.schema_json, tool.grammar or "" })
  end
  return inputs
end

---@param first string[]
---@param second string[]
---@return boolean
local function is_same_list(first, second)
  for index, value in ipairs(first) do
    if second[index] ~= value then
      return false
    end
  end
  return #first == #second
end

---@param request panto.Request
---@param target panto.Target
---@param inputs string[]
---@return panto.Preamble
local function encode_preamble(request, target, inputs)
  local declared_names = {}
  local tools = tables.map(request.tools, function(tool)
    local wire_name = identifiers.encode_tool_name(tool.name)
    declared_names[wire_name] = tool.name
    return tables.merge(tool, { name = wire_name })
  end)
  local system = tables.filter(request.system, function(block)
    return not text.is_blank(block)
  end)
  local fields, first_item, second_item = target.writer.build_preamble(target, system, tools)
  return {
    inputs = inputs,
    declared_names = declared_names,
    fields = encode_fields(fields),
    first_items = first_item and table.concat(tables.map({ first_item, second_item }, json.encode), ","),
  }
end

--- Returns the cached preamble, which is encoded again if the system prompt or the tools have changed.
---@param request panto.Request
---@param target panto.Target
---@return panto.Preamble
local function get_preamble(request, target)
  if target.system ~= request.system or target.tools ~= request.tools then
    target.system = request.system
    target.tools = request.tools
    local inputs = list_preamble_inputs(request)
    if not (target.preamble and is_same_list(target.preamble.inputs, inputs)) then
      target.preamble = encode_preamble(request, target, inputs)
    end
  end
  return target.preamble
end

--- Returns `request_headers` with the headers that the server requires on every request. The provider's
--- `extra_headers` override both.
---@param target panto.Target
---@param credentials panto.Credentials
---@param request_headers table<string, string>
---@param session_id? string
---@return table<string, string>
function M.build_headers(target, credentials, request_headers, session_id)
  local headers = tables.merge(request_headers, target.writer.build_headers(target, credentials, session_id))
  local profile = target.model.provider.auth
  if profile and profile.key_header then
    local scheme = profile.key_header == "authorization" and "Bearer " or ""
    headers["x-api-key"] = nil
    headers[profile.key_header] = scheme .. credentials.token
  elseif not headers["x-api-key"] then
    headers.authorization = "Bearer " .. credentials.token
  elseif credentials.bearer_token then
    headers.authorization = "Bearer " .. credentials.bearer_token
  end
  if target.quirks.copilot then
    headers["editor-version"] = "panto/" .. host.version
    headers["editor-plugin-version"] = "panto/" .. host.version
    headers["copilot-integration-id"] = "vscode-chat"
  end
  for name, value in pairs(target.model.provider.extra_headers) do
    headers[name:lower()] = value
  end
  return headers
end

--- Returns the headers that are specific to a request for a reply.
---@param request panto.Request
---@param target panto.Target
---@return table<string, string>
local function build_stream_headers(request, target)
  local headers = { ["content-type"] = "application/json", accept = "text/event-stream" }
  if target.quirks.copilot then
    local last_message = request.messages[#request.messages]
    local is_user_initiated = last_message and last_message.role == "user"
    headers["openai-intent"] = "conversation-edits"
    headers["x-initiator"] = is_user_initiated and "user" or "agent"
    if target.history:has_images() then
      headers["copilot-vision-request"] = "true"
    end
  end
  return headers
end

---@param request panto.Request
---@param target panto.Target
---@param preamble panto.Preamble
---@return string[] fragments
local function build_body(request, target, preamble)
  local writer = target.writer
  local body = {
    "{" .. encode_fields(writer.build_parameters(target, request)),
    encode_fields { temperature = request.temperature },
    preamble.fields,
    ('"%s":['):format(writer.MESSAGES_FIELD),
    preamble.first_items or "",
  }
  local fragments = target.history:encode_messages(target, request)
  -- The first fragment is a comma, which is needed only after a first item.
  table.move(fragments, preamble.first_items and 1 or 2, #fragments, #body + 1, body)
  if fragments[1] and writer.mark_last_item then
    body[#body] = writer.mark_last_item(target, body[#body])
  end
  body[#body + 1] = "]}"
  return body
end

--- Splits `base_url` at its query, so that a path can be inserted between the two parts.
---@param base_url string
---@return string url With no slash at the end.
---@return string query With its "?", or empty.
function M.split_query(base_url)
  local url, query = base_url:match "^([^?]*)(.*)$"
  return (url:gsub("/+$", "")), query
end

---@param request panto.Request
---@param credentials panto.Credentials
---@return panto.HttpRequest http_request
---@return table<string, string> declared_names The declared tool names, by wire name.
function M.build_request(request, credentials)
  local base_url, query = M.split_query(assert(credentials.base_url or request.model.base_url))
  local target = get_target(request, base_url, credentials)
  local preamble = get_preamble(request, target)
  -- The headers depend on the encoded history, so the body is built first.
  local body = build_body(request, target, preamble)
  local http_request = {
    url = target.writer.build_url(base_url, target) .. query,
    headers = M.build_headers(target, credentials, build_stream_headers(request, target), request.session_id),
    body = body,
    timeout_ms = request.api.timeout * 1000,
  }
  return http_request, preamble.declared_names
end

return M
