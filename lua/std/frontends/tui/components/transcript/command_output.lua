--- Appends the output of commands to a transcript.
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local content_renderer = lazy_require "std.frontends.tui.render.content"

local M = {}

local MAX_ROWS_PER_PART <const> = 2000
--- A wider label is displayed on its own row.
local MAX_LABEL_WIDTH <const> = 24
local INDENT <const> = { { "  " } }

---@param transcript panto.Transcript
---@param content string|panto.ViewPart[]
function M.append_content(transcript, content)
  if type(content) ~= "string" then
    transcript:append_item(function(width, palette)
      return content_renderer.render_rows(content, width, MAX_ROWS_PER_PART, palette, INDENT)
    end)
  elseif content ~= "" then
    local redacted_text = secrets.redact(content):gsub("\n$", "")
    transcript:append_item(function(width, palette)
      return layout.render_rows({ { redacted_text } }, width, palette, INDENT)
    end)
  end
end

--- Appends a heading and two aligned columns.
---@param transcript panto.Transcript
---@param title string
---@param table_rows [string, string][]
function M.append_table(transcript, title, table_rows)
  local heading = { { tostring(title), "bold" } }
  local entries = {}
  local max_label_width = 0
  for index, row in ipairs(table_rows) do
    entries[index] = { label = { { tostring(row[1]), "accent" } }, value = { { tostring(row[2]) } } }
    local label_width = layout.measure_width(entries[index].label)
    if label_width <= MAX_LABEL_WIDTH then
      max_label_width = math.max(max_label_width, label_width)
    end
  end
  transcript:append_item(function(width, palette)
    local rows = layout.render_rows(heading, width, palette, INDENT)
    local column_width = math.min(max_label_width, width // 2)
    for _, entry in ipairs(entries) do
      local label = entry.label
      if layout.measure_width(label) > column_width then
        tables.extend(rows, layout.render_rows(label, width, palette, INDENT))
        label = {}
      end
      local margin = layout.join_lines(INDENT, layout.pad_line(label, column_width), INDENT)
      tables.extend(rows, layout.render_rows(entry.value, width, palette, margin))
    end
    return rows
  end)
end

return M
