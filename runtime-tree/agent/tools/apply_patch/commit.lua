--- Writes the changes of a patch, and restores the earlier files if one of them fails.
local panto = require "panto"

local M = {}

---@async
---@param permissions panto.Permissions
---@param path string
---@param content? string Nil removes the file.
---@param mode? integer
---@return true? ok
---@return string? err
local function set_content(permissions, path, content, mode)
  if content then
    return permissions:write(path, content, mode)
  end
  return permissions:remove(path)
end

--- Appends the ancestors of `path` that do not exist to `directories`, outermost first.
---@param path string
---@param directories string[]
local function append_missing_directories(path, directories)
  local directory = panto.path.dirname(path)
  if not panto.fs.kind(directory) then
    append_missing_directories(directory, directories)
    table.insert(directories, directory)
  end
end

---@async
---@param permissions panto.Permissions
---@param applied_changes std.apply_patch.Change[]
---@param created_directories string[]
---@return string[] errors
local function roll_back(permissions, applied_changes, created_directories)
  local errors = {}
  for index = #applied_changes, 1, -1 do
    local change = applied_changes[index]
    local ok, err = set_content(permissions, change.real_path, change.old, change.old_mode)
    if not ok then
      table.insert(errors, err)
    end
  end
  for index = #created_directories, 1, -1 do
    if permissions:allows("fs:write:" .. created_directories[index]) then
      permissions:remove(created_directories[index])
    end
  end
  return errors
end

--- Deletions come last, so that a crash cannot lose a moved file.
---@async
---@param permissions panto.Permissions
---@param changes std.apply_patch.Change[]
---@return string? err
function M.commit_changes(permissions, changes)
  local writes, deletions = {}, {}
  for _, change in ipairs(changes) do
    if change.new ~= change.old then
      table.insert(change.new and writes or deletions, change)
    end
  end
  local applied_changes, created_directories = {}, {}
  for _, change in ipairs(table.move(deletions, 1, #deletions, #writes + 1, writes)) do
    append_missing_directories(change.real_path, created_directories)
    local ok, err = set_content(permissions, change.real_path, change.new, change.new_mode)
    if not ok then
      local errors = roll_back(permissions, applied_changes, created_directories)
      if errors[1] then
        return ("%s. These files could not be restored:\n%s"):format(err, table.concat(errors, "\n"))
      end
      return ("No file was changed. %s"):format(err)
    end
    table.insert(applied_changes, change)
  end
end

return M
