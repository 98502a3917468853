---@meta panto.kernel.interpreter
local M = {}

--- Makes `warn` work as in a stock Lua: off until `@on`, then printed on stderr.
function M.print_warnings() end

--- Makes SIGPIPE terminate the process once its stdout or stderr has no reader. A write to any other closed pipe or
--- socket only returns an error.
function M.exit_on_broken_pipe() end

--- Call just before closing the state, which otherwise crashes if a luv handle is still closing.
function M.prepare_to_close() end

return M
