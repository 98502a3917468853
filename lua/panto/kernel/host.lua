---@meta panto.kernel.host
---@class panto.kernel.host
---@field version string
---@field update_url? string What `PANTO_UPDATE_URL` was during the build.
---@field abi integer What the tree's `panto.so` must have been built for.
---@field embedded boolean False when a stock Lua has loaded panto as a module.
local M = {}

--- The handler runs as a message handler does, on the stack of the luv callback that failed.
---@param handler? fun(err: any)
function M.on_callback_error(handler) end

--- Lua source that each new luv thread runs first.
---@param source string
function M.set_thread_prelude(source) end

return M
