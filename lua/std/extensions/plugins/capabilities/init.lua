--- The built-in capabilities that a plugin can request, by name.
local lazy_require = require "std.util.lazy_require"
local env = lazy_require "std.extensions.plugins.capabilities.env"
local events = lazy_require "std.extensions.plugins.capabilities.events"
local fs = lazy_require "std.extensions.plugins.capabilities.fs"
local network = lazy_require "std.extensions.plugins.capabilities.network"
local shell = lazy_require "std.extensions.plugins.capabilities.shell"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

---@class panto.BuiltInProvider
---@field rule panto.SettingRule Validates the parameters of a request.
---@field list_names string[] The parameters that list what is requested.
---@field capabilities fun(params: table): string[] Returns the patterns that a request needs.
---@field module { create_api: fun(plugin: panto.PluginAccess, host: panto.ExtensionHost): table }

local HOST_RULE <const> = validators.create_rule(
  'a host with no scheme or port, such as "api.example.com" or "*.example.com"',
  function(value)
    return type(value) == "string" and (value:find "^[%w.*_-]+$" or value:find "^%[[%x:.]+%]$")
  end
)
local EVENT_RULE <const> = validators.create_enum_rule(
  text.split(
    "* session_start turn_start user_message text_delta thinking_delta tool_call tool_result usage retry compaction "
      .. "turn_end result error",
    " "
  )
)

---@param module table
---@param prefixes table<string, string> For each list parameter, the text that turns its items into patterns.
---@param item_rule panto.SettingRule
---@param normalize_item? fun(item: string): string
---@return panto.BuiltInProvider
local function create_provider(module, prefixes, item_rule, normalize_item)
  local list_names = tables.list_keys(prefixes)
  local key_rules = { optional = validators.BOOLEAN }
  for _, name in ipairs(list_names) do
    key_rules[name] = validators.create_list_rule(validators.TEXTS.expected, item_rule)
  end
  local function list_patterns(params)
    local patterns = {}
    for _, name in ipairs(list_names) do
      for _, item in ipairs(params[name] or {}) do
        table.insert(patterns, prefixes[name] .. (normalize_item and normalize_item(item) or item))
      end
    end
    return patterns
  end
  return {
    rule = validators.create_table_rule(key_rules),
    list_names = list_names,
    capabilities = list_patterns,
    module = module,
  }
end

---@type table<string, panto.BuiltInProvider?>
return {
  env = create_provider(env, { names = "env:read:" }, validators.TEXT),
  events = create_provider(events, { names = "events:watch:" }, EVENT_RULE),
  fs = create_provider(fs, { read = "fs:read:", write = "fs:write:" }, validators.TEXT),
  network = create_provider(network, { hosts = "net:fetch:" }, HOST_RULE, string.lower),
  shell = create_provider(shell, { commands = "shell:exec:" }, validators.TEXT),
}
