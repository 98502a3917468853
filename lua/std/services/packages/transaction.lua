--- Makes a change to the rocks tree atomic, which LuaRocks does not: it removes the old version before it builds the
--- new one, and keeps the dependencies of a rock that failed.
---
--- The backup consists of hard links. That is sufficient because files in the tree are replaced, never rewritten.
local async = require "std.system.async"
local fs = require "std.system.fs"
local installed = require "std.services.packages.installed"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local LOCK_NOTICE_DELAY_MS <const> = 1000

--- Returns whether the entry `target` can be retained as a mirror of `source`.
---@param source? uv.fs_stat.result
---@param target uv.fs_stat.result
---@return boolean
local function is_reusable(source, target)
  if not source then
    return false
  end
  return source.ino == target.ino or (source.type == "directory" and target.type == "directory")
end

--- Makes `target` contain exactly the files of `source`, as hard links. It can be interrupted and repeated.
---@param source string
---@param target string
---@return true? ok
---@return string? err
local function mirror_path(source, target)
  local source_stat, target_stat = uv.fs_lstat(source), uv.fs_lstat(target)
  if target_stat and not is_reusable(source_stat, target_stat) then
    local ok, err = fs.remove(target)
    if not ok then
      return nil, err
    end
    target_stat = nil
  end
  if not source_stat then
    return true
  elseif source_stat.type ~= "directory" then
    if target_stat then
      return true
    end
    local ok, err = uv.fs_link(source, target)
    if not ok then
      return nil, (select(2, fs.translate_error(target, err)))
    end
    return true
  end

  local ok, err = fs.mkdir(target)
  if not ok then
    return nil, err
  end
  local names = tables.concat_lists(fs.list(source) or {}, fs.list(target) or {})
  for name in pairs(tables.to_set(names)) do
    ok, err = mirror_path(source .. "/" .. name, target .. "/" .. name)
    if not ok then
      return nil, err
    end
  end
  return true
end

--- The backup has this path while it is being created or removed, so that a partial backup is never restored.
---@return string
local function get_partial_backup_directory()
  return installed.get_backup_directory() .. "-draft"
end

local function discard_backup()
  fs.rename(installed.get_backup_directory(), get_partial_backup_directory())
  fs.remove(get_partial_backup_directory())
end

--- Restores the tree from the backup, if there is one.
---@return true? ok
---@return string? err
local function restore_backup()
  if fs.kind(installed.get_backup_directory()) then
    local ok, err = mirror_path(installed.get_backup_directory(), staging.get_paths().root)
    if not ok then
      return nil, err
    end
    discard_backup()
  end
  return true
end

--- Waits for the tree's lock, and rolls back any transaction whose process was killed.
---@async
---@param report_progress fun(message: string)
---@return panto.File? lock
---@return string? err
function M.acquire_lock(report_progress)
  local ok, err = staging.ensure_rocks()
  if not ok then
    return nil, err
  end
  local cancel_notice = async.after(LOCK_NOTICE_DELAY_MS, function()
    report_progress "Waiting for another panto that is changing the rocks"
  end)
  local _ <close> = async.defer(cancel_notice)
  local lock, lock_error = fs.lock(staging.get_paths().root .. ".lock")
  if not lock then
    return nil, lock_error
  end
  ok, err = restore_backup()
  if not (ok and staging.ensure_rocks()) then
    lock:close()
    return nil, err or "the rocks tree is corrupt; run `panto bootstrap`"
  end
  return lock
end

--- Calls `change_tree`, and restores the tree if it fails, raises or is canceled. The caller must hold the lock.
---@async
---@param change_tree async fun(): true?, string?, integer?
---@return true? ok
---@return string? err
---@return integer? exit_code
function M.run_transaction(change_tree)
  local ok, err = mirror_path(staging.get_paths().root, get_partial_backup_directory())
  if ok then
    ok, err = fs.rename(get_partial_backup_directory(), installed.get_backup_directory())
  end
  if not ok then
    fs.remove(get_partial_backup_directory())
    return nil, err
  end
  local _ <close> = async.defer(restore_backup)
  local exit_code
  ok, err, exit_code = change_tree()
  if ok then
    discard_backup()
  end
  return ok, err, exit_code
end

return M
