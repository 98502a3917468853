--- The full-screen viewer, with scrolling, search and a list of sections. It is a view for `ui.open_view`.
local documents = require "std.frontends.tui.viewer.document"
local layout = require "std.frontends.tui.render.layout"
local tables = require "std.util.tables"
local text = require "std.util.text"
local unicode = require "panto.kernel.unicode"
local viewports = require "std.frontends.tui.viewer.viewport"

local M = {}

local MAX_QUERY_BYTES <const> = 1000
--- The rows of the title and of the status.
local FRAME_ROWS <const> = 2
--- The distance that each key scrolls, in rows and in pages.
-- stylua: ignore
local SCROLL_KEYS <const> = {
  down = { 1, 0 }, j = { 1, 0 }, ["ctrl+n"] = { 1, 0 }, up = { -1, 0 }, k = { -1, 0 }, ["ctrl+p"] = { -1, 0 },
  pagedown = { 0, 1 }, [" "] = { 0, 1 }, ["ctrl+f"] = { 0, 1 }, ["ctrl+d"] = { 0, 0.5 }, d = { 0, 0.5 },
  pageup = { 0, -1 }, b = { 0, -1 }, ["ctrl+b"] = { 0, -1 }, ["ctrl+u"] = { 0, -0.5 }, u = { 0, -0.5 },
}

---@class panto.ViewerOptions
---@field start_section? integer The heading to open at, counted from 1.

---@class panto.Viewer
---@field private title string
---@field private document panto.ViewerDocument
---@field private viewport panto.Viewport
---@field private has_rendered? boolean
---@field private selected_section? integer Set while the list of sections is open.
---@field private typed_query? string Set while a query is being typed.
---@field private match_index? integer The line of the current match, until the user scrolls.
---@field private message? string Replaces the key hints until the next key.
local Viewer = {}
Viewer.__index = Viewer

---@private
---@return integer
function Viewer:get_section_index()
  return documents.find_item_index(self.document.sections, self.match_index or self.viewport.line_index)
end

--- Scrolls to the next line that contains the query, continuing at the other end of the document.
---@private
---@param step 1|-1
function Viewer:find_match(step)
  local query = self.viewport.query
  local line_count = self.document.line_count
  if query == "" then
    return
  end
  local start_index = self.match_index or self.viewport.line_index - math.max(step, 0)
  for distance = 1, line_count do
    local index = (start_index + distance * step - 1) % line_count + 1
    if self.document:has_match(index, query) then
      self.match_index = index
      self.viewport:reveal_match(index)
      self.message = ("/%s · line %d · n next · N previous"):format(query, index)
      return
    end
  end
  self.message = "No match for " .. query
end

---@package
---@param fragment string
function Viewer:extend_query(fragment)
  if self.typed_query then
    self.typed_query = text.head(self.typed_query .. fragment:match "^[^\n]*", MAX_QUERY_BYTES)
  end
end

---@private
---@param key string
function Viewer:handle_query_key(key)
  local query = assert(self.typed_query)
  if key == "enter" then
    self.typed_query = nil
    self.match_index = nil
    self.viewport:set_query(query)
    self:find_match(1)
  elseif key == "escape" then
    self.typed_query = nil
  elseif key == "backspace" then
    self.typed_query = query:sub(1, unicode.find_previous_boundary(query, #query))
  elseif key == "ctrl+u" then
    self.typed_query = ""
  elseif utf8.len(key) == 1 then
    self:extend_query(key)
  end
end

---@private
---@param key string
---@return number? row_count
function Viewer:get_scroll_distance(key)
  local distance = SCROLL_KEYS[key]
  return distance and distance[1] + distance[2] * self.viewport.height
end

---@package
---@param section_index integer
function Viewer:jump_to_section(section_index)
  local section = self.document.sections[section_index]
  if section then
    self.viewport:jump_to(section.first_index)
  end
end

---@private
---@param key string
function Viewer:handle_list_key(key)
  local selected_section = assert(self.selected_section)
  local section_count = #self.document.sections
  local distance = self:get_scroll_distance(key)
  if distance then
    self.selected_section = math.max(math.min(math.floor(selected_section + distance), section_count), 1)
  elseif key == "home" or key == "g" then
    self.selected_section = 1
  elseif key == "end" or key == "G" then
    self.selected_section = section_count
  elseif key == "enter" then
    self:jump_to_section(selected_section)
    self.selected_section = nil
  elseif key == "escape" or key == "tab" or key == "q" then
    self.selected_section = nil
  end
end

---@private
---@param key string
function Viewer:handle_navigation_key(key)
  local viewport = self.viewport
  local section_index = self:get_section_index()
  local section = self.document.sections[section_index]
  local distance = self:get_scroll_distance(key)
  self.match_index = nil
  if distance then
    viewport:scroll_rows(distance)
  elseif key == "home" or key == "g" then
    viewport:jump_to(1)
  elseif key == "end" or key == "G" then
    viewport:jump_to_end()
  elseif key == "/" then
    self.typed_query = ""
  elseif section and key == "tab" then
    self.selected_section = section_index
  elseif section and (key == "]" or key == "right") then
    self:jump_to_section(viewport.line_index < section.first_index and section_index or section_index + 1)
  elseif section and (key == "[" or key == "left") then
    self:jump_to_section(viewport.line_index > section.first_index and section_index or section_index - 1)
  end
end

---@package
---@param view panto.View
---@param key string
function Viewer:handle_key(view, key)
  self.message = nil
  if self.typed_query then
    self:handle_query_key(key)
  elseif self.selected_section then
    self:handle_list_key(key)
  elseif key == "q" or key == "escape" then
    view:close()
  elseif key == "n" or key == "N" then
    self:find_match(key == "n" and 1 or -1)
  else
    self:handle_navigation_key(key)
  end
end

---@private
---@param selected_section integer
---@return panto.Line[]
function Viewer:render_list(selected_section)
  local sections = self.document.sections
  local height = self.viewport.height
  local first = math.max(math.min(selected_section - height // 2, #sections - height + 1), 1)
  local lines = {}
  for index = first, math.min(first + height - 1, #sections) do
    local line = layout.join_lines({ { index == selected_section and "› " or "  " } }, sections[index].label)
    table.insert(lines, index == selected_section and layout.apply_style(line, "accent bold") or line)
  end
  return lines
end

---@private
---@param last_line_index integer
---@return panto.Line
function Viewer:render_status(last_line_index)
  if self.typed_query then
    return { { "/", "accent" }, { self.typed_query }, { " ", "reverse" } }
  elseif self.selected_section then
    return { { "Up and Down to move · Enter to go there · Esc to go back", "muted" } }
  end
  local percentage = ("%d%% · "):format(last_line_index * 100 // self.document.line_count)
  local hints = self.message or "q close · / search · Tab list · [ ] jump · Space page"
  return { { percentage, "accent" }, { hints, self.message and "warning" or "muted" } }
end

---@package
---@param width integer
---@param height integer
---@return panto.Line[]
function Viewer:render_lines(width, height)
  self.viewport:set_size(width, height - FRAME_ROWS)
  if not self.has_rendered then
    self.has_rendered = true
    self.viewport:fill_height()
  end
  local lines, last_line_index = self.viewport:list_rows()
  if self.selected_section then
    lines = self:render_list(self.selected_section)
  end
  for index = #lines + 1, self.viewport.height do
    lines[index] = {}
  end
  local title = { { " " .. self.title, "bold" } }
  local sections = self.document.sections
  local section_index = self.selected_section or self:get_section_index()
  if sections[section_index] then
    table.insert(title, { (" · %d/%d · "):format(section_index, #sections), "muted" })
    tables.extend(title, sections[section_index].label)
  end
  table.insert(lines, 1, layout.apply_style(layout.pad_line(title, width), "user_bg"))
  table.insert(lines, layout.join_lines({ { " " } }, self:render_status(last_line_index)))
  return lines
end

--- Shows `parts` until the user closes the viewer. Each part with `is_heading` starts a section.
---@async
---@param ui panto.Ui
---@param title string
---@param parts panto.ViewPart[]
---@param options? panto.ViewerOptions
function M.show_parts(ui, title, parts, options)
  local document = documents.new(parts)
  local viewer = setmetatable({ title = title, document = document, viewport = viewports.new(document) }, Viewer)
  viewer:jump_to_section((options or {}).start_section or 0)
  ui.open_view {
    render = function(_, width, height)
      return viewer:render_lines(width, height)
    end,
    handle_key = function(view, key)
      viewer:handle_key(view, key)
      return true
    end,
    handle_paste = function(_, pasted_text)
      viewer:extend_query(pasted_text)
    end,
  }
end

return M
