---@meta panto.kernel.process
local M = {}

---@class panto.kernel.SpawnOptions
---@field program string A path; PATH is not searched.
---@field arguments string[] With the program's name first.
---@field environment? table<string, string|false> Overrides panto's environment; false removes a variable.
---@field cwd? string
---@field stdio integer[] The descriptors that become 0, 1 and 2. The child gets no others.
---@field new_session? boolean Lead a process group, with no controlling terminal.
---@field pre_exec? userdata A hook from `panto.kernel.confinement`, which runs in the child before exec.

---@param options panto.kernel.SpawnOptions
---@return integer? pid
---@return string? err
function M.spawn(options) end

--- Returns nothing while the child runs. If a signal terminated it, `code` is 128 plus the signal number.
---@param pid integer
---@return integer? code
---@return integer? signal
function M.reap(pid) end

return M
