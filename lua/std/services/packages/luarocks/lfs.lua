--- The part of LuaFileSystem that LuaRocks uses, on luv. Without it LuaRocks runs `cp`, `ls`, `find` and the like.
local fs = require "std.system.fs"
local uv = require "luv"

local M = { currentdir = uv.cwd, rmdir = uv.fs_rmdir, chdir = uv.chdir }

local DIRECTORY_MODE <const> = tonumber("777", 8)
local OWNER_EXECUTE_BIT <const> = tonumber("100", 8)

---@param path string
---@param name? string
---@return any
function M.attributes(path, name)
  local stat = uv.fs_stat(path)
  if not stat then
    return nil
  end
  local attributes = {
    mode = stat.type,
    ino = stat.ino,
    change = stat.ctime.sec,
    permissions = stat.mode & OWNER_EXECUTE_BIT == 0 and "rw-r--r--" or "rwxr-xr-x",
  }
  return name and attributes[name] or attributes
end

---@param path string
---@return fun(): string?
function M.dir(path)
  local names = assert(fs.list(path))
  local index = 0
  return function()
    index = index + 1
    return names[index]
  end
end

---@param path string
---@return boolean? ok
---@return string? err
function M.mkdir(path)
  return uv.fs_mkdir(path, DIRECTORY_MODE)
end

---@param path string
---@param time? integer
---@return boolean? ok
---@return string? err
function M.touch(path, time)
  return uv.fs_utime(path, time or os.time(), time or os.time())
end

return M
