--- Describes a source that failed to load, and resolves entries that share a name.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Returns the message of `err`, starting with the full path of `source`.
---@param source panto.Source
---@param err any
---@return string
function M.format_source_error(source, err)
  local message = tostring(err)
  local file = source.kind == "folder" and source.path .. "/init.lua" or source.path
  -- Lua truncates a long path in its messages.
  local path_suffix, remainder = message:match "^%.%.%.(.-)(:%d+: .*)"
  if path_suffix and file:sub(-#path_suffix) == path_suffix then
    return file .. remainder
  elseif source.kind == "rock" then
    return ("rock %s: %s"):format(source.path, message:match "^(module '.-' not found):" or message)
  elseif text.starts_with(message, source.path) then
    return message
  end
  return source.path .. ": " .. message
end

--- Resolves a name that `status` shares with `previous`, whose rank is not higher.
---@param status panto.EntryStatus
---@param previous panto.EntryStatus
---@param report panto.LoadReport
function M.resolve_duplicate(status, previous, report)
  if previous.source.rank ~= status.source.rank then
    previous.state = "shadowed"
    status.shadows = tables.extend({ previous.source }, previous.shadows)
    return
  end
  local template = "%s and %s both declare %s at the same rank; rename or remove one"
  local message = template:format(previous.source.path, status.source.path, status.name)
  for _, conflicting in ipairs { previous, status } do
    conflicting.state = "failed"
    conflicting.problem = message
  end
  table.insert(report.conflicts, message)
end

return M
