--- The widgets that extensions display above the editor, in the order of their keys.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local content = lazy_require "std.frontends.tui.render.content"

local M = {}

local MAX_ROWS_PER_PART <const> = 10
local MARGIN <const> = { { "  " } }

---@class panto.WidgetList: panto.Component
---@field private ui_hub panto.UiHub
---@field private cache? { rows: panto.Row[], width: integer, palette: panto.Palette }
local WidgetList = {}
WidgetList.__index = WidgetList

function WidgetList:invalidate_cache()
  self.cache = nil
end

function WidgetList:render(width, _, palette)
  local cache = self.cache
  if cache and cache.width == width and cache.palette == palette then
    return cache.rows
  end
  local rows = {}
  local widgets = self.ui_hub.widgets
  for _, key in ipairs(tables.list_keys(widgets)) do
    tables.extend(rows, content.render_rows(widgets[key], width, MAX_ROWS_PER_PART, palette, MARGIN))
  end
  self.cache = { rows = rows, width = width, palette = palette }
  return rows
end

---@param ui_hub panto.UiHub
---@return panto.WidgetList
function M.new(ui_hub)
  return setmetatable({ ui_hub = ui_hub }, WidgetList)
end

return M
