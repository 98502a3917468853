--- A dialog that selects one item of a list. Typing filters the list, so a sentence that was meant for the draft leaves
--- no item for Enter to select.
local buffers = require "std.frontends.tui.components.editor.buffer"
local common = require "std.frontends.tui.components.dialogs.common"
local content = require "std.frontends.tui.render.content"
local editor_views = require "std.frontends.tui.components.editor.view"
local fuzzy = require "std.frontends.tui.render.fuzzy"
local layout = require "std.frontends.tui.render.layout"
local menus = require "std.frontends.tui.components.menu"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_LIST_ROWS <const> = 10
--- A list up to this length shows its filter row only after the user has typed.
local SHORT_LIST_LENGTH <const> = 5
local MAX_BODY_ROWS <const> = 5000
--- Effectively unlimited, but small enough to multiply by a width.
local FULL_BODY_ROWS <const> = 1 << 30
local MAX_LABEL_BYTES <const> = 400
local BODY_MARGIN <const> = { { "  │ ", "border" } }
local FILTER_STYLE <const> = { prefix = { "  " }, placeholder = "Type to filter" }

---@class panto.Picker: panto.Component
---@field private title string
---@field private labels string[]
---@field private descriptions table<integer, string>
---@field private options panto.SelectOptions
---@field private keymap panto.Keymap
---@field private on_submit fun(index: integer)
---@field private filter panto.EditorView
---@field private menu panto.Menu
---@field private body_cache? { rows: panto.Row[], width: integer, palette: panto.Palette }
---@field private scroll_offset integer The number of body rows above the first visible one.
---@field private page_height? integer The number of visible body rows, or nil if the whole body fits.
local Picker = {}
Picker.__index = Picker

---@package
---@param selected_index? integer
function Picker:apply_filter(selected_index)
  local items = fuzzy.find_matches(self.labels, self.filter.buffer.text) --[[@as panto.MenuItem[] ]]
  for _, item in ipairs(items) do
    item.description = self.descriptions[item.index]
  end
  self.menu = menus.new(items, selected_index)
end

--- Applies `input` to the body's scroll offset, the menu or the filter.
---@private
---@param input panto.TerminalInput
---@param action? string
---@return boolean is_consumed
function Picker:apply_input(input, action)
  if self.page_height and (action == "page_up" or action == "page_down") then
    self.scroll_offset = self.scroll_offset + (action == "page_up" and -self.page_height or self.page_height)
    return true
  elseif self.menu:apply_action(action == "complete" and "down" or action) then
    return true
  end
  local previous_query = self.filter.buffer.text
  local is_consumed = common.edit_line(self.filter.buffer, input, action)
  if self.filter.buffer.text ~= previous_query then
    self:apply_filter()
  end
  return is_consumed
end

function Picker:handle_input(input, action)
  local previous_item = self.menu:get_selected_item()
  if action == "submit" then
    if previous_item then
      self.on_submit(previous_item.index)
    end
    return true
  end
  local is_consumed = self:apply_input(input, action)
  local item = self.menu:get_selected_item()
  if self.options.preview and item and item ~= previous_item then
    self.options.preview(item.index)
  end
  return is_consumed
end

---@private
---@param width integer
---@param height integer
---@param palette panto.Palette
---@return panto.Row[]
function Picker:render_body(width, height, palette)
  local cache = self.body_cache
  if not (cache and cache.width == width and cache.palette == palette) then
    local max_rows = self.options.full_body and FULL_BODY_ROWS or MAX_BODY_ROWS
    local rows = content.render_rows(self.options.body or {}, width, max_rows, palette, BODY_MARGIN)
    cache = { rows = rows, width = width, palette = palette }
    self.body_cache = cache
  end
  if #cache.rows <= math.max(height, 0) then
    self.page_height = nil
    return cache.rows
  end
  self.page_height = math.max(height - 1, 1)
  self.scroll_offset = math.max(math.min(self.scroll_offset, #cache.rows - self.page_height), 0)
  local first = self.scroll_offset + 1
  local last = self.scroll_offset + self.page_height
  local rows = table.move(cache.rows, first, last, 1, {})
  local keys = ("%s and %s"):format(self.keymap:get_label "page_up", self.keymap:get_label "page_down")
  local position = ("lines %d-%d of %d · %s to scroll"):format(first, last, #cache.rows, keys)
  table.insert(rows, layout.render_row(layout.join_lines(BODY_MARGIN, { { position, "warning" } }), width, palette))
  return rows
end

function Picker:render(width, height, palette, is_blocked)
  local rows = common.render_title(self.title, width, height // 2, palette)
  local has_filter_row = #self.labels > SHORT_LIST_LENGTH or self.filter.buffer.text ~= ""
  local available_height = height - #rows - (has_filter_row and 2 or 1)
  local max_list_height = self.options.body and available_height - 3 or available_height
  local list_height = math.max(math.min(#self.labels, MAX_LIST_ROWS, max_list_height), 1)

  local body_height = available_height - list_height
  local body_rows = self:render_body(width, body_height, palette)
  tables.extend(rows, body_rows)
  if body_rows[1] and #body_rows < body_height then
    table.insert(rows, "")
  end

  local cursor
  if has_filter_row then
    local filter_rows, filter_cursor = self.filter:render(width, 1, palette, FILTER_STYLE)
    cursor = { row = #rows, column = filter_cursor.column }
    tables.extend(rows, filter_rows)
  end
  tables.extend(rows, self.menu:render(width, list_height, palette, not is_blocked and "› " or nil))
  if not self.menu.items[1] then
    table.insert(rows, layout.render_row({ { "  Nothing matches", "muted" } }, width, palette))
  end

  local hint = self.keymap:get_label "submit" .. " to choose"
  local position = self.menu:format_position()
  if position then
    hint = position .. " · " .. hint
  end
  table.insert(rows, common.render_hint(hint, self.keymap, is_blocked, width, palette))
  return rows, cursor
end

--- Returns `value` as one sanitized line, truncated to MAX_LABEL_BYTES.
---@param value any
---@return string
local function format_label(value)
  local full_text = tostring(value)
  local label = text.inert(text.head(full_text, MAX_LABEL_BYTES)):gsub("[\t\n]+", " ")
  return #full_text > MAX_LABEL_BYTES and label .. "…" or label
end

---@param title string
---@param choices panto.Choice[]
---@param options panto.SelectOptions
---@param keymap panto.Keymap
---@param on_submit fun(index: integer)
---@return panto.Picker
function M.new(title, choices, options, keymap, on_submit)
  local labels = {}
  local descriptions = {}
  for index, choice in ipairs(choices) do
    local item = type(choice) == "table" and choice or { label = choice }
    labels[index] = format_label(item.label)
    descriptions[index] = item.description and format_label(item.description)
  end
  local picker = setmetatable({
    title = tostring(title),
    labels = labels,
    descriptions = descriptions,
    options = options,
    keymap = keymap,
    on_submit = on_submit,
    filter = editor_views.new(buffers.new()),
    scroll_offset = 0,
  }, Picker)
  picker:apply_filter(options.default)
  return picker
end

return M
