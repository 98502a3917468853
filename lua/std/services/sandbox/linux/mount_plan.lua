--- Plans the mounts that protect paths inside writable directories, which Landlock's allow-only rules cannot express.
local path_rules = require "std.services.sandbox.path_rules"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- Pins `path` and its ancestors below the writable root, which a command could otherwise rename and recreate.
---@param mount_kinds table<string, string?>
---@param path string
---@param layout panto.FileLayout
local function pin_with_ancestors(mount_kinds, path, layout)
  local writable_root = path_rules.find_container(path, layout.writable)
  while path ~= writable_root do
    mount_kinds[path] = mount_kinds[path] or "pin"
    path = paths.dirname(path)
  end
end

--- Returns the mounts for the paths that `is_mountable` accepts, with each directory before its contents.
---@param mount_kinds table<string, string?>
---@param is_mountable fun(path: string): boolean
---@return panto.kernel.Mount[]
local function list_mounts(mount_kinds, is_mountable)
  return tables.map(tables.filter(tables.list_keys(mount_kinds), is_mountable), function(path)
    return { path = path, kind = mount_kinds[path] }
  end)
end

--- Returns the denied paths, and the symlinks to them, that a command could change without a mount.
---@param layout panto.FileLayout
---@return string[]
function M.list_exposed_denied_paths(layout)
  return tables.filter(tables.concat_lists(layout.hidden, layout.read_only, layout.symlinks), function(path)
    return path_rules.find_container(path, layout.writable)
  end)
end

--- Returns the mounts for the exposed denied paths. Every other hidden directory is mounted too, because the right
--- to list its parent would reveal the names in it.
---@param layout panto.FileLayout
---@return panto.kernel.Mount[]
function M.plan_denied_mounts(layout)
  local mount_kinds = {}
  for _, path in ipairs(M.list_exposed_denied_paths(layout)) do
    pin_with_ancestors(mount_kinds, path, layout)
  end
  for _, path in ipairs(layout.read_only) do
    if mount_kinds[path] then
      mount_kinds[path] = "read_only"
    end
  end
  for _, path in ipairs(layout.hidden) do
    if layout:get_kind(path) == "directory" then
      mount_kinds[path] = "hide_directory"
    elseif mount_kinds[path] then
      mount_kinds[path] = "hide_file"
    end
  end
  local is_hidden = tables.to_set(layout.hidden)
  return list_mounts(mount_kinds, function(path)
    return path ~= "/" and not path_rules.has_ancestor_in(path, is_hidden)
  end)
end

--- Returns those of `protected_paths` that exist and that commands could write. `layout` watches them from now on.
---@param layout panto.FileLayout
---@param protected_paths string[]
---@return string[]
function M.list_exposed_protected_paths(layout, protected_paths)
  return tables.filter(protected_paths, function(path)
    return path_rules.find_container(path, layout.writable)
      and not path_rules.find_container(path, layout.hidden)
      and layout:get_kind(path)
  end)
end

--- Returns the mounts that make `exposed_paths` read-only.
---@param layout panto.FileLayout
---@param exposed_paths string[]
---@return panto.kernel.Mount[]
function M.plan_protected_mounts(layout, exposed_paths)
  local mount_kinds = {}
  for _, path in ipairs(exposed_paths) do
    pin_with_ancestors(mount_kinds, path, layout)
    mount_kinds[path] = "read_only"
  end
  return list_mounts(mount_kinds, function(path)
    -- A path below a symlink is mounted under its real name.
    local directory = paths.dirname(path)
    return uv.fs_realpath(directory) == directory
  end)
end

return M
