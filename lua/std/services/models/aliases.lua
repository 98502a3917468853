--- Merges the entries of one provider across the models.toml layers.
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"

local M = {}

--- Properties of a wire model, which each of its aliases inherits unless it overrides them.
local INHERITED_KEYS <const> =
  { "style", "context_window", "max_input_tokens", "max_tokens", "reasoning_levels", "edit_tool" }
local PRICING_KEYS <const> = { "tiers", table.unpack(schema.PRICES) }

---@class panto.ModelEntries
---@field aliases table<string, table> The merged entry of each alias.
---@field pricing table<string, panto.Pricing> By wire model.

--- Returns the merged entry of each alias. Every value is a scalar or an array, so a higher layer replaces key by key.
---@param layers table[]
---@param provider_name string
---@return table<string, table>
function M.merge_aliases(layers, provider_name)
  local aliases = {}
  for _, layer in ipairs(layers) do
    for alias, entry in pairs(layer[provider_name] or {}) do
      aliases[alias] = aliases[alias] and tables.merge(aliases[alias], entry) or entry
    end
  end
  return aliases
end

--- Returns the merged aliases and prices. A price belongs to the wire model, so the highest layer that sets it under
--- any alias sets it for all aliases of that model.
---@param layers table[]
---@param provider_name string
---@return panto.ModelEntries
function M.merge_entries(layers, provider_name)
  local aliases = M.merge_aliases(layers, provider_name)
  local pricing = {}
  for _, layer in ipairs(layers) do
    local entries = layer[provider_name] or {}
    for _, alias in ipairs(tables.list_keys(entries)) do
      local model_id = aliases[alias].model or alias
      for _, key in ipairs(PRICING_KEYS) do
        if entries[alias][key] then
          pricing[model_id] = pricing[model_id] or {}
          pricing[model_id][key] = entries[alias][key]
        end
      end
    end
  end
  return { aliases = aliases, pricing = pricing }
end

--- Returns the entry of `alias`, with its wire model as `model` and with the properties and prices of that model.
---@param entries panto.ModelEntries
---@param alias string
---@return table
function M.resolve_entry(entries, alias)
  local entry = tables.merge({ model = alias }, entries.aliases[alias])
  local model_entry = entries.aliases[entry.model]
  if model_entry and (model_entry.model or entry.model) == entry.model then
    for _, key in ipairs(INHERITED_KEYS) do
      entry[key] = entry[key] or model_entry[key]
    end
  end
  entry.pricing = entries.pricing[entry.model]
  return entry
end

return M
