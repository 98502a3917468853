--- Computes the result of a patch without writing it, for the tool and for its approval dialog.
local hunks = require((...):match "^(.*)%.plan$" .. ".hunks")
local panto = require "panto"

local M = {}

local MAX_FILE_BYTES <const> = 256 << 20
local PERMISSION_BITS <const> = tonumber("777", 8)

---@class std.apply_patch.Change
---@field path string As the patch spells it.
---@field real_path string
---@field old? string Nil if the file does not exist.
---@field new? string Nil if the file is deleted.
---@field old_mode? integer
---@field new_mode? integer Set if the content comes from a moved file.
---@field source? std.apply_patch.Change The file that was moved here.
---@field is_replaced? boolean The old content is discarded without being matched.
---@field matched_ranges integer[][] The lines of the old content that hunks matched.

---@class std.apply_patch.Plan
---@field changes std.apply_patch.Change[] One for each file, in the order of the patch.
---@field package changes_by_path table<string, std.apply_patch.Change>
---@field package ctx panto.Context
---@field package open_file fun(path: string): panto.File?, string?, string?
local Plan = {}
Plan.__index = Plan

--- Returns the change of the file at `path`, which holds the result of the earlier sections.
---@package
---@param path string
---@return std.apply_patch.Change? change
---@return string? err
function Plan:load_change(path)
  local real_path = panto.path.resolve(path, self.ctx.cwd)
  if self.changes_by_path[real_path] then
    return self.changes_by_path[real_path]
  end
  local change = { path = path, real_path = real_path, matched_ranges = {} }
  local file <close>, err, code = self.open_file(real_path)
  if file then
    change.old, err = file:read_all(MAX_FILE_BYTES)
    change.old_mode = file.stat.mode & PERMISSION_BITS
  end
  if not change.old and code ~= "ENOENT" then
    return nil, err
  end
  change.new = change.old
  self.changes_by_path[real_path] = change
  table.insert(self.changes, change)
  return change
end

--- Returns the text of the rows of `section` that start with a character in `prefixes`.
---@param section std.apply_patch.Section
---@param prefixes string
---@return string
local function join_rows(section, prefixes)
  local lines = {}
  for _, hunk in ipairs(section.hunks) do
    for _, row in ipairs(hunk.rows) do
      if prefixes:find(row:sub(1, 1), 1, true) then
        table.insert(lines, row:sub(2) .. "\n")
      end
    end
  end
  return table.concat(lines)
end

--- Applies the rows of an added or updated file to `change`.
---@package
---@param section std.apply_patch.Section
---@param change std.apply_patch.Change
---@return string? err
function Plan:apply_rows(section, change)
  local content = change.new or ""
  local is_addition = section.kind == "add"
  local added_text = join_rows(section, "+")
  local removed_text = is_addition and content or join_rows(section, "-")
  local masker = panto.secrets.get_masker(self.ctx)
  local mask_error = panto.secrets.MASK .. " stands for a secret in the file; patch only the lines around it"
  local err = panto.editing.check_text(content, is_addition)
    or panto.editing.check_encoding(content, removed_text, added_text)
  if err then
    return err
  elseif masker:writes_mask(content, removed_text, added_text, section.path) then
    return mask_error
  elseif is_addition then
    change.is_replaced = true
    change.new = panto.editing.preserve_format(content, added_text)
    return nil
  end
  local new_content, ranges_or_err = hunks.apply_hunks(content, section.hunks)
  if not new_content then
    local expects_mask = masker:writes_mask(content, "", join_rows(section, " -"), section.path)
    return expects_mask and mask_error or tostring(ranges_or_err)
  end
  -- After an earlier section, line numbers no longer refer to the old content, so every line counts as matched.
  change.matched_ranges = content == change.old and ranges_or_err or { { 1, math.maxinteger } } --[[@as integer[][] ]]
  change.new = new_content
end

---@package
---@param source std.apply_patch.Change
---@param destination_path string
---@return string? err
function Plan:move_file(source, destination_path)
  local destination, err = self:load_change(destination_path)
  if not destination then
    return err
  elseif destination ~= source then
    destination.new = source.new
    destination.new_mode = source.new_mode or source.old_mode
    destination.source = source
    destination.is_replaced = true
    source.new = nil
  end
end

---@param path string An absolute path.
---@return boolean
local function is_symlink(path)
  local directory = panto.path.resolve(panto.path.dirname(path))
  return panto.path.resolve(path) ~= panto.path.absolute("./" .. panto.path.basename(path), directory)
end

---@package
---@param section std.apply_patch.Section
---@return string? err
function Plan:apply_section(section)
  local removes_path = section.kind == "delete" or section.destination ~= nil
  if removes_path and is_symlink(panto.path.absolute(section.path, self.ctx.cwd)) then
    return "it is a symlink; delete or move it with a command"
  end
  local change, err = self:load_change(section.path)
  if not change then
    return err
  elseif section.kind ~= "add" and not change.new then
    return "there is no such file"
  elseif section.kind == "delete" then
    change.is_replaced = true
    change.new = nil
  elseif section.kind == "add" or section.hunks[1] then
    err = self:apply_rows(section, change)
  end
  if section.destination and not err then
    return self:move_file(change, section.destination)
  end
  return err
end

--- Returns the changes up to the first section that fails, and that section's error.
---@param sections std.apply_patch.Section[]
---@param ctx panto.Context
---@param open_file fun(path: string): panto.File?, string?, string?
---@return std.apply_patch.Change[] changes
---@return string? err
function M.plan_changes(sections, ctx, open_file)
  local plan = setmetatable({ changes = {}, changes_by_path = {}, ctx = ctx, open_file = open_file }, Plan)
  for _, section in ipairs(sections) do
    local err = plan:apply_section(section)
    if err then
      return plan.changes, ("%s: %s."):format(section.path, err)
    end
  end
  return plan.changes
end

return M
