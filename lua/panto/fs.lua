--- Reads and writes files, without checking permissions. On failure a function returns nil, a message and a code such
--- as `"ENOENT"`.
local fs = require "std.system.fs"

---@class panto.api.fs
local M = {
  read = fs.read,
  read_text = fs.read_text,
  write = fs.write,
  open = fs.open,
  stat = fs.stat,
  kind = fs.kind,
  list = fs.list,
  mkdir = fs.mkdir,
  rename = fs.rename,
  remove = fs.remove,
  temporary_folder = fs.temporary_folder,
  lock = fs.lock,
  --- The mode 0600, for a file that only its owner can read.
  ---@type integer
  PRIVATE_FILE = fs.PRIVATE_FILE,
  --- The mode 0700, for a directory that only its owner can enter.
  ---@type integer
  PRIVATE_DIRECTORY = fs.PRIVATE_DIRECTORY,
}

return M
