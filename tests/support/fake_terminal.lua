-- A Terminal that interprets the Screen's output into rows of cells, so that a Tui can be tested in this process.
-- It assumes that each code point is one column wide.
local input_decoder = require "std.frontends.tui.terminal.input_decoder"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"
local text = require "std.util.text"

local M = {}

local FakeTerminal = {}
FakeTerminal.__index = FakeTerminal

function FakeTerminal:open_device(handlers)
  self.handlers = handlers
  self:enter_raw_mode()
  return true
end

function FakeTerminal:enter_raw_mode()
  self.is_active = true
end

function FakeTerminal:leave_raw_mode()
  self.is_active = false
end

function FakeTerminal:is_congested()
  return self.is_stalled
end

function FakeTerminal:get_size()
  return self.width, self.height
end

-- Returns the index of the top visible row. The rows before it are the scrollback.
function FakeTerminal:get_top_row()
  return math.max(#self.rows - self.height + 1, 1)
end

function FakeTerminal:move_down()
  self.row = self.row + 1
  self.rows[self.row] = self.rows[self.row] or {}
end

function FakeTerminal:erase_to_row_end()
  self.rows[self.row] = table.move(self.rows[self.row], 1, self.column - 1, 1, {})
end

function FakeTerminal:apply_control_sequence(parameters, final_byte)
  local count = tonumber(parameters) or 1
  if final_byte == "A" then
    self.row = math.max(self.row - count, self:get_top_row())
  elseif final_byte == "C" then
    self.column = self.column + count
  elseif final_byte == "H" then
    self.row = self:get_top_row() + count - 1
    self.column = 1
  elseif final_byte == "K" then
    self:erase_to_row_end()
  elseif final_byte == "J" then
    self:erase_to_row_end()
    for index = self.row + 1, #self.rows do
      self.rows[index] = {}
    end
  elseif parameters == "?1049" and final_byte == "h" then
    self.main_screen = { rows = self.rows, row = self.row, column = self.column }
    self.rows = {}
    for index = 1, self.height do
      self.rows[index] = {}
    end
  elseif parameters == "?1049" then
    self.rows = self.main_screen.rows
    self.row = self.main_screen.row
    self.column = self.main_screen.column
    self.main_screen = nil
  elseif parameters == "?25" then
    self.is_cursor_visible = final_byte == "h"
  end
end

function FakeTerminal:write_character(character)
  if character == "\r" then
    self.column = 1
  elseif character == "\n" then
    self:move_down()
  elseif character ~= "\a" then
    assert(self.column <= self.width, "a row is wider than the terminal")
    local cells = self.rows[self.row]
    for column = #cells + 1, self.column - 1 do
      cells[column] = " "
    end
    cells[self.column] = character
    self.column = self.column + 1
  end
end

function FakeTerminal:write(data)
  self.output = self.output .. data
  data = data:gsub("\27%][^\a\27]*\a", ""):gsub("\27%][^\27]*\27\\", "")
  local index = 1
  while index <= #data do
    local parameters, final_byte, next_index = data:match("^\27%[([ -?]*)(.)()", index)
    if parameters then
      self:apply_control_sequence(parameters, final_byte)
      index = next_index
    else
      local character = data:match(utf8.charpattern, index)
      self:write_character(character)
      index = index + #character
    end
  end
end

-- Changes the size, and rewraps the rows as tmux does. The caller invalidates the Screen, as SIGWINCH does.
function FakeTerminal:set_size(width, height)
  local wrapped_rows = {}
  local cursor_row
  for index, cells in ipairs(self.rows) do
    if index == self.row then
      cursor_row = #wrapped_rows + 1 + (self.column - 1) // width
    end
    for first = 1, math.max(#cells, 1), width do
      table.insert(wrapped_rows, table.move(cells, first, first + width - 1, 1, {}))
    end
  end
  self.rows = wrapped_rows
  self.row = cursor_row
  self.column = (self.column - 1) % width + 1
  self.width, self.height = width, height
end

function FakeTerminal:send_bytes(bytes)
  local decoder = input_decoder.new()
  local inputs = decoder:feed(bytes)
  for _, input in ipairs(tables.extend(inputs, decoder:flush())) do
    self.handlers.on_input(input)
  end
end

function FakeTerminal:send_line(line)
  self:send_bytes(line .. "\r")
end

-- Returns the scrollback and the visible rows, without trailing spaces.
function FakeTerminal:capture_text()
  local lines = tables.map(self.rows, function(cells)
    return (table.concat(cells):gsub(" +$", ""))
  end)
  return table.concat(lines, "\n") .. "\n"
end

function FakeTerminal:count_matches(substring)
  return text.count(self:capture_text(), substring)
end

-- Waits until `predicate` returns a truthy value, and returns it. A timeout error includes the screen.
function FakeTerminal:wait_until(predicate, description)
  local ok, result = pcall(test_homes.wait_until, predicate, description)
  if not ok then
    error(("%s, on:\n%s"):format(result, self:capture_text()), 2)
  end
  return result
end

function FakeTerminal:wait_for(substring)
  self:wait_until(function()
    return self:count_matches(substring) > 0
  end, ("%q"):format(substring))
end

function FakeTerminal:wait_until_gone(substring)
  self:wait_until(function()
    return self:count_matches(substring) == 0
  end, ("%q to disappear"):format(substring))
end

function M.new(width, height)
  return setmetatable({
    width = width,
    height = height,
    rows = { {} },
    row = 1,
    column = 1,
    output = "",
    is_active = false,
    is_ready = true,
    is_stalled = false,
  }, FakeTerminal)
end

return M
