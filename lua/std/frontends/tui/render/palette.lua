--- Validates a theme, and compiles it to the SGR parameters for one terminal.
local color = require "std.frontends.tui.render.color"
local tables = require "std.util.tables"
local text = require "std.util.text"
local themes = require "std.frontends.tui.render.themes"

local M = {}

---@class panto.Theme
---@field name string
---@field dark? table<string, string|integer> Colors by role, for a dark background.
---@field light? table<string, string|integer>

--- Bits of color: true color, 256 colors, 16 colors, or none.
---@alias panto.ColorDepth 24|8|4|0

---@class panto.Palette
---@field codes table<string, string> The SGR parameters for any style.
---@field is_color table<string, boolean> Whether such parameters set the foreground and nothing else.

local ATTRIBUTES <const> = { bold = "1", dim = "2", italic = "3", underline = "4", reverse = "7", strike = "9" }
local DEFAULT_BACKGROUNDS <const> = { dark = { 28, 28, 30 }, light = { 255, 255, 255 } }

--- A role that a theme omits inherits from its `parent`, or else from the default theme. A background role blends its
--- parent's color into the terminal's background by the ratio `tint`. `fallback` is the SGR attribute for terminals with
--- too few colors, and `basic` is the color out of 16 that conveys the role's meaning.
---@type table<string, { parent: string?, tint: number?, fallback: string?, basic: integer? }>
local ROLES <const> = {
  text = {},
  muted = { fallback = "2" },
  border = { fallback = "2" },
  accent = { fallback = "1" },
  success = { basic = 2 },
  warning = { basic = 3 },
  error = { basic = 1, fallback = "1" },
  heading = { parent = "accent" },
  link = { parent = "accent" },
  code = { parent = "accent" },
  quote = { parent = "muted" },
  thinking = { parent = "muted", fallback = "2" },
  added = { parent = "success", basic = 2 },
  removed = { parent = "error", basic = 1 },
  keyword = { parent = "accent" },
  string = { parent = "success" },
  number = { parent = "warning" },
  comment = { parent = "muted", fallback = "2" },
  func = { parent = "link" },
  type = { parent = "code" },
  user_bg = { parent = "muted", tint = 0.14 },
  selection_bg = { parent = "accent", tint = 0.18, fallback = "7" },
  added_bg = { parent = "added", tint = 0.1 },
  removed_bg = { parent = "removed", tint = 0.1 },
  added_word_bg = { parent = "added", tint = 0.28, fallback = "7" },
  removed_word_bg = { parent = "removed", tint = 0.28, fallback = "7" },
}

-- The 256-color palette has no faint greens and reds: the nearest would be grays.
local DIFF_256 <const> = {
  dark = { added_bg = false, removed_bg = false, added_word_bg = 22, removed_word_bg = 52 },
  light = { added_bg = 194, removed_bg = 224, added_word_bg = 157, removed_word_bg = 217 },
}

--- Returns the names of the roles, sorted.
---@return string[]
function M.list_roles()
  return tables.list_keys(ROLES)
end

---@param colors any
---@return string? err
local function validate_variant(colors)
  if type(colors) ~= "table" then
    return " must be a table of colors by role"
  end
  for role, value in pairs(colors) do
    if not ROLES[role] then
      return (".%s is not a role%s"):format(role, text.format_suggestion(tostring(role), M.list_roles()))
    elseif value ~= "default" and not color.parse_color(value) then
      local hint = 'use "#rrggbb", a number from 0 to 255, a name such as "blue", or "default"'
      return (".%s is %s, which is not a color: %s"):format(role, text.summary(tostring(value), 40), hint)
    end
  end
end

---@param theme any
---@return true? ok
---@return string? err
function M.validate_theme(theme)
  if type(theme) ~= "table" or type(theme.name) ~= "string" or text.is_blank(theme.name) then
    return nil, "a theme must be a table with a name"
  elseif theme.dark == nil and theme.light == nil then
    return nil, text.inert(('theme "%s" needs a dark or a light table of colors'):format(theme.name))
  end
  for _, mode in ipairs { "dark", "light" } do
    local err = theme[mode] ~= nil and validate_variant(theme[mode])
    if err then
      return nil, text.inert(('theme "%s": %s%s'):format(theme.name, mode, err))
    end
  end
  return true
end

--- Returns the color of `role`, or nil for the terminal's default.
---@param theme panto.Theme
---@param mode "dark"|"light"
---@param role string
---@param background? panto.Color
---@return panto.Color?
function M.resolve_color(theme, mode, role, background)
  local default_colors = themes[1][mode] or {}
  local value = (theme[mode] or default_colors)[role]
  local definition = ROLES[role]
  if value or not definition.parent then
    return color.parse_color(value or default_colors[role])
  end
  local parent_color = M.resolve_color(theme, mode, definition.parent)
  if parent_color and definition.tint then
    return color.mix_colors(background or DEFAULT_BACKGROUNDS[mode], parent_color, definition.tint)
  end
  return parent_color
end

---@param role string
---@param value panto.Color?
---@param depth panto.ColorDepth
---@param mode "dark"|"light"
---@return string
local function encode_color(role, value, depth, mode)
  local definition = ROLES[role]
  local base = definition.tint and 40 or 30
  local index = value and value.index
  if not value then
    return definition.tint and definition.fallback or ""
  elseif depth > 0 and index and index < 16 then
    return tostring(index < 8 and base + index or base + 52 + index)
  elseif depth == 24 and not index then
    return ("%d;2;%d;%d;%d"):format(base + 8, value[1], value[2], value[3])
  elseif depth >= 8 then
    return ("%d;5;%d"):format(base + 8, index or color.find_nearest_256(value))
  end
  if depth ~= 4 or definition.tint or definition.fallback == ATTRIBUTES.dim then
    return definition.fallback or ""
  end
  local basic = definition.basic or color.find_nearest_basic(value)
  if not basic then
    return definition.fallback or ""
  elseif basic == 3 and mode == "light" and not definition.basic then
    -- A terminal's yellow is hard to read on white, so magenta replaces it.
    basic = 5
  end
  return tostring(base + basic)
end

--- Creates the palette of a theme that `validate_theme` accepts. Unknown words in a style have no effect.
---@param theme panto.Theme
---@param terminal { background: "dark"|"light"|string?, depth: panto.ColorDepth? } The background may be `#rrggbb`.
---@return panto.Palette
function M.new(theme, terminal)
  local background = color.parse_color(terminal.background)
  local depth = terminal.depth or 24
  local is_light = terminal.background == "light" or (background and color.compute_luminance(background) > 0.3)
  local mode = is_light and "light" or "dark"
  local is_color = {}

  local function encode_role(role)
    local fixed_index = DIFF_256[mode][role]
    if depth == 8 and fixed_index ~= nil and not (theme[mode] or {})[role] then
      return encode_color(role, color.parse_color(fixed_index), depth, mode)
    end
    return encode_color(role, M.resolve_color(theme, mode, role, background), depth, mode)
  end

  local function compile_style(codes, style)
    local parts = {}
    local foreground_code = ""
    local background_code = ""
    for word in style:gmatch "[^ ]+" do
      if ROLES[word] and ROLES[word].tint then
        background_code = encode_role(word)
      elseif ROLES[word] then
        foreground_code = encode_role(word)
      else
        parts[#parts + 1] = ATTRIBUTES[word]
      end
    end
    if background_code ~= "" then
      parts[#parts + 1] = background_code
    end
    if foreground_code ~= "" then
      parts[#parts + 1] = foreground_code
    end
    is_color[foreground_code] = #foreground_code > 1
    codes[style] = table.concat(parts, ";")
    return codes[style]
  end

  local codes = setmetatable({}, { __index = compile_style })
  return { codes = codes, is_color = is_color }
end

return M
