--- Checks that the default model and the compaction model can be used.
local auth = require "std.services.auth"
local models = require "std.services.models"

local UNKNOWN_CONTEXT_WARNING <const> = "%s has no known context size, so it is compacted only on overflow; "
  .. "run `panto models sync`, or set context_window in models.toml"

---@type panto.DoctorCheck
return {
  name = "model",
  needs_config = true,
  run = function(context, report_finding)
    local config = assert(context.config)
    local model, err = models.select_model(config)
    if not model then
      report_finding("fail", err --[[@as string]])
      return
    end
    local auth_status = model.provider.auth and auth.get_status(model.provider.auth)
    if auth_status and not auth_status.ready then
      report_finding("fail", ("%s: %s"):format(model.ref, auth_status.detail))
      return
    end
    report_finding("ok", ("%s is %s, over %s"):format(model.ref, model.id, model.style or model.provider.protocol))
    if not model.context_window then
      report_finding("warn", UNKNOWN_CONTEXT_WARNING:format(model.ref))
    end
    if config.compaction.model then
      local _, compaction_error = models.select_model(config, config.compaction.model)
      if compaction_error then
        report_finding("fail", "compaction: " .. compaction_error)
      else
        report_finding("ok", "compaction: " .. config.compaction.model)
      end
    end
  end,
}
