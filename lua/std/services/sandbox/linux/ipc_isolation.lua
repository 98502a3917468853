--- Blocks signals and socket connections from commands to other programs. A tmux server, for example, would run any
--- command outside the sandbox.
local landlock = require "panto.kernel.landlock"
local path_rules = require "std.services.sandbox.path_rules"
local kernel = require "panto.kernel.confinement"
local system = require "panto.kernel.system"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- The Landlock ABI versions that added rules for signals, and for sockets with a path.
local SIGNAL_ABI <const> = 6
local SOCKET_ABI <const> = 9

--- Returns the existing sockets, and directories of sockets, that `socket_rules` grant.
---@param socket_rules panto.PathRule[]
---@param layout panto.FileLayout
---@return string[]
function M.list_granted_sockets(socket_rules, layout)
  local sockets = {}
  for _, rule in ipairs(socket_rules) do
    local kind = path_rules.find_container(rule.path, layout.writable) and layout:get_kind(rule.path)
    local is_granted = kind == "socket" or (kind == "directory" and rule.subpattern == "**")
    if is_granted and uv.fs_realpath(rule.path) == rule.path then
      table.insert(sockets, rule.path)
    end
  end
  return sockets
end

--- Returns the real paths of the common sockets that give access to keys or to processes outside the sandbox.
---@return string[]
local function find_well_known_sockets()
  local runtime_directory = os.getenv "XDG_RUNTIME_DIR" or ("/run/user/" .. uv.getuid())
  local candidates = {
    (os.getenv "TMUX" or ""):match "^[^,]*",
    ("%s/tmux-%d/default"):format(os.getenv "TMUX_TMPDIR" or "/tmp", uv.getuid()),
    os.getenv "SSH_AUTH_SOCK" or "",
    "/run/docker.sock",
    runtime_directory .. "/docker.sock",
    runtime_directory .. "/bus",
    runtime_directory .. "/systemd/private",
  }
  local real_paths = tables.map(candidates, function(path)
    return (uv.fs_realpath(path))
  end)
  return tables.list_keys(tables.to_set(real_paths))
end

--- The state that outlives a sandbox, so that a background command can still be stopped after an approval or a reload.
---@class panto.IpcIsolation
---@field package launchers table<string, userdata>
---@field package well_known_sockets string[] Found once, because a socket that a command creates later is its own.
local IpcIsolation = {}
IpcIsolation.__index = IpcIsolation

--- Commands from one launcher can signal each other and use each other's sockets, and those of no other process.
---@param process_group string
---@param granted_sockets string[]
---@return userdata? launcher Nil, with no error, if the Landlock ABI is too old.
---@return string? err
function IpcIsolation:get_launcher(process_group, granted_sockets)
  -- A command with fewer rights must not reach a server that runs with more.
  local key_parts = { process_group }
  for _, path in ipairs(granted_sockets) do
    table.insert(key_parts, system.get_fingerprint(path) or "")
  end
  local key = table.concat(key_parts, "\0")
  if self.launchers[key] or landlock.abi < SIGNAL_ABI then
    return self.launchers[key]
  end
  local ruleset, ruleset_error = landlock.create_ipc_ruleset(granted_sockets)
  if not ruleset then
    return nil, ruleset_error
  end
  self.launchers[key] = kernel.create_launcher(ruleset)
  return self.launchers[key]
end

--- Returns mounts that hide the well-known sockets, if Landlock cannot deny connections to them.
---@param layout panto.FileLayout
---@param granted_sockets string[]
---@return panto.kernel.Mount[]
function IpcIsolation:plan_socket_mounts(layout, granted_sockets)
  local mounts = {}
  for _, path in ipairs(self.well_known_sockets) do
    local is_exposed = layout:get_kind(path) == "socket"
      and not path_rules.find_container(path, granted_sockets)
      and not path_rules.find_container(path, layout.hidden)
    if is_exposed then
      table.insert(mounts, { path = path, kind = "hide_file" })
    end
  end
  return mounts
end

---@return panto.IpcIsolation
function M.new()
  local well_known_sockets = landlock.abi < SOCKET_ABI and find_well_known_sockets() or {}
  return setmetatable({ launchers = {}, well_known_sockets = well_known_sockets }, IpcIsolation)
end

return M
