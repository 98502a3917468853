--- Queries a provider for the models that it serves.
local async = require "std.system.async"
local credential_source = require "std.services.auth.credential_source"
local http = require "std.system.http"
local json = require "std.json"
local request_builder = require "std.services.providers.request_builder"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local M = {}

local TIMEOUT_MS <const> = 20000
local MAX_PAGES <const> = 100
local ROUTE_PATTERNS <const> =
  { anthropic_messages = "/messages$", openai_chat = "/chat/completions$", openai_responses = "/responses$" }

--- The model ids that the endpoint of each style serves. A style is absent if its server returned no list.
---@alias panto.ServedModels table<panto.Style, table<string, true>>

--- Returns the items of all pages of a model list.
---@async
---@param url string
---@param headers table<string, string>
---@param is_paginated boolean
---@return table[]? items
---@return string? err
local function fetch_items(url, headers, is_paginated)
  local items = {}
  local page_url = url
  for _ = 1, MAX_PAGES do
    local response, err = http.fetch { url = page_url, headers = headers }
    if not response then
      return nil, err
    elseif response.status ~= 200 then
      return nil, ("%s answered %d"):format(response.url.origin, response.status)
    end
    local page = json.decode(response.body, true)
    local page_items = json.is_object(page) and (page.data or page.models)
    if not (page_items and json.is_array(page_items)) then
      return nil, response.url.origin .. " answered with no list of models"
    end
    tables.extend(items, page_items)
    if not (is_paginated and page.has_more == true and type(page.last_id) == "string") then
      return items
    end
    page_url = url .. "&after_id=" .. http.escape(page.last_id)
  end
  return nil, ("the list has more than %d pages"):format(MAX_PAGES)
end

---@param item table
---@param style panto.Style
---@return boolean
local function is_style_supported(item, style)
  if json.is_object(item.policy) and item.policy.state == "disabled" then
    return false
  elseif not json.is_array(item.supported_endpoints) then
    return true
  end
  for _, route in ipairs(item.supported_endpoints) do
    if type(route) == "string" and route:find "^/" and route:find(ROUTE_PATTERNS[style]) then
      return true
    end
  end
  return false
end

---@param provider panto.Provider
---@param base_url string
---@param is_anthropic boolean
---@return string
local function build_list_url(provider, base_url, is_anthropic)
  local url, query = request_builder.split_query(base_url)
  local query_prefix = query == "" and "?" or query .. "&"
  if is_anthropic then
    return url:gsub("/v1$", "") .. "/v1/models" .. query_prefix .. "limit=1000"
  elseif provider.dialect == "codex" then
    return url .. "/models" .. query_prefix .. "client_version=1.0.0"
  end
  return url .. "/models" .. query
end

--- Queries the server at `base_url`, which is the endpoint of all `styles`.
---@async
---@param provider panto.Provider
---@param credentials panto.Credentials
---@param base_url string
---@param styles panto.Style[]
---@return panto.ServedModels? served_models
---@return string? err
local function query_endpoint(provider, credentials, base_url, styles)
  local is_anthropic = #styles == 1 and styles[1] == "anthropic_messages"
  local header_style = is_anthropic and "anthropic_messages" or "openai_responses"
  local placeholder_model = { provider = provider, ref = provider.name, alias = "", id = "", style = header_style }
  local target = request_builder.create_target(placeholder_model, base_url, credentials)
  local headers = request_builder.build_headers(target, credentials, { accept = "application/json" })
  local items, err = fetch_items(build_list_url(provider, base_url, is_anthropic), headers, is_anthropic)
  if not items then
    return nil, err
  end
  local served_models = {}
  for _, style in ipairs(styles) do
    served_models[style] = {}
    for _, item in ipairs(items) do
      local model_id = json.is_object(item) and (item.id or item.slug)
      if type(model_id) ~= "string" then
        return nil, "its list has a model with no id"
      elseif is_style_supported(item, style) then
        -- Gemini adds this prefix to each id.
        served_models[style][model_id:gsub("^models/", "")] = true
      end
    end
  end
  return served_models
end

---@async
---@param provider panto.Provider
---@return panto.ServedModels served_models
---@return string? err The first error.
local function query_all_endpoints(provider)
  local credentials, credentials_error = credential_source.get_credentials(provider)
  if not credentials then
    return {}, credentials_error
  end
  local styles_by_url = {}
  for _, style in ipairs(tables.list_keys(provider.endpoints)) do
    local base_url = credentials.base_url or provider.endpoints[style]
    styles_by_url[base_url] = styles_by_url[base_url] or {}
    table.insert(styles_by_url[base_url], style)
  end
  local served_models = {}
  local first_error
  for _, base_url in ipairs(tables.list_keys(styles_by_url)) do
    local endpoint_models, err = query_endpoint(provider, credentials, base_url, styles_by_url[base_url])
    served_models = tables.merge(served_models, endpoint_models)
    first_error = first_error or err
  end
  return served_models, first_error
end

--- Returns the models that a network provider serves.
---@async
---@param provider panto.Provider
---@return panto.ServedModels served_models
---@return string? err Set if the list of any style is missing.
function M.fetch_served_models(provider)
  local has_finished, served_models, err = async.timeout(TIMEOUT_MS, function()
    return query_all_endpoints(provider)
  end)
  if not has_finished then
    return {}, ("no response within %d s"):format(TIMEOUT_MS // 1000)
  end
  return served_models, err and secrets.redact(err)
end

return M
