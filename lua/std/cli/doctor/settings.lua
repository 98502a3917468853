--- Reports the configuration files that were read, and the settings that are invalid or have no effect.
local paths = require "std.system.path"
local settings_report = require "std.cli.settings_report"
local tables = require "std.util.tables"

---@type panto.DoctorCheck
return {
  name = "settings",
  run = function(context, report_finding)
    local config = context.config
    if context.config_error then
      report_finding(config and "warn" or "fail", context.config_error.message)
    end
    if not config then
      return
    end
    local display_paths = tables.map(config.layers, function(layer)
      return layer.text and paths.display(layer.file, config.cwd)
    end)
    report_finding("ok", "read " .. table.concat(display_paths, ", "))
    for _, warning in ipairs(config.warnings) do
      report_finding("warn", warning)
    end
    local notes, models_error = settings_report.find_unknown_keys(config)
    if not context.config_error then
      tables.extend(notes, settings_report.list_omitted_keys(config))
    end
    for _, note in ipairs(notes) do
      -- An unknown top-level table may belong to an extension.
      local is_likely_typo = note.suggestion or note.key:find "%."
      report_finding(is_likely_typo and "warn" or "ok", note.message)
    end
    if models_error then
      report_finding("fail", models_error)
    end
  end,
}
