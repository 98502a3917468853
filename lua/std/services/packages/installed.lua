--- Reads the installed rocks from the directories of the tree, without loading LuaRocks.
local fs = require "std.system.fs"
local tables = require "std.util.tables"
local staging = require "std.services.staging"

local M = {}

---@class panto.InstalledRock
---@field name string
---@field version string
---@field directory string Contains its rockspec and the list of its files.

--- Returns the installed versions of the rock `name`. LuaRocks keeps an older version while another rock needs it.
---@param name string
---@return panto.InstalledRock[]
function M.list_versions(name)
  local directory = staging.get_paths().rocks .. "/" .. name
  return tables.map(fs.list(directory) or {}, function(version)
    local rock = { name = name, version = version, directory = directory .. "/" .. version }
    return fs.kind(rock.directory .. "/rock_manifest") and rock
  end)
end

---@return panto.InstalledRock[]
function M.list_rocks()
  local rocks = {}
  for _, name in ipairs(fs.list(staging.get_paths().rocks) or {}) do
    tables.extend(rocks, M.list_versions(name))
  end
  return rocks
end

--- Returns the installed rock for `spec`. A pinned spec requires its version; any other spec accepts every version.
---@param spec panto.RockSpec
---@return panto.InstalledRock?
function M.find_rock(spec)
  for _, rock in ipairs(M.list_versions(spec.name)) do
    if not spec.pin or spec.pin == rock.version or spec.pin == rock.version:match "^(.*)%-%d+$" then
      return rock
    end
  end
end

--- Returns the rock's files as nested tables, under keys such as `lua` and `lib`.
---@param rock panto.InstalledRock
---@return table
function M.read_manifest(rock)
  local environment = {}
  local chunk = loadfile(rock.directory .. "/rock_manifest", "t", environment)
  if chunk and pcall(chunk) and type(environment.rock_manifest) == "table" then
    return environment.rock_manifest
  end
  return {}
end

--- Returns whether the rock has a C module.
---@param rock panto.InstalledRock
---@return boolean
function M.is_compiled(rock)
  return M.read_manifest(rock).lib ~= nil
end

--- Returns the path of a compiled rock's source rock, which allows rebuilding it without a server.
---@param rock panto.InstalledRock
---@return string
function M.get_source_path(rock)
  return ("%s/%s-%s.src.rock"):format(rock.directory, rock.name, rock.version)
end

--- Returns the path of the tree's backup, which exists during a transaction and after one whose process was killed.
---@return string
function M.get_backup_directory()
  return staging.get_paths().root .. ".undo"
end

return M
