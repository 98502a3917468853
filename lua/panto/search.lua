--- Searches files as `std.grep` and `std.find` do. A search runs on another thread, skips what ignore files exclude and
--- follows no symlink, so pass it paths from `panto.path.resolve`.
local search = require "std.system.search"

---@class panto.api.search
local M = {
  files = search.files,
  lines = search.lines,
  is_ignored = search.is_ignored,
  compile_regex = search.compile_regex,
}

return M
