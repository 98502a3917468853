--- The directories that the environment variables HOME and TMPDIR name.
local uv = require "luv"

local M = {}

--- Returns the user's home directory without a trailing slash. Raises if it is not an absolute path.
---@return string
function M.get_home_directory()
  local home = uv.os_homedir()
  if not (home and home:find "^/") then
    error("HOME is not set to an absolute path; set it, or XDG_DATA_HOME and XDG_CONFIG_HOME", 0)
  end
  return (home:gsub("(.)/+$", "%1"))
end

--- Returns TMPDIR if it is an absolute path, or else `/tmp`. `uv.os_tmpdir` would return an empty or relative value, and
--- it reads variables that shell commands ignore.
---@return string
function M.get_temporary_directory()
  return (os.getenv "TMPDIR" or ""):match "^/.*" or "/tmp"
end

return M
