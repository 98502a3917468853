--- Tells concurrent turns, in any panto process, about each other's steps.
---
--- A project step has an inbox directory while it is open. Every other turn writes its own steps there, and the
--- owner excludes their changes. No process waits for another.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local retention = require(prefix .. ".retention")
local uv = require "luv"

local M = {}

local PRIVATE_DIRECTORY_MODE <const> = tonumber("700", 8)
-- A process id may belong to another PID namespace, so an inbox is removed only once it is this old.
local ABANDONED_AFTER_SECONDS <const> = 86400

---@return string
local function get_parent_directory()
  return panto.snapshots.folder() .. "/inboxes"
end

--- Returns the inbox directories of running processes, and removes abandoned ones.
---@return string[]
function M.list_inboxes()
  local inboxes = {}
  for _, name in ipairs(panto.fs.list(get_parent_directory()) or {}) do
    local inbox = get_parent_directory() .. "/" .. name
    local pid = math.tointeger(tonumber(name:match "%.(%d+)$" or ""))
    if pid and uv.kill(pid, 0) then
      table.insert(inboxes, inbox)
    elseif retention.get_time(name) < os.time() - ABANDONED_AFTER_SECONDS then
      panto.fs.remove(inbox)
    end
  end
  return inboxes
end

---@param step_id string
---@return string inbox
function M.create_inbox(step_id)
  local inbox = ("%s/%s.%d"):format(get_parent_directory(), step_id, uv.os_getpid())
  panto.fs.mkdir(panto.snapshots.folder(), PRIVATE_DIRECTORY_MODE)
  panto.fs.mkdir(inbox, PRIVATE_DIRECTORY_MODE)
  return inbox
end

--- Removes `inbox`, and returns the steps in it, oldest first.
---@param inbox string
---@return panto.UndoStep[]
function M.drain_inbox(inbox)
  local steps = {}
  for _, name in ipairs(panto.fs.list(inbox) or {}) do
    local step = name:find "%.json$" and panto.json.decode(panto.fs.read(inbox .. "/" .. name) or "")
    if type(step) == "table" then
      table.insert(steps, step)
    end
  end
  panto.fs.remove(inbox)
  return steps
end

--- Writes `step` to every inbox but `own_inbox`, replacing an earlier version of the step.
---@param step panto.UndoStep
---@param own_inbox? string
function M.broadcast_step(step, own_inbox)
  local summary = {}
  for _, key in ipairs { "id", "scope", "root", "paths", "before", "after" } do
    summary[key] = step[key]
  end
  for _, inbox in ipairs(M.list_inboxes()) do
    if inbox ~= own_inbox then
      -- Not `panto.fs.write`, which would recreate an inbox that its owner has just removed.
      local path = ("%s/%s"):format(inbox, step.id)
      local file <close> = panto.fs.open(path, "create")
      if file and file:write(panto.json.encode(summary)) then
        panto.fs.rename(path, path .. ".json")
      end
    end
  end
end

return M
