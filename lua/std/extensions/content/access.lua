--- Decides whether a file belongs to the project, and whether its symlinks may be followed.
local directories = require "std.system.directories"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local symlinks = lazy_require "std.system.symlinks"
local trust = lazy_require "std.services.config.trust"

local M = {}

--- Returns false for the user's own files, even if the project is the home directory.
---@param config panto.Config
---@param path string
---@return boolean
function M.is_project_path(config, path)
  local root = directories.find_project_root(config.cwd)
  local user_directories = { config.dirs.user, config.dirs.base, directories.get_home_directory() .. "/.agents" }
  if config.other_agents then
    tables.extend(user_directories, { config.other_agents.claude_home, config.other_agents.codex_home })
  end
  for _, directory in ipairs(user_directories) do
    if
      paths.inside(path, directory)
      and (directory == root or not (paths.inside(path, root) and paths.inside(root, directory)))
    then
      return false
    end
  end
  return paths.inside(path, root) ~= nil or paths.inside(path, paths.resolve(root)) ~= nil
end

--- Returns false if `path` is in the project, and an untrusted symlink makes it resolve outside.
---@param config panto.Config
---@param path string
---@return boolean
function M.is_readable(config, path)
  for index = #config.layers, 1, -1 do
    local layer = config.layers[index]
    if paths.inside(path, layer.content_dir) then
      return trust.is_readable(config, layer, path)
    end
  end
  local root = directories.find_project_root(config.cwd)
  return not (M.is_project_path(config, path) and symlinks.find_outside_target(path, root))
end

return M
