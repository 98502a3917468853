--- Locates the git directory of a work tree.
local fs = require "std.system.fs"
local paths = require "std.system.path"
local uv = require "luv"

local M = {}

local MAX_FILE_BYTES <const> = 1 << 20

--- Returns the resolved path that follows `prefix_pattern` in the file `name` of `directory`.
---@param directory string
---@param name string
---@param prefix_pattern string A Lua pattern. It is matched against the content with a newline prepended.
---@return string?
local function read_path_pointer(directory, name, prefix_pattern)
  local content = fs.read(directory .. "/" .. name, MAX_FILE_BYTES) or ""
  local path = ("\n" .. content):match(prefix_pattern .. "([^\r\n\0]+)")
  return path and paths.resolve(path, directory)
end

--- Returns the directory that contains the history of `project`. A `.git` file in the project could name any directory,
--- so it is followed only if that directory refers back to the project, as that of a worktree or a submodule does.
---@param project string A real path.
---@return string?
function M.find_common_directory(project)
  local dot_git = project .. "/.git"
  local kind = (uv.fs_lstat(dot_git) or {}).type
  if kind == "directory" then
    return dot_git
  end
  local directory = kind == "file" and read_path_pointer(project, ".git", "^\ngitdir: ")
  if not directory then
    return nil
  end
  local main_directory = directory:match "^(.+)/worktrees/[^/]+$"
  if main_directory and read_path_pointer(directory, "gitdir", "^\n") == dot_git then
    directory = main_directory
  elseif read_path_pointer(directory, "config", "\n[ \t]*worktree = ") ~= project then
    return nil
  end
  if fs.kind(directory .. "/HEAD") and fs.kind(directory .. "/objects") then
    return directory
  end
end

return M
