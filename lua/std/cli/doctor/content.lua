--- Lists the rules, skills, commands and other agents' files that are used, and those that are not with the reason.
local content_audit = require "std.extensions.content.audit"
local paths = require "std.system.path"
local text = require "std.util.text"

---@type panto.DoctorCheck
return {
  name = "content",
  needs_config = true,
  ---@async
  run = function(context, report_finding)
    local config = assert(context.config)
    local audit = content_audit.audit_content(config, context.trust)
    for _, path in ipairs(audit.rule_paths) do
      report_finding("ok", "rules from " .. text.inert(paths.display(path, config.cwd)))
    end
    if audit.summary[1] then
      report_finding("ok", table.concat(audit.summary, ", "))
    end
    for _, finding in ipairs(audit.findings) do
      report_finding("warn", text.inert(finding.message))
    end
  end,
}
