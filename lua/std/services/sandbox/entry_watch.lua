--- Detects whether directory entries appear or are replaced. Deny rules name about a hundred entries of a few
--- directories, so the entries of a directory are read again only if its change time does not rule out a change.
local paths = require "std.system.path"
local system = require "panto.kernel.system"
local uv = require "luv"

local M = {}

--- A file system with subsecond timestamps may give the same time to two changes that are this far apart.
M.TIMESTAMP_RESOLUTION_NS = 20e6
--- With fewer entries, reading the directory's fingerprint saves nothing.
local MIN_ENTRY_COUNT <const> = 3

---@class panto.WatchedDirectory
---@field entries { path: string, state: string? }[]
---@field fingerprint? string
---@field observed_at? number When `fingerprint` was first read.
---@field is_verified? boolean The entries were read late enough that any later change alters `fingerprint`.

---@class panto.EntryWatch
---@field private read_state fun(path: string): string?
---@field private directories table<string, panto.WatchedDirectory>
local EntryWatch = {}
EntryWatch.__index = EntryWatch

--- Watches `path`, for which `read_state` has returned `state`.
---@param path string
---@param state? string
function EntryWatch:add_entry(path, state)
  local parent = paths.dirname(path)
  local directory = self.directories[parent] or { entries = {} }
  self.directories[parent] = directory
  directory.is_verified = false
  table.insert(directory.entries, { path = path, state = state })
end

--- Returns false for a symlink, for timestamps in whole seconds, and for /proc and /sys, whose directories have size 0.
---@param path string
---@return boolean
local function has_reliable_change_time(path)
  local stat = uv.fs_lstat(path)
  return stat ~= nil and stat.type == "directory" and stat.size > 0 and stat.ctime.nsec ~= 0
end

---@private
---@param path string
---@param directory panto.WatchedDirectory
---@return boolean
function EntryWatch:is_directory_current(path, directory)
  local fingerprint = #directory.entries >= MIN_ENTRY_COUNT and system.get_fingerprint(path, true) or nil
  if fingerprint ~= directory.fingerprint then
    directory.fingerprint = fingerprint
    directory.observed_at = uv.hrtime()
    directory.is_verified = false
  elseif directory.is_verified then
    return true
  end
  local is_stable = fingerprint ~= nil and uv.hrtime() > directory.observed_at + M.TIMESTAMP_RESOLUTION_NS
  for _, entry in ipairs(directory.entries) do
    if self.read_state(entry.path) ~= entry.state then
      return false
    end
  end
  directory.is_verified = is_stable and has_reliable_change_time(path)
  return true
end

--- Returns whether every entry still has the state that it was added with.
---@return boolean
function EntryWatch:is_current()
  for path, directory in pairs(self.directories) do
    if not self:is_directory_current(path, directory) then
      return false
    end
  end
  return true
end

---@param read_state fun(path: string): string? Its result may change only if the entry is created, removed or replaced.
---@return panto.EntryWatch
function M.new(read_state)
  return setmetatable({ read_state = read_state, directories = {} }, EntryWatch)
end

return M
