--- Registers tools, commands and hooks. Each registration returns a function that removes it.
local api = require "std.extensions.api"
local public_api = require "std.workspace.public_api"

---@class panto.api.ext
---@field config panto.Config The active settings, including tables that panto does not know.
---@field dirs table<string, string> The `base`, `user`, `project` and `local` directories.
local M = {
  register_tool = api.register_tool,
  register_command = api.register_command,
  register_key = api.register_key,
  register_theme = api.register_theme,
  register_protocol = api.register_protocol,
  register_capability = api.register_capability,
  register_settings = api.register_settings,
  register_provider = api.register_provider,
  register_subcommand = api.register_subcommand,
  register_flag = api.register_flag,
  get_flag = api.get_flag,
  wrap_tool = api.wrap_tool,
  on = api.on,
  tools = api.tools,
  commands = api.commands,
  --- Dialogs, notices and status items. This has the same functions as `ctx.ui`.
  ---@type panto.Ui
  ui = api.ui,
}

return setmetatable(M, { __index = public_api.get_ext_property })
