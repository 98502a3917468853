--- Finds the files of an extension that is under development.
local fs = require "std.system.fs"
local tables = require "std.util.tables"

local M = {}

--- Returns the files below `directory` whose names match `pattern`. Skips hidden names and does not follow symlinks.
---@param directory string
---@param pattern string
---@return string[]
function M.find_files(directory, pattern)
  local files = {}
  local names, kinds = fs.list(directory)
  for _, name in ipairs(names or {}) do
    local is_hidden = name:find "^%."
    if not is_hidden and kinds[name] == "directory" then
      tables.extend(files, M.find_files(directory .. "/" .. name, pattern))
    elseif not is_hidden and name:find(pattern) then
      table.insert(files, directory .. "/" .. name)
    end
  end
  return files
end

return M
