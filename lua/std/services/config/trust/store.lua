--- The trust records: one file for each trusted directory, with a digest of each item.
local bytes = require "panto.kernel.bytes"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local record_store = require "std.system.record_store"
local tables = require "std.util.tables"

local M = {}

local VERSION <const> = 1

---@class panto.TrustRecord
---@field version integer
---@field folder string The real path of the directory that contains `.panto`.
---@field items table<string, { digest: string, quiet: boolean? }>

---@return string
local function get_store_directory()
  return directories.get_data_directory() .. "/trust/projects"
end

---@param directory string
---@return string
local function get_record_path(directory)
  return ("%s/%s.json"):format(get_store_directory(), bytes.compute_sha256(directory))
end

---@param record table
---@return boolean
local function is_valid_record(record)
  if type(record.folder) ~= "string" or not json.is_object(record.items) then
    return false
  end
  for _, item in pairs(record.items) do
    if not json.is_object(item) then
      return false
    end
  end
  return true
end

--- A record that is damaged or has a later version grants no trust.
---@param directory string A real path.
---@return panto.TrustRecord?
function M.read_record(directory)
  return (record_store.read_record(get_record_path(directory), VERSION, is_valid_record))
end

---@param scan panto.TrustScan
---@return true? ok
---@return string? err
function M.write_record(scan)
  local items = {}
  for name, item in pairs(scan.items) do
    items[name] = { digest = item.digest, quiet = item.quiet or nil }
  end
  return record_store.write_record(get_record_path(scan.directory), VERSION, { folder = scan.directory, items = items })
end

---@param directory string A real path.
---@return true? ok
---@return string? err
function M.remove_record(directory)
  local ok, err = fs.remove(get_record_path(directory))
  return ok, err
end

--- Returns the directories that have a record, sorted.
---@return string[]
function M.list_directories()
  local store_directory = get_store_directory()
  local trusted_directories = tables.map(fs.list(store_directory) or {}, function(name)
    local record = record_store.read_record(store_directory .. "/" .. name, VERSION, is_valid_record)
    return record and record.folder
  end)
  table.sort(trusted_directories)
  return trusted_directories
end

return M
