--- The back end for a system on which panto cannot confine commands.
local fs = require "std.system.fs"

local UNAVAILABLE_REASON <const> = "this system cannot confine commands, which requires Linux 5.19 or later"

---@class panto.NoSandboxBackend: panto.SandboxBackend
local M = {}

function M.get_unavailable_reason()
  return UNAVAILABLE_REASON
end

function M.get_support()
  return { name = "none", available = false, unavailable_reason = UNAVAILABLE_REASON, limitations = {} }
end

function M.prepare()
  return nil, UNAVAILABLE_REASON
end

-- An unconfined command gains nothing by replacing a checked path with a symlink, so plain file access suffices.
function M.open_checked(path)
  return fs.open(path)
end

function M.write_checked(path, data, mode)
  return fs.write(path, data, { mode = mode })
end

function M.remove_checked(path)
  return fs.remove_entry(path)
end

return M
