--- Registers the built-in commands that need a terminal. The module of each is loaded when it is first used.
local lazy_require = require "std.util.lazy_require"

local general = lazy_require "std.frontends.tui.commands.general"
local theme = lazy_require "std.frontends.tui.commands.theme"
local tree = lazy_require "std.frontends.tui.commands.tree"

local M = {}

---@class panto.TuiContext: panto.CommandContext
---@field tui panto.TuiApi

---@param tui panto.Tui
---@return panto.Command[]
local function create_commands(tui)
  return {
    {
      name = "theme",
      arguments = "[NAME]",
      description = "Switch the theme",
      anytime = true,
      handler = function(name, ctx)
        return theme.switch_theme(tui, name, ctx)
      end,
      complete = function()
        return tui.theme_state:list_theme_names()
      end,
    },
    {
      name = "tree",
      description = "Show the branches, and continue from any point",
      handler = function(_, ctx)
        return tree.navigate_tree(ctx)
      end,
    },
    {
      name = "copy",
      description = "Copy the last answer",
      anytime = true,
      handler = function(_, ctx)
        return general.copy_last_reply(ctx)
      end,
    },
    {
      name = "login",
      arguments = "[PROVIDER]",
      description = "Add a key, a login or a local server",
      handler = function(provider_name)
        return general.set_up_provider(tui, provider_name)
      end,
    },
    {
      name = "quit",
      description = "Exit panto",
      anytime = true,
      handler = function()
        tui:request_exit(0)
      end,
    },
  }
end

---@param tui panto.Tui
function M.register_commands(tui)
  for _, command in ipairs(create_commands(tui)) do
    tui.extensions.registry:add_item("command", command.name, command)
  end
end

return M
