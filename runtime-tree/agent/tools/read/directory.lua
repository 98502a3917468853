--- Lists a directory for `std.read`.
local panto = require "panto"

local M = {}

local MAX_ENTRIES <const> = 500
local SUFFIXES <const> = { directory = "/", link = "@" }

--- Returns the readable entries of `path`, one on each line. `input.offset` and `input.limit` count entries.
---@param path string
---@param input std.read.Input
---@param ctx panto.ToolContext
---@return string? output
---@return string? err
function M.list_directory(path, input, ctx)
  local real_path = panto.path.resolve(path)
  if not ctx.permissions:allows("fs:read:" .. real_path, true) then
    return nil, path .. ": changed after its permission was checked"
  end
  local names, kinds = panto.fs.list(real_path)
  if not names then
    return nil, kinds --[[@as string]]
  end
  local first_index = math.max(input.offset or 1, 1)
  local last_index = math.min(first_index - 1 + math.min(input.limit or MAX_ENTRIES, MAX_ENTRIES), #names)
  local lines = { ("[%s is a directory.]"):format(input.path) }
  for index = first_index, last_index do
    local name = names[index]
    if ctx.permissions:allows("fs:read:" .. panto.path.absolute(name, real_path), true) then
      table.insert(lines, name:gsub("\n", "\\n") .. (SUFFIXES[kinds[name]] or ""))
    end
  end
  if last_index < #names then
    table.insert(lines, ("[%d more entries. Continue with offset=%d.]"):format(#names - last_index, last_index + 1))
  elseif not lines[2] then
    table.insert(lines, "[No entries.]")
  end
  return table.concat(lines, "\n")
end

return M
