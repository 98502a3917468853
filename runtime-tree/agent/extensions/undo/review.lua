--- Divides the agent's changes into the items that /changes lists, and stores the user's decisions on them.
local prefix = (...):match "^(.*)%."
local format = require(prefix .. ".format")
local hunks = require(prefix .. ".hunks")
local panto = require "panto"
local plans = require(prefix .. ".plan")
local retention = require(prefix .. ".retention")
local review_edits = require(prefix .. ".review_edits")

local M = {}

-- Past these limits, a file is one item without a diff.
local MAX_FILE_BYTES <const> = 4 << 20
local MAX_TOTAL_BYTES <const> = 64 << 20

--- The smallest change that can be reverted: a hunk, a mode, or a path as a whole.
---@class panto.ReviewItem
---@field id string "N" if it is the only item of file N, else "N.M".
---@field file panto.ReviewFile
---@field kind "hunk"|"mode"|"path"
---@field edit panto.UndoEdit The agent's edit that contains it.
---@field description string
---@field hunk? std.undo.Hunk Also of a text file that was added or deleted.
---@field should_revert? boolean
---@field comment? string
---@field failure? string The reason that the requested revert was not applied.
---@field conflict_diff? string The user's edits that conflict with the revert.

---@class panto.ReviewFile
---@field id string
---@field path string Absolute.
---@field display_path string
---@field items panto.ReviewItem[]
---@field has_conflict boolean Someone else's edit overlaps one of the items.
---@field comment? string

---@class panto.Review
---@field project panto.UndoProject
---@field files panto.ReviewFile[]
---@field items panto.ReviewItem[] Those of all files, in order.
---@field directory_edits table<string, panto.UndoEdit> By path: added or deleted directories that follow their contents.
---@field notes string What cannot be reviewed; "" if there is nothing.
---@field package byte_count integer The size of the texts that have been compared.
local Review = {}
Review.__index = Review

---@param state? panto.FileState
---@return boolean
local function is_file_or_absent(state)
  return not state or state.kind == "file"
end

--- Returns nil if `edit` is not of a regular file, or exceeds the limits.
---@async
---@package
---@param edit panto.UndoEdit
---@return std.undo.Hunk[]?
function Review:read_hunks(edit)
  if not (is_file_or_absent(edit.old) and is_file_or_absent(edit.new)) or self.byte_count > MAX_TOTAL_BYTES then
    return nil
  end
  local old_text = edit.old and assert(self.project.store:read(edit.old)) or ""
  local new_text = edit.new and assert(self.project.store:read(edit.new)) or ""
  if #old_text + #new_text > MAX_FILE_BYTES then
    return nil
  end
  self.byte_count = self.byte_count + #old_text + #new_text
  return hunks.list_hunks(old_text, new_text)
end

---@param range panto.LineRange
---@return string
local function format_range(range)
  if range.last <= range.first then
    return ("line %d"):format(range.first)
  end
  return ("lines %d-%d"):format(range.first, range.last)
end

---@async
---@package
---@param file panto.ReviewFile
---@param edit panto.UndoEdit
function Review:add_edit(file, edit)
  local function add_item(kind, description, hunk)
    table.insert(file.items, { file = file, edit = edit, kind = kind, description = description, hunk = hunk })
  end
  local old = edit.old
  local new = edit.new
  local edit_hunks = self:read_hunks(edit)
  if not (old and new) then
    add_item("path", new and "added" or "deleted", edit_hunks and edit_hunks[1])
  elseif old.kind ~= new.kind then
    add_item("path", "file type changed")
  elseif old.kind == "link" then
    add_item("path", "symlink target changed")
  else
    for _, hunk in ipairs(edit_hunks or {}) do
      add_item("hunk", format_range(hunk.new_range), hunk)
    end
    if old.kind == "file" and old.id ~= new.id and not (edit_hunks and edit_hunks[1]) then
      add_item("path", edit_hunks and "binary content changed" or "changed, too large to show")
    elseif old.mode ~= new.mode then
      add_item("mode", ("mode %o to %o"):format(old.mode, new.mode))
    end
  end
end

---@async
---@package
---@param path string
---@param edits panto.UndoEdit[]
---@param has_conflict boolean
function Review:add_file(path, edits, has_conflict)
  local file = {
    id = tostring(#self.files + 1),
    path = path,
    display_path = format.format_path(edits[1], self.project),
    items = {},
    has_conflict = has_conflict,
  }
  for _, edit in ipairs(edits) do
    self:add_edit(file, edit)
  end
  table.insert(self.files, file)
  for index, item in ipairs(file.items) do
    item.id = file.items[2] and ("%s.%d"):format(file.id, index) or file.id
    table.insert(self.items, item)
  end
end

--- Returns the file or item that `id` names, and the items that it consists of.
---@param id string
---@return panto.ReviewFile|panto.ReviewItem|nil target
---@return panto.ReviewItem[] items
function Review:find_target(id)
  for _, item in ipairs(self.items) do
    if item.id == id then
      return item, { item }
    elseif item.file.id == id then
      return item.file, item.file.items
    end
  end
  return nil, {}
end

--- Returns whether any item is to be reverted, or anything has a comment.
---@return boolean
function Review:has_decisions()
  for _, item in ipairs(self.items) do
    if item.should_revert or item.comment or item.file.comment then
      return true
    end
  end
  return false
end

---@param plan panto.RestorePlan
---@return string
local function format_notes(plan)
  local lines = {}
  for _, items in ipairs { plan.items, plan.optional_items } do
    for _, item in ipairs(items) do
      if item.repository or item.cause == "unknown" then
        table.insert(lines, "only /undo can  " .. format.format_item(item, plan.project))
      end
    end
  end
  return format.join_sections { format.join_lines(lines), format.format_notes(plan) }
end

--- Raises if the present files cannot be stored.
---@async
---@param ctx panto.Context
---@param history panto.UndoHistory
---@return panto.Review
function M.create_review(ctx, history)
  local plan = plans.plan_steps(ctx, history, nil, retention.get_byte_limit "max_file_mib")
  local review = setmetatable(
    { project = plan.project, files = {}, items = {}, directory_edits = {}, notes = format_notes(plan), byte_count = 0 },
    Review
  )
  local edits_by_path, conflicting_paths = review_edits.index_edits(plan)
  local paths = {}
  local parent_paths = {}
  for path in pairs(edits_by_path) do
    table.insert(paths, path)
    parent_paths[panto.path.dirname(path)] = true
  end
  table.sort(paths)
  for _, path in ipairs(paths) do
    local edit = edits_by_path[path][1]
    if parent_paths[path] and not (edit.old and edit.new) and (edit.old or edit.new or {}).kind == "folder" then
      review.directory_edits[path] = edit
    else
      review:add_file(path, edits_by_path[path], conflicting_paths[path] == true)
    end
  end
  return review
end

return M
