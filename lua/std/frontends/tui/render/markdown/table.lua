--- Renders a table as wrapped columns, or as a list of records if the columns would be too narrow.
local layout = require "std.frontends.tui.render.layout"

local M = {}

local MIN_COLUMN_WIDTH <const> = 6
local SEPARATOR <const> = { " │ ", "border" }

---@param rows panto.Line[][]
---@return integer[] widths The width at which each column does not wrap.
function M.measure_columns(rows)
  local widths = {}
  for _, cells in ipairs(rows) do
    for column, cell in ipairs(cells) do
      for _, line in ipairs(layout.wrap_line(cell, math.maxinteger)) do
        widths[column] = math.max(widths[column] or 1, layout.measure_width(line))
      end
    end
  end
  return widths
end

--- Narrow columns keep their width, and wide ones share the remainder. Returns nil if a column would be too narrow.
---@param natural_widths integer[]
---@param available_width integer
---@return integer[]? widths
---@return boolean? has_wrapping
local function allocate_widths(natural_widths, available_width)
  local order = {}
  for column in ipairs(natural_widths) do
    order[column] = column
  end
  table.sort(order, function(left, right)
    if natural_widths[left] ~= natural_widths[right] then
      return natural_widths[left] < natural_widths[right]
    end
    return left < right
  end)
  local widths = {}
  local has_wrapping = false
  available_width = available_width - 3 * (#natural_widths - 1)
  for rank, column in ipairs(order) do
    local width = math.min(natural_widths[column], available_width // (#order - rank + 1))
    if width < math.min(natural_widths[column], MIN_COLUMN_WIDTH) then
      return nil
    end
    widths[column] = width
    available_width = available_width - width
    has_wrapping = has_wrapping or width < natural_widths[column]
  end
  return widths, has_wrapping
end

---@param writer panto.RowWriter
---@param widths integer[]
local function write_rule(writer, widths)
  local dashes = {}
  for column, width in ipairs(widths) do
    dashes[column] = ("─"):rep(width)
  end
  writer:write_row { { table.concat(dashes, "─┼─"), "border" } }
end

---@param writer panto.RowWriter
---@param cells panto.Line[]
---@param widths integer[]
---@param alignments ("left"|"center"|"right")[]
local function write_cells(writer, cells, widths, alignments)
  local wrapped = {}
  local height = 1
  for column, width in ipairs(widths) do
    wrapped[column] = layout.wrap_line(cells[column] or {}, width)
    height = math.max(height, #wrapped[column])
  end
  for index = 1, height do
    local line = {}
    for column, width in ipairs(widths) do
      if column > 1 then
        line[#line + 1] = SEPARATOR
      end
      local padded = layout.pad_line(wrapped[column][index] or {}, width, alignments[column])
      table.move(padded, 1, #padded, #line + 1, line)
    end
    writer:write_row(line)
  end
end

---@param writer panto.RowWriter
---@param rows panto.Line[][]
---@param is_continuation boolean
local function write_records(writer, rows, is_continuation)
  if #rows == 1 and not is_continuation then
    for _, label in ipairs(rows[1]) do
      writer:write_wrapped(layout.apply_style(label, "bold"))
    end
  end
  for index = 2, #rows do
    if index > 2 or is_continuation then
      writer:write_row { { ("─"):rep(math.min(writer:get_available_width(), 3)), "border" } }
    end
    for column, label in ipairs(rows[1]) do
      local cell = rows[index][column]
      if cell and cell[1] then
        local colon = layout.measure_width(label) > 0 and { { ": ", "muted" } } or {}
        writer:write_wrapped(layout.join_lines(layout.apply_style(label, "bold"), colon, cell))
      end
    end
  end
end

---@param writer panto.RowWriter
---@param leaf panto.markdown.Leaf
---@param natural_widths integer[] From `measure_columns`.
---@param is_continuation boolean The header and some rows have already been written.
function M.write_table(writer, leaf, natural_widths, is_continuation)
  local widths, has_wrapping = allocate_widths(natural_widths, writer:get_available_width())
  if not widths then
    return write_records(writer, leaf.rows, is_continuation)
  end
  if not is_continuation then
    local header = {}
    for column, label in ipairs(leaf.rows[1]) do
      header[column] = layout.apply_style(label, "bold")
    end
    write_cells(writer, header, widths, leaf.value)
  end
  for index = 2, #leaf.rows do
    -- Once cells wrap, only a rule shows where a row ends.
    if has_wrapping or (index == 2 and not is_continuation) then
      write_rule(writer, widths)
    end
    write_cells(writer, leaf.rows[index], widths, leaf.value)
  end
end

return M
