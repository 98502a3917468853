--- Replacements for the functions of `luarocks.fs` that run unzip, tar, md5sum and chmod. LuaRocks defines their names.
local archive = require "std.services.packages.archive"
local fs = require "std.system.fs"
local jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.archive"
local luarocks_fs = require "luarocks.fs"
local paths = require "std.system.path"
local uv = require "luv"

local M = {}

local MODES <const> = { read = { user = "600", all = "644" }, exec = { user = "700", all = "755" } }

---@async
---@param file string
---@return true? ok
---@return string? err
function M.unzip(file)
  return archive.extract_archive(paths.absolute(file), assert(uv.cwd()))
end

---@async
---@param file string
---@return true? ok
---@return string? err
function M.unpack_archive(file)
  if file:find "%.lua$" or file:find "%.c$" then
    return true
  elseif file:find "%.bz2$" then
    local ok, err = luarocks_fs.bunzip2(file)
    if not ok then
      return nil, err
    end
    file = file:gsub("%.bz2$", "")
  end
  return M.unzip(file)
end

---@async
---@param file string
---@param ... string Files and directories below the working directory.
---@return true? ok
---@return string? err
function M.zip(file, ...)
  local names = {}
  for _, name in ipairs { ... } do
    table.insert(names, name)
    for _, relative_path in ipairs(luarocks_fs.find(name)) do
      table.insert(names, name .. "/" .. relative_path)
    end
  end
  return jobs.await_result(kernel.create_zip(paths.absolute(file), assert(uv.cwd()), names))
end

---@param file string
---@return string? checksum
---@return string? err
function M.get_md5(file)
  local data, err = fs.read(file)
  return data and kernel.compute_md5(data), err
end

---@param file string
---@param purpose "read"|"exec"
---@param scope "user"|"all"
---@return boolean? ok
---@return string? err
function M.set_permissions(file, purpose, scope)
  local umask = tonumber(luarocks_fs._unix_umask(), 8)
  return uv.fs_chmod(file, tonumber(MODES[purpose][scope], 8) & ~umask)
end

--- LuaRocks' own version inserts the path into a shell command, unquoted.
---@param file string
---@return boolean
function M.is_lua(file)
  return loadfile(file, "t") ~= nil
end

--- For root, LuaRocks would use the system's cache directory.
---@return boolean
function M.is_superuser()
  return false
end

--- panto's lock is already held, and unlike LuaRocks' lock it is released when its process is killed.
---@return table
function M.lock_access()
  return {}
end

function M.unlock_access() end

return M
