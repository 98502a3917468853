--- state.toml: the few choices that panto saves between runs. Every config layer overrides them.
local config_file = require "std.services.config.config_file"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local schema = require "std.services.config.schema"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local source_location = lazy_require "std.services.config.source_location"

local M = {}

local VERSION <const> = 1

---@return string
local function get_state_path()
  return directories.get_data_directory() .. "/state.toml"
end

--- Returns the valid values of the keys that state.toml may hold, and a violation for each invalid one.
---@param values table
---@return table state
---@return panto.SettingViolation[] violations
local function extract_state(values)
  local state = {}
  for _, path in ipairs(schema.STATE) do
    state[path[1]] = state[path[1]] or {}
    state[path[1]][path[2]] = validators.get_value(values, path)
  end
  return state, validators.remove_invalid_values(state, schema.CONFIG)
end

--- Never fails: a missing or malformed file or value is omitted.
---@return panto.ConfigSource
function M.read_state()
  local path = get_state_path()
  local source = config_file.read_source(path)
  return { file = path, values = extract_state(source and source.values or {}), remembered = true }
end

--- Changes the state under a lock, so that concurrent changes by other processes are retained. Does nothing in a bundle.
---@async
---@param config? panto.Config
---@param modify_state fun(state: { tui: table, defaults: table, extensions: table }) Receives the state on disk.
---@return true? ok
---@return string? err
function M.update_state(config, modify_state)
  if config and config.bundle then
    return true
  end
  directories.create_data_directory()
  local _lock <close>, lock_error = fs.lock(directories.get_data_directory() .. "/state.lock")
  if lock_error then
    return nil, lock_error
  end
  local path = get_state_path()
  local source = config_file.read_source(path)
  local state = extract_state(source and source.values or {})
  modify_state(state)
  if type(state.extensions.rocks) == "table" then
    json.array(state.extensions.rocks)
  end
  local valid_state, violations = extract_state(state)
  if violations[1] then
    return nil, source_location.format_key(violations[1].path) .. " must be " .. violations[1].expected
  end
  local document = { version = VERSION }
  for name, values in pairs(valid_state) do
    if next(values) then
      document[name] = values
    end
  end
  if not source then
    fs.rename(path, path .. ".broken")
  end
  local ok, err = fs.write(path, toml.encode(document))
  return ok, err
end

--- Saves one value.
---@async
---@param config? panto.Config
---@param key "tui.theme"|"defaults.model"|"defaults.reasoning"|"extensions.rocks"
---@param value any Nil removes the key.
---@return true? ok
---@return string? err
function M.set_value(config, key, value)
  for _, path in ipairs(schema.STATE) do
    if table.concat(path, ".") == key then
      return M.update_state(config, function(state)
        state[path[1]][path[2]] = value
      end)
    end
  end
  error(("state.toml does not hold %s"):format(key), 2)
end

return M
