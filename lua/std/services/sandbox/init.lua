--- The interface between permissions and the operating system's confinement of commands.
local lazy_require = require "std.util.lazy_require"
local linux = lazy_require "std.services.sandbox.linux"
local none = lazy_require "std.services.sandbox.none"
local uv = require "luv"

local M = {}

local BACKEND <const> = uv.os_uname().sysname == "Linux" and linux or none

--- What confined commands may do. It is plain data, so a back end knows nothing of permission rules.
---@class panto.SandboxSpec
---@field granted panto.PathRule[]
---@field denied panto.PathRule[] These override `granted`.
---@field protected_paths string[] Paths that stay read-only inside a writable directory. They need not exist.
---@field sockets panto.PathRule[] The Unix sockets, or directories of them, that commands may connect to.
---@field network boolean
---@field terminals boolean Commands may create pseudo-terminals.
---@field project string The directory in which a deny rule that starts with `**` is searched for.
---@field process_group string Commands may signal each other only if their specs have the same value.
---@field temporary_directory string
---@field private_directory string Becomes `TMPDIR` if commands cannot write to `temporary_directory`.
---@field needs_private_directory boolean `private_directory` must become `TMPDIR` in any case.

---@class panto.SandboxSupport
---@field name string The mechanism and its version.
---@field available boolean
---@field unavailable_reason? string
---@field limitations string[] What this system cannot enforce, each with a hint.

---@class panto.Sandbox
---@field wrap_command fun(self: panto.Sandbox, options: panto.SpawnOptions): panto.SpawnOptions
---@field is_current fun(self: panto.Sandbox, protected_paths: string[]): boolean Whether it still matches the disk.
---@field writable_paths string[]
---@field hidden_paths string[] The existing paths that commands cannot read.
---@field protected_paths string[] The paths of the spec's `protected_paths` that it had to make read-only.
---@field limitation? string The part of the spec that it cannot enforce.

---@class panto.SandboxBackend
---@field SHARED_MEMORY_DIRECTORY? string A temporary directory that builds and tests expect to be writable.
---@field get_unavailable_reason fun(network: boolean): string? The cheap part of `get_support`, for each command.
---@field get_support fun(network: boolean): panto.SandboxSupport `network` is as in the spec.
--- `state` starts empty, and the caller passes the same table for each sandbox of a workspace.
---@field prepare fun(spec: panto.SandboxSpec, state: table): panto.Sandbox?, string?
--- These three accept a real path, and fail with the code `ESTALE` if a part of it has become a symlink.
---@field open_checked fun(path: string): panto.File?, string?, string?
---@field write_checked fun(path: string, data: string|string[], mode: integer?): true?, string?, string?
---@field remove_checked fun(path: string): true?, string?, string?

--- Returns the back end for this operating system.
---@return panto.SandboxBackend
function M.get_backend()
  return BACKEND
end

return M
