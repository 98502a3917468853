--- Accesses exactly the file whose permission was checked. Between the check and the access, a running command can
--- replace any directory in the project with a symlink, and so make panto access what the command cannot.
local async = require "std.system.async"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

--- Each entry is a symlink to the real path of a descriptor, and is itself a path that nothing can redirect.
local DESCRIPTOR_DIRECTORY <const> = "/proc/self/fd/"
local DIRECTORY_OPEN_FLAGS <const> = uv.constants.O_RDONLY | uv.constants.O_NONBLOCK | uv.constants.O_NOCTTY
local DIRECTORY_MODE <const> = tonumber("777", 8)

---@param path string
---@return nil
---@return string err
---@return string code
local function report_stale_path(path)
  return nil, path .. ": changed after its permission was checked; try again", "ESTALE"
end

---@param path string A real path.
---@return panto.File? file
---@return string? err
---@return string? code
function M.open_file(path)
  local file, err, code = fs.open(path)
  local opened_path = file and uv.fs_readlink(DESCRIPTOR_DIRECTORY .. file.fd)
  if file and opened_path and opened_path ~= path then
    file:close()
    return report_stale_path(path)
  end
  return file, err, code
end

--- Opens `directory`, and creates it and its ancestors if they are missing.
---@param directory string A real path.
---@return integer? fd
---@return string? err
---@return string? code
local function open_directory(directory)
  local fd, err, code = uv.fs_open(directory, DIRECTORY_OPEN_FLAGS, 0)
  if code == "ENOENT" then
    local parent_fd, parent_error, parent_code = open_directory(paths.dirname(directory))
    if not parent_fd then
      return nil, parent_error, parent_code
    end
    local pinned_path = DESCRIPTOR_DIRECTORY .. parent_fd .. "/" .. paths.basename(directory)
    local is_created, mkdir_error, mkdir_code = uv.fs_mkdir(pinned_path, DIRECTORY_MODE)
    uv.fs_close(parent_fd)
    if not is_created and mkdir_code ~= "EEXIST" then
      return fs.translate_error(directory, mkdir_error)
    end
    fd, err = uv.fs_open(directory, DIRECTORY_OPEN_FLAGS, 0)
  end
  if not fd then
    return fs.translate_error(directory, err)
  elseif uv.fs_readlink(DESCRIPTOR_DIRECTORY .. fd) ~= directory then
    uv.fs_close(fd)
    return report_stale_path(directory)
  end
  return fd
end

--- Calls `operation` with a path to the same entry as `path`, whose directory no symlink can redirect.
---@param path string A real path.
---@param operation fun(pinned_path: string): true?, string?, string?
---@return true? ok
---@return string? err
---@return string? code
local function run_pinned(path, operation)
  if not uv.fs_access(DESCRIPTOR_DIRECTORY, "r") then
    return operation(path)
  end
  local fd, open_error, open_code = open_directory(paths.dirname(path))
  if not fd then
    return nil, open_error, open_code
  end
  local _ <close> = async.defer(function()
    uv.fs_close(fd)
  end)
  local pinned_path = DESCRIPTOR_DIRECTORY .. fd .. "/" .. paths.basename(path)
  local ok, err, code = operation(pinned_path)
  if not ok then
    return nil, table.concat(text.split(tostring(err), pinned_path), path), code
  end
  return true
end

---@param path string A real path.
---@param data string|string[]
---@param mode? integer
---@return true? ok
---@return string? err
---@return string? code
function M.write_file(path, data, mode)
  return run_pinned(path, function(pinned_path)
    return fs.write(pinned_path, data, { exact = true, mode = mode })
  end)
end

---@param path string A real path.
---@return true? ok
---@return string? err
---@return string? code
function M.remove_entry(path)
  return run_pinned(path, fs.remove_entry)
end

return M
