---@meta panto.kernel.landlock
local M = {}

--- The kernel's version of Landlock; 0 if it has none.
---@type integer
M.abi = 0

--- A right applies to everything beneath its path. A path that is missing or is a symlink grants nothing.
---@class panto.kernel.LandlockRules
---@field read string[] Read, execute and list.
---@field list string[]
---@field write string[] With renames, sockets and ioctls, but not the creation of devices.
---@field network boolean

---@param rules panto.kernel.LandlockRules
---@return userdata? ruleset
---@return string? err
function M.create_ruleset(rules) end

--- Creates a ruleset that does not restrict files, but blocks signals and Unix socket connections to processes outside
--- its domain. Signals and abstract sockets require ABI 6, and sockets with a path ABI 9.
---@param sockets string[] Sockets, or directories of sockets, that stay accessible.
---@return userdata? ruleset
---@return string? err
function M.create_ipc_ruleset(sockets) end

return M
