--- `panto update`.
local async = require "std.system.async"
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"

local config_loader = lazy_require "std.services.config"
local directories = lazy_require "std.system.directories"
local install_method = lazy_require "std.cli.update.install_method"
local installer = lazy_require "std.cli.update.install"
local progress = lazy_require "std.cli.progress"
local releases = lazy_require "std.cli.update.release"
local semver = lazy_require "panto.kernel.semver"
local signal_guard = lazy_require "std.cli.signal_guard"
local staging = lazy_require "std.services.staging"

local MISSING_URL_ERROR <const> = "this panto was built with no release URL. Set [update] url in %s/config.toml, "
  .. "or in the checkout that it was built from run: git pull && make install"

--- Returns the URL of the release manifest. Project settings are ignored even if they are trusted, because a project
--- must not choose the user's binary.
---@return string?
local function get_manifest_url()
  local config = console.check_usage(config_loader.load_config { trust = false })
  if config.update and config.update.url then
    return config.update.url
  end
  return host.update_url ~= "" and host.update_url or nil
end

---@async
---@param release panto.Release
---@param binary_path string
local function install_with_progress(release, binary_path)
  local report_progress = progress.create_reporter()
  local _ <close> = async.defer(function()
    report_progress()
  end)
  installer.install_release(release, binary_path, report_progress)
end

---@async
---@param options table<string, any>
local function update_binary(options)
  local binary_path = staging.get_binary_path()
  local update_hint = install_method.get_update_hint(binary_path)
  if update_hint and not options.check then
    console.exit_command(console.FAILED, update_hint)
  end
  local url_error = update_hint or MISSING_URL_ERROR:format(directories.get_config_directory())
  local release = console.check_result(releases.fetch_release(console.check_usage(get_manifest_url(), url_error)))
  local comparison = semver.compare(release.version, host.version)
  local is_newer = comparison > 0
  local is_older = comparison < 0
  local is_allowed_downgrade = is_older and options.allow_downgrade == true
  local should_install = not options.check and (is_newer or is_allowed_downgrade)
  if should_install then
    install_with_progress(release, binary_path)
  end

  if options.json then
    console.print_json { current = host.version, release = release.version, newer = is_newer, installed = should_install }
  elseif should_install then
    console.print_line(("updated %s from %s to %s"):format(binary_path, host.version, release.version))
  elseif is_newer then
    local template = "panto %s is available, and this is %s; %s"
    console.print_line(template:format(release.version, host.version, update_hint or "run: panto update"))
  elseif is_older then
    local template = "panto %s is newer than the release, %s; --allow-downgrade installs that"
    console.print_line(template:format(host.version, release.version))
  else
    console.print_line(("panto %s is up to date"):format(host.version))
  end
end

---@type panto.Subcommand
return {
  summary = "Replace this panto with the latest release",
  usage = "update [--check] [--allow-downgrade] [--json]",
  flags = {
    { name = "check", help = "Only report whether there is a newer release" },
    { name = "allow-downgrade", help = "Install the release even if it is older" },
    console.JSON_FLAG,
  },
  details = "Reads the release manifest at [update] url, or at the URL that this panto was built with.\n"
    .. "After any failure the old binary is unchanged. `panto extension update` updates extensions.",
  ---@async
  run = function(options)
    command_helpers.check_argument_count("update", options, 0)
    return signal_guard.run_cancellable(update_binary, options)
  end,
}
