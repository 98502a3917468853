--- /theme: switches the theme and saves the choice in state.toml.
local async = require "std.system.async"
local preferences = require "std.workspace.commands.preferences"
local tables = require "std.util.tables"

local M = {}

local PREVIEW_BODY <const> = {
  { markdown = "## A heading\nText with `code`, **bold** and a [link](https://example.com).\n" },
  { diff = { old = 'local greeting = "hello"\n', new = 'local greeting = "hello, world"\n' } },
}

--- Shows a picker that previews the selected theme, and restores the active theme afterward.
---@async
---@param names string[]
---@param ctx panto.TuiContext
---@return string? name
local function pick_theme(names, ctx)
  local original_name = ctx.tui.theme()
  local _ <close> = async.defer(function()
    ctx.tui.theme(original_name)
  end)
  local name = ctx.ui.select("Theme", names, {
    body = PREVIEW_BODY,
    default = tables.find_index(names, original_name),
    preview = function(index)
      ctx.tui.theme(names[index])
    end,
  })
  return name
end

---@async
---@param tui panto.Tui
---@param argument string A theme's name, or empty to show a picker.
---@param ctx panto.TuiContext
---@return nil
---@return string? err
function M.switch_theme(tui, argument, ctx)
  local requested_name = argument ~= "" and argument or pick_theme(tui.theme_state:list_theme_names(), ctx)
  if not requested_name then
    return nil
  end
  local name, err = ctx.tui.theme(requested_name)
  if not name then
    return nil, err
  end
  preferences.save_preference(tui.view:get_conversation(), "tui.theme", name, "The theme")
end

return M
