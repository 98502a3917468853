--- Renders a tool call: a title with its state and summary, and its collapsed or expanded body.
local layout = require "std.frontends.tui.render.layout"
local view_parts = require "std.frontends.tui.render.view_parts"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- The maximum number of rows for one part of the body. A running call is redrawn, so it must stay short.
local MAX_PART_ROWS <const> = { collapsed = 4, failed = 8, diff = 24, running = 12, expanded = 2000 }
local MAX_TITLE_ROWS <const> = { collapsed = 3, expanded = 100 }
local STATE_MARKS <const> = { running = { "○", "accent" }, done = { "●", "success" }, failed = { "✗", "error" } }
local MARGIN <const> = { { "  │ ", "border" } }
local VALUE_BYTES <const> = 80
local MAX_ARGUMENTS <const> = 8

---@class panto.ShownCall
---@field name string
---@field input any
---@field output? string
---@field is_error? boolean
---@field details? any
---@field progress? string The output of a running tool so far.

---@class panto.ToolView
---@field title string
---@field summary? string
---@field body? panto.ViewPart[]
---@field is_one_row? boolean A `summary` that does not fit is truncated, instead of taking its own row.

---@class panto.ToolRowOptions
---@field width integer
---@field palette panto.Palette
---@field view? fun(call: panto.ShownCall): panto.ToolView?
---@field expanded? boolean
---@field hint? string How to expand a collapsed call, such as "Ctrl+O".

---@param value any
---@return string
local function summarize_value(value)
  if type(value) ~= "table" then
    return text.summary(tostring(value), VALUE_BYTES)
  end
  return #value > 0 and ("[%s]"):format(text.format_count(#value, "item")) or "{…}"
end

--- Returns the view for a tool that defines none: its arguments and its output.
---@param call panto.ShownCall
---@return panto.ToolView
function M.build_default_view(call)
  local title_parts = {}
  local arguments = type(call.input) == "table" and call.input or { input = call.input }
  for key, value in pairs(arguments) do
    if #title_parts == MAX_ARGUMENTS then
      break
    end
    title_parts[#title_parts + 1] = ("%s=%s"):format(summarize_value(key), summarize_value(value))
  end
  table.sort(title_parts)
  table.insert(title_parts, 1, (call.name:gsub("^std%.", "")))
  local part = { text = call.output or call.progress or "", tail = not call.output }
  if call.is_error then
    part.role = "error"
  end
  return { title = table.concat(title_parts, " "), body = { part } }
end

---@param lines panto.Line[]
---@param limit integer
---@param available_width integer
local function truncate_title(lines, limit, available_width)
  if #lines > limit then
    table.move({}, 1, #lines - limit, limit + 1, lines)
    lines[limit] = layout.truncate_line(layout.join_lines(lines[limit], { { "\n" } }), available_width)
  end
end

--- Returns the line that follows the title: the view's own summary, or else the size of its diff.
---@param view panto.ToolView
---@param state string
---@return panto.Line?
local function build_summary(view, state)
  local note = text.summary(view.summary or "", 200)
  local first_part = view.body and view.body[1]
  if note ~= "" then
    return { { note, state == "failed" and "error" or "muted" } }
  elseif first_part and first_part.diff and state == "done" then
    local comparison = view_parts.get_comparison(first_part.diff)
    return { { "+" .. comparison.added, "added" }, { " -" .. comparison.removed, "removed" } }
  end
end

--- The title's first word names the action, so it is bold.
---@param view panto.ToolView
---@param state string
---@param options panto.ToolRowOptions
---@return panto.Row[]
local function render_title(view, state, options)
  local is_expanded = options.expanded and state ~= "running"
  local limit = is_expanded and MAX_TITLE_ROWS.expanded or MAX_TITLE_ROWS.collapsed
  local margin, margin_width = layout.fit_margin({ STATE_MARKS[state], { " " } }, options.width)
  local available_width = options.width - margin_width
  local action, remainder = text.head(text.trim(view.title), (limit + 1) * available_width * 4):match "^([^ \n]*)(.*)"
  local lines = layout.wrap_line({ { action, "bold" }, { remainder } }, available_width)
  truncate_title(lines, limit, available_width)

  local summary = build_summary(view, state)
  local remaining_width = available_width - layout.measure_width(lines[#lines]) - 3
  if summary and (view.is_one_row or layout.measure_width(summary) <= remaining_width) then
    lines[#lines] = layout.join_lines(lines[#lines], { { " · ", "muted" } }, summary)
  elseif summary then
    lines[#lines + 1] = summary
  end
  local rows = {}
  for index, line in ipairs(lines) do
    local prefix = index == 1 and margin or { { (" "):rep(margin_width) } }
    rows[index] = layout.render_row(layout.join_lines(prefix, line), options.width, options.palette)
  end
  return rows
end

---@param part panto.ViewPart
---@param state string
---@param expanded? boolean
---@return integer
local function get_row_limit(part, state, expanded)
  if state == "running" then
    return (expanded or part.diff) and MAX_PART_ROWS.running or MAX_PART_ROWS.collapsed
  end
  if expanded then
    return MAX_PART_ROWS.expanded
  elseif part.diff then
    return MAX_PART_ROWS.diff
  end
  return MAX_PART_ROWS[state] or MAX_PART_ROWS.collapsed
end

---@param view panto.ToolView
---@param state string
---@param options panto.ToolRowOptions
---@return panto.Row[]
local function render_view(view, state, options)
  assert(type(view) == "table" and type(view.title) == "string", "a view must be a table with a title")
  local rows = render_title(view, state, options)
  local margin, margin_width = layout.fit_margin(MARGIN, options.width)
  for _, part in ipairs(view.body or {}) do
    local limit = get_row_limit(part, state, options.expanded)
    local area = { width = options.width - margin_width, limit = limit, palette = options.palette, margin = margin }
    area.wraps_words = state == "failed" and not part.code
    local body, hidden_count = view_parts.render_rows(part, area)
    if hidden_count > 0 then
      local note = "… " .. text.format_count(hidden_count, part.tail and "earlier line" or "more line")
      if options.hint and not options.expanded then
        note = ("%s (%s)"):format(note, options.hint)
      end
      local row =
        layout.render_row(layout.join_lines(margin, { { note, "muted italic" } }), options.width, options.palette)
      table.insert(body, part.tail and 1 or #body + 1, row)
    end
    tables.extend(rows, body)
  end
  return rows
end

---@param call panto.ShownCall
---@return "failed"|"done"|"running"
local function get_call_state(call)
  if call.is_error then
    return "failed"
  end
  return call.output and "done" or "running"
end

--- Returns the symbol that shows whether `call` is running, done or failed.
---@param call panto.ShownCall
---@return string
function M.get_state_mark(call)
  return STATE_MARKS[get_call_state(call)][1]
end

--- If the tool's view raises or is invalid, the default view is rendered instead, followed by a row with the error.
---@param call panto.ShownCall
---@param options panto.ToolRowOptions
---@return panto.Row[]
function M.render_rows(call, options)
  local state = get_call_state(call)
  local ok, result = pcall(function()
    local view = options.view and options.view(call)
    return view and render_view(view, state, options)
  end)
  local rows = ok and result or render_view(M.build_default_view(call), state, options)
  if not ok then
    local warning = { { "  this tool's view failed: " .. text.summary(tostring(result), 300), "warning" } }
    rows[#rows + 1] = layout.render_row(warning, options.width, options.palette)
  end
  return rows
end

return M
