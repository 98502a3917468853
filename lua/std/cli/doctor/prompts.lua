--- Checks that the system prompt and the compaction prompt can be loaded.
local paths = require "std.system.path"
local prompts = require "std.services.config.prompts"
local tables = require "std.util.tables"

---@type panto.DoctorCheck
return {
  name = "prompts",
  needs_config = true,
  run = function(context, report_finding)
    local config = assert(context.config)
    local system_prompt, system_error = prompts.load_system_prompt(config)
    if system_prompt then
      local display_paths = tables.map(system_prompt.files, function(path)
        return paths.display(path, config.cwd)
      end)
      report_finding("ok", table.concat(display_paths, ", "))
    else
      report_finding("fail", system_error --[[@as string]])
    end
    local _, compaction_error = prompts.load_compaction_prompt(config)
    if compaction_error then
      report_finding("fail", compaction_error)
    end
  end,
}
