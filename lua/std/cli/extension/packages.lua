--- `panto extension install`, `update` and `remove`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local fs = require "std.system.fs"
local git = require "std.services.packages.git"
local installed = require "std.services.packages.installed"
local json = require "std.json"
local installers = require "std.services.packages.installer"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local specs = require "std.services.packages.spec"
local state = require "std.services.config.state"
local tables = require "std.util.tables"
local text = require "std.util.text"

local plugin_audit = lazy_require "std.extensions.plugins.audit"

local M = {}

--- Calls `run_action` for every item and prints each result. It continues after an error.
---@async
---@generic T
---@param items T[]
---@param run_action async fun(item: T): string?, string?
---@return integer exit_code
local function run_for_each(items, run_action)
  local exit_code = 0
  for _, item in ipairs(items) do
    local summary, err = run_action(item)
    if summary then
      console.print_line(summary)
      io.stdout:flush()
    else
      console.print_warning(tostring(err))
      exit_code = console.FAILED
    end
  end
  return exit_code
end

--- Prints the capabilities that a plugin requests, and rejects a plugin whose manifest is invalid.
---@type panto.InstallValidator
local function validate_plugin(marker_path)
  if paths.basename(marker_path) ~= "plugin.toml" then
    return true
  end
  local description, err = plugin_audit.describe_directory(paths.dirname(marker_path))
  if not description then
    return nil, err
  end
  console.print_line(description)
  return true
end

--- Replaces the spec of the rock `name` in state.toml, or removes it if `spec` is nil.
---@async
---@param config panto.Config
---@param name string
---@param spec? string
---@return true? ok
---@return string? err
local function save_rock_spec(config, name, spec)
  return state.update_state(config, function(values)
    local other_specs = tables.filter(values.extensions.rocks or {}, function(item)
      return (specs.parse_spec(item) or {}).name ~= name
    end)
    values.extensions.rocks = json.array(tables.extend(other_specs, { spec }))
  end)
end

--- Returns the highest config.toml that lists the rock `name`, and its spec.
---@param config panto.Config
---@param name string
---@return string? file
---@return panto.RockSpec? spec
local function find_configured_spec(config, name)
  for index = #config.sources, 1, -1 do
    local source = config.sources[index]
    for _, spec in ipairs((specs.parse_specs((source.values.extensions or {}).rocks or {}))) do
      if spec.name == name and not source.remembered then
        return source.file, spec
      end
    end
  end
end

---@param name string
---@return string
local function format_installed_versions(name)
  return table.concat(
    tables.map(installed.list_versions(name), function(rock)
      return rock.version
    end),
    ", "
  )
end

--- Exits the command if `argument` is invalid. The spec of a packed rock pins its exact version.
---@param argument string The text after `rock:`.
---@return panto.RockSpec spec
---@return string? file The path or URL of a packed rock.
local function parse_rock_argument(argument)
  if not argument:find "%.rock$" then
    return (console.check_usage(specs.parse_spec(argument)))
  end
  local name, version = paths.basename(argument):match "^(.+)%-([^-]+%-%d+)%.[^.]+%.rock$"
  local spec = console.check_usage(
    name and specs.parse_spec(name .. " " .. version),
    argument .. ": a packed rock must have a name such as name-1.0-1.all.rock"
  )
  if argument:find "^https?://" then
    return spec, argument
  end
  local file = paths.resolve(argument)
  console.check_usage(fs.kind(file), file .. ": no such file")
  return spec, file
end

---@async
---@param config panto.Config
---@param argument string
---@return string? summary
---@return string? err
local function install_rock(config, argument)
  local spec, file = parse_rock_argument(argument)
  local config_file, configured_spec = find_configured_spec(config, spec.name)
  if configured_spec and configured_spec.pin and configured_spec.pin ~= spec.pin then
    return nil, ("%s pins %s; change it there"):format(config_file, configured_spec.text)
  end
  local installer <close>, err = installers.open_installer(config, console.print_warning)
  if not installer then
    return nil, err
  end
  local ok
  ok, err = installer:install_rock(spec, file)
  if ok then
    ok, err = save_rock_spec(config, spec.name, spec.text)
  end
  return ok and ("Installed %s %s"):format(spec.name, format_installed_versions(spec.name)), err
end

---@async
---@param options table<string, any>
---@return integer exit_code
function M.install_packages(options)
  return run_for_each(options, function(source)
    local argument = source:match "^rock:(.*)"
    if argument then
      return install_rock(command_helpers.load_trusted_config(options), argument)
    end
    return git.install_repository(source, validate_plugin)
  end)
end

---@alias panto.Package { name: string, git: panto.GitInstall?, rock: panto.RockSpec? }

---@param config panto.Config
---@return panto.Package[]
local function list_packages(config)
  local packages = {}
  for _, install in ipairs(git.list_installs()) do
    table.insert(packages, { name = install.name, git = install })
  end
  local rock_specs, errors = specs.parse_specs(config.extensions.rocks)
  for _, err in ipairs(errors) do
    console.print_warning(err)
  end
  for _, spec in ipairs(rock_specs) do
    table.insert(packages, { name = spec.name, rock = spec })
  end
  return packages
end

--- Returns the first of `packages` that `argument` names, or exits the command.
---@param packages panto.Package[]
---@param argument string A name, or `rock:SPEC`.
---@return panto.Package
local function find_package(packages, argument)
  local spec = argument:find "^rock:" and specs.parse_spec(argument:sub(6))
  local names = {}
  for _, package in ipairs(packages) do
    local matches_spec = spec and package.rock and package.name == spec.name
    if matches_spec or package.name == argument then
      return package
    end
    table.insert(names, package.name)
  end
  local hint = text.format_suggestion(argument, names)
  return console.check_result(nil, ("%s is neither a git install nor in extensions.rocks%s"):format(argument, hint))
end

--- Returns the git installs and configured rocks that `args` names, or all of them if `args` is empty.
---@param config panto.Config
---@param args string[]
---@return panto.Package[]
local function select_packages(config, args)
  local packages = list_packages(config)
  if not args[1] then
    return packages
  end
  return tables.map(args, function(argument)
    return find_package(packages, argument)
  end)
end

---@async
---@param config panto.Config
---@param spec panto.RockSpec
---@return string? summary
---@return string? err
local function update_rock(config, spec)
  local installer <close>, err = installers.open_installer(config)
  if not installer then
    return nil, err
  end
  local old_versions = format_installed_versions(spec.name)
  -- A pinned rock cannot change version, and one installed from a file is on no server.
  if spec.pin and installed.find_rock(spec) then
    return ("%s is pinned at %s"):format(spec.name, old_versions)
  end
  local ok, install_error = installer:install_rock(spec)
  local new_versions = format_installed_versions(spec.name)
  if not ok then
    return nil, install_error
  elseif old_versions == "" then
    return ("Installed %s %s"):format(spec.name, new_versions)
  elseif old_versions == new_versions then
    return ("%s is up to date at %s"):format(spec.name, new_versions)
  end
  return ("Updated %s from %s to %s"):format(spec.name, old_versions, new_versions)
end

---@async
---@param options table<string, any>
---@return integer exit_code
function M.update_packages(options)
  local config = command_helpers.load_trusted_config(options)
  local packages = select_packages(config, options)
  if not packages[1] then
    console.print_line "There are no git installs or rocks to update"
  end
  return run_for_each(packages, function(package)
    if package.git then
      return git.update_install(package.git, validate_plugin)
    end
    return update_rock(config, package.rock)
  end)
end

---@async
---@param config panto.Config
---@param name string
---@return string? summary
---@return string? err
local function remove_rock(config, name)
  local file = find_configured_spec(config, name)
  if file then
    return nil,
      ("%s lists %s, so the next start would reinstall it; remove it there, then run `panto rocks remove %s`"):format(
        file,
        name,
        name
      )
  end
  local installer <close>, err = installers.open_installer(config, console.print_warning)
  if not installer then
    return nil, err
  end
  local ok
  ok, err = save_rock_spec(config, name, nil)
  if ok and installed.list_versions(name)[1] then
    ok, err = installer:remove_rock(name)
    if not ok then
      return nil, ("%s is no longer loaded, but panto %s"):format(name, err)
    end
  end
  return ok and "Removed " .. name, err
end

---@async
---@param options table<string, any>
---@return integer exit_code
function M.remove_packages(options)
  local config = command_helpers.load_trusted_config(options)
  return run_for_each(select_packages(config, options), function(package)
    if package.git then
      return git.remove_install(package.git)
    end
    return remove_rock(config, package.name)
  end)
end

return M
