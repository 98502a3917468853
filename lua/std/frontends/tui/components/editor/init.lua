--- The editor of the draft, with completion and navigation through the prompt history.
local buffers = require "std.frontends.tui.components.editor.buffer"
local completions = require "std.frontends.tui.components.editor.completion"
local editor_views = require "std.frontends.tui.components.editor.view"
local lazy_require = require "std.util.lazy_require"

local pasted_paths = lazy_require "std.frontends.tui.components.editor.pasted_paths"

local M = {}

local PAGE_ROWS <const> = 10

---@class panto.Editor
---@field buffer panto.Buffer
---@field completion panto.Completion
---@field private view panto.EditorView
---@field private screen panto.Screen
---@field private history panto.PromptHistory
---@field private history_entries? table<integer, string> Set during history navigation. Index 0 holds the draft.
---@field private history_index integer
---@field private is_offered boolean The draft is a prompt from `offer_prompt` that the user has not edited.
local Editor = {}
Editor.__index = Editor

--- Replaces the draft with the adjacent history entry. Edits to an entry are retained until navigation ends.
---@private
---@param step 1|-1 1 selects an older entry.
function Editor:navigate_history(step)
  if not self.history_entries then
    self.history_entries = self.history:list_prompts()
    self.history_index = 0
  end
  local entry = self.history_entries[self.history_index + step]
  if entry then
    self.history_entries[self.history_index] = self.buffer.text
    self.history_index = self.history_index + step
    self.buffer:set_text(entry, "history")
  end
  if self.history_index == 0 then
    self.history_entries = nil
  end
end

--- Moves the cursor by one row, or past the first or last row, through the history.
---@private
---@param step 1|-1 1 moves down.
function Editor:move_vertically(step)
  -- An unedited history entry is skipped in one step, regardless of its row count.
  local is_unedited_entry = self.history_entries ~= nil and self.buffer.last_edit_kind == "history"
  if is_unedited_entry or not self.view:move_by_rows(step) then
    self:navigate_history(-step)
  end
end

--- Replaces the text from `start_offset` to the cursor with `mention_text`, with a space on both sides.
---@param mention_text string
---@param start_offset? integer The cursor by default.
function Editor:insert_mentions(mention_text, start_offset)
  local buffer = self.buffer
  local offset = start_offset or buffer.cursor
  local separator = buffer.text:sub(offset, offset):find "%S" and " " or ""
  buffer:replace_range(offset, buffer.cursor, separator .. mention_text .. " ")
  self.is_offered = false
  self.screen:request_frame(true)
end

--- Inserts a paste. Paths become mentions in a second undo step, except in a command or inside a token.
---@private
---@param pasted_text string
function Editor:insert_paste(pasted_text)
  local buffer = self.buffer
  local offset = buffer.cursor
  local previous_character = buffer.text:sub(offset, offset)
  local is_literal = buffer.text:find "^[/!]" or previous_character:find "[=\"'`/]"
  buffer:insert_paste(pasted_text)
  local mention_text = not is_literal and pasted_paths.convert_to_mentions(pasted_text)
  if mention_text then
    self:insert_mentions(mention_text, previous_character == "@" and offset - 1 or offset)
  end
end

--- Applies text, a paste or an editing action. Returns false if the input is none of those.
---@param input panto.TerminalInput
---@param action? string
---@return boolean
function Editor:handle_input(input, action)
  local buffer = self.buffer
  -- A user who types /redo directly after /undo does not mean it as the end of the restored prompt.
  if self.is_offered and input.text and input.text:find "^/" then
    buffer:set_text ""
  end
  self.is_offered = false
  local previous_text = buffer.text
  local should_complete = false
  if input.text or action == "newline" then
    buffer:insert_text(input.text or "\n")
    should_complete = true
  elseif input.paste then
    self:insert_paste(input.paste)
  elseif action == "up" or action == "down" then
    self:move_vertically(action == "up" and -1 or 1)
  elseif action == "page_up" or action == "page_down" then
    self.view:move_by_rows(action == "page_up" and -PAGE_ROWS or PAGE_ROWS)
  elseif action == "complete" then
    should_complete = true
  elseif buffer:apply_action(action) then
    should_complete = buffer.text ~= previous_text
  else
    return false
  end
  if should_complete then
    self.completion:update_candidates()
  else
    self.completion:close_menu()
  end
  return true
end

---@private
function Editor:reset_navigation()
  self.history_entries = nil
  self.is_offered = false
  self.completion:close_menu()
end

--- Returns the draft with its folded pastes expanded.
---@return string
function Editor:get_draft()
  return self.buffer:get_expanded_text()
end

--- Replaces the draft, as one undo step.
---@param draft string
function Editor:set_draft(draft)
  self.buffer:set_text(draft)
  self:reset_navigation()
  self.screen:request_frame(true)
end

--- Inserts `paragraph` before the draft, with a blank line between them.
---@param paragraph string
function Editor:prepend_paragraph(paragraph)
  if self.buffer.text == "" then
    return self:set_draft(paragraph)
  end
  -- The space keeps the rest of the draft from running as part of a `!command`.
  local prefix = paragraph:find "^!" and " " or ""
  self:set_draft(prefix .. paragraph .. "\n\n" .. self.buffer.text)
end

--- Restores a prompt that was removed from the conversation. If it is the whole draft, typing a command replaces it.
---@param prompt string
function Editor:offer_prompt(prompt)
  if self.is_offered or self.buffer.text == "" then
    self:set_draft(prompt)
    self.is_offered = true
  else
    self:prepend_paragraph(prompt)
  end
end

--- Replaces a backslash before the cursor at the end of the draft with a newline. Returns whether there was one.
---@return boolean
function Editor:apply_line_continuation()
  local buffer = self.buffer
  if buffer.cursor < #buffer.text or buffer.text:sub(-1) ~= "\\" then
    return false
  end
  buffer:replace_range(buffer.cursor - 1, buffer.cursor, "\n")
  return true
end

--- Clears the draft and adds it to the history.
---@return string draft With its folded pastes expanded.
---@return string folded_draft With a label in place of each folded paste.
function Editor:commit_draft()
  local draft = self:get_draft()
  local folded_draft = self.buffer.text
  self:reset_navigation()
  self.buffer:reset_state()
  self.history:add_prompt(draft)
  return draft, folded_draft
end

---@param width integer
---@param height integer
---@param palette panto.Palette
---@param placeholder? string Displayed while the draft is empty.
---@return panto.Row[]
---@return panto.Cursor
function Editor:render_draft(width, height, palette, placeholder)
  local prefix = { "› ", self.buffer.text:find "^!" and "warning bold" or "accent bold" }
  return self.view:render(width, height, palette, { prefix = prefix, placeholder = placeholder })
end

---@param screen panto.Screen
---@param history panto.PromptHistory
---@param registry panto.Registry The source of commands to complete.
---@return panto.Editor
function M.new(screen, history, registry)
  local buffer = buffers.new()
  return setmetatable({
    buffer = buffer,
    view = editor_views.new(buffer),
    completion = completions.new(buffer, screen, registry),
    screen = screen,
    history = history,
    history_index = 0,
    is_offered = false,
  }, Editor)
end

return M
