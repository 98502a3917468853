--- `panto run BUNDLE`: runs the agent with a directory or an archive in place of the user and project layers.
local async = require "std.system.async"
local console = require "std.cli.console"
local default_command = require "std.cli.default_command"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"

local archive = lazy_require "std.services.packages.archive"

local LAYER_SUBDIRECTORIES <const> =
  { extensions = true, tools = true, plugins = true, skills = true, commands = true, agents = true }

--- Returns the root of an extracted bundle. An archive usually wraps the bundle in one top-level directory.
---@param directory string
---@return string
local function find_bundle_root(directory)
  local names = fs.list(directory) or {}
  if #names ~= 1 or LAYER_SUBDIRECTORIES[names[1]] then
    return directory
  end
  local child_path = directory .. "/" .. names[1]
  return fs.kind(child_path) == "directory" and child_path or directory
end

---@async
---@param options table<string, any>
---@param subcommands panto.Subcommands
---@return integer? status
local function run_bundle(options, subcommands)
  local bundle_path = table.remove(options, 1)
  console.check_usage(bundle_path, "name a bundle: panto run BUNDLE [OPTIONS] [PROMPT]")
  if console.check_usage(fs.stat(bundle_path)).type == "directory" then
    options.bundle = paths.resolve(bundle_path)
    return default_command.run(options, subcommands)
  end
  local temporary_directory = console.check_result(fs.temporary_folder "panto-bundle")
  local _ <close> = async.defer(function()
    fs.remove(temporary_directory)
  end)
  console.check_usage(archive.extract_archive(bundle_path, temporary_directory))
  options.bundle = find_bundle_root(temporary_directory)
  return default_command.run(options, subcommands)
end

---@type panto.Subcommand
return {
  summary = "Run the agent from a bundle: a directory or .tar.gz with the layout of the config directory",
  usage = "run BUNDLE [OPTIONS] [PROMPT]",
  takes_path = true,
  flags = default_command.flags,
  accepts_extension_flags = true,
  run = run_bundle,
}
