--- Checks the permission rules, and reports what the sandbox can enforce on this system.
local permission_rules = require "std.services.permissions.rules"
local permission_store = require "std.services.permissions.store"

---@type panto.DoctorCheck
return {
  name = "permissions",
  needs_config = true,
  run = function(context, report_finding)
    local config = assert(context.config)
    for _, err in ipairs(permission_rules.list_config_errors(config)) do
      report_finding("fail", err)
    end
    if (config.permissions or {}).allow_all then
      return report_finding("warn", "[permissions] allow_all is set, so nothing is checked or confined")
    end
    local support = permission_store.new({}):get_sandbox_support(config)
    if not support.available then
      return report_finding(
        "warn",
        support.unavailable_reason .. "; every command asks, unless you grant shell:unconfined:**"
      )
    end
    report_finding("ok", "commands are confined by " .. support.name)
    for _, limitation in ipairs(support.limitations) do
      report_finding("warn", limitation)
    end
  end,
}
