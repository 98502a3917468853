--- Stages one part of the data directory, one process at a time.
local assets = require "panto.kernel.assets"
local manifest = require "std.services.staging.manifest"
local directory_sync = require "std.services.staging.directory_sync"
local fs = require "std.system.fs"
local tables = require "std.util.tables"
local layout = require "std.services.staging.layout"
local uv = require "luv"

local M = {}

---@class panto.StageOptions
---@field repair? boolean Check every file, even if the manifest is current.
---@field reset? boolean Restore the shipped files, and save edited ones next to them.

---@param paths panto.TreePaths
---@param options panto.StageOptions
---@return panto.TreeChange[]? changes
---@return string? err
local function stage_base_layer(paths, options)
  local changes = {}
  local config_path = paths.data .. "/config.toml"
  if not uv.fs_lstat(config_path) then
    -- Private, because users paste API keys into it.
    local ok, err = directory_sync.write_file(
      config_path,
      { content = assert(assets.read "runtime-tree/config.toml"), private = true }
    )
    if not ok then
      return nil, err
    end
    changes[1] = { action = "created", path = config_path }
  end
  local agent_changes, err = directory_sync.sync_directory {
    root = paths.agent,
    header = layout.build_manifest_header("agent", paths),
    files = manifest.list_agent_files(),
    keep_edits = not options.reset,
  }
  if not agent_changes then
    return nil, err
  end
  return tables.extend(changes, agent_changes)
end

--- Runs before the new ABI marker is written, so that a kill between the two steps cannot lose the rebuild request.
---@param paths panto.TreePaths
---@param files panto.StagedFile[]
---@return true? ok
---@return string? err
local function request_rebuild(paths, files)
  local previous = fs.read(paths.root .. "/" .. manifest.ABI_MARKER)
  for _, file in ipairs(files) do
    if file.name == manifest.ABI_MARKER and previous and previous ~= file.content then
      return directory_sync.write_file(paths.rebuild, { content = previous })
    end
  end
  return true
end

---@param paths panto.TreePaths
---@return panto.TreeChange[]? changes
---@return string? err
local function stage_rocks(paths)
  local files = manifest.list_root_files(paths)
  local ok, err = request_rebuild(paths, files)
  if not ok then
    return nil, err
  end
  local changes, sync_err = directory_sync.sync_directory {
    root = paths.root,
    header = layout.build_manifest_header("root", paths),
    files = files,
    keep_edits = false,
  }
  if not changes then
    return nil, sync_err
  end
  ok, err = fs.mkdir(paths.rocks)
  return ok and changes, err
end

---@async
---@param part panto.TreePart
---@param paths panto.TreePaths
---@param options? panto.StageOptions
---@return panto.TreeChange[]? changes
---@return string? err
function M.stage_part(part, paths, options)
  options = options or {}
  local created, err = fs.mkdir(paths.data, fs.PRIVATE_DIRECTORY)
  if not created then
    return nil, err
  end
  local lock <close>, lock_err = fs.lock(paths.data .. "/.staging.lock")
  if not lock then
    return nil, lock_err
  elseif not options.repair and layout.is_current(part, paths) then
    return {}
  elseif part == "agent" then
    return stage_base_layer(paths, options)
  end
  return stage_rocks(paths)
end

return M
