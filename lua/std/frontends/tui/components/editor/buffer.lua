--- Text with a cursor: motions, edits, undo, and large pastes folded into short labels.
local bytes = require "panto.kernel.bytes"
local tables = require "std.util.tables"
local text = require "std.util.text"
local unicode = require "panto.kernel.unicode"

local M = {}

local MAX_UNFOLDED_LINES <const> = 10
local MAX_UNFOLDED_BYTES <const> = 1000
local FOLD_PATTERN <const> = "%[paste #%d+: [%w. ]+%]"
local FOLD_CAPTURE_PATTERN <const> = "()(" .. FOLD_PATTERN .. ")()"
local MAX_FOLD_LABEL_BYTES <const> = 48
local MAX_RETAINED_PASTES <const> = 50
local MAX_UNDO_BYTES <const> = 8 << 20
local SNAPSHOT_OVERHEAD_BYTES <const> = 1024
local WORD_CLASS <const> = "[%w_\x80-\xFF]"
local SPACE_CLASS <const> = "[ \t\n]"

---@alias panto.BufferSnapshot { text: string, cursor: integer }

---@class panto.Buffer
---@field text string Valid UTF-8, in which each fold appears as its label.
---@field cursor integer The byte offset of the cursor.
---@field last_edit_kind? string Consecutive edits of one kind form one undo step.
---@field private folds table<string, string> The pasted text for each label.
---@field private fold_count integer
---@field private pastes string[] The folded pastes of this draft and earlier ones, newest first.
---@field private undo_stack panto.BufferSnapshot[]
---@field private redo_stack panto.BufferSnapshot[]
---@field private undo_bytes integer
---@field private killed_text string
local Buffer = {}
Buffer.__index = Buffer

---@param content string
---@return integer
local function count_lines(content)
  return text.count(content, "\n") + (content:sub(-1) == "\n" and 0 or 1)
end

--- Moves `offset` by `step` past the bytes that match `class`, or past those that do not if `is_match` is false.
---@param source string
---@param offset integer
---@param step 1|-1
---@param class string
---@param is_match boolean
---@return integer
local function skip_bytes(source, offset, step, class, is_match)
  local limit = step > 0 and #source or 0
  local lookahead = step > 0 and 1 or 0
  local pattern = "^" .. class
  while offset ~= limit and (source:find(pattern, offset + lookahead) ~= nil) == is_match do
    offset = offset + step
  end
  return offset
end

--- The offset that each motion action moves to.
---@type table<string, fun(source: string, offset: integer): integer>
local MOTIONS <const> = {
  left = unicode.find_previous_boundary,
  right = unicode.find_next_boundary,
  word_left = function(source, offset)
    return skip_bytes(source, skip_bytes(source, offset, -1, WORD_CLASS, false), -1, WORD_CLASS, true)
  end,
  word_right = function(source, offset)
    return skip_bytes(source, skip_bytes(source, offset, 1, WORD_CLASS, false), 1, WORD_CLASS, true)
  end,
  space_left = function(source, offset)
    return skip_bytes(source, skip_bytes(source, offset, -1, SPACE_CLASS, true), -1, SPACE_CLASS, false)
  end,
  line_start = function(source, offset)
    return (source:sub(1, offset):match "^.*\n()" or 1) - 1
  end,
  line_end = function(source, offset)
    return (source:find("\n", offset + 1, true) or #source + 1) - 1
  end,
  draft_start = function()
    return 0
  end,
  draft_end = function(source)
    return #source
  end,
}

--- The motion that each deleting action covers. `fallback_motion` applies if `motion` would delete nothing.
---@type table<string, { motion: string, fallback_motion: string?, is_kill: boolean? }>
local DELETIONS <const> = {
  delete_left = { motion = "left" },
  delete_right = { motion = "right" },
  kill_word_left = { motion = "word_left", is_kill = true },
  kill_word_right = { motion = "word_right", is_kill = true },
  kill_to_space = { motion = "space_left", is_kill = true },
  kill_to_start = { motion = "line_start", fallback_motion = "left", is_kill = true },
  kill_to_end = { motion = "line_end", fallback_motion = "right", is_kill = true },
}

--- Returns `offset`, or if it is inside a fold's label, the end of the label that is farther from the cursor.
---@private
---@param offset integer
---@return integer
function Buffer:skip_fold(offset)
  local base = math.max(offset - MAX_FOLD_LABEL_BYTES, 0)
  local window = self.text:sub(base + 1, offset + MAX_FOLD_LABEL_BYTES)
  for start_index, label, end_index in window:gmatch(FOLD_CAPTURE_PATTERN) do
    if self.folds[label] and base + start_index <= offset and offset < base + end_index - 1 then
      return base + (offset < self.cursor and start_index or end_index) - 1
    end
  end
  return offset
end

---@param offset integer
function Buffer:move_cursor(offset)
  self.cursor = self:skip_fold(offset)
  self.last_edit_kind = nil
end

---@private
function Buffer:push_undo_snapshot()
  table.insert(self.undo_stack, { text = self.text, cursor = self.cursor })
  self.undo_bytes = self.undo_bytes + #self.text + SNAPSHOT_OVERHEAD_BYTES
end

---@private
---@param index? integer The newest snapshot by default.
---@return panto.BufferSnapshot
function Buffer:remove_undo_snapshot(index)
  local snapshot = table.remove(self.undo_stack, index)
  self.undo_bytes = self.undo_bytes - #snapshot.text - SNAPSHOT_OVERHEAD_BYTES
  return snapshot
end

--- Replaces the bytes between two offsets, and moves the cursor to the end of `replacement`.
---@param start_offset integer
---@param end_offset integer
---@param replacement string
---@param edit_kind? string
function Buffer:replace_range(start_offset, end_offset, replacement, edit_kind)
  if start_offset == end_offset and replacement == "" then
    return
  elseif not edit_kind or edit_kind ~= self.last_edit_kind then
    self:push_undo_snapshot()
    while self.undo_bytes > MAX_UNDO_BYTES and self.undo_stack[2] do
      self:remove_undo_snapshot(1)
    end
  end
  self.text = self.text:sub(1, start_offset) .. replacement .. self.text:sub(end_offset + 1)
  self.cursor = start_offset + #replacement
  self.last_edit_kind = edit_kind
  self.redo_stack = {}
end

--- Registers a fold for `pasted_text` in this draft, and returns its label.
---@private
---@param pasted_text string
---@return string
function Buffer:create_fold(pasted_text)
  local line_count = count_lines(pasted_text)
  local size = line_count > 1 and text.format_count(line_count, "line") or text.format_byte_size(#pasted_text)
  self.fold_count = self.fold_count + 1
  local label = ("[paste #%d: %s]"):format(self.fold_count, size)
  self.folds[label] = pasted_text
  return label
end

--- Returns `content` with each occurrence of `pasted_text` replaced by a fold.
---@private
---@param content string
---@param pasted_text string
---@return string
function Buffer:fold_occurrences(content, pasted_text)
  local match_index = bytes.find(content, pasted_text)
  if not match_index then
    return content
  end
  local fragments = {}
  local start_index = 1
  while match_index do
    table.insert(fragments, content:sub(start_index, match_index - 1))
    table.insert(fragments, self:create_fold(pasted_text))
    start_index = match_index + #pasted_text
    match_index = bytes.find(content, pasted_text, start_index)
  end
  return table.concat(fragments) .. content:sub(start_index)
end

--- Replaces the text. Earlier pastes in `content` are folded again, because unfolded they would count as typed text,
--- which can attach files and run commands.
---@param content string
---@param edit_kind? string
function Buffer:set_text(content, edit_kind)
  content = text.to_valid_utf8(content)
  -- One paste may contain another, so the longest is folded first.
  local pastes = tables.extend({}, self.pastes)
  table.sort(pastes, function(left, right)
    return #left > #right
  end)
  for _, pasted_text in ipairs(pastes) do
    content = self:fold_occurrences(content, pasted_text)
  end
  self:replace_range(0, #self.text, content, edit_kind)
end

--- Inserts typed text. A trailing space or newline ends the undo step.
---@param typed_text string
function Buffer:insert_text(typed_text)
  self:replace_range(self.cursor, self.cursor, typed_text, "type")
  if typed_text:find "[ \n]$" then
    self.last_edit_kind = nil
  end
end

---@param pasted_text string
function Buffer:insert_paste(pasted_text)
  local inserted_text = pasted_text
  if #pasted_text > MAX_UNFOLDED_BYTES or count_lines(pasted_text) > MAX_UNFOLDED_LINES then
    table.insert(self.pastes, 1, pasted_text)
    self.pastes[MAX_RETAINED_PASTES + 1] = nil
    inserted_text = self:create_fold(pasted_text)
  end
  self:replace_range(self.cursor, self.cursor, inserted_text)
end

--- Returns the text with every fold expanded.
---@return string
function Buffer:get_expanded_text()
  if self.fold_count == 0 then
    return self.text
  end
  return (self.text:gsub(FOLD_PATTERN, self.folds))
end

--- Clears the text, the folds and the undo history.
function Buffer:reset_state()
  self.killed_text = self.killed_text:gsub(FOLD_PATTERN, self.folds)
  self.text = ""
  self.cursor = 0
  self.last_edit_kind = nil
  self.folds = {}
  self.fold_count = 0
  self.undo_stack = {}
  self.undo_bytes = 0
  self.redo_stack = {}
end

---@private
---@param action string A key of DELETIONS.
function Buffer:apply_deletion(action)
  local deletion = DELETIONS[action]
  local target = self:skip_fold((MOTIONS[deletion.motion](self.text, self.cursor)))
  if target == self.cursor and deletion.fallback_motion then
    target = MOTIONS[deletion.fallback_motion](self.text, target)
  end
  local start_offset = math.min(target, self.cursor)
  local end_offset = math.max(target, self.cursor)
  if deletion.is_kill and start_offset < end_offset then
    local removed_text = self.text:sub(start_offset + 1, end_offset)
    local previous_text = self.last_edit_kind == "kill" and self.killed_text or ""
    self.killed_text = target < self.cursor and removed_text .. previous_text or previous_text .. removed_text
  end
  self:replace_range(start_offset, end_offset, "", deletion.is_kill and "kill" or "delete")
end

---@private
function Buffer:transpose_characters()
  local is_at_line_end = MOTIONS.line_end(self.text, self.cursor) == self.cursor
  local middle = is_at_line_end and unicode.find_previous_boundary(self.text, self.cursor) or self.cursor
  local start_offset = unicode.find_previous_boundary(self.text, middle)
  local end_offset = unicode.find_next_boundary(self.text, middle)
  for _, offset in ipairs { start_offset, middle, end_offset } do
    if self:skip_fold(offset) ~= offset then
      return
    end
  end
  local swapped = self.text:sub(middle + 1, end_offset) .. self.text:sub(start_offset + 1, middle)
  self:replace_range(start_offset, end_offset, swapped)
end

---@private
---@param snapshot panto.BufferSnapshot
function Buffer:restore_snapshot(snapshot)
  self.text = snapshot.text
  self.cursor = snapshot.cursor
  self.last_edit_kind = nil
end

---@private
function Buffer:undo_edit()
  if self.undo_stack[1] then
    table.insert(self.redo_stack, { text = self.text, cursor = self.cursor })
    self:restore_snapshot(self:remove_undo_snapshot())
  end
end

---@private
function Buffer:redo_edit()
  if self.redo_stack[1] then
    self:push_undo_snapshot()
    self:restore_snapshot(table.remove(self.redo_stack))
  end
end

--- Applies one of the keymap's editing actions. Returns false if `action` is not one.
---@param action? string
---@return boolean
function Buffer:apply_action(action)
  if MOTIONS[action] then
    self:move_cursor((MOTIONS[action](self.text, self.cursor)))
  elseif action and DELETIONS[action] then
    self:apply_deletion(action)
  elseif action == "yank" then
    self:replace_range(self.cursor, self.cursor, self.killed_text)
  elseif action == "transpose" then
    self:transpose_characters()
  elseif action == "undo" then
    self:undo_edit()
  elseif action == "redo" then
    self:redo_edit()
  else
    return false
  end
  return true
end

--- Returns `fragment`, a substring of the text, as a line in which the fold labels are highlighted.
---@param fragment string
---@return panto.Line
function Buffer:highlight_folds(fragment)
  local line = {}
  local next_index = 1
  for start_index, label, end_index in fragment:gmatch(FOLD_CAPTURE_PATTERN) do
    table.insert(line, { fragment:sub(next_index, start_index - 1) })
    table.insert(line, { label, self.folds[label] and "accent" })
    next_index = end_index
  end
  table.insert(line, { fragment:sub(next_index) })
  return line
end

---@return panto.Buffer
function M.new()
  local buffer = setmetatable({ folds = {}, pastes = {}, killed_text = "" }, Buffer)
  buffer:reset_state()
  return buffer
end

return M
