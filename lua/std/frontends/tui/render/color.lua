--- Parses colors and approximates them in a terminal's color depth.
local M = {}

--- Red, green and blue from 0 to 255. `index` is set when the theme chose a color of the terminal's own palette.
---@alias panto.Color { [1]: number, [2]: number, [3]: number, index: integer? }

local NAMES <const> = { black = 0, red = 1, green = 2, yellow = 3, blue = 4, magenta = 5, cyan = 6, white = 7 }
local CUBE_LEVELS <const> = { 0, 95, 135, 175, 215, 255 }
-- Red, yellow, green, cyan, blue and magenta, in the order of their hues.
local HUES <const> = { 1, 3, 2, 6, 4, 5 }

--- Returns the conventional RGB value of an entry in the 256-color palette.
---@param index integer
---@return panto.Color
function M.get_indexed_color(index)
  if index < 16 then
    local levels = index < 8 and { 0, 190 } or { 85, 255 }
    return { levels[(index & 1) + 1], levels[(index >> 1 & 1) + 1], levels[(index >> 2 & 1) + 1], index = index }
  elseif index < 232 then
    local cell = index - 16
    return { CUBE_LEVELS[cell // 36 + 1], CUBE_LEVELS[cell // 6 % 6 + 1], CUBE_LEVELS[cell % 6 + 1], index = index }
  end
  local gray = 8 + (index - 232) * 10
  return { gray, gray, gray, index = index }
end

--- Parses `#rrggbb`, `#rgb`, a number from 0 to 255, or a name such as `red` or `bright_blue`.
---@param value any
---@return panto.Color?
function M.parse_color(value)
  if math.type(value) == "integer" then
    return value >= 0 and value <= 255 and M.get_indexed_color(value) or nil
  elseif type(value) ~= "string" then
    return nil
  end
  local hex = value:gsub("^#(%x)(%x)(%x)$", "#%1%1%2%2%3%3"):match "^#(%x%x%x%x%x%x)$"
  if hex then
    local number = tonumber(hex, 16)
    return { number >> 16, number >> 8 & 255, number & 255 }
  end
  local name, bright = value:lower():gsub("^bright[_ -]", "")
  return NAMES[name] and M.get_indexed_color(NAMES[name] + 8 * bright)
end

---@param base panto.Color
---@param tint panto.Color
---@param ratio number The proportion of `tint`, from 0 to 1.
---@return panto.Color
function M.mix_colors(base, tint, ratio)
  local mixed = {}
  for channel = 1, 3 do
    mixed[channel] = math.floor(base[channel] + (tint[channel] - base[channel]) * ratio + 0.5)
  end
  return mixed
end

--- Returns the relative luminance, as WCAG defines it.
---@param color panto.Color
---@return number
function M.compute_luminance(color)
  local sum = 0
  for channel, weight in ipairs { 0.2126, 0.7152, 0.0722 } do
    local value = color[channel] / 255
    sum = sum + weight * (value <= 0.04045 and value / 12.92 or ((value + 0.055) / 1.055) ^ 2.4)
  end
  return sum
end

---@param color panto.Color
---@return boolean
local function is_gray(color)
  return math.max(color[1], color[2], color[3]) - math.min(color[1], color[2], color[3]) < 48
end

--- Returns the index, from 0 to 5, of the level in the color cube that is nearest to `value`.
---@param value number
---@return number
local function find_cube_level(value)
  -- The first step is so large that rounding up to it would turn dark greens teal and dark reds purple.
  if value < 68 then
    return 0
  elseif value < 115 then
    return 1
  end
  return (value - 35) // 40
end

--- Returns a close match among the 240 colors that are the same in every terminal.
---@param color panto.Color
---@return integer index
function M.find_nearest_256(color)
  local cell = 0
  for channel = 1, 3 do
    cell = cell * 6 + find_cube_level(color[channel])
  end
  local gray = 232 + math.min(math.max(((color[1] + color[2] + color[3]) // 3 - 3) // 10, 0), 23)
  local function compute_distance(index)
    local other = M.get_indexed_color(index)
    return (other[1] - color[1]) ^ 2 + (other[2] - color[2]) ^ 2 + (other[3] - color[3]) ^ 2
  end
  if is_gray(color) and compute_distance(gray) < compute_distance(16 + cell) then
    return gray
  end
  return 16 + cell
end

--- Returns the basic color with the nearest hue, or nil for a gray.
---@param color panto.Color
---@return integer? index
function M.find_nearest_basic(color)
  local red, green, blue = color[1], color[2], color[3]
  if is_gray(color) then
    return nil
  end
  local hue = math.atan(math.sqrt(3) * (green - blue), 2 * red - green - blue)
  -- Orange maps to yellow, because red would suggest an error.
  if hue > 0.25 and hue < 1 then
    return NAMES.yellow
  end
  return HUES[math.floor(hue / math.pi * 3 + 0.5) % 6 + 1]
end

return M
