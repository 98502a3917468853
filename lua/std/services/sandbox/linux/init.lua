--- The sandbox back end for Linux: Landlock, and a mount namespace where the system allows one.
local lazy_require = require "std.util.lazy_require"
local checked_io = lazy_require "std.services.sandbox.linux.checked_io"
local landlock = lazy_require "panto.kernel.landlock"
local linux_sandbox = lazy_require "std.services.sandbox.linux.sandbox"
local kernel = lazy_require "panto.kernel.confinement"

---@class panto.LinuxSandboxBackend: panto.SandboxBackend
local M = { SHARED_MEMORY_DIRECTORY = "/dev/shm" }

--- The Landlock ABI versions that added renames between directories, and TCP rules.
local RENAME_ABI <const> = 2
local NETWORK_ABI <const> = 4

--- What Landlock cannot prevent before each ABI version.
local ABI_LIMITATIONS <const> = {
  { abi = 3, action = "truncating any file that you can write" },
  { abi = 6, action = "signaling your other processes" },
  { abi = 9, action = "connecting to any Unix socket, such as Docker's" },
}

function M.get_unavailable_reason(network)
  if landlock.abi < RENAME_ABI then
    return "this system cannot confine commands, which requires Linux 5.19 or later with Landlock enabled"
  elseif landlock.abi < NETWORK_ABI and not network then
    return "this system cannot block the network for commands, which requires Linux 6.7 or later"
  end
end

---@return string[]
local function list_limitations()
  local limitations = {}
  for _, limitation in ipairs(ABI_LIMITATIONS) do
    if landlock.abi < limitation.abi then
      table.insert(
        limitations,
        ("this kernel cannot stop a command from %s; a later Linux can"):format(limitation.action)
      )
    end
  end
  local namespace, err = kernel.create_mount_namespace {}
  if not namespace then
    local message = "there are no mount namespaces (%s), so commands can open your other terminals, and cannot create "
      .. "files directly in a writable directory that contains a denied path; allow user namespaces to fix that"
    table.insert(limitations, message:format(err))
  end
  return limitations
end

function M.get_support(network)
  local unavailable_reason = M.get_unavailable_reason(network)
  return {
    name = ("Landlock ABI %d"):format(landlock.abi),
    available = not unavailable_reason,
    unavailable_reason = unavailable_reason,
    limitations = unavailable_reason and {} or list_limitations(),
  }
end

function M.prepare(spec, state)
  return linux_sandbox.new(spec, state)
end

function M.open_checked(path)
  return checked_io.open_file(path)
end

function M.write_checked(path, data, mode)
  return checked_io.write_file(path, data, mode)
end

function M.remove_checked(path)
  return checked_io.remove_entry(path)
end

return M
