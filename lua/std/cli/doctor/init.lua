--- Runs the checks of `panto doctor`. To add a check, write a module in this directory and list it in `CHECKS`.
local content = require "std.cli.doctor.content"
local credentials = require "std.cli.doctor.credentials"
local installation = require "std.cli.doctor.installation"
local model = require "std.cli.doctor.model"
local permissions = require "std.cli.doctor.permissions"
local programs = require "std.cli.doctor.programs"
local prompts = require "std.cli.doctor.prompts"
local secrets = require "std.system.secrets"
local servers = require "std.cli.doctor.servers"
local settings = require "std.cli.doctor.settings"

local M = {}

---@class panto.DoctorContext
---@field config? panto.Config Nil if the settings are invalid. Omits the settings of an untrusted project.
---@field config_error? panto.ConfigError Also set together with `config`, if the project is not trusted.
---@field trust? boolean The value of `--trust` or `--no-trust`.
---@field online boolean A check may contact a server only if this is true.

---@alias panto.DoctorReport fun(status: "ok"|"warn"|"fail", message: string)

---@class panto.DoctorCheck
---@field name string
---@field needs_config? boolean The check is skipped if the settings are invalid.
---@field run async fun(context: panto.DoctorContext, report_finding: panto.DoctorReport)

---@class panto.Finding
---@field check string
---@field status "ok"|"warn"|"fail"
---@field message string Includes a hint, unless the status is "ok".

---@type panto.DoctorCheck[]
local CHECKS <const> = { installation, settings, credentials, model, prompts, content, programs, permissions, servers }

--- Runs every check. If one raises, its error becomes a "fail" finding and the remaining checks still run.
---@async
---@param context panto.DoctorContext
---@param on_finding fun(finding: panto.Finding)
function M.run_checks(context, on_finding)
  for _, check in ipairs(CHECKS) do
    local function report_finding(status, message)
      on_finding { check = check.name, status = status, message = secrets.redact(message) }
    end
    if context.config or not check.needs_config then
      local ok, err = pcall(check.run, context, report_finding)
      if not ok then
        report_finding("fail", tostring(err))
      end
    end
  end
end

return M
