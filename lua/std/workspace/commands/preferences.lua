--- Saves the choice of a command such as /model in state.toml.
local output = require "std.workspace.commands.output"
local paths = require "std.system.path"
local source_location = require "std.services.config.source_location"
local state = require "std.services.config.state"

local M = {}

--- Saves `value` under `key`, and reports whether a config file will override it at the next start.
---@async
---@param conversation panto.Conversation
---@param key "tui.theme"|"defaults.model"|"defaults.reasoning"
---@param value string
---@param label string The name of the setting in the notice.
function M.save_preference(conversation, key, value, label)
  local config = conversation.workspace.config
  local saved, err = state.set_value(config, key, value)
  if not saved then
    conversation.workspace.ui.notify(("%s is %s, but that cannot be saved: %s"):format(label, value, err), "warning")
    return
  end
  local notice = ("%s is now %s"):format(label, value)
  local section, name = key:match "^(.*)%.(.*)$"
  local source = source_location.find_source(config.sources, { section, name })
  if source and not source.remembered and config[section][name] ~= value then
    notice = ("%s for this run; %s sets it at each start"):format(notice, paths.display(source.file, config.cwd))
  end
  output.emit_notice(conversation, notice)
end

return M
