--- `panto doctor`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"

local config_loader = lazy_require "std.services.config"
local doctor = lazy_require "std.cli.doctor"

local MESSAGE_INDENT <const> = (" "):rep(20)

---@param options table<string, any>
---@return panto.DoctorContext
local function create_context(options)
  local config, config_error = config_loader.load_config { trust = console.get_trust_option(options) }
  if config_error and config_error.code == "untrusted" then
    local restricted_config, restricted_error = config_loader.load_config { trust = false }
    config = restricted_config
    config_error = restricted_error or config_error
  end
  return {
    config = config,
    config_error = config_error,
    online = options.online == true,
    trust = console.get_trust_option(options),
  }
end

---@param finding panto.Finding
local function print_finding(finding)
  local message = finding.message:gsub("\n", "\n" .. MESSAGE_INDENT)
  console.print_line(("%-6s%-14s%s"):format(finding.status, finding.check, message))
  io.stdout:flush()
end

---@async
---@param options table<string, any>
---@return integer? status
local function run_doctor(options)
  command_helpers.check_argument_count("doctor", options, 0)
  local context = create_context(options)
  local findings = {}
  local has_failed = false
  doctor.run_checks(context, function(finding)
    table.insert(findings, finding)
    has_failed = has_failed or finding.status == "fail"
    if not options.json then
      print_finding(finding)
    end
  end)
  if options.json then
    console.print_json(findings)
  end
  if not context.config then
    return console.BAD_USAGE
  end
  return has_failed and console.FAILED or nil
end

---@type panto.Subcommand
return {
  summary = "Check the installation and settings, and suggest fixes",
  usage = "doctor [--online] [--json]",
  flags = {
    { name = "online", help = "Also request each provider's model list, which tests the credentials" },
    table.unpack(command_helpers.FLAGS),
  },
  details = "Runs nothing from the project, and contacts no server without --online.\n"
    .. "Exits 2 if the settings cannot be loaded, and 1 if another check fails.",
  run = run_doctor,
}
