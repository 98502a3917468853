--- The process-wide table of running children. It has no imports, so that exit code can signal them without loading
--- `std.system.process`.
local M = {}

-- `panto lua` calls `kill_all` at exit, when a script may have replaced any global.
local pairs = pairs

--- By pid. `std.system.process` adds and removes the entries.
---@type table<integer, panto.Process>
M.running = {}

--- Signals every child that was not spawned with `detached`.
---@param signal? string SIGTERM by default.
function M.kill_all(signal)
  for _, process in pairs(M.running) do
    if not process.options.detached then
      process:kill(signal)
    end
  end
end

return M
