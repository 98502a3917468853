--- The rocks that provide extensions. When nothing is missing, this module starts no process and loads no LuaRocks.
local lazy_require = require "std.util.lazy_require"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local uv = require "luv"
local installed = lazy_require "std.services.packages.installed"
local installer = lazy_require "std.services.packages.installer"
local rock_specs = lazy_require "std.services.packages.spec"

local M = {}

---@param path string
---@return boolean
local function is_existing_path(path)
  return uv.fs_access(path, "") == true
end

---@param specs panto.RockSpec[]
---@return panto.RockSpec[]
local function filter_missing_specs(specs)
  return tables.filter(specs, function(spec)
    return not installed.find_rock(spec)
  end)
end

--- Installs the missing rocks of `extensions.rocks`, and rebuilds C rocks that were built for another ABI.
---@async
---@param config panto.Config
---@param report_progress? fun(message: string)
---@return string[] errors
function M.ensure_rocks(config, report_progress)
  local has_rocks = config.extensions.rocks[1] ~= nil
  local has_data_home, tree_paths = pcall(staging.get_paths)
  if not has_data_home then
    return has_rocks and { tostring(tree_paths) } or {}
  end
  local specs, errors = {}, {}
  local needs_installer = is_existing_path(tree_paths.rebuild)
  if has_rocks then
    specs, errors = rock_specs.parse_specs(config.extensions.rocks)
    local was_interrupted = is_existing_path(installed.get_backup_directory())
    needs_installer = needs_installer or was_interrupted or filter_missing_specs(specs)[1] ~= nil
  end
  if needs_installer then
    tables.extend(errors, installer.install_missing_rocks(config, specs, report_progress))
  end
  return errors
end

--- Returns a message for each invalid spec and for each change that `ensure_rocks` would make. Changes nothing.
---@param config panto.Config
---@return string[]
function M.list_missing_rocks(config)
  local specs, messages = rock_specs.parse_specs(config.extensions.rocks)
  local template = "the rock %s is not installed; the next start installs it, as does `panto extension update %s`"
  for _, spec in ipairs(filter_missing_specs(specs)) do
    table.insert(messages, template:format(spec.text, spec.name))
  end
  if is_existing_path(staging.get_paths().rebuild) then
    table.insert(messages, "C rocks that were built for another panto may not load until the next start rebuilds them")
  end
  return messages
end

return M
