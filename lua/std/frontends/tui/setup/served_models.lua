--- Reads the models of an OpenAI-compatible server, with their context windows.
local http = require "std.system.http"
local json = require "std.json"
local tables = require "std.util.tables"
local validators = require "std.services.config.validators"

local M = {}

local TIMEOUT_MS <const> = 3000
-- `meta.n_ctx_train` and `max_context_length` are absent: a local server's actual window is often much smaller.
local WINDOW_PATHS <const> = { { "max_model_len" }, { "context_length" }, { "context_window" }, { "meta", "n_ctx" } }

---@class panto.ServedModel
---@field id string
---@field owner? string Its `owned_by`, which identifies some servers.
---@field context_window? integer

--- An endpoint of a server's own API that has the windows which its model list lacks.
---@class panto.WindowEndpoint
---@field path string
---@field window_path string[] The path of the window in an item, or in the body if there is no `list_field`.
---@field list_field? string
---@field id_field? string

--- By `owned_by`: llama.cpp, LM Studio and Ollama.
---@type table<string, panto.WindowEndpoint>
local WINDOW_ENDPOINTS <const> = {
  llamacpp = { path = "/props", window_path = { "default_generation_settings", "n_ctx" } },
  organization_owner = {
    path = "/api/v0/models",
    list_field = "data",
    id_field = "id",
    window_path = { "loaded_context_length" },
  },
  library = { path = "/api/ps", list_field = "models", id_field = "name", window_path = { "context_length" } },
}

---@param item any
---@param path string[]
---@return integer?
local function read_window(item, path)
  local value = json.is_object(item) and validators.get_value(item, path)
  local window = type(value) == "number" and math.tointeger(value)
  return window and window > 0 and window or nil
end

---@param body any
---@param field string
---@return table[]
local function list_objects(body, field)
  local list = json.is_object(body) and body[field]
  return tables.filter(json.is_array(list) and list or {}, json.is_object)
end

---@param body string
---@return panto.ServedModel[]
function M.parse_models(body)
  local served_models = {}
  for _, item in ipairs(list_objects(json.decode(body, true), "data")) do
    if type(item.id) == "string" and item.id ~= "" then
      local model = { id = item.id, owner = item.owned_by }
      for _, path in ipairs(WINDOW_PATHS) do
        model.context_window = model.context_window or read_window(item, path)
      end
      table.insert(served_models, model)
    end
  end
  return served_models
end

---@param endpoint panto.WindowEndpoint
---@param body any
---@param model_id string
---@return integer?
local function find_window(endpoint, body, model_id)
  if not endpoint.list_field then
    return read_window(body, endpoint.window_path)
  end
  for _, item in ipairs(list_objects(body, endpoint.list_field)) do
    if item[endpoint.id_field] == model_id then
      return read_window(item, endpoint.window_path)
    end
  end
  return nil
end

--- Sets the missing windows of `served_models` from the server's own API. A failed request leaves them unknown.
---@async
---@param served_models panto.ServedModel[]
---@param base_url string
---@param key? string
function M.fetch_windows(served_models, base_url, key)
  local root_url = base_url:gsub("/v1$", "")
  local headers = { authorization = key and "Bearer " .. key }
  local bodies = {}
  for _, model in ipairs(served_models) do
    local endpoint = WINDOW_ENDPOINTS[model.owner]
    if endpoint and not model.context_window then
      if not bodies[endpoint] then
        local response = http.fetch { url = root_url .. endpoint.path, headers = headers, timeout_ms = TIMEOUT_MS }
        bodies[endpoint] = response and json.decode(response.body, true) or {}
      end
      model.context_window = find_window(endpoint, bodies[endpoint], model.id)
    end
  end
end

return M
