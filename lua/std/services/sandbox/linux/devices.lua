--- Finds the devices that bypass file rules: disks, memory, consoles and input devices.
local fs = require "std.system.fs"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- The names of character devices and their directories, without numbers.
local RAW_DEVICE_NAMES <const> = tables.to_set(
  text.split("bsg console fb hidraw input kmem kmsg mem ng nvme port sg snapshot snd uinput vcs vcsa vcsu video", " ")
)

--- Returns the paths of the raw devices in `directory`, except those that a rule of `granted` names.
---@param directory string
---@param granted panto.PathRule[]
---@return string[]
function M.list_raw_devices(directory, granted)
  local granted_paths = tables.to_set(tables.map(granted, function(rule)
    return rule.path
  end))
  if granted_paths[directory] then
    return {}
  end
  local names, kinds = fs.list(directory)
  return tables.map(names or {}, function(name)
    local path = directory .. "/" .. name
    local is_raw = kinds[name] == "block" or RAW_DEVICE_NAMES[name:match "^%l+"] or name:find "^tty%d"
    if is_raw and not granted_paths[path] then
      return path
    end
  end)
end

return M
