--- Adds an OpenAI-compatible server to the user's config.toml, and its models to models.toml.
local api_key = require "std.frontends.tui.setup.api_key"
local async = require "std.system.async"
local config_editor = require "std.services.config.config_editor"
local directories = require "std.system.directories"
local http = require "std.system.http"
local paths = require "std.system.path"
local served_models = require "std.frontends.tui.setup.served_models"
local tables = require "std.util.tables"
local text = require "std.util.text"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local M = {}

local TIMEOUT_MS <const> = 10000
local BLOCKS_TEMPLATE <const> = '\n[providers.%s]\nstyle = "openai_chat"\n%s%sauth = "%s"\n\n[auth.%s]\n%s\n'
local URL_PROMPT <const> =
  "The server's URL: Ollama's is http://127.0.0.1:11434/v1, and llama.cpp's http://127.0.0.1:8080/v1"

--- Returns nil with no error if the user cancels.
---@async
---@param ui panto.Ui
---@return string? url
---@return string? err
local function prompt_for_url(ui)
  local url = text.trim(ui.input(URL_PROMPT) or ""):match "^.*[^/]"
  if not url then
    return nil
  end
  if not url:find "://" then
    url = "http://" .. url
  end
  if url:find "://[^/]*$" then
    url = url .. "/v1"
  end
  if not validators.URL.accepts(url) then
    return nil, "the server's address must be " .. validators.URL.expected
  end
  return url
end

---@param url string
---@return boolean
local function is_loopback_url(url)
  return (url:find "://127%." or url:find "://localhost%f[:/]" or url:find "://%[::1%]") ~= nil
end

---@param response panto.HttpResponse
---@return boolean
local function is_unauthorized(response)
  return response.status == 401 or response.status == 403
end

--- Requests the server's model list. Returns nil with no error if the user cancels.
---@async
---@param ui panto.Ui
---@param url string
---@param key? string
---@return panto.HttpResponse? response
---@return string? err
local function fetch_models(ui, url, key)
  local headers = { authorization = key and "Bearer " .. key }
  local _, response, err = async.race {
    function()
      return http.fetch { url = url .. "/models", timeout_ms = TIMEOUT_MS, headers = headers }
    end,
    function()
      ui.select("Asking the server for its models", { "Cancel" })
    end,
  }
  return response, err and err .. "; is the server running?"
end

--- Requests the model list, with an API key if the server needs one. Returns nil with no error if the user cancels.
---@async
---@param ui panto.Ui
---@param url string
---@return { response: panto.HttpResponse, key: string? }? probe
---@return string? err
local function probe_server(ui, url)
  local response, err = fetch_models(ui, url)
  if not response then
    return nil, err
  end
  local needs_key = is_unauthorized(response)
  if not needs_key and not is_loopback_url(url) then
    needs_key = ui.confirm("Does it need an API key?", { default = true })
  end
  if not needs_key then
    return { response = response }
  end
  local key = api_key.prompt_for_key(ui, url)
  if not key then
    return nil
  end
  response, err = fetch_models(ui, url, key)
  if not response then
    return nil, err
  elseif is_unauthorized(response) then
    return nil, ("%s rejected the key (HTTP %d)"):format(url, response.status)
  end
  return { response = response, key = key }
end

---@async
---@param ui panto.Ui
---@param models panto.ServedModel[]
---@return string? id
local function choose_model(ui, models)
  if #models == 1 then
    return models[1].id
  elseif #models > 1 then
    local choice = ui.select(
      "Model",
      tables.map(models, function(model)
        local description = model.context_window and ("%d tokens of context"):format(model.context_window)
        return { label = model.id, description = description }
      end)
    )
    return choice and choice.label
  end
  local id = text.trim(ui.input "The server lists no models. Which one should panto ask for?" or "")
  return id ~= "" and id or nil
end

--- Returns a name that no provider or auth block of `config` has.
---@param config panto.Config
---@param url string
---@return string
local function generate_provider_name(config, url)
  local base_name = "local"
  if not is_loopback_url(url) then
    base_name = url:match "^%a+://[^/]-([%w-]+)%.%a+%f[:/\0]" or "server"
  end
  local name = base_name
  local suffix = 1
  while config.providers[name] or config.keyless[name] or config.auth[name] do
    suffix = suffix + 1
    name = base_name .. suffix
  end
  return name
end

--- Appends `models` to the user's models.toml, so that `/model` lists them and compaction knows their windows.
---@param ui panto.Ui
---@param provider_name string
---@param models panto.ServedModel[]
---@param chosen_id string
local function save_models(ui, provider_name, models, chosen_id)
  local path = directories.get_config_directory() .. "/models.toml"
  local entries = { [chosen_id] = { model = chosen_id } }
  for _, model in ipairs(models) do
    entries[model.id] = { model = model.id, context_window = model.context_window }
  end
  local blocks = "\n" .. toml.encode { [provider_name] = entries }
  local ok, err = config_editor.append_blocks(provider_name, chosen_id, blocks, path)
  if not ok then
    ui.notify(tostring(err), "warning")
  elseif entries[chosen_id].context_window then
    ui.notify(("Added %s to %s"):format(text.format_count(#models, "model"), paths.display(path)))
  else
    local template = "The server reports no context window for %s; set its context_window in %s"
    ui.notify(template:format(chosen_id, paths.display(path)), "warning")
  end
end

--- Prompts for a server and one of its models, and adds a provider. Returns nil with no error if the user cancels.
---@async
---@param workspace panto.Workspace
---@return string? provider_name
---@return string? err
function M.add_server(workspace)
  local ui = workspace.ui
  local url, url_error = prompt_for_url(ui)
  if not url then
    return nil, url_error
  end
  local probe, probe_error = probe_server(ui, url)
  if not probe then
    return nil, probe_error
  end
  local models = served_models.parse_models(probe.response.body or "")
  served_models.fetch_windows(models, url, probe.key)
  local model_id = choose_model(ui, models)
  if not model_id then
    return nil
  end
  local name = generate_provider_name(workspace.config, url)
  local key_line = 'key = "none"'
  if probe.key then
    local is_saved, save_error = api_key.save_key(ui, name, probe.key)
    if not is_saved then
      return nil, save_error
    end
    key_line = 'key = "" # empty, so the key that panto saved is used'
  end
  local url_line = toml.encode { base_url = url }
  local model_line = toml.encode { default_model = model_id }
  local blocks = BLOCKS_TEMPLATE:format(name, url_line, model_line, name, name, key_line)
  local ok, err = config_editor.append_blocks("providers", name, blocks)
  if not ok then
    return nil, err
  end
  ui.notify(("Added the provider %s to %s"):format(name, paths.display(config_editor.get_path())))
  save_models(ui, name, models, model_id)
  return name
end

return M
