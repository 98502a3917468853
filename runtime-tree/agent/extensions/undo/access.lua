--- Derives from a call's capabilities which files it may change.
local panto = require "panto"

local M = {}

local READ_ONLY_PREFIXES <const> = { "fs:read:", "net:", "env:read:" }

---@class panto.UndoAccess
---@field paths string[] The resolved paths of the call's `fs:write` capabilities.
---@field writes_any_file boolean The call may also change files that it does not name.
---@field runs_shell boolean

---@param capability string
---@return boolean
local function is_read_only(capability)
  for _, prefix in ipairs(READ_ONLY_PREFIXES) do
    if panto.text.starts_with(capability, prefix) then
      return true
    end
  end
  return false
end

--- Returns nil for a call that cannot change files. A tool that declares no capabilities may change any.
---@param event panto.Event A `tool_start` event.
---@param cwd string
---@return panto.UndoAccess?
function M.classify_call(event, cwd)
  -- `std.task` writes nothing itself, and its subagent's calls are recorded individually.
  if event.read_only or event.name == "std.task" then
    return nil
  end
  local capabilities = event.capabilities or {}
  local access = { paths = {}, writes_any_file = #capabilities == 0, runs_shell = false }
  for _, capability in ipairs(capabilities) do
    local path = capability:match "^fs:write:(.+)$"
    if path then
      path = panto.path.resolve(path, cwd)
      if panto.fs.kind(path) == "directory" then
        access.writes_any_file = true
      end
      table.insert(access.paths, path)
    elseif panto.text.starts_with(capability, "shell:") then
      access.runs_shell = true
      access.writes_any_file = true
    elseif not is_read_only(capability) then
      access.writes_any_file = true
    end
  end
  if access.writes_any_file or access.paths[1] then
    return access
  end
end

return M
