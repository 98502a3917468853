--- Stores and restores snapshots of files, as `std.undo` does. The work runs on another thread.
local snapshots = require "std.services.snapshots"

---@class panto.api.snapshots
local M = {
  open = snapshots.open,
  stores = snapshots.stores,
  folder = snapshots.folder,
  project = snapshots.project,
  read_head = snapshots.read_head,
  hunks = snapshots.hunks,
}

return M
