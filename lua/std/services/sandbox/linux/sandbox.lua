--- Builds the Landlock ruleset, the mount namespace and the launcher that enforce one spec.
local devices = require "std.services.sandbox.linux.devices"
local file_layout = require "std.services.sandbox.file_layout"
local fs = require "std.system.fs"
local ipc_isolation = require "std.services.sandbox.linux.ipc_isolation"
local landlock = require "panto.kernel.landlock"
local mount_plan = require "std.services.sandbox.linux.mount_plan"
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local kernel = require "panto.kernel.confinement"
local tables = require "std.util.tables"

local M = {}

--- Every program needs these, whatever is granted.
local SYSTEM_PATHS <const> = {
  "/usr",
  "/bin",
  "/sbin",
  "/lib",
  "/lib32",
  "/lib64",
  "/nix/store",
  "/etc/ld.so.cache",
  "/dev/random",
  "/dev/urandom",
}
local BASIC_DEVICES <const> = { "/dev/null", "/dev/zero", "/dev/full" }
local TERMINAL_DEVICES <const> = { "/dev/tty", "/dev/ptmx" }
local PSEUDO_TERMINALS <const> = "/dev/pts"

--- CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE and NET_RAW. Root's other
--- capabilities include those that remove mounts, open files by handle and read other processes.
local RETAINED_CAPABILITIES <const> = tonumber("11111011", 2) | 1 << 10 | 1 << 13

---@class panto.LinuxSandbox: panto.Sandbox
---@field package layout panto.FileLayout
---@field package confinement panto.kernel.Confinement
---@field package temporary_directory? string Replaces `TMPDIR`.
---@field package checked_paths string[] The list that `protected_paths` was last selected from.
local Sandbox = {}
Sandbox.__index = Sandbox

--- Returns a copy of the spawn `options` that runs the command in this sandbox.
---@param options panto.SpawnOptions
---@return panto.SpawnOptions
function Sandbox:wrap_command(options)
  local env = tables.merge({ TMPDIR = self.temporary_directory }, options.env)
  return tables.merge(options, { pre_exec = kernel.create_hook(self.confinement), env = env })
end

---@param protected_paths string[] The current value for the spec's field.
---@return boolean
function Sandbox:is_current(protected_paths)
  if not self.layout:is_current() then
    return false
  elseif protected_paths == self.checked_paths then
    return true
  end
  local exposed_paths = mount_plan.list_exposed_protected_paths(self.layout, protected_paths)
  if table.concat(exposed_paths, "\0") ~= table.concat(self.protected_paths, "\0") then
    return false
  end
  self.checked_paths = protected_paths
  return true
end

---@param layout panto.FileLayout
---@param protected_paths string[]
---@param socket_mounts panto.kernel.Mount[]
---@return panto.kernel.MountNamespace? namespace
---@return string? err
local function create_mount_namespace(layout, protected_paths, socket_mounts)
  local mounts = mount_plan.plan_protected_mounts(layout, protected_paths)
  tables.extend(mounts, mount_plan.plan_denied_mounts(layout))
  tables.extend(mounts, socket_mounts)
  if fs.kind(PSEUDO_TERMINALS) and not path_rules.find_container(PSEUDO_TERMINALS, layout.hidden) then
    table.insert(mounts, { path = PSEUDO_TERMINALS, kind = "terminals" })
  end
  return kernel.create_mount_namespace(mounts)
end

---@param spec panto.SandboxSpec
---@param namespace? panto.kernel.MountNamespace
---@return string[]
local function list_usable_devices(spec, namespace)
  if not spec.terminals then
    return BASIC_DEVICES
  end
  -- The namespace's terminals are a separate file system, which is reachable only through the namespace's root.
  local root = namespace and "/proc/self/fd/" .. namespace.root.fd or ""
  return tables.concat_lists(BASIC_DEVICES, TERMINAL_DEVICES, { root .. PSEUDO_TERMINALS })
end

---@param spec panto.SandboxSpec
---@param layout panto.FileLayout
---@param namespace? panto.kernel.MountNamespace
---@param unmounted_paths string[] The denied paths in writable directories that no mount covers.
---@return userdata? ruleset
---@return string? err
local function create_ruleset(spec, layout, namespace, unmounted_paths)
  local unreadable_paths = tables.filter(layout.hidden, function(path)
    return not (namespace and path_rules.find_container(path, layout.writable))
  end)
  tables.extend(unreadable_paths, devices.list_raw_devices("/dev", spec.granted))
  local readable_paths, listable_paths = layout:expand_excluding(layout.readable, unreadable_paths)
  -- `expand_excluding` misses a writable path below a directory that cannot be listed.
  for _, path in ipairs(layout.writable) do
    if path_rules.find_container(path, layout.readable) and not layout.listed[path] then
      table.insert(readable_paths, path)
    end
  end
  local system_paths = layout:expand_excluding(SYSTEM_PATHS, layout.hidden)
  local writable_paths = layout:expand_excluding(layout.writable, unmounted_paths)
  local usable_devices = list_usable_devices(spec, namespace)
  return landlock.create_ruleset {
    read = tables.concat_lists(readable_paths, system_paths, usable_devices),
    list = listable_paths,
    write = tables.concat_lists(writable_paths, usable_devices),
    network = spec.network,
  }
end

---@param layout panto.FileLayout
---@param unmounted_paths string[]
---@param namespace_error? string
---@return string?
local function describe_limitation(layout, unmounted_paths, namespace_error)
  if unmounted_paths[1] then
    local message = "this system gives panto no mount namespace (%s), so to protect %s, commands cannot create or "
      .. "remove files directly in the directories above it"
    return message:format(namespace_error, paths.display(unmounted_paths[1]))
  elseif layout.is_search_truncated then
    return "a deny rule with wildcards spans too many files to search, so commands may reach deep ones that it matches"
  end
end

--- Creates and returns `spec.private_directory` if commands cannot use the ordinary temporary directory.
---@param spec panto.SandboxSpec
---@param unmounted_paths string[]
---@return string?
local function prepare_temporary_directory(spec, unmounted_paths)
  local is_needed = spec.needs_private_directory
  for _, path in ipairs(unmounted_paths) do
    is_needed = is_needed or paths.inside(path, spec.temporary_directory) ~= nil
  end
  if is_needed and fs.mkdir(spec.private_directory, fs.PRIVATE_DIRECTORY) then
    return spec.private_directory
  end
end

---@param spec panto.SandboxSpec
---@param state { ipc_isolation: panto.IpcIsolation? }
---@return panto.Sandbox? sandbox
---@return string? err
function M.new(spec, state)
  state.ipc_isolation = state.ipc_isolation or ipc_isolation.new()
  local layout = file_layout.new(spec.granted, spec.denied, spec.project)
  local sockets = ipc_isolation.list_granted_sockets(spec.sockets, layout)
  local protected_paths = mount_plan.list_exposed_protected_paths(layout, spec.protected_paths)
  local socket_mounts = state.ipc_isolation:plan_socket_mounts(layout, sockets)
  local namespace, namespace_error = create_mount_namespace(layout, protected_paths, socket_mounts)
  local unmounted_paths = namespace and {} or mount_plan.list_exposed_denied_paths(layout)
  local temporary_directory = prepare_temporary_directory(spec, unmounted_paths)
  local ruleset, ruleset_error = create_ruleset(spec, layout, namespace, unmounted_paths)
  if not ruleset then
    return nil, ruleset_error
  end
  local launcher, launcher_error = state.ipc_isolation:get_launcher(spec.process_group, sockets)
  if launcher_error then
    return nil, launcher_error
  end
  local sandbox = setmetatable({
    layout = layout,
    confinement = tables.merge(
      namespace,
      { ruleset = ruleset, launcher = launcher, capabilities = RETAINED_CAPABILITIES }
    ),
    temporary_directory = temporary_directory,
    writable_paths = layout.writable,
    hidden_paths = layout.hidden,
    protected_paths = protected_paths,
    checked_paths = spec.protected_paths,
    limitation = describe_limitation(layout, unmounted_paths, namespace_error),
  }, Sandbox)
  return sandbox
end

return M
