--- Composes a frame from the regions of a Tui's view.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- A part of the interface. `handle_input` returns whether it consumed the input. `is_blocked` is true for an overlay
--- that is displayed but receives no input yet.
---@class panto.Component
---@field render fun(self, width: integer, height: integer, palette: panto.Palette, is_blocked?: boolean): string[], panto.Cursor?
---@field is_fullscreen? boolean As the top overlay, it is displayed alone on the alternate screen.
---@field handle_input? fun(self, input: panto.TerminalInput, action: string?): boolean

--- Components that are displayed from top to bottom with no blank row between them.
---@alias panto.Region panto.Component[]

local MAX_TITLE_BYTES <const> = 60
local FLUSH_BUDGET_MS <const> = 8
local FINAL_FLUSH_BUDGET_MS <const> = 1000

--- Renders `regions` from top to bottom. A blank row precedes each region, other than the first, that has rows.
---@param regions panto.Region[]
---@param width integer
---@param height integer
---@param palette panto.Palette
---@return panto.Row[]
---@return panto.Cursor?
---@return integer last_region_offset The number of rows above the last region that has rows.
local function render_regions(regions, width, height, palette)
  local rows = {}
  local cursor
  local last_region_offset = 0
  for index, region in ipairs(regions) do
    local needs_separator = index > 1
    for _, component in ipairs(region) do
      local component_rows, component_cursor = component:render(width, height, palette)
      if needs_separator and component_rows[1] then
        table.insert(rows, "")
        needs_separator = false
        last_region_offset = #rows
      end
      if component_cursor then
        cursor = { row = #rows + component_cursor.row, column = component_cursor.column }
      end
      tables.extend(rows, component_rows)
    end
  end
  return rows, cursor, last_region_offset
end

--- Returns the window's title: the state, and the session's title or else the name of the working directory.
---@param tui panto.Tui
---@return string?
local function format_title(tui)
  local agent = tui.view:get_agent()
  if not (agent and tui.sets_title) then
    return nil
  end
  local overlay = tui.overlays:get_top_component()
  local state = "Ready"
  if agent:busy() and overlay and not overlay.is_fullscreen then
    state = "Needs input"
  elseif agent:busy() then
    state = "Working"
  end
  local name = agent.session.header.title or agent.cwd:match "[^/]*$"
  return ("%s · %s · panto"):format(state, text.summary(name, MAX_TITLE_BYTES))
end

---@param tui panto.Tui
---@param width integer
---@param height integer
---@param is_final? boolean The frame has no live rows.
---@return panto.Frame
function M.compose_frame(tui, width, height, is_final)
  local view = tui.view
  local palette = tui.theme_state:get_palette()
  if is_final then
    return { finished_rows = view.transcript:flush_rows(width, palette, FINAL_FLUSH_BUDGET_MS), live_rows = {} }
  end
  local overlay = tui.overlays:get_top_component()
  if overlay and overlay.is_fullscreen then
    local fullscreen_rows = overlay:render(width, height, palette)
    return { finished_rows = {}, live_rows = {}, fullscreen_rows = fullscreen_rows, title = format_title(tui) }
  end
  local frame = { finished_rows = {}, refresh_ms = view.activity:get_refresh_ms(), title = format_title(tui) }
  -- Finished rows keep their colors permanently, so they wait until the terminal has reported its background.
  if tui.terminal.is_ready then
    local finished_rows, has_backlog = view.transcript:flush_rows(width, palette, FLUSH_BUDGET_MS)
    frame.finished_rows = finished_rows
    if has_backlog then
      frame.refresh_ms = 0
    end
  end

  local rows, cursor, last_region_offset = render_regions(view.regions, width, math.max(height - 2, 1), palette)
  -- One row stays free, because a resize scrolls a region that fills the screen into the scrollback.
  local max_row_count = math.max(height - 1, 1)
  -- Excess rows are dropped from the top. The last region loses its top rows only to keep the cursor visible.
  local dropped_count = math.min(math.max(#rows - max_row_count, 0), last_region_offset)
  if cursor then
    dropped_count = math.max(dropped_count, cursor.row + 1 - max_row_count)
    frame.cursor = { row = cursor.row - dropped_count, column = cursor.column }
  end
  frame.live_rows = table.move(rows, dropped_count + 1, math.min(#rows, dropped_count + max_row_count), 1, {})
  return frame
end

return M
