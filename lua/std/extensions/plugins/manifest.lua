--- Reads and validates a plugin.toml.
local config_file = require "std.services.config.config_file"
local fs = require "std.system.fs"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local known_directories = lazy_require "std.extensions.plugins.known_directories"
local rock_spec = lazy_require "std.services.packages.spec"
local semver = require "panto.kernel.semver"
local source_location = lazy_require "std.services.config.source_location"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

local M = {}

local MAX_BYTES <const> = 256 << 10
local MAX_NAME_BYTES <const> = 128
local NAME_GRAMMAR <const> = "1 to 128 ASCII letters, digits, `-`, `_` and `.`, and not `.` or `..`"

---@class panto.Manifest
---@field name string
---@field version string
---@field versioned boolean It states a version.
---@field plugin_type "lua"|"wasm"
---@field entry string
---@field dependencies table<string, { version: string, optional: boolean }>
---@field capabilities table<string, table>
---@field rocks table<string, string>
---@field config table
---@field budget? { max_instructions: integer, memory_bytes: integer? }
---@field source panto.ConfigSource

---@param name any
---@return boolean
function M.is_valid_name(name)
  return type(name) == "string"
    and #name <= MAX_NAME_BYTES
    and not name:find "[^A-Za-z0-9_.-]"
    and not name:find "^%.?%.?$"
end

local RANGE_RULE <const> = validators.create_rule('a semver requirement such as "^1.0"', function(value)
  return type(value) == "string" and semver.satisfies("0.0.0", value) ~= nil
end)

local MANIFEST_RULE <const> = validators.create_table_rule {
  name = validators.create_rule(NAME_GRAMMAR, M.is_valid_name),
  version = validators.create_rule('a semver version such as "1.2.0"', function(value)
    return type(value) == "string" and semver.parse(value)
  end),
  plugin_type = validators.create_enum_rule { "lua", "wasm" },
  entry = validators.create_rule("a relative path inside the plugin, with no `..`", function(value)
    return validators.TEXT.accepts(value) and not value:find "^/" and not ("/" .. value .. "/"):find("/../", 1, true)
  end),
  dependencies = validators.create_map_rule(
    validators.create_table_rule({ version = RANGE_RULE, optional = validators.BOOLEAN }, {
      expected = RANGE_RULE.expected .. ", or a table with `version` and `optional`",
      accepts = json.is_object,
    })
  ),
  capabilities = validators.create_map_rule(
    validators.create_table_rule({ optional = validators.BOOLEAN }, { open = true })
  ),
  rocks = validators.create_map_rule(
    validators.create_rule('a LuaRocks requirement such as ">= 1.0, < 2.0"', function(value)
      return type(value) == "string" and rock_spec.parse_constraints(value)
    end)
  ),
  config = validators.create_table_rule(),
  budget = validators.create_table_rule { max_instructions = validators.POSITIVE, memory_bytes = validators.POSITIVE },
}

--- Returns `FILE:LINE: KEY MESSAGE`.
---@param source panto.ConfigSource
---@param key_path string[]
---@param message string
---@return string
function M.format_error(source, key_path, message)
  return (source_location.describe_setting(source, key_path, message))
end

--- Returns an error for the first key of `values` that `rule` does not know.
---@param source panto.ConfigSource
---@param values any
---@param rule panto.SettingRule|{ open: boolean? }
---@param key_path string[]
---@return string? err
local function find_unknown_key(source, values, rule, key_path)
  if not (rule.keys or rule.each) or not json.is_object(values) then
    return nil
  end
  for _, key in ipairs(tables.list_keys(values)) do
    local child_rule = validators.get_child_rule(rule, key)
    local child_path = tables.concat_lists(key_path, { key })
    if not (child_rule or rule.open) then
      local known_keys = tables.list_keys(rule.keys)
      local hint = text.format_suggestion(key, known_keys)
      if hint == "" then
        hint = "; use " .. table.concat(known_keys, ", ")
      end
      return M.format_error(source, child_path, "is not a known key" .. hint)
    end
    local err = find_unknown_key(source, values[key], child_rule or {}, child_path)
    if err then
      return err
    end
  end
end

--- Validates a manifest, or one section of it, against `rule`.
---@param source panto.ConfigSource
---@param rule panto.SettingRule
---@return true? ok
---@return string? err
function M.validate_source(source, rule)
  local err = find_unknown_key(source, source.values, rule, {})
  if err then
    return nil, err
  end
  return config_file.validate_source(source, rule, {})
end

--- Validates the names in `[dependencies]`, and expands each `name = "RANGE"` to a table in place.
---@param source panto.ConfigSource
---@return string? err
local function normalize_dependencies(source)
  local dependencies = source.values.dependencies
  if not json.is_object(dependencies) then
    return nil
  end
  for name, requirement in pairs(dependencies) do
    if not M.is_valid_name(name) then
      return M.format_error(source, { "dependencies", name }, "must be named with " .. NAME_GRAMMAR)
    elseif RANGE_RULE.accepts(requirement) then
      dependencies[name] = { version = requirement }
    end
  end
end

---@param source panto.ConfigSource
---@return panto.Manifest? manifest
---@return string? err
local function parse_manifest(source)
  local dependency_error = normalize_dependencies(source)
  if dependency_error then
    return nil, dependency_error
  end
  local values = source.values
  local ok, err = M.validate_source(source, MANIFEST_RULE)
  if not ok then
    return nil, err
  elseif not values.name then
    return nil, M.format_error(source, { "name" }, 'is required; add a line such as name = "my-plugin"')
  elseif values.budget and not values.budget.max_instructions then
    return nil, M.format_error(source, { "budget", "max_instructions" }, "is required in [budget]")
  end
  local manifest = tables.merge(
    { version = "0.0.0", plugin_type = "lua", entry = "init.lua", dependencies = {}, capabilities = {}, rocks = {} },
    { config = {}, versioned = values.version ~= nil, source = source },
    values
  )
  if not manifest.entry:find("%." .. manifest.plugin_type .. "$") then
    local message = ('must end in .%s, since plugin_type is "%s"'):format(manifest.plugin_type, manifest.plugin_type)
    return nil, M.format_error(source, { "entry" }, message)
  end
  for name, requirement in pairs(manifest.dependencies) do
    manifest.dependencies[name] = { version = requirement.version or "*", optional = requirement.optional or false }
  end
  return manifest
end

---@param directory string
---@return panto.Manifest? manifest
---@return string? err
function M.read_manifest(directory)
  local path = directory .. "/plugin.toml"
  local content, read_error, code = fs.read_text(path, MAX_BYTES)
  local record_path = code == "ENOENT" and known_directories.get_record_path(directory)
  if record_path then
    local message =
      "%s: is gone, but the directory was a plugin; restore it, or to give the directory your full rights, delete %s"
    return nil, message:format(path, record_path)
  elseif not content then
    return nil, read_error
  end
  local source, parse_error = config_file.parse_source(path, content)
  if not source then
    return nil, parse_error
  end
  return parse_manifest(source)
end

return M
