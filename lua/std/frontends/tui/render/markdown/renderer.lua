--- Writes the leaf blocks of Markdown as rows, in order. A long leaf may be written in several parts.
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local parser = require "std.frontends.tui.render.markdown.parser"
local tables = require "std.util.tables"
local text = require "std.util.text"

local highlight = lazy_require "std.frontends.tui.render.highlight"
local table_renderer = lazy_require "std.frontends.tui.render.markdown.table"

local M = {}

local BULLETS <const> = { "•", "◦", "▪" }
local HEADINGS <const> = { "heading bold underline", "heading bold", "bold" }
local QUOTE_BAR <const> = { "▎ ", "border" }
local RULE_COLUMNS <const> = 80
local FENCE_COLUMNS <const> = 40

---@class panto.markdown.Renderer
---@field open_kind? string The kind of the leaf that has been written in part.
---@field private markers { number: integer|false, lead: panto.Span, hanging: panto.Span }[] One for each container.
---@field private highlighter? panto.Highlighter
---@field private column_widths? integer[]
local Renderer = {}
Renderer.__index = Renderer

---@param container panto.markdown.Container
---@param sibling? { number: integer|false } The previous marker at this depth.
---@param level integer The number of enclosing lists.
local function create_marker(container, sibling, level)
  if container.kind == "quote" then
    return { number = false, lead = QUOTE_BAR, hanging = QUOTE_BAR }
  end
  local number = container.list.number
  if number and not container.first and sibling and sibling.number then
    number = sibling.number + 1
  end
  local sign = number and number .. ". " or ""
  local style = "accent"
  if container.done ~= nil then
    sign = sign .. (container.done and "✓ " or "☐ ")
    style = container.done and "success" or "muted"
  elseif not number then
    sign = BULLETS[level % #BULLETS + 1] .. " "
  end
  return { number = number, lead = { sign, style }, hanging = { (" "):rep(utf8.len(sign) or 0) } }
end

--- Sets the indentation for a new leaf, and writes a blank row first unless the leaf continues a tight list.
---@private
---@param writer panto.RowWriter
---@param leaf panto.markdown.Leaf
---@param follows_blank_line boolean A blank line precedes it in the source.
function Renderer:begin_leaf(writer, leaf, follows_blank_line)
  local markers = {}
  local next_indent = {}
  local hanging_indent = {}
  local level = 0
  for depth, container in ipairs(leaf.containers) do
    local marker = self.markers[depth]
    if marker and depth <= leaf.shared then
      next_indent[depth] = marker.hanging
    else
      marker = create_marker(container, marker, level)
      next_indent[depth] = marker.lead
    end
    markers[depth] = marker
    hanging_indent[depth] = marker.hanging
    if container.kind == "item" then
      level = level + 1
    end
  end
  local new_container = leaf.containers[leaf.shared + 1]
  local in_list = new_container and new_container.kind == "item" and not new_container.first
  for depth = 1, leaf.shared do
    in_list = in_list or leaf.containers[depth].kind == "item"
  end
  if writer.has_rows and (follows_blank_line or not in_list) then
    local shared_indent = table.move(hanging_indent, 1, leaf.shared, 1, {})
    writer:set_indent(shared_indent, shared_indent)
    writer:write_row {}
  end
  writer:set_indent(next_indent, hanging_indent)
  self.markers = markers
end

--- Code has a rule above and below but nothing beside it, so that a selection copies only code.
---@param writer panto.RowWriter
---@param label string
local function write_fence(writer, label)
  local line = label == "" and {} or { { "── ", "border" }, { label, "muted" }, { " " } }
  local width = math.min(writer:get_available_width(), FENCE_COLUMNS)
  line[#line + 1] = { ("─"):rep(width - layout.measure_width(line)), "border" }
  writer:write_row((layout.truncate_line(line, width)))
end

---@private
---@param writer panto.RowWriter
---@param leaf panto.markdown.Leaf
---@param is_partial? boolean
function Renderer:write_code(writer, leaf, is_partial)
  local texts = {}
  for index, span in ipairs(leaf.line) do
    texts[index] = span[1]
  end
  local source = table.concat(texts)
  if not self.open_kind then
    local label = (leaf.value or ""):match "^[^ \t,{]*"
    self.highlighter = highlight.new(label)
    write_fence(writer, label)
  elseif not writer.pending_line then
    source = source:gsub("^" .. parser.RESUME .. "\n", "")
  end
  local lines = text.split(parser.remove_mark(source, parser.RESUME), "\n")
  for index, line in ipairs(lines) do
    local is_partial_line = index == #lines and is_partial
    if index < #lines or line ~= "" then
      local is_fragment = is_partial_line or writer.pending_line
      local spans = is_fragment and { { line } } or self.highlighter:highlight_line(line)
      writer:write_wrapped(spans, true, is_partial_line)
    end
  end
end

--- Returns `line` without the placeholder for the part that has already been written.
---@param line panto.Line
---@return panto.Line
local function remove_written_prefix(line)
  for index, span in ipairs(line) do
    local remainder = span[1]:match(parser.RESUME .. "(.*)")
    if remainder then
      return table.move(line, index + 1, #line, 2, { { remainder, span[2], span[3] } })
    end
  end
  return line
end

---@param leaf panto.markdown.Leaf
---@return panto.Line
local function style_prose(leaf)
  local line = remove_written_prefix(leaf.line)
  local innermost = leaf.containers[#leaf.containers]
  if leaf.kind == "heading" then
    return layout.apply_style(line, HEADINGS[leaf.value] or "bold italic")
  end
  if innermost and innermost.kind == "quote" then
    return layout.apply_style(line, "quote")
  end
  return line
end

--- Writes a leaf, or the next part of the open leaf.
---@param writer panto.RowWriter
---@param leaf panto.markdown.Leaf
---@param follows_blank_line boolean A blank line precedes it in the source.
---@param is_partial? boolean The leaf continues in a later call.
function Renderer:write_leaf(writer, leaf, follows_blank_line, is_partial)
  if not self.open_kind then
    self:begin_leaf(writer, leaf, follows_blank_line)
  elseif self.open_kind ~= leaf.kind and leaf.kind ~= "heading" then
    writer:flush_pending_row()
    self.open_kind = nil
  end
  if leaf.kind == "code_block" then
    self:write_code(writer, leaf, is_partial)
    if not is_partial then
      writer:flush_pending_row()
      write_fence(writer, "")
    end
  elseif leaf.kind == "table" then
    leaf.rows[1][1] = remove_written_prefix(leaf.rows[1][1])
    if not self.open_kind then
      self.column_widths = table_renderer.measure_columns(leaf.rows)
      if is_partial then
        -- Later rows may be wider, and the column widths cannot change then.
        for column, width in ipairs(self.column_widths) do
          self.column_widths[column] = width + width // 4 + 3
        end
      end
    end
    table_renderer.write_table(writer, leaf, self.column_widths, self.open_kind ~= nil)
  elseif leaf.kind == "rule" then
    writer:write_row { { ("─"):rep(math.min(writer:get_available_width(), RULE_COLUMNS)), "border" } }
  else
    writer:write_wrapped(style_prose(leaf), false, is_partial)
  end
  self.open_kind = is_partial and leaf.kind or nil
end

--- Returns a renderer with the same state, for rows that may still change.
---@return panto.markdown.Renderer
function Renderer:copy()
  local highlighter = self.open_kind == "code_block" and self.highlighter:copy() or nil
  return setmetatable(tables.merge(self, { highlighter = highlighter }), Renderer)
end

---@return panto.markdown.Renderer
function M.new()
  return setmetatable({ markers = {} }, Renderer)
end

return M
