--- Records the directories that have been loaded as plugins. In a location that also accepts extensions, a plugin that
--- lost its manifest would otherwise run with the user's rights. Each has its own file, so that no writer needs a lock.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local record_store = lazy_require "std.system.record_store"
local text = require "std.util.text"

local M = {}

local VERSION <const> = 1

---@return string
local function get_store_directory()
  return directories.get_data_directory() .. "/trust/plugins/folders"
end

---@param real_directory string
---@return string
local function build_record_path(real_directory)
  return ("%s/%s.json"):format(get_store_directory(), text.sha256(real_directory))
end

--- Returns the path of the record that marks `directory` as a plugin, if there is one. Only its existence matters.
---@param directory string
---@return string?
function M.get_record_path(directory)
  if not fs.kind(get_store_directory()) then
    return nil
  end
  local record_path = build_record_path(paths.resolve(directory))
  return fs.kind(record_path) and record_path or nil
end

--- Marks `directory` as a plugin. If the data directory is read-only, the plugin loads without a record.
---@param directory string
function M.record_directory(directory)
  if not M.get_record_path(directory) then
    local real_directory = paths.resolve(directory)
    record_store.write_record(build_record_path(real_directory), VERSION, { folder = real_directory })
  end
end

return M
