--- A scrolling list with one selected item, used by pickers and by completion.
local layout = require "std.frontends.tui.render.layout"
local fuzzy = require "std.frontends.tui.render.fuzzy"

local M = {}

---@class panto.MenuItem: panto.Match
---@field description? string

---@class panto.Menu
---@field items panto.MenuItem[]
---@field selected_index integer
---@field private first_visible_index integer
---@field private height integer
local Menu = {}
Menu.__index = Menu

--- Applies one of the keymap's actions. Returns false if `action` does not move the selection.
---@param action? string
---@return boolean
function Menu:apply_action(action)
  local item_count = math.max(#self.items, 1)
  if action == "up" then
    self.selected_index = (self.selected_index - 2) % item_count + 1
  elseif action == "down" then
    self.selected_index = self.selected_index % item_count + 1
  elseif action == "page_up" then
    self.selected_index = math.max(self.selected_index - self.height, 1)
  elseif action == "page_down" then
    self.selected_index = math.min(self.selected_index + self.height, item_count)
  else
    return false
  end
  return true
end

---@return panto.MenuItem?
function Menu:get_selected_item()
  return self.items[self.selected_index]
end

---@param width integer
---@param height integer
---@param palette panto.Palette
---@param pointer? string Precedes the selected row, and is two columns wide. If nil, no row is highlighted.
---@return panto.Row[]
function Menu:render(width, height, palette, pointer)
  self.height = math.max(height, 1)
  local first = math.min(self.first_visible_index, self.selected_index, #self.items - self.height + 1)
  first = math.max(first, self.selected_index - self.height + 1, 1)
  self.first_visible_index = first
  local last = math.min(first + self.height - 1, #self.items)

  local label_width = 0
  local description_width = 0
  for index = first, last do
    local item = self.items[index]
    label_width = math.max(label_width, layout.measure_width { { item.text } })
    if item.description then
      description_width = math.max(description_width, layout.measure_width { { item.description } } + 2)
    end
  end
  label_width = math.max(math.min(label_width, width - 3 - math.min(description_width, width // 3)), 1)

  local label_style = not pointer and "muted" or nil
  local rows = {}
  for index = first, last do
    local item = self.items[index]
    local is_highlighted = pointer ~= nil and index == self.selected_index
    local prefix = { is_highlighted and pointer or "  ", "accent" }
    local line = layout.join_lines({ prefix }, layout.pad_line(fuzzy.highlight_match(item, label_style), label_width))
    if item.description then
      table.insert(line, { "  " .. item.description, "muted" })
    end
    if is_highlighted then
      line =
        layout.apply_style(layout.pad_line(line, math.min(label_width + description_width + 3, width)), "selection_bg")
    end
    table.insert(rows, layout.render_row(line, width, palette))
  end
  return rows
end

--- Returns text such as "3 of 40", or nil if the last `render` included every item.
---@return string?
function Menu:format_position()
  if #self.items > self.height then
    return ("%d of %d"):format(self.selected_index, #self.items)
  end
end

---@param items panto.MenuItem[]
---@param selected_index? integer
---@return panto.Menu
function M.new(items, selected_index)
  return setmetatable({
    items = items,
    selected_index = items[selected_index] and selected_index or 1,
    first_visible_index = 1,
    height = 1,
  }, Menu)
end

return M
