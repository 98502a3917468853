--- The active theme, and its palette for one terminal.
local palettes = require "std.frontends.tui.render.palette"
local tables = require "std.util.tables"
local text = require "std.util.text"
local themes = require "std.frontends.tui.render.themes"

local M = {}

---@return panto.ColorDepth
local function detect_color_depth()
  local term = os.getenv "TERM" or ""
  local colorterm = os.getenv "COLORTERM"
  if (os.getenv "NO_COLOR" or "") ~= "" then
    return 0
  elseif colorterm == "truecolor" or colorterm == "24bit" then
    return 24
  elseif term:find "direct" or term:find "kitty" or term:find "ghostty" then
    return 24
  elseif term:find "256" or term == "alacritty" or term == "foot" then
    return 8
  end
  return 4
end

--- Returns the background that `COLORFGBG` indicates.
---@return "light"|"dark"
local function detect_background()
  local color_index = (os.getenv "COLORFGBG" or ""):match "(%d+)$"
  return (color_index == "7" or color_index == "15") and "light" or "dark"
end

---@param name string
---@return string
local function normalize_name(name)
  return (name:lower():gsub("[ _-]", ""))
end

---@class panto.ThemeState
---@field theme panto.Theme
---@field private terminal panto.Terminal
---@field private registry panto.Registry
---@field private configured_background? "dark"|"light" Overrides the background that the terminal reports.
---@field private cache? { palette: panto.Palette, theme: panto.Theme, background: string }
local ThemeState = {}
ThemeState.__index = ThemeState

---@param background? "dark"|"light"
function ThemeState:set_background(background)
  self.configured_background = background
end

---@return panto.Palette
function ThemeState:get_palette()
  local background = self.configured_background or self.terminal.background or detect_background()
  local cache = self.cache
  if not (cache and cache.theme == self.theme and cache.background == background) then
    local palette = palettes.new(self.theme, { background = background, depth = detect_color_depth() })
    cache = { palette = palette, theme = self.theme, background = background }
    self.cache = cache
  end
  return cache.palette
end

---@return string[]
function ThemeState:list_theme_names()
  return tables.map(self.registry:list_items "theme", function(theme)
    return theme.name
  end)
end

--- Returns the registered theme that `name` matches, ignoring case, spaces, dashes and underscores. A unique prefix
--- also matches.
---@private
---@param name string
---@return panto.Theme?
function ThemeState:find_theme(name)
  local exact_match = self.registry:get_item("theme", name)
  if exact_match then
    return exact_match
  end
  local query = normalize_name(name)
  local prefix_matches = tables.filter(self.registry:list_items "theme", function(theme)
    return text.starts_with(normalize_name(theme.name), query)
  end)
  for index = #prefix_matches, 1, -1 do
    if #prefix_matches == 1 or normalize_name(prefix_matches[index].name) == query then
      return prefix_matches[index]
    end
  end
end

--- Activates the theme that `name` matches.
---@param name string
---@return panto.Theme? theme
---@return string? err
function ThemeState:select_theme(name)
  local theme = self:find_theme(name)
  if not theme then
    return nil, ("there is no theme %q%s"):format(name, text.format_suggestion(name, self:list_theme_names()))
  end
  local is_valid, err = palettes.validate_theme(theme)
  if not is_valid then
    return nil, err
  end
  self.theme = theme
  return theme
end

--- Registers the built-in themes in `registry`, and activates the default one.
---@param terminal panto.Terminal
---@param registry panto.Registry
---@return panto.ThemeState
function M.new(terminal, registry)
  for _, theme in ipairs(themes) do
    registry:add_item("theme", theme.name, theme)
  end
  return setmetatable({ theme = themes[1], terminal = terminal, registry = registry }, ThemeState)
end

return M
