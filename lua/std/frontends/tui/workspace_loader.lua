--- Opens and reloads the workspace of a Tui: prompts for trust, and applies the `[tui]` settings.
local Workspace = require "std.workspace"
local paths = require "std.system.path"
local tables = require "std.util.tables"

local M = {}

local DEFAULT_THEME <const> = "Panto"
local DEFAULT_NOTIFY_AFTER_SECONDS <const> = 15
local TRUST_CHOICES <const> = {
  { label = "Trust it", description = "until any of this changes", decision = "trust" },
  { label = "Continue without it", description = "only its harmless settings apply", decision = "skip" },
}

---@class panto.WorkspaceLoader
---@field workspace? panto.Workspace Nil until the first load succeeds.
---@field private tui panto.Tui
---@field private launch panto.Launch
---@field private applied_settings table The last `[tui]` table. A reload applies only the values that differ from it.
---@field private has_declined_trust boolean
local WorkspaceLoader = {}
WorkspaceLoader.__index = WorkspaceLoader

---@private
---@async
---@param request { directory: string, description: string }
---@return "trust"|"skip"|nil decision Nil if the dialog was dismissed.
function WorkspaceLoader:prompt_for_trust(request)
  -- The first-run guide reloads the workspace, which must not repeat the question.
  if self.has_declined_trust and not self.tui.view:get_agent() then
    return "skip"
  end
  local template = "%s/.panto could run code or redirect your keys. Do you trust it?"
  local description = request.description:gsub("%f[^\n\0]  ", "")
  local options = { body = { { text = description, role = "text" } }, default = 2 }
  local choice =
    self.tui.extensions.ui.select(template:format(paths.display(request.directory)), TRUST_CHOICES, options)
  local decision = choice and choice.decision
  self.has_declined_trust = decision == "skip"
  return decision
end

--- Returns the name of the theme to activate after a load.
---@private
---@param settings table
---@return string
function WorkspaceLoader:resolve_theme_name(settings)
  if self.launch.theme and not self.tui.view:get_agent() then
    return self.launch.theme
  elseif settings.theme and settings.theme ~= self.applied_settings.theme then
    return settings.theme
  end
  return self.tui.theme_state.theme.name
end

---@private
---@param settings table The `[tui]` table.
function WorkspaceLoader:apply_settings(settings)
  local tui = self.tui
  local warnings = tui.keymap:apply_settings(settings.keys or {})
  local theme, theme_error = tui.theme_state:select_theme(self:resolve_theme_name(settings))
  if not theme then
    tui.theme_state:select_theme(DEFAULT_THEME)
    table.insert(warnings, ("%s; using %s"):format(theme_error, DEFAULT_THEME))
  end
  for _, warning in ipairs(warnings) do
    tui.extensions.ui.notify(warning, "warning")
  end
  tui.theme_state:set_background(settings.background)
  if settings.tools_collapsed ~= self.applied_settings.tools_collapsed then
    tui.view.transcript:set_expanded(not settings.tools_collapsed)
  end
  local notification_delay_ms = (settings.notify_after or DEFAULT_NOTIFY_AFTER_SECONDS) * 1000
  tui.view.activity:set_notification_delay(settings.notify == false and math.huge or notification_delay_ms)
  tui.sets_title = settings.title ~= false
  self.applied_settings = settings
end

---@private
---@async
---@return true? ok
---@return table? err
function WorkspaceLoader:open_workspace()
  local workspace, err = Workspace.open(tables.merge(self.launch.app, {
    extensions = self.tui.extensions,
    reloadable = true,
    on_untrusted = function(request)
      return self:prompt_for_trust(request)
    end,
  }))
  self.workspace = workspace
  return workspace and true, err
end

--- Opens the workspace, or reloads it if it is open.
---@async
---@return true? ok
---@return string? err
function WorkspaceLoader:load_workspace()
  local ok, err
  if self.workspace then
    ok, err = self.workspace:reload()
  else
    ok, err = self:open_workspace()
  end
  if ok then
    self:apply_settings(self.workspace.config.tui)
    return true
  end
  ---@cast err panto.ConfigError
  if err.code ~= "untrusted" then
    return nil, tostring(err)
  elseif self.tui.view:get_agent() then
    return nil, "the trust dialog was dismissed, so nothing was reloaded"
  end
  return nil, "the project was not trusted; --no-trust starts without it"
end

---@param tui panto.Tui
---@param launch panto.Launch
---@return panto.WorkspaceLoader
function M.new(tui, launch)
  local fields = { tui = tui, launch = launch, applied_settings = {}, has_declined_trust = false }
  return setmetatable(fields, WorkspaceLoader)
end

return M
