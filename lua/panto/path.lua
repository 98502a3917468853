--- Manipulates paths.
local paths = require "std.system.path"

---@class panto.api.path
local M = {
  absolute = paths.absolute,
  resolve = paths.resolve,
  inside = paths.inside,
  dirname = paths.dirname,
  basename = paths.basename,
  display = paths.display,
}

return M
