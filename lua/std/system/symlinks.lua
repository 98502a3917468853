--- The check that keeps a symlink in a cloned repository from exposing a file outside it.
local paths = require "std.system.path"

local M = {}

--- Returns the real path of `path` if it resolves outside `root_directory`, and otherwise nil.
---@param path string Absolute. It need not exist.
---@param root_directory string Absolute.
---@return string?
function M.find_outside_target(path, root_directory)
  local target = paths.resolve(path)
  if paths.inside(target, paths.resolve(root_directory)) then
    return nil
  end
  return target
end

return M
