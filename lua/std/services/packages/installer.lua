--- Changes the rocks tree, with one lock for all processes and one transaction for each rock.
local fs = require "std.system.fs"
local installed = require "std.services.packages.installed"
local luarocks_process = require "std.services.packages.luarocks_process"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local transaction = require "std.services.packages.transaction"
local uv = require "luv"

local M = {}

local EMPTY_MANIFEST <const> = "commands = {}\ndependencies = {}\nmodules = {}\nrepository = {}\n"

--- Holds the tree's lock. Store it in a `<close>` variable.
---@class panto.RockInstaller
---@field private lock panto.File
---@field private servers? string[]
---@field private report_progress fun(message: string)
local Installer = {}
Installer.__index = Installer

function Installer:__close()
  self.lock:close()
end

--- Runs one LuaRocks command in a transaction.
---@async
---@param request panto.LuarocksRequest
---@param options? panto.LuarocksOptions
---@return true? ok
---@return string? err
---@return integer? exit_code
function Installer:run_luarocks(request, options)
  return transaction.run_transaction(function()
    -- Avoids LuaRocks' warning about a missing manifest on the first install.
    local rocks_directory = staging.get_paths().rocks
    if not (fs.list(rocks_directory) or {})[1] then
      fs.write(rocks_directory .. "/manifest", EMPTY_MANIFEST)
    end
    return luarocks_process.run_luarocks(
      tables.merge(request, { servers = self.servers }),
      tables.merge(options, { lock = self.lock })
    )
  end)
end

--- Installs the packed rock `file`, or without it the newest version that `spec` allows.
---@async
---@param spec panto.RockSpec
---@param file? string
---@return true? ok
---@return string? err
function Installer:install_rock(spec, file)
  self.report_progress("Installing the rock " .. spec.text)
  local request = { args = { "install", spec.name }, spec = spec.text }
  if file then
    request = { args = { "install", file, "--force" } }
  end
  local ok, err = self:run_luarocks(request)
  if not ok then
    return nil, ("could not install the rock %s: %s"):format(spec.text, err)
  end
  return true
end

---@async
---@param name string
---@return true? ok
---@return string? err
function Installer:remove_rock(name)
  local ok, err = self:run_luarocks { args = { "remove", name } }
  if not ok then
    return nil, ("could not remove the rock %s: %s"):format(name, err)
  end
  return true
end

---@param a uv.fs_stat.result
---@param b uv.fs_stat.result
---@return boolean
local function is_newer(a, b)
  if a.mtime.sec ~= b.mtime.sec then
    return a.mtime.sec > b.mtime.sec
  end
  return a.mtime.nsec > b.mtime.nsec
end

---@async
---@private
---@param rock panto.InstalledRock
---@return true? ok
---@return string? err
function Installer:rebuild_rock(rock)
  local label = rock.name .. " " .. rock.version
  self.report_progress(("Rebuilding the rock %s for this version of panto"):format(label))
  local source = installed.get_source_path(rock)
  if not fs.kind(source) then
    source = ("%s/%s-%s.rockspec"):format(rock.directory, rock.name, rock.version)
  end
  -- LuaRocks removes the rock's directory before it has finished reading from it, so the backup is used instead.
  local backup_source = installed.get_backup_directory() .. source:sub(#staging.get_paths().root + 1)
  local ok, err = self:run_luarocks { args = { "build", "--force", "--keep", "--deps-mode=none", backup_source } }
  if not ok then
    local hint = ("Install it again, or run `panto rocks remove %s`."):format(rock.name)
    return nil, ("could not rebuild the rock %s: %s\n  %s"):format(label, err, hint)
  end
  return true
end

--- Rebuilds the C rocks that are older than the last ABI change. A failed rebuild is retried on the next call.
---@async
---@return string[] errors
function Installer:rebuild_stale_rocks()
  local marker_stat = uv.fs_stat(staging.get_paths().rebuild)
  if not marker_stat then
    return {}
  end
  local errors = {}
  for _, rock in ipairs(installed.list_rocks()) do
    local manifest_path = rock.directory .. "/rock_manifest"
    if installed.is_compiled(rock) and not is_newer(assert(uv.fs_stat(manifest_path)), marker_stat) then
      local ok, err = self:rebuild_rock(rock)
      if not ok then
        table.insert(errors, err)
      end
    end
  end
  if not errors[1] then
    fs.remove(staging.get_paths().rebuild)
  end
  return errors
end

--- Waits for the tree's lock, and returns an installer that holds it.
---@async
---@param config panto.Config
---@param report_progress? fun(message: string)
---@return panto.RockInstaller? installer
---@return string? err
function M.open_installer(config, report_progress)
  report_progress = report_progress or function() end
  local lock, err = transaction.acquire_lock(report_progress)
  if not lock then
    return nil, "cannot change the installed rocks: " .. err
  end
  local installer = { lock = lock, servers = config.extensions.rocks_servers, report_progress = report_progress }
  return (setmetatable(installer, Installer))
end

--- Rebuilds stale C rocks, and installs each of `specs` that is missing.
---@async
---@param config panto.Config
---@param specs panto.RockSpec[]
---@param report_progress? fun(message: string)
---@return string[] errors
function M.install_missing_rocks(config, specs, report_progress)
  local installer <close>, lock_error = M.open_installer(config, report_progress)
  if not installer then
    return { lock_error }
  end
  local errors = installer:rebuild_stale_rocks()
  for _, spec in ipairs(specs) do
    -- Another process may have installed it while this one waited for the lock.
    if not installed.find_rock(spec) then
      local ok, err = installer:install_rock(spec)
      if not ok then
        table.insert(errors, err)
      end
    end
  end
  return errors
end

return M
