---@meta panto.kernel.confinement
--- Confines child processes. These functions exist only on Linux.
local M = {}

--- The descriptors of a mount namespace, which exists for as long as they are referenced.
---@class panto.kernel.MountNamespace
---@field user_namespace? userdata
---@field mount_namespace? userdata
---@field root? { fd: integer }

--- A confined child also gets no_new_privs, and panto itself can no longer dump core. A child that enters a mount
--- namespace needs a `cwd`.
---@class panto.kernel.Confinement: panto.kernel.MountNamespace
---@field ruleset userdata From `panto.kernel.landlock`.
---@field launcher? userdata Creates the child, which then inherits the launcher's ruleset too.
---@field capabilities integer A bit mask of the Linux capabilities below 32 that the child retains.

--- A pinned path cannot be renamed or removed. `terminals` mounts a new, empty devpts.
---@class panto.kernel.Mount
---@field path string
---@field kind "pin"|"read_only"|"hide_file"|"hide_directory"|"terminals"

--- Creates a mount namespace and applies `mounts` in order.
---@param mounts panto.kernel.Mount[]
---@return panto.kernel.MountNamespace? namespace
---@return string? err
function M.create_mount_namespace(mounts) end

--- Creates a launcher, whose children share one Landlock domain under `ruleset` and can set only their own resource
--- limits. Its process starts with the first child, and restarts if it has been killed.
---@param ruleset userdata
---@return userdata launcher
function M.create_launcher(ruleset) end

--- Returns the `pre_exec` option of `panto.kernel.process.spawn` that applies `confinement`.
---@param confinement panto.kernel.Confinement
---@return userdata hook
function M.create_hook(confinement) end

return M
