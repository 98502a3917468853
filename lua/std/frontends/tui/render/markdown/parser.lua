--- Parses Markdown into a flat list of leaf blocks, each with its enclosing quotes and list items.
local kernel = require "panto.kernel.markdown"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Inserted before markup to make it literal. Sanitized text has no control characters, so the input cannot contain it.
local ESCAPE <const> = "\1"
--- A leaf that only keeps its containers open, and is omitted from the list.
local PLACEHOLDER_LEAF <const> = "# \3\n"
local MAX_DEPTH <const> = 12
local AMPERSAND <const> = 38
local INLINE_STYLES <const> =
  { emphasis = "italic", strong = "bold", strikethrough = "strike", link = "link underline" }
local LEAF_KINDS <const> = { paragraph = true, heading = true, code_block = true, table = true }

M.BLANK_LINE = "^[ \t>]*\n$"
--- Ends the placeholder for text that has already been rendered; only the text after it is written.
M.RESUME = "\2"

---@class panto.markdown.Container
---@field kind "quote"|"item"
---@field start integer
---@field content? integer Where its first child starts.
---@field indented? boolean Its first child is indented code.
---@field list? { number: integer|false, start: integer }
---@field first? boolean The first item of its list.
---@field done? boolean Set for a task.

---@class panto.markdown.Leaf
---@field kind "paragraph"|"heading"|"code_block"|"table"|"rule"
---@field value any The level, the fence's info or the alignments.
---@field start integer
---@field stop integer
---@field containers panto.markdown.Container[]
---@field shared integer The number of containers that also contain the previous leaf.
---@field line panto.Line
---@field rows panto.Line[][] A table's cells; the first row is its header.
---@field plain integer[] The first and last byte of each range of text that no markup encloses.

--- Returns `source` without `mark`. Most text has no marks, and a plain search is much faster than `gsub`.
---@param source string
---@param mark string
---@return string
function M.remove_mark(source, mark)
  return source:find(mark, 1, true) and source:gsub(mark, "") or source
end

--- Appends `content` with each bare URL as a link, so that the URL can be clicked even if it is wrapped.
---@param line panto.Line
---@param content string
---@param style? string
local function append_linked_text(line, content, style)
  local first = 1
  for start, url_match in content:gmatch "()(https?://[!#-;=?-~]+)" do
    local url = url_match:match(url_match:find("(", 1, true) and "^.*[^.,;:!?']" or "^.*[^.,;:!?')%]]")
    line[#line + 1] = { content:sub(first, start - 1), style }
    line[#line + 1] = { url, (style or "") .. " link", url }
    first = start + #url
  end
  line[#line + 1] = { content:sub(first), style }
end

--- Not every terminal shows a link's target, and the link text may be misleading, so the target is appended.
---@param line panto.Line
---@param link { target: string, first_span: integer }
local function append_link_target(line, link)
  local label = ""
  for index = link.first_span, #line do
    label = label .. line[index][1]
  end
  if link.target ~= "" and label ~= link.target and not link.target:find "^#" then
    line[#line + 1] = { label == "" and link.target or (" (%s)"):format(link.target), "muted", link.target }
  end
end

--- Appends to `leaves`, but stops at markup that must be shown literally.
---@param source string
---@param events any[]
---@param leaves panto.markdown.Leaf[]
---@return integer? literal_offset The offset of that markup.
local function collect_leaves(source, events, leaves)
  local containers = {}
  local frame_stack = {}
  local shared_count = 0
  local leaf, line
  local top = {}

  local function begin_leaf(kind, value, start, stop)
    line = {}
    leaf = {
      kind = kind,
      value = value,
      start = start,
      stop = stop,
      containers = tables.copy_list(containers),
      shared = shared_count,
      line = line,
      rows = {},
      plain = {},
    }
    leaves[#leaves + 1] = leaf
    shared_count = #containers
  end

  local function push_frame(frame)
    frame_stack[#frame_stack + 1] = top
    top = frame
  end

  local function pop_frame(stop)
    if top.kind == "item" or top.kind == "quote" then
      if shared_count < #containers then
        begin_leaf("paragraph", false, math.max(top.start, stop), stop)
      end
      containers[#containers] = nil
      leaf = nil
      shared_count = #containers
    elseif top.kind == "name" then
      line[#line + 1] = { "__", top.style, top.target }
    elseif top.kind == "link" then
      append_link_target(line, top)
    elseif LEAF_KINDS[top.kind] then
      if line[1] and line[1][1] == "\3" then
        leaves[#leaves] = nil
      end
      leaf = nil
    end
    top = table.remove(frame_stack)
  end

  local function append_inline(kind, value, start, stop)
    -- The text of a tight list's item comes with no paragraph around it.
    if not leaf then
      begin_leaf("paragraph", false, start, stop)
    end
    leaf.stop = math.max(leaf.stop, stop)
    local style = top.style
    if kind == "strong" and source:match("^__[%w_]+()", start) == stop + 1 then
      -- A name such as `__init__.py` is much more likely than a bold word in that spelling.
      line[#line + 1] = { "__", style, top.target }
      push_frame { kind = "name", style = style, target = top.target }
    elseif INLINE_STYLES[kind] then
      style = (style and style .. " " or "") .. INLINE_STYLES[kind]
      push_frame { kind = kind, style = style, target = value or top.target, first_span = #line + 1 }
    elseif kind == "break" or (kind == "html" and value:find "^<[bB][rR] ?/?>$") then
      line[#line + 1] = { "\n" }
    else
      if #value == 1 and source:byte(start) == AMPERSAND then
        -- An entity can encode a control character, which must not be mistaken for one of this module's marks.
        value = text.inert(value)
      else
        value = M.remove_mark(value, ESCAPE)
      end
      if kind == "code" then
        line[#line + 1] = { value, style and style .. " code" or "code", top.target }
      elseif top.target or leaf.kind == "code_block" or not value:find("://", 1, true) then
        line[#line + 1] = { value, style, top.target }
      else
        append_linked_text(line, value, style)
      end
      if kind == "text" and not style then
        table.move({ start, stop }, 1, 2, #leaf.plain + 1, leaf.plain)
      end
    end
  end

  for index = 1, #events, 4 do
    local kind, value, start, stop = events[index], events[index + 1], events[index + 2], events[index + 3]
    local container = containers[#containers]
    if container and not container.content and kind ~= "end" then
      container.content = start
      container.indented = kind == "code_block" and not value
    end
    if kind == "end" then
      pop_frame(stop)
    elseif kind == "html_block" or (#containers == MAX_DEPTH and (kind == "quote" or kind == "list")) then
      return start
    elseif LEAF_KINDS[kind] then
      begin_leaf(kind, value, start, stop)
      push_frame { kind = kind }
    elseif kind == "list" then
      leaf = nil
      push_frame { kind = kind, number = value, start = start }
    elseif kind == "item" or kind == "quote" then
      local list = kind == "item" and top or nil
      push_frame { kind = kind, start = start, list = list, first = list and not list.begun }
      leaf = nil
      containers[#containers + 1] = top
      if list then
        list.begun = true
      end
    elseif kind == "task" then
      container.done = value
      container.content = math.min(container.content, start)
    elseif kind == "rule" then
      begin_leaf(kind, value, start, stop)
      leaf = nil
    elseif kind == "row" then
      table.insert(leaf.rows, {})
      push_frame { kind = kind }
    elseif kind == "cell" then
      line = {}
      table.insert(leaf.rows[#leaf.rows], line)
      push_frame { kind = kind }
    else
      append_inline(kind, value, start, stop)
    end
  end
end

--- HTML blocks, link definitions and nesting past a limit are read as text: a stream cannot honor a definition that
--- comes after its use, and hiding one would lose the URL.
---@param source string Sanitized text.
---@return panto.markdown.Leaf[]
---@return string source With the escapes that this needed; the leaves' offsets refer to it.
function M.parse_leaves(source)
  while true do
    local events, literal_offset = kernel.parse(source)
    local leaves = {}
    literal_offset = literal_offset or collect_leaves(source, events, leaves)
    if not literal_offset then
      return leaves, source
    end
    local offset = assert(source:find("[^ \t\n]", literal_offset))
    source = source:sub(1, offset - 1) .. ESCAPE .. source:sub(offset)
  end
end

--- Returns the start of the line that contains the byte at `offset`.
---@param source string
---@param offset integer
---@return integer
function M.find_line_start(source, offset)
  return source:sub(1, offset - 1):match "^.*\n()" or 1
end

--- Returns the start of the line that opens `leaf` or its new containers, and the previous line if that is blank.
---@param source string
---@param leaf panto.markdown.Leaf
---@return integer start
---@return string? blank
function M.find_opening_line(source, leaf)
  local new_container = leaf.containers[leaf.shared + 1]
  local start = M.find_line_start(source, new_container and source:find("[^ \t\n]", new_container.start) or leaf.start)
  if start == 1 then
    return start, nil
  end
  local previous_line = source:sub(M.find_line_start(source, start - 1), start - 1)
  return start, previous_line:match(M.BLANK_LINE)
end

--- Returns the markers and indentation of the line at `first`, up to byte `stop`.
---@param source string
---@param first integer
---@param stop integer
---@return string
local function get_line_markers(source, first, stop)
  local prefix = source:sub(first, stop):match "^[^\n\\%[]*"
  return prefix:find("[^ \t]", -1) and prefix .. " " or prefix
end

--- For each source line that opens containers of `leaf`, returns a line that does only that.
---@param source string
---@param leaf panto.markdown.Leaf
---@return string[] lines
---@return integer? start Of the last such line in the source.
local function build_opening_lines(source, leaf)
  local lines = {}
  local previous_start
  for _, container in ipairs(leaf.containers) do
    local first = M.find_line_start(source, source:find("[^ \t\n]", container.start) or container.start)
    if not container.content and source:find("^[^\n]*\n[ \t]*\n", first) then
      -- A blank line ends an empty item, as it would not end one that contains a placeholder.
      break
    end
    local prefix = get_line_markers(source, first, (container.content or #source + 1) - 1)
    -- The indentation of code, or trailing spaces, would turn the placeholder into code.
    if container.indented or source:find("^[ \t]*\n", first + #prefix) then
      prefix = (prefix:match "^.*[^ \t]" or "") .. " "
    end
    local index = first == previous_start and #lines or #lines + 1
    lines[index] = prefix .. PLACEHOLDER_LEAF
    previous_start = first
  end
  return lines, previous_start
end

--- Returns source text that puts the parser in its state after the end of `leaf`.
---@param source string
---@param leaf? panto.markdown.Leaf Nil for the start of a document.
---@return string
function M.build_context_after(source, leaf)
  local lines = leaf and build_opening_lines(source, leaf) or {}
  return lines[1] and table.concat(lines) or PLACEHOLDER_LEAF
end

--- Returns source text that puts the parser in its state at the start of `leaf`.
---@param source string
---@param leaf panto.markdown.Leaf
---@return string
function M.build_context_before(source, leaf)
  local lines, previous_start = build_opening_lines(source, leaf)
  local first = M.find_line_start(source, leaf.start)
  local index = first == previous_start and #lines or #lines + 1
  lines[index] = get_line_markers(source, first, leaf.start - 1)
  return table.concat(lines)
end

return M
