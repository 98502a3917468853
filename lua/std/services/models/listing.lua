--- Lists the models of the configured providers.
local aliases = require "std.services.models.aliases"
local model_files = require "std.services.models.files"
local tables = require "std.util.tables"

local M = {}

---@param config panto.Config
---@return panto.ModelRow[] rows
---@return string? err Set if a models.toml is invalid. `rows` then has only the models that config.toml names.
function M.list_models(config)
  local layers, err = model_files.read_full_layers(model_files.find_files(config))
  local default_provider, default_alias = (config.defaults.model or ""):match "^([^:]+):(.+)$"
  local rows = {}
  for _, provider_name in ipairs(tables.list_keys(config.providers)) do
    local provider = config.providers[provider_name]
    local entries = aliases.merge_entries(layers or {}, provider_name)
    local configured_aliases = tables.to_set { provider.default_model }
    if provider_name == default_provider then
      configured_aliases[default_alias] = true
    end
    for _, alias in ipairs(tables.list_keys(tables.merge(configured_aliases, entries.aliases))) do
      local entry = aliases.resolve_entry(entries, alias)
      rows[#rows + 1] = {
        ref = provider_name .. ":" .. alias,
        provider = provider_name,
        alias = alias,
        id = entry.model,
        style = entry.style or provider.style,
        context_window = entry.context_window,
        max_tokens = entry.max_tokens,
        reasoning_levels = tables.deep_copy(entry.reasoning_levels),
        pricing = tables.deep_copy(entry.pricing),
      }
    end
  end
  return rows, err
end

return M
