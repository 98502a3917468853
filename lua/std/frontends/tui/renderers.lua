--- Runs the functions that `ui.set_renderer` has registered.
local content_renderer = require "std.frontends.tui.render.content"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- The maximum number of rows of each element.
local MAX_ROWS <const> = { header = 200, footer = 10, activity = 10, thinking = 10000 }
local MAX_ERROR_BYTES <const> = 300

---@class panto.Renderer
---@field element "header"|"footer"|"activity"|"thinking"
---@field render fun(state: table, default_parts: panto.ViewPart[]): (string|table)?
---@field unregister fun()

---@param content any
---@return boolean
local function is_text_part_list(content)
  if type(content) ~= "table" or not content[1] then
    return false
  end
  for _, item in ipairs(content) do
    if type(item) ~= "table" or not item.text then
      return false
    end
  end
  return true
end

--- Returns the rows of `renderer`, or nil to display the default. A renderer that fails is reported and unregistered.
---@param renderer panto.Renderer
---@param ui panto.Ui
---@param state { width: integer, [string]: any }
---@param default_parts panto.ViewPart[]
---@param palette panto.Palette
---@param layout_parts? fun(parts: panto.ViewPart[]): panto.Row[] Lays out a result that consists only of text parts.
---@return panto.Row[]?
function M.render_rows(renderer, ui, state, default_parts, palette, layout_parts)
  local width = state.width
  -- In its own coroutine, the watchdog aborts an endless loop instead of suspending the frame.
  local ok, result = coroutine.resume(coroutine.create(function()
    local content = renderer.render(state, default_parts)
    if content == nil then
      return nil
    elseif content == "" then
      return {}
    elseif layout_parts and is_text_part_list(content) then
      return layout_parts(content --[[@as panto.ViewPart[] ]])
    end
    return content_renderer.render_items(content, width, MAX_ROWS[renderer.element], palette)
  end))
  if ok then
    return result
  end
  renderer.unregister()
  local cause = text.summary(tostring(result), MAX_ERROR_BYTES)
  ui.notify(("the %s renderer failed and was removed: %s"):format(renderer.element, cause), "error")
end

--- As `render_rows`, for an element whose parts are displayed side by side by `layout_spans`.
---@param renderer panto.Renderer
---@param ui panto.Ui
---@param state { width: integer, [string]: any }
---@param default_spans panto.Span[]
---@param palette panto.Palette
---@param layout_spans fun(spans: panto.Span[], width: integer, palette: panto.Palette): panto.Row[]
---@return panto.Row[]?
function M.render_spans(renderer, ui, state, default_spans, palette, layout_spans)
  local default_parts = tables.map(default_spans, function(span)
    return { text = span[1], role = span[2] or "text" }
  end)
  return M.render_rows(renderer, ui, state, default_parts, palette, function(parts)
    local spans = tables.map(parts, function(part)
      return { part.text, part.role or "muted" }
    end)
    return layout_spans(spans, state.width, palette)
  end)
end

return M
