---@meta panto.kernel.jobs
---@class panto.kernel.jobs
---@field fd integer Readable when `take_ready_ids` would return an id.
local M = {}

--- Work on another thread. `std.system.async.thread_jobs` waits on it; closing it stops the work.
---@class panto.kernel.Job
---@field id integer
---@field take fun(self): "message"|"pending"|"done", ...
---@field close fun(self)

--- Returns the jobs that have sent a message or ended since the last call.
---@return integer[] ids
function M.take_ready_ids() end

return M
