---@meta panto.kernel.watchdog
--- Calls a function in the middle of running Lua. It may raise, or return true to make the running
--- coroutine yield. There is one callback for the process: the latest.
local M = {}

---@alias panto.kernel.Watchdog fun(yieldable: boolean): boolean?

--- Calls back each time the process has used this much more CPU time. Zero stops the timer.
---@param milliseconds integer
---@param callback panto.kernel.Watchdog
function M.on_cpu_time(milliseconds, callback) end

--- Calls back on the next SIGINT; one after that ends the process. Nil restores the default.
---@param callback? panto.kernel.Watchdog
function M.on_interrupt(callback) end

return M
