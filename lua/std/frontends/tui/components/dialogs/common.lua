--- The title row, the hint row and the single-line editing that the built-in dialogs share.
local layout = require "std.frontends.tui.render.layout"
local text = require "std.util.text"

local M = {}

local MAX_TITLE_BYTES <const> = 8192
local TITLE_PREFIX <const> = { { "? ", "accent bold" } }

--- Applies `input` to a buffer that holds one line. Returns false if it is neither text nor an editing action.
---@param buffer panto.Buffer
---@param input panto.TerminalInput
---@param action? string
---@return boolean
function M.edit_line(buffer, input, action)
  if input.text then
    buffer:insert_text(input.text)
  elseif input.paste then
    buffer:insert_text((text.trim(input.paste):gsub("\n", " ")))
  else
    return buffer:apply_action(action)
  end
  return true
end

--- Renders `title` in at most `height` rows.
---@param title string
---@param width integer
---@param height integer
---@param palette panto.Palette
---@return panto.Row[]
function M.render_title(title, width, height, palette)
  local rows = layout.render_rows({ { text.head(title, MAX_TITLE_BYTES), "bold" } }, width, palette, TITLE_PREFIX)
  if #rows <= height then
    return rows
  end
  rows = table.move(rows, 1, math.max(height - 1, 1), 1, {})
  if height > 1 then
    table.insert(rows, layout.render_row({ { "  …", "warning" } }, width, palette))
  end
  return rows
end

--- Renders a dialog's last row.
---@param hint string How to accept the dialog.
---@param keymap panto.Keymap
---@param is_blocked boolean?
---@param width integer
---@param palette panto.Palette
---@return panto.Row
function M.render_hint(hint, keymap, is_blocked, width, palette)
  local content = "Pause typing to answer"
  if not is_blocked then
    content = ("%s · %s to cancel"):format(hint, keymap:get_label "interrupt")
  end
  return layout.render_row({ { "  " .. content, "muted" } }, width, palette)
end

return M
