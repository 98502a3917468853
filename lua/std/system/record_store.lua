--- Reads and writes versioned JSON records in the data directory: one private file with one object that has a `version`.
local directories = require "std.system.directories"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local uv = require "luv"

local fs = lazy_require "std.system.fs"

local M = {}

--- Returns the record in the file `path`. On failure `code` is "ENOENT" for a missing file, "invalid_record" for one that
--- is damaged or has another version, or else the system's error code.
---@param path string
---@param version integer
---@param is_valid? fun(record: table): any Checks the fields other than `version`.
---@return table? record
---@return string? err
---@return string? code
function M.read_record(path, version, is_valid)
  -- Most records do not exist, and this check spares a plain start the loading of `fs`.
  if select(3, uv.fs_stat(path)) == "ENOENT" then
    return nil, path .. ": no such file or directory", "ENOENT"
  end
  local content, err, code = fs.read_text(path)
  if not content then
    return nil, err, code
  end
  local record = json.decode(content)
  if json.is_object(record) and record.version == version and (not is_valid or is_valid(record)) then
    return record
  end
  return nil, path .. ": is damaged or from a later version of panto; delete it to reset it", "invalid_record"
end

--- Atomically replaces the file `path` with `fields` and `version`. Only the user can read the file.
---@param path string
---@param version integer
---@param fields table
---@param options? { durable: boolean? } With `durable`, the record is on the disk when this returns.
---@return true? ok
---@return string? err
function M.write_record(path, version, fields, options)
  local content = json.encode(tables.merge(fields, { version = version })) .. "\n"
  directories.create_data_directory()
  local ok, err = fs.write(path, content, { mode = fs.PRIVATE_FILE, durable = options and options.durable })
  return ok, err
end

return M
