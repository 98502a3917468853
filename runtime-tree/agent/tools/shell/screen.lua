--- Applies carriage returns, backspaces, cursor movements and erasures to a stream, and emits the text that a terminal
--- would finally show. A chunk without those is passed on without being copied.
local text = require("panto").text

local M = {}

-- The cursor can move up through this much text. Older text is final.
local SCROLLBACK_BYTES <const> = 32 * 1024
-- A longer line is treated as wrapped, which bounds the cost of each control character.
local MAX_LINE_BYTES <const> = 4096
local MAX_MOVEMENT <const> = 200

---@class std.shell.Screen
---@field emit fun(final_text: string)
---@field private above string[] Fragments of the text before `line`.
---@field private line? string The cursor's line. Nil while the cursor is at the end of `above`.
---@field private column integer The number of characters before the cursor in `line`.
---@field private below string[] The lines after `line`, from the last to the nearest.
---@field private unchecked_bytes integer The input since text was last emitted.
local Screen = {}
Screen.__index = Screen

---@param line string
---@return integer
local function count_characters(line)
  return utf8.len(line) or #line
end

--- Returns `line` split after `column` characters. The first part is padded with spaces to that length.
---@param line string
---@param column integer
---@return string before
---@return string after
local function split_line(line, column)
  local length = count_characters(line)
  if column >= length then
    return line .. (" "):rep(column - length), ""
  end
  local offset = length == #line and column + 1 or utf8.offset(line, column + 1)
  return line:sub(1, offset - 1), line:sub(offset)
end

--- Removes and returns the text after the last line break of `above`, up to about `MAX_LINE_BYTES`.
---@private
---@return string
function Screen:pop_line()
  local line = ""
  while self.above[1] and #line < MAX_LINE_BYTES do
    local fragment = table.remove(self.above)
    if #fragment > MAX_LINE_BYTES then
      for offset = 1, #fragment, MAX_LINE_BYTES do
        table.insert(self.above, fragment:sub(offset, offset + MAX_LINE_BYTES - 1))
      end
    else
      local line_end = fragment:match "^.*()\n"
      if line_end then
        table.insert(self.above, fragment:sub(1, line_end))
        return fragment:sub(line_end + 1) .. line
      end
      line = fragment .. line
    end
  end
  return line
end

--- Moves the cursor's line out of `above`, and returns it.
---@private
---@return string
function Screen:open_line()
  if not self.line then
    self.line = self:pop_line()
    self.column = count_characters(self.line)
  end
  return self.line
end

---@private
function Screen:move_up()
  local last_fragment = self.above[#self.above]
  if last_fragment and last_fragment:sub(-1) == "\n" then
    self.above[#self.above] = last_fragment:sub(1, -2)
    table.insert(self.below, self.line)
    self.line = self:pop_line()
  end
end

---@private
function Screen:move_down()
  table.insert(self.above, self.line .. "\n")
  self.line = table.remove(self.below) or ""
end

--- Writes text that contains no control character other than line feeds.
---@private
---@param plain_text string
function Screen:write_text(plain_text)
  local offset = 1
  while self.line and offset <= #plain_text do
    local line_end = plain_text:find("\n", offset, true)
    local fragment = plain_text:sub(offset, line_end and line_end - 1)
    if fragment ~= "" then
      local before = split_line(self.line, self.column)
      self.column = self.column + count_characters(fragment)
      self.line = before .. fragment .. select(2, split_line(self.line, self.column))
    end
    offset = offset + #fragment + 1
    if line_end then
      self:move_down()
      self.column = 0
    end
    local is_at_end = line_end and self.line == "" and not self.below[1]
    if is_at_end or #self.line > 2 * MAX_LINE_BYTES then
      table.insert(self.above, self.line)
      self.line = nil
    end
  end
  if offset <= #plain_text then
    table.insert(self.above, offset == 1 and plain_text or plain_text:sub(offset))
  end
end

--- Applies the control sequence that ends in `command`.
---@private
---@param command string
---@param parameter integer 0 if it is omitted.
function Screen:apply_sequence(command, parameter)
  local line = self:open_line()
  local count = math.min(math.max(parameter, 1), MAX_MOVEMENT)
  if command == "A" or command == "F" then
    for _ = 1, count do
      self:move_up()
    end
  elseif command == "B" or command == "E" then
    for _ = 1, math.min(count, #self.below) do
      self:move_down()
    end
  elseif command == "C" then
    self.column = math.min(self.column + count, MAX_LINE_BYTES)
  elseif command == "D" then
    self.column = math.max(self.column - count, 0)
  elseif command == "G" then
    self.column = count - 1
  elseif parameter == 0 and self.column < count_characters(line) then
    self.line = split_line(line, self.column)
  elseif command == "K" and parameter == 1 then
    self.line = (" "):rep(self.column + 1) .. select(2, split_line(line, self.column + 1))
  elseif command == "K" and parameter == 2 then
    self.line = ""
  end
  if command == "E" or command == "F" then
    self.column = 0
  elseif command == "J" and parameter == 0 then
    self.below = {}
  end
end

--- Applies the control character at `offset`, and returns the offset after it or after its sequence.
---@private
---@param chunk string
---@param offset integer
---@return integer
function Screen:apply_control(chunk, offset)
  local control = chunk:sub(offset, offset)
  local parameters, command, next_offset = chunk:match("^\27%[([0-?]*)([A-GJK])()", offset)
  if command then
    self:apply_sequence(command, tonumber(parameters:match "^%d?%d?%d?") or 0)
    return next_offset
  elseif control == "\b" then
    self:apply_sequence("D", 1)
  elseif control == "\r" and chunk:sub(offset + 1, offset + 1) ~= "\n" then
    self:apply_sequence("G", 1)
  end
  return offset + 1
end

--- Emits the fragments of `above` that are followed by at least `retained_bytes`.
---@private
---@param retained_bytes integer
function Screen:emit_final_text(retained_bytes)
  local index = #self.above
  while index > 0 and retained_bytes > 0 do
    retained_bytes = retained_bytes - math.max(#self.above[index], 1)
    index = index - 1
  end
  if index > 0 then
    self.emit(index == 1 and self.above[1] or table.concat(self.above, "", 1, index))
    self.above = table.move(self.above, index + 1, #self.above, 1, {})
  end
end

---@param chunk string
---@return boolean
local function has_controls(chunk)
  return (text.find(chunk, "\r") or text.find(chunk, "\27") or text.find(chunk, "\b") or text.find(chunk, "\a")) ~= nil
end

---@param chunk string Must not end inside an escape sequence.
function Screen:push(chunk)
  local offset = 1
  if has_controls(chunk) then
    for control_offset in chunk:gmatch "()[\a\b\r\27]" do
      self:write_text(chunk:sub(offset, control_offset - 1))
      offset = self:apply_control(chunk, control_offset --[[@as integer]])
    end
  end
  self:write_text(offset == 1 and chunk or chunk:sub(offset))
  -- Counting the retained bytes visits each fragment, so it waits until enough input has arrived.
  self.unchecked_bytes = self.unchecked_bytes + #chunk
  if self.unchecked_bytes >= SCROLLBACK_BYTES then
    self.unchecked_bytes = 0
    self:emit_final_text(SCROLLBACK_BYTES)
  end
end

--- Emits all the remaining text, and empties the screen.
function Screen:finish()
  table.insert(self.above, self.line or "")
  for index = #self.below, 1, -1 do
    table.insert(self.above, "\n" .. self.below[index])
  end
  self.line = nil
  self.below = {}
  self:emit_final_text(0)
end

---@param emit fun(final_text: string)
---@return std.shell.Screen
function M.new(emit)
  return setmetatable({ emit = emit, above = {}, below = {}, column = 0, unchecked_bytes = 0 }, Screen)
end

return M
