--- Describes what a tool call reads and writes, and decides which calls of one reply must keep their order.
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local read_only_commands = lazy_require "std.agent.read_only_commands"

local M = {}

---@class panto.AccessSet
---@field read string[] Absolute paths.
---@field write string[] Absolute paths.
---@field commands string[] Shell lines.
---@field effects? "read"|"independent" As the tool declares them.
---@field is_unknown boolean The capabilities do not describe the call's effects.
---@field private has_read_only_commands? boolean Cached, since parsing starts a process.
local AccessSet = {}
AccessSet.__index = AccessSet

--- Returns whether the call may change anything at all, rather than only the paths in `write`.
---@return boolean
function AccessSet:has_unbounded_writes()
  if self.effects then
    return false
  elseif self.is_unknown then
    return true
  end
  if self.has_read_only_commands == nil then
    self.has_read_only_commands = true
    for _, line in ipairs(self.commands) do
      self.has_read_only_commands = self.has_read_only_commands and read_only_commands.is_read_only(line)
    end
  end
  return not self.has_read_only_commands
end

---@return boolean
function AccessSet:is_read_only()
  return self.effects ~= "independent" and not self.write[1] and not self:has_unbounded_writes()
end

---@param first string[]
---@param second string[]
---@return boolean
local function has_path_overlap(first, second)
  for _, first_path in ipairs(first) do
    for _, second_path in ipairs(second) do
      if paths.inside(first_path, second_path) or paths.inside(second_path, first_path) then
        return true
      end
    end
  end
  return false
end

--- Returns whether this call must wait for the call with the access set `earlier`.
---@param earlier panto.AccessSet
---@return boolean
function AccessSet:depends_on(earlier)
  if earlier.effects == "independent" then
    return self.effects ~= "independent"
  end
  return has_path_overlap(earlier.write, self.write)
    or has_path_overlap(earlier.write, self.read)
    or has_path_overlap(earlier.read, self.write)
    or earlier:has_unbounded_writes()
    or self:has_unbounded_writes()
end

---@param tool panto.Tool
---@param capabilities string[]
---@param cwd string
---@return panto.AccessSet
function M.new(tool, capabilities, cwd)
  local access = setmetatable({ read = {}, write = {}, commands = {}, is_unknown = not capabilities[1] }, AccessSet)
  local uses_network = false
  for _, capability_text in ipairs(capabilities) do
    local class, action, subject = tostring(capability_text):match "^(%a+):(%a+):(.*)$"
    if class == "fs" and (action == "read" or action == "write") then
      table.insert(access[action], subject:find "^%*" and "/" or paths.resolve(subject, cwd))
    elseif class == "shell" then
      table.insert(access.commands, subject)
    elseif class == "net" then
      uses_network = true
    elseif class ~= "env" then
      access.is_unknown = true
    end
  end
  if uses_network and not access.commands[1] then
    access.is_unknown = true
  end
  if tool.effects == "read" or tool.effects == "independent" then
    access.effects = tool.effects
  end
  if access.effects or access.commands[1] then
    table.insert(access.read, "/")
  end
  return access
end

return M
