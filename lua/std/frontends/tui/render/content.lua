--- Renders the content of dialogs and widgets: text, or a list of the parts that tool views use.
local layout = require "std.frontends.tui.render.layout"
local tables = require "std.util.tables"
local text = require "std.util.text"
local view_parts = require "std.frontends.tui.render.view_parts"

local M = {}

--- Renders `content` with at most `max_rows` rows per part. Truncation and render errors each add a warning row.
---@param content string|panto.ViewPart[]
---@param width integer
---@param max_rows integer
---@param palette panto.Palette
---@param requested_margin panto.Line
---@return panto.Row[]
function M.render_rows(content, width, max_rows, palette, requested_margin)
  local rows = {}
  local margin, margin_width = layout.fit_margin(requested_margin, width)
  local area = { width = width - margin_width, limit = max_rows, palette = palette, margin = margin }
  local function append_warning(message)
    rows[#rows + 1] = layout.render_row(layout.join_lines(margin, { { message, "warning" } }), width, palette)
  end
  local ok, err = pcall(function()
    local parts = type(content) == "table" and content or { { text = tostring(content) } }
    for _, part in ipairs(parts) do
      -- Tool output hides the text that a carriage return overwrites, but a dialog must show it.
      if part.text then
        part = tables.merge(part, { text = text.inert(part.text) })
      end
      local part_rows, hidden_count = view_parts.render_rows(part, area)
      tables.extend(rows, part_rows)
      if hidden_count > 0 then
        append_warning(("… %s not shown"):format(text.format_count(hidden_count, "more line")))
      end
    end
  end)
  if not ok then
    append_warning("this cannot be shown: " .. text.summary(tostring(err), 200))
  end
  return rows
end

--- Renders at most `max_rows` rows of text, or of a list whose items are strings, lines of spans or parts. Only parts
--- are wrapped. Raises if `content` is neither.
---@param content any
---@param width integer
---@param max_rows integer
---@param palette panto.Palette
---@return panto.Row[]
function M.render_items(content, width, max_rows, palette)
  if type(content) == "string" then
    content = text.split(content, "\n")
  elseif type(content) ~= "table" then
    error("render must return text or a list, not " .. type(content), 0)
  end
  local rows = {}
  for _, item in ipairs(content) do
    if #rows == max_rows then
      break
    elseif type(item) == "string" then
      table.insert(rows, layout.render_row({ { item } }, width, palette))
    elseif item[1] or not next(item) then
      table.insert(rows, layout.render_row(item, width, palette))
    else
      local area = { width = width, limit = max_rows - #rows, palette = palette, margin = {} }
      tables.extend(rows, (view_parts.render_rows(item, area)))
    end
  end
  return rows
end

return M
