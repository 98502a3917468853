--- The bottom region: the top overlay if there is one, and otherwise the editor with its completion menu or the footer.
local tables = require "std.util.tables"

local M = {}

local PLACEHOLDER <const> = "Ask anything · / for commands · @ for files · ! for the shell"

---@class panto.InputArea: panto.Component
---@field private view panto.ConversationView
---@field private overlays panto.OverlayStack
local InputArea = {}
InputArea.__index = InputArea

---@private
---@param width integer
---@param height integer
---@param palette panto.Palette
---@return panto.Row[]
---@return panto.Cursor
function InputArea:render_editor(width, height, palette)
  local agent = self.view:get_agent()
  local has_messages = agent ~= nil and agent.session.view.messages[1] ~= nil
  return self.view.editor:render_draft(width, height, palette, not has_messages and PLACEHOLDER or nil)
end

function InputArea:render(width, height, palette)
  local overlay = self.overlays:get_top_component()
  if overlay and self.overlays:has_focus() then
    return overlay:render(width, height, palette, false)
  elseif overlay then
    -- The editor still has the focus, so its cursor's row is displayed below the overlay.
    local editor_rows, cursor = self:render_editor(width, 1, palette)
    local rows = tables.concat_lists(overlay:render(width, height - 2, palette, true), { "" }, editor_rows)
    return rows, { row = #rows - 1, column = cursor.column }
  end

  local editor = self.view.editor
  local rows, cursor = self:render_editor(width, math.max(height // 2, 1), palette)
  if editor.completion:is_open() then
    tables.extend(rows, editor.completion:render(width, height - #rows, palette))
  else
    table.insert(rows, "")
    tables.extend(rows, self.view.footer:render(width, height - #rows, palette))
  end
  if editor.buffer.text == "" and self.view:is_busy() then
    return rows, nil
  end
  return rows, cursor
end

---@param view panto.ConversationView
---@param overlays panto.OverlayStack
---@return panto.InputArea
function M.new(view, overlays)
  return setmetatable({ view = view, overlays = overlays }, InputArea)
end

return M
