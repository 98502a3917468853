--- Finds the settings that have no effect, for `panto config` and `panto doctor`.
local json = require "std.json"
local model_files = require "std.services.models.files"
local schema = require "std.services.config.schema"
local source_location = require "std.services.config.source_location"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

local M = {}

-- Finding a key's line number scans the file, so only the first notes of each file have one.
local MAX_NOTES_WITH_LINE <const> = 20
-- The tables whose keys users most often write at the top level.
local COMMON_TABLES <const> = { "defaults", "tui", "api", "compaction" }

--- A key that has no effect, and the reason.
---@class panto.KeyNote
---@field key string
---@field file string
---@field suggestion? string
---@field message string

--- Returns whether `path` is a key of an auth block that another key of that block references as `${name}`.
---@param config panto.Config
---@param path string[]
---@return boolean
local function is_auth_variable(config, path)
  if path[1] ~= "auth" then
    return false
  end
  for _, source in ipairs(config.sources) do
    for _, value in pairs(validators.get_value(source.values, { "auth", path[2] }) or {}) do
      if type(value) == "string" and text.find(value, "${" .. path[3] .. "}") then
        return true
      end
    end
  end
  return false
end

--- Returns the key that `key` is most likely a typo for, in the table of `rule` or in one of `COMMON_TABLES`.
---@param key string
---@param rule panto.SettingRule
---@return string?
local function suggest_key(key, rule)
  if rule == schema.CONFIG then
    for _, table_name in ipairs(COMMON_TABLES) do
      if rule.keys[table_name].keys[key] then
        return table_name .. "." .. key
      end
    end
  end
  return text.find_nearest(key, tables.list_keys(rule.keys))
end

---@param source panto.ConfigSource
---@param path string[]
---@param reason string
---@param suggestion? string
---@return panto.KeyNote
local function create_note(source, path, reason, suggestion)
  if suggestion then
    reason = ("%s (did you mean %s?)"):format(reason, suggestion)
  end
  return {
    key = source_location.format_key(path),
    file = source.file,
    suggestion = suggestion,
    message = source_location.describe_setting(source, path, reason),
  }
end

--- Returns a note for each key of `source` that `root_rule` does not declare.
---@param config panto.Config
---@param source panto.ConfigSource
---@param root_rule panto.SettingRule
---@return panto.KeyNote[]
local function find_unknown_keys_in_source(config, source, root_rule)
  local notes = {}
  local source_without_text = { file = source.file, values = source.values }
  local function visit_table(values, rule, parent_path)
    for _, key in ipairs(tables.list_keys(values)) do
      local child_rule = validators.get_child_rule(rule, key)
      local path = tables.extend({}, parent_path)
      table.insert(path, key)
      if child_rule then
        if child_rule.keys or child_rule.each then
          visit_table(values[key], child_rule, path)
        end
      elseif root_rule ~= schema.CONFIG or not is_auth_variable(config, path) then
        local suggestion = suggest_key(key, rule)
        if root_rule == schema.MODELS and json.is_object(values[key]) then
          -- An alias that contains a dot must be quoted.
          suggestion = "[" .. source_location.format_key { path[1], table.concat(path, ".", 2) } .. "]"
        end
        local note_source = #notes < MAX_NOTES_WITH_LINE and source or source_without_text
        table.insert(notes, create_note(note_source, path, "is not a key that panto knows", suggestion))
      end
    end
  end
  visit_table(source.values, root_rule, {})
  return notes
end

--- Returns the unknown keys of every config.toml and models.toml.
---@param config panto.Config
---@return panto.KeyNote[] notes
---@return string? err Set if a models.toml is invalid. `notes` then covers only the files before it.
function M.find_unknown_keys(config)
  local notes = {}
  for _, source in ipairs(config.sources) do
    tables.extend(notes, find_unknown_keys_in_source(config, source, schema.CONFIG))
  end
  for _, file in ipairs(model_files.find_files(config)) do
    local source, err = model_files.parse_file(file)
    if not source then
      return notes, err
    end
    tables.extend(notes, find_unknown_keys_in_source(config, source, schema.MODELS))
  end
  return notes
end

--- Returns the project settings that are omitted because the project is not trusted.
---@param config panto.Config
---@return panto.KeyNote[]
function M.list_omitted_keys(config)
  local notes = {}
  for _, layer in ipairs(config.layers) do
    for _, path in ipairs(layer.left_out or {}) do
      local suggestion
      if #path == 1 and not schema.CONFIG.keys[path[1]] then
        suggestion = suggest_key(path[1], schema.CONFIG)
      end
      table.insert(notes, create_note(layer, path, "is ignored until you run `panto trust`", suggestion))
    end
  end
  table.sort(notes, function(first, second)
    return first.message < second.message
  end)
  return notes
end

return M
