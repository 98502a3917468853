--- The functions of `panto.ext`, with which entries and scripts register things. Each finds its ExtensionHost through
--- the running task. Each `register_*` function and `on` returns a function that removes the registration.
local ExtensionHost = require "std.extensions.host"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local argument_checks = lazy_require "std.util.argument_checks"
local command_line_api = lazy_require "std.extensions.command_line_api"
local message = lazy_require "std.services.message"
local providers = lazy_require "std.extensions.providers"
local settings = lazy_require "std.extensions.settings"

---@class panto.ext
---@field config panto.Config The active settings.
---@field dirs table<panto.LayerName, string> The directory of each layer.
---@field ui panto.Ui
local M = {}

local EVENT_TYPES <const> = text.split(
  "* session_start turn_start input user_message system_prompt request text_delta thinking_delta tool_call_delta "
    .. "tool_call tool_start tool_end tool_result usage retry compact compaction branch turn_end result error shutdown "
    .. "before_request before_turn_end model_change provider_request provider_response session_switch user_shell",
  " "
)
local UI_FUNCTIONS <const> =
  { "notify", "confirm", "select", "input", "status", "widget", "tool_view", "entry_view", "view_of", "describe" }

---@class panto.CommandContext: panto.Context
---@field tui? panto.TuiApi Only in the terminal interface.

---@class panto.Command
---@field name string Without the slash.
---@field description? string
---@field arguments? string A usage hint, such as "[NAME]".
---@field anytime? boolean The command may run during a turn; other commands wait until the turn ends.
---@field fallback? boolean Any other command with the same name takes priority.
---@field complete? fun(prefix: string): string[]
---@field handler async fun(args: string, ctx: panto.CommandContext): any, any A string is shown; `nil, message` fails.

---@alias panto.CallNext async fun(input: table): panto.ToolResult
---@alias panto.ToolWrapper async fun(input: table, ctx: panto.ToolContext, call_next: panto.CallNext): any, any

---@class panto.ExtensionSubcommand
---@field name string Lower-case letters, digits and dashes.
---@field description? string Printed by `panto NAME --help`.
---@field handler async fun(argv: string[]): integer?, any Returns the exit status, or `nil, message` to fail.

---@class panto.Protocol
---@field name string
---@field stream async fun(request: table, emit: fun(event: table)): any, any

---@class panto.KeyBinding
---@field key string Such as "ctrl+t".
---@field fallback? boolean Any other binding or action of the same key takes priority.
---@field description? string
---@field handler async fun(ctx: panto.CommandContext)

---@return panto.Registry
local function get_registry()
  return ExtensionHost.get_current().registry
end

--- Raises in the caller's caller unless each field of `value` has its expected type.
---@param description string
---@param value any
---@param expected_types table<string, string>
local function check_fields(description, value, expected_types)
  for field, expected_type in pairs(expected_types) do
    if type(value) ~= "table" or type(value[field]) ~= expected_type then
      error(("%s needs a `%s` that is a %s"):format(description, field, expected_type), 3)
    end
  end
end

--- Registers a tool. Raises if it is invalid, or if another tool has the same wire name.
---@param tool panto.Tool
---@return fun() unregister
function M.register_tool(tool)
  local unregister, err = get_registry():add_tool(tool)
  if unregister then
    return unregister
  end
  ---@cast err panto.RegistryError
  -- The loader needs the code of a conflict. Any other error is raised as a string, so that Lua adds its position.
  error(err.code == "wire_name_conflict" and err or err.message, 2)
end

--- Runs `wrapper(input, ctx, call_next)` instead of the handler of the tool `name`, once a call has been permitted.
--- `call_next(input)` runs the wrapped tool and returns its result; a changed input is validated and permitted again.
---@param name string The tool need not be registered yet.
---@param wrapper panto.ToolWrapper It returns what a handler does.
---@return fun() unregister
function M.wrap_tool(name, wrapper)
  argument_checks.check_type("wrap_tool", "name", name, "string")
  argument_checks.check_type("wrap_tool", "wrapper", wrapper, "function")
  return get_registry():add_hook("wrap_tool " .. message.to_wire_name(name), wrapper --[[@as function]])
end

--- Adds the option `--name` to the `panto` command. Raises if the flag is invalid.
---@param flag panto.ExtensionFlag
---@return fun() unregister
function M.register_flag(flag)
  return command_line_api.register_flag(flag)
end

--- Returns the value of a registered flag. If the command line omits it, as it does over ACP and in scripts, that is
--- false for a switch and otherwise nil. Raises if no flag has the name.
---@param name string
---@return boolean|string|number|nil value
function M.get_flag(name)
  return command_line_api.get_flag(name)
end

--- Registers a slash command. Raises if it is invalid.
---@param command panto.Command
---@return fun() unregister
function M.register_command(command)
  check_fields("a command", command, { name = "string", handler = "function" })
  if not command.name:find "^[^/%s]+$" then
    error(("the command name %q must be one word, without a slash"):format(command.name), 2)
  end
  return get_registry():add_item("command", command.name, command)
end

--- Registers a protocol that a provider can name in its `protocol` key. Raises if it is invalid.
---@param protocol panto.Protocol
---@return fun() unregister
function M.register_protocol(protocol)
  check_fields("a protocol", protocol, { name = "string", stream = "function" })
  return get_registry():add_item("protocol", protocol.name, protocol)
end

--- Adds a provider and its models. The user's blocks and models of the same name take priority. Raises if
--- `definition` is invalid.
---@param name string
---@param definition panto.ProviderDefinition
---@return fun() unregister
function M.register_provider(name, definition)
  argument_checks.check_type("register_provider", "name", name, "string")
  argument_checks.check_type("register_provider", "definition", definition, "table")
  local unregister, err = providers.register_provider(ExtensionHost.get_current(), name, definition)
  return unregister or error(err, 2)
end

--- Adds the command `panto NAME`. Raises if it is invalid.
---@param subcommand panto.ExtensionSubcommand
---@return fun() unregister
function M.register_subcommand(subcommand)
  return command_line_api.register_subcommand(subcommand)
end

--- Registers a theme for the terminal interface. Raises if it has no name.
---@param theme { name: string, dark: table?, light: table? }
---@return fun() unregister
function M.register_theme(theme)
  check_fields("a theme", theme, { name = "string" })
  return get_registry():add_item("theme", theme.name, theme)
end

--- Binds a key in the terminal interface. Raises if the binding is invalid.
---@param binding panto.KeyBinding
---@return fun() unregister
function M.register_key(binding)
  check_fields("a key binding", binding, { key = "string", handler = "function" })
  return get_registry():add_item("key", binding.key:lower(), binding)
end

--- Registers a capability that plugins can request as `[capabilities.<name>]`. Raises if it is invalid.
---@param provider panto.CapabilityProvider
---@return fun() unregister
function M.register_capability(provider)
  check_fields("a capability provider", provider, { name = "string", provide = "function" })
  return get_registry():add_item("capability", provider.name, provider)
end

--- Declares the table `[name]` of config.toml, and returns a copy of it that matches `schema` and has the `default` of
--- each missing property. Raises, with the file and the line, if the user's values are invalid.
---@param name string
---@param schema table A JSON Schema.
---@return table settings
function M.register_settings(name, schema)
  argument_checks.check_type("register_settings", "name", name, "string")
  argument_checks.check_type("register_settings", "schema", schema, "table")
  local values, err = settings.read_settings(M.get_config(), name, schema)
  return values or error(err, 0)
end

--- Registers a hook. The hooks of an event run in registration order. Raises if the event type is unknown.
---@param event_type panto.EventType An event's type, or "*" to observe all events.
---@param handler async fun(event: panto.Event, ctx: panto.Context): any
---@param options? { timeout_ms: number?, quiet: boolean? } The default timeout is 30 s. `quiet` hides the wait status.
---@return fun() unregister
---@overload fun(type: "input", f: async fun(event: panto.TextEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "tool_call", f: async fun(event: panto.ToolEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "tool_result", f: async fun(event: panto.ToolResultEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "request", f: async fun(event: panto.RequestEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "provider_request", f: async fun(event: panto.ProviderRequestEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "provider_response", f: async fun(event: panto.ProviderResponseEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "model_change", f: async fun(event: panto.ModelChangeEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "before_turn_end", f: async fun(event: panto.TurnEndEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "session_switch", f: async fun(event: panto.SessionSwitchEvent, ctx: panto.Context): any): fun()
---@overload fun(type: "user_shell", f: async fun(event: panto.UserShellEvent, ctx: panto.Context): any): fun()
function M.on(event_type, handler, options)
  if not tables.find_index(EVENT_TYPES, event_type) then
    local hint = text.format_suggestion(tostring(event_type), EVENT_TYPES)
    error(("there is no hook for %q%s"):format(event_type, hint), 2)
  elseif type(handler) ~= "function" then
    error("a hook is a function", 2)
  end
  return get_registry():add_hook(event_type, handler, options)
end

--- Returns the active tools.
---@return panto.Tool[]
function M.tools()
  local workspace = ExtensionHost.get_current().workspace
  -- The workspace omits the tools that `--tools` does not name.
  return tables.extend({}, workspace and workspace.agent_host.tools() or get_registry():list_items "tool")
end

--- Returns the registered commands.
---@return panto.Command[]
function M.commands()
  return tables.extend({}, get_registry():list_items "command")
end

--- Returns the active settings. In a script, the first call reads the configuration.
---@return panto.Config
function M.get_config()
  return ExtensionHost.get_current():get_config()
end

-- A module may keep `panto.ext.ui` or one of its functions in a local, so each call finds its host anew.
M.ui = setmetatable({}, {
  __index = function(_, field)
    if field == "interactive" then
      return ExtensionHost.get_current().ui.interactive
    end
  end,
})
for _, name in ipairs(UI_FUNCTIONS) do
  M.ui[name] = function(...)
    return ExtensionHost.get_current().ui[name](...)
  end
end

return M
