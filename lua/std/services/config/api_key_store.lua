--- The API keys that the user entered in panto, stored as `<data>/auth/<name>.json` so that no config file holds them.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local record_store = require "std.system.record_store"

local M = {}

local VERSION <const> = 1

--- Returns nil if `name` is not a valid file name.
---@param name string The name of an `[auth.<name>]` block.
---@return string?
function M.get_key_path(name)
  return name:find "^[^./\0][^/\0]*$" and ("%s/auth/%s.json"):format(directories.get_data_directory(), name)
end

---@param record table
---@return boolean
local function has_key(record)
  return type(record.key) == "string"
end

---@param name string
---@return string? key
function M.read_key(name)
  local path = M.get_key_path(name)
  local record = path and record_store.read_record(path, VERSION, has_key)
  return record and record.key
end

--- Creates the private directory of keys and tokens, and returns its path.
---@return string
function M.create_directory()
  local directory = directories.get_data_directory() .. "/auth"
  directories.create_data_directory()
  fs.mkdir(directory, fs.PRIVATE_DIRECTORY)
  return directory
end

---@param name string
---@param key string
---@return true? ok
---@return string? err
function M.write_key(name, key)
  local path = M.get_key_path(name)
  if not path then
    return nil, ("a key cannot be saved for [auth.%s]: the name has a slash or starts with a dot"):format(name)
  end
  M.create_directory()
  return record_store.write_record(path, VERSION, { key = key }, { durable = true })
end

return M
