--- Recognizes a protected path by the names of its components, wherever it is and whether or not it exists.
local defaults = require "std.services.permissions.defaults"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- The entries of a git directory that are protected, with the kind of each.
local REPOSITORY_ENTRIES <const> =
  { hooks = "hooks", config = "config", ["config.worktree"] = "config", commondir = "pointer" }

--- Returns whether `directory` is a git directory. A branch may be named `hooks` or `config`, beside a `HEAD`.
---@param directory string
---@return boolean
local function is_git_directory(directory)
  return paths.basename(directory) == ".git" or uv.fs_lstat(directory .. "/HEAD") ~= nil
end

--- Returns whether `directory` holds the references of a repository, where `hooks` and `config` are branch names.
---@param directory string
---@return boolean
local function is_reference_directory(directory)
  return (directory .. "/"):find "%.git/refs/" ~= nil or (directory .. "/"):find "%.git/.-logs/" ~= nil
end

--- Returns the protection of `path` as an entry of the git directory `repository`.
---@param repository string
---@param path string
---@return panto.Protection?
local function match_repository_entry(repository, path)
  local name = path:match("^[^/]+", #repository + 2)
  local kind = REPOSITORY_ENTRIES[name]
  if kind and not is_reference_directory(repository) then
    return { kind = kind, root = repository .. "/" .. name, owner = repository }
  end
end

--- Returns the protection that the components of `path` imply, below the directory `base`.
---@param path string
---@param base string
---@return panto.Protection?
function M.match_path(path, base)
  local entry = path
  while entry ~= "/" and entry ~= base do
    local name, directory = paths.basename(entry), paths.dirname(entry)
    local protection = REPOSITORY_ENTRIES[name]
      and is_git_directory(directory)
      and match_repository_entry(directory, path)
    if protection then
      return protection
    elseif name == ".git" and entry == path then
      return { kind = "pointer", root = path, owner = path }
    end
    local children = defaults.SETTINGS[name]
    local child = path:match("^[^/]+", #entry + 2)
    if children == true then
      return { kind = "settings", root = entry, owner = directory }
    elseif children and tables.find_index(children, child) then
      return { kind = "settings", root = entry .. "/" .. child, owner = directory }
    end
    entry = directory
  end
end

return M
