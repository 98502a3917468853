--- Snapshot names, the limits under `[undo]`, and pruning.
---
--- A name is a group id followed by a suffix. The snapshots of one turn, or of one restore, form a group and are
--- pruned together.
local panto = require "panto"
local uv = require "luv"

local M = {}

local MIB <const> = 1 << 20
local SECONDS_PER_DAY <const> = 86400
local SNAPSHOTS_PER_GROUP <const> = 2
local MIN_RETAINED_GROUPS <const> = 2
local DEFAULT_LIMITS <const> = {
  max_file_mib = 16,
  max_files = 200000,
  max_project_mib = 1024,
  max_store_mib = 2048,
  keep_days = 30,
  keep_snapshots = 1000,
}

---@class panto.SnapshotGroup
---@field id string
---@field names string[]
---@field backup? string The name of the snapshot taken before a restore.

---@param key string
---@return integer
function M.get_limit(key)
  return (panto.ext.config.undo or {})[key] or DEFAULT_LIMITS[key]
end

---@param key string The key of a limit in MiB.
---@return integer
function M.get_byte_limit(key)
  return M.get_limit(key) * MIB
end

--- Returns a unique id. Ids sort by creation time.
---@return string
function M.create_id()
  local seconds, microseconds = uv.gettimeofday()
  return ("%011d-%06d-%s"):format(seconds, microseconds, panto.text.generate_random_hex(6))
end

---@param name string An id, or a name that starts with one.
---@return integer unix_seconds
function M.get_time(name)
  return math.tointeger(tonumber(name:match "^%d+")) or 0
end

--- Returns the store's groups, newest first.
---@async
---@param store panto.SnapshotStore
---@return panto.SnapshotGroup[]? groups
---@return string? err
function M.list_groups(store)
  local ids_by_name, err = store:names()
  if not ids_by_name then
    return nil, err
  end
  local groups = {}
  local groups_by_id = {}
  for name in pairs(ids_by_name) do
    local id = name:match "^%d+%-%d+%-%x+" or name
    if not groups_by_id[id] then
      groups_by_id[id] = { id = id, names = {} }
      table.insert(groups, groups_by_id[id])
    end
    table.insert(groups_by_id[id].names, name)
    -- Version 1 names its backups "saved".
    if name == id .. "-backup" or name == id .. "-saved" then
      groups_by_id[id].backup = name
    end
  end
  table.sort(groups, function(left, right)
    return left.id > right.id
  end)
  return groups
end

--- Returns the file that lists the paths of the backup `name`, including those that did not exist.
---@param store panto.SnapshotStore
---@param name string
---@return string
function M.get_path_list_file(store, name)
  return ("%s/backups/%s"):format(store.path, name)
end

--- Returns an upper bound on the store's size, because measuring it is slow.
---@param store panto.SnapshotStore
---@return integer
local function read_size_estimate(store)
  local usage = panto.json.decode(panto.fs.read(store.path .. "/usage.json") or "")
  if type(usage) == "table" and math.type(usage.size) then
    return usage.size
  end
  return 0
end

---@param store panto.SnapshotStore
---@param size integer
local function write_size_estimate(store, size)
  panto.fs.write(store.path .. "/usage.json", panto.json.encode { version = 1, size = size })
end

---@param store panto.SnapshotStore
---@param byte_count integer
function M.add_to_size_estimate(store, byte_count)
  if byte_count > 0 then
    write_size_estimate(store, read_size_estimate(store) + byte_count)
  end
end

---@async
---@param store panto.SnapshotStore
---@param groups panto.SnapshotGroup[]
---@return integer? remaining_size
local function drop_groups(store, groups)
  local names = {}
  for _, group in ipairs(groups) do
    table.move(group.names, 1, #group.names, #names + 1, names)
    if group.backup then
      panto.fs.remove(M.get_path_list_file(store, group.backup))
    end
  end
  return (store:prune(names))
end

--- Drops expired groups, and then the older half until the store fits its limit: turns first, then backups.
---@async
---@param store panto.SnapshotStore
---@param always_measure? boolean Measures the store even if no group has expired.
local function prune_store(store, always_measure)
  local groups = M.list_groups(store)
  if not groups then
    return
  end
  local max_groups = math.max(M.get_limit "keep_snapshots" // SNAPSHOTS_PER_GROUP, 1)
  local min_time = os.time() - M.get_limit "keep_days" * SECONDS_PER_DAY
  local retained = {}
  local older_turns = {}
  local expired = {}
  for index, group in ipairs(groups) do
    if index > max_groups or M.get_time(group.id) < min_time then
      table.insert(expired, group)
    elseif group.backup or index <= MIN_RETAINED_GROUPS then
      table.insert(retained, group)
    else
      table.insert(older_turns, group)
    end
  end
  table.move(older_turns, 1, #older_turns, #retained + 1, retained)
  if retained[1] and not expired[1] and not always_measure then
    return
  end
  local size = drop_groups(store, expired)
  while size and size > M.get_byte_limit "max_store_mib" and #retained > 1 do
    local retained_count = #retained // 2
    size = drop_groups(store, table.move(retained, retained_count + 1, #retained, 1, {}))
    retained = table.move(retained, 1, retained_count, 1, {})
  end
  if size and retained[1] then
    write_size_estimate(store, size)
  end
end

--- Prunes `store` if it may exceed its size limit, and every store once a day.
---@async
---@param store panto.SnapshotStore
function M.prune_if_due(store)
  if read_size_estimate(store) > M.get_byte_limit "max_store_mib" then
    prune_store(store, true)
  end
  local marker_file = panto.snapshots.folder() .. "/pruned"
  local marker_stat = panto.fs.stat(marker_file)
  if not marker_stat then
    panto.fs.write(marker_file, "")
  elseif math.abs(os.time() - marker_stat.mtime.sec) > SECONDS_PER_DAY then
    panto.fs.write(marker_file, "")
    for _, other_store in ipairs(panto.snapshots.stores()) do
      prune_store(other_store)
    end
  end
end

return M
