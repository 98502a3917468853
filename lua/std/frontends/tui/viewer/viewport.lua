--- A scroll position in a document whose lines wrap.
local M = {}

local MAX_CACHED_LINES <const> = 2000

---@class panto.Viewport
---@field line_index integer The document line at the top.
---@field height integer
---@field query string The highlighted text, or "".
---@field private row_index integer The wrapped row of that line that is at the top.
---@field private document panto.ViewerDocument
---@field private width integer
---@field private cache table<integer, panto.Line[]> The wrapped rows by line index.
---@field private cached_count integer
local Viewport = {}
Viewport.__index = Viewport

---@package
function Viewport:clear_cache()
  self.cache = {}
  self.cached_count = 0
end

---@private
---@param line_index integer
---@return panto.Line[]
function Viewport:get_rows(line_index)
  if not self.cache[line_index] then
    if self.cached_count == MAX_CACHED_LINES then
      self:clear_cache()
    end
    self.cache[line_index] = self.document:wrap_line(line_index, self.width, self.query)
    self.cached_count = self.cached_count + 1
  end
  return self.cache[line_index]
end

---@param width integer
---@param height integer
function Viewport:set_size(width, height)
  self.height = math.max(height, 1)
  if width ~= self.width then
    self.width = width
    self.row_index = 1
    self:clear_cache()
  end
end

---@param query string
function Viewport:set_query(query)
  self.query = query
  self:clear_cache()
end

--- Returns the visible rows, and the index of the last document line among them.
---@return panto.Line[] rows
---@return integer last_line_index
function Viewport:list_rows()
  local rows = {}
  local line_index = self.line_index
  local first = self.row_index
  while #rows < self.height and line_index <= self.document.line_count do
    local line_rows = self:get_rows(line_index)
    table.move(line_rows, first, math.min(#line_rows, first + self.height - #rows - 1), #rows + 1, rows)
    line_index = line_index + 1
    first = 1
  end
  return rows, line_index - 1
end

---@private
---@param row_count integer Negative moves up.
function Viewport:move_top(row_count)
  local row_index = self.row_index + row_count
  while row_index < 1 and self.line_index > 1 do
    self.line_index = self.line_index - 1
    row_index = row_index + #self:get_rows(self.line_index)
  end
  while row_index > #self:get_rows(self.line_index) and self.line_index < self.document.line_count do
    row_index = row_index - #self:get_rows(self.line_index)
    self.line_index = self.line_index + 1
  end
  self.row_index = math.max(math.min(row_index, #self:get_rows(self.line_index)), 1)
end

--- Scrolls by `row_count` rows, but not so far down that the last row leaves the bottom.
---@param row_count number Negative scrolls up.
function Viewport:scroll_rows(row_count)
  if row_count > 0 then
    local line_index = self.line_index
    local row_index = self.row_index
    self:move_top(math.floor(row_count))
    self:move_top(#self:list_rows() - self.height)
    if self.line_index < line_index or (self.line_index == line_index and self.row_index < row_index) then
      self:jump_to(line_index, row_index)
    end
  else
    self:move_top(math.ceil(row_count))
  end
end

---@param line_index integer
---@param row_index? integer
function Viewport:jump_to(line_index, row_index)
  self.line_index = line_index
  self.row_index = row_index or 1
end

--- Scrolls up until the rows fill the height, if the document has that many.
function Viewport:fill_height()
  self:move_top(#self:list_rows() - self.height)
end

function Viewport:jump_to_end()
  self:jump_to(self.document.line_count, #self:get_rows(self.document.line_count))
  self:fill_height()
end

--- Scrolls the first match in a line into the upper third.
---@param line_index integer
function Viewport:reveal_match(line_index)
  local _, row_index = self.document:wrap_line(line_index, self.width, self.query)
  self:jump_to(line_index, row_index)
  self:move_top(-(self.height // 3))
end

---@param document panto.ViewerDocument
---@return panto.Viewport
function M.new(document)
  local fields = { document = document, line_index = 1, row_index = 1, width = 80, height = 1, query = "" }
  local viewport = setmetatable(fields, Viewport)
  viewport:clear_cache()
  return viewport
end

return M
