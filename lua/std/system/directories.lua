--- The directories in which panto stores files. Only the XDG variables, HOME and TMPDIR change them.
local environment = require "std.system.environment"
local files = require "panto.kernel.files"
local lazy_require = require "std.util.lazy_require"

local fs = lazy_require "std.system.fs"
local paths = lazy_require "std.system.path"

local M = {
  get_home_directory = environment.get_home_directory,
  get_temporary_directory = environment.get_temporary_directory,
  --- Beside the worktrees of a checkout, the file that holds its path.
  ORIGIN_FILE = ".origin",
}

---@param variable string
---@param default_suffix string The default value, relative to the home directory.
---@return string
local function get_xdg_directory(variable, default_suffix)
  local directory = os.getenv(variable)
  -- The XDG specification requires an empty or relative value to be ignored.
  if not (directory and directory:find "^/") then
    directory = M.get_home_directory() .. default_suffix
  end
  return directory:gsub("/+$", "") .. "/panto"
end

--- Returns the directory of the base layer, sessions, credentials and the rocks tree.
---@return string
function M.get_data_directory()
  return get_xdg_directory("XDG_DATA_HOME", "/.local/share")
end

--- Creates the data directory with mode 0700. Call it before writing a file there; that write reports any error.
function M.create_data_directory()
  fs.mkdir(M.get_data_directory(), fs.PRIVATE_DIRECTORY)
end

--- Returns the directory of the user layer.
---@return string
function M.get_config_directory()
  return get_xdg_directory("XDG_CONFIG_HOME", "/.config")
end

--- Returns the directory of `--worktree`. It is outside the data directory, which commands cannot access.
---@return string
function M.get_worktrees_directory()
  return M.get_data_directory() .. "-worktrees"
end

--- Returns the path in the original checkout that corresponds to `path`, or `path` if it is in none of panto's worktrees.
---@param path string A real path.
---@return string
function M.map_to_origin(path)
  local parent, suffix = path:match "^(.*/panto%-worktrees/[^/]+)/[^/]+(.*)$"
  if not parent or paths.dirname(parent) ~= paths.resolve(M.get_worktrees_directory()) then
    return path
  end
  local origin = fs.read(parent .. "/" .. M.ORIGIN_FILE)
  return origin and origin .. suffix or path
end

--- Returns the root of the git work tree that contains `cwd`, or `cwd` if there is none.
---@param cwd string An absolute path.
---@return string
function M.find_project_root(cwd)
  ---@type string?
  local directory = cwd
  while directory and directory ~= "" do
    if files.get_kind(directory .. "/.git") then
      return directory
    end
    directory = directory:match "^(.*)/"
  end
  return cwd
end

return M
