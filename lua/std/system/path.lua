--- String operations on paths. Only `resolve` accesses the file system.
local environment = require "std.system.environment"
local uv = require "luv"

---@class std.path
local M = {}

local MAX_SYMLINKS <const> = 40

--- Returns `path` without its last component.
---@param path string
---@return string
function M.dirname(path)
  local directory = path:match "^(.*)/[^/]+/*$"
  if directory and directory ~= "" then
    return directory
  end
  return path:find "^/" and "/" or "."
end

--- Returns the last component of `path`.
---@param path string
---@return string
function M.basename(path)
  return path:match "^.*/([^/]+)/*$" or path:match "^[^/]+" or path
end

--- Makes `path` absolute and expands a leading `~`. `..` is preserved, because its meaning depends on symlinks.
---@param path string
---@param base? string The working directory by default.
---@return string
function M.absolute(path, base)
  if path:find("\0", 1, true) then
    error("a path cannot contain a NUL byte", 0)
  elseif path == "~" or path:find "^~/" then
    path = environment.get_home_directory() .. path:sub(2)
  elseif not path:find "^/" then
    path = (base or assert(uv.cwd())) .. "/" .. path
  end
  local terminated_path = path .. "/"
  if not (terminated_path:find("//", 1, true) or terminated_path:find("/./", 1, true)) then
    return path
  end
  local segments = {}
  for segment in path:gmatch "[^/]+" do
    if segment ~= "." then
      segments[#segments + 1] = segment
    end
  end
  return "/" .. table.concat(segments, "/")
end

--- Returns the absolute path with `..` and symlinks resolved. Segments that do not exist yet are preserved.
---@param path string
---@param base? string
---@return string
function M.resolve(path, base)
  local unresolved = M.absolute(path, base)
  local real_path = uv.fs_realpath(unresolved)
  if real_path then
    return real_path
  end
  local resolved = ""
  local symlink_count = 0
  while unresolved:find "[^/]" do
    local segment
    segment, unresolved = unresolved:match "^/*([^/]+)(.*)"
    if segment == ".." then
      resolved = resolved:match "^(.*)/" or ""
    elseif segment ~= "." then
      local target = symlink_count < MAX_SYMLINKS and uv.fs_readlink(resolved .. "/" .. segment)
      if target then
        if target:find "^/" then
          resolved = ""
        end
        unresolved = target .. unresolved
        symlink_count = symlink_count + 1
      else
        resolved = resolved .. "/" .. segment
      end
    end
  end
  return resolved == "" and "/" or resolved
end

--- Returns `path` relative to `directory`, or nil if it is neither that directory nor inside it.
---@param path string
---@param directory string
---@return string?
function M.inside(path, directory)
  if path == directory then
    return "."
  end
  local prefix = directory == "/" and "/" or directory .. "/"
  if path:sub(1, #prefix) == prefix then
    return path:sub(#prefix + 1)
  end
  return nil
end

--- Returns the display form of `path`: relative to `cwd` if it is inside it, or else starting with `~` if it can.
---@param path string
---@param cwd? string
---@return string
function M.display(path, cwd)
  local relative_to_cwd = cwd and M.inside(path, cwd)
  if relative_to_cwd then
    return relative_to_cwd
  end
  local relative_to_home = M.inside(path, uv.os_homedir() or "/nonexistent")
  if relative_to_home then
    return relative_to_home == "." and "~" or "~/" .. relative_to_home
  end
  return path
end

return M
