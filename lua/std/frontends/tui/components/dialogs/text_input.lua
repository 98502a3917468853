--- A dialog that prompts for text.
local buffers = require "std.frontends.tui.components.editor.buffer"
local common = require "std.frontends.tui.components.dialogs.common"
local editor_views = require "std.frontends.tui.components.editor.view"
local tables = require "std.util.tables"

local M = {}

---@class panto.TextInput: panto.Component
---@field private title string
---@field private view panto.EditorView
---@field private is_secret? boolean
---@field private is_multiline? boolean
---@field private keymap panto.Keymap
---@field private on_submit fun(text: string)
local TextInput = {}
TextInput.__index = TextInput

function TextInput:handle_input(input, action)
  if action == "submit" then
    self.on_submit(self.view.buffer.text)
  elseif self.is_multiline and (action == "newline" or input.paste) then
    self.view.buffer:insert_text(input.paste or "\n")
  elseif self.is_multiline and (action == "up" or action == "down") then
    self.view:move_by_rows(action == "up" and -1 or 1)
  else
    return common.edit_line(self.view.buffer, input, action)
  end
  return true
end

function TextInput:render(width, height, palette, is_blocked)
  local rows = common.render_title(self.title, width, height // 2, palette)
  local style = { prefix = { "› ", is_blocked and "muted" or "accent" }, is_secret = self.is_secret }
  local input_rows, cursor = self.view:render(width, math.max(height - #rows - 1, 1), palette, style)
  cursor.row = cursor.row + #rows
  tables.extend(rows, input_rows)
  local hint = self.keymap:get_label "submit" .. " to accept"
  if self.is_multiline then
    hint = ("%s, %s for a new line"):format(hint, self.keymap:get_label "newline")
  end
  table.insert(rows, common.render_hint(hint, self.keymap, is_blocked, width, palette))
  return rows, cursor
end

---@param title string
---@param options { default: string?, secret: boolean?, multiline: boolean? }
---@param keymap panto.Keymap
---@param on_submit fun(text: string)
---@return panto.TextInput
function M.new(title, options, keymap, on_submit)
  local buffer = buffers.new()
  buffer:set_text(tostring(options.default or ""))
  return setmetatable({
    title = tostring(title),
    view = editor_views.new(buffer),
    is_secret = options.secret,
    is_multiline = options.multiline,
    keymap = keymap,
    on_submit = on_submit,
  }, TextInput)
end

return M
