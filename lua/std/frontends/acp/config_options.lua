--- The options that an editor offers for a session: the permission mode, the model and the reasoning level.
local json = require "std.json"
local models = require "std.services.models"
local permission_flags = require "std.services.permissions.flags"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MODES <const> = {
  { id = "default", name = "Default", description = "Follow the permission rules, and ask for the rest" },
  { id = "read-only", name = "Read only", description = "Ask before writing anything but temporary files" },
  { id = "allow-all", name = "Allow all", description = "Check nothing and confine nothing" },
}

--- The mode `default` is omitted if the settings have `allow_all`, because no rule would apply in it.
---@param conversation panto.Conversation
---@return { currentModeId: string, availableModes: table[] }
function M.describe_modes(conversation)
  local config = conversation.workspace.config
  local first_index = permission_flags.get_mode(config, {}) and 2 or 1
  return {
    currentModeId = permission_flags.get_mode(config, conversation.permission_flags) or "default",
    availableModes = { table.unpack(MODES, first_index) },
  }
end

---@param option { id: string, name: string, category: string, currentValue: string }
---@param values string[] `option.currentValue` is prepended if it is missing.
---@return table
local function create_select_option(option, values)
  if not tables.find_index(values, option.currentValue) then
    values = tables.concat_lists({ option.currentValue }, values)
  end
  local choices = tables.map(values, function(value)
    return { value = value, name = value }
  end)
  return tables.merge(option, { type = "select", options = choices })
end

--- Returns the protocol's `configOptions`.
---@param conversation panto.Conversation
---@return table[]
function M.list_options(conversation)
  local modes = M.describe_modes(conversation)
  local mode_option = { id = "mode", name = "Permissions", category = "mode", type = "select" }
  mode_option.currentValue = modes.currentModeId
  mode_option.options = tables.map(modes.availableModes, function(mode)
    return { value = mode.id, name = mode.name, description = mode.description }
  end)
  local options = json.array { mode_option }
  if not conversation.agent then
    return options
  end
  local model = conversation.agent.model
  local refs = tables.map(models.list_models(conversation.workspace.config), function(row)
    return row.ref
  end)
  local model_option = { id = "model", name = "Model", category = "model", currentValue = model.ref }
  table.insert(options, create_select_option(model_option, refs))
  local levels = models.list_reasoning_levels(model)
  if levels[1] then
    local level = model.reasoning_level or "default"
    local reasoning_option = { id = "reasoning", name = "Reasoning", category = "thought_level", currentValue = level }
    table.insert(options, create_select_option(reasoning_option, tables.concat_lists({ "default" }, levels)))
  end
  return options
end

---@param conversation panto.Conversation
---@param mode_id string
---@return true? ok
---@return string? err
local function set_mode(conversation, mode_id)
  local mode_ids = tables.map(M.describe_modes(conversation).availableModes, function(mode)
    return mode.id
  end)
  if not tables.find_index(mode_ids, mode_id) then
    return nil, ("the mode must be one of %s"):format(table.concat(mode_ids, ", "))
  end
  conversation:set_permission_mode(mode_id)
  return true
end

--- Applies `value` from the next request or tool call.
---@param conversation panto.Conversation
---@param option_id string
---@param value string
---@return any ok
---@return string? err
function M.set_option(conversation, option_id, value)
  if option_id == "mode" then
    return set_mode(conversation, value)
  elseif option_id == "model" and conversation.agent then
    return conversation:select_model(value)
  elseif option_id == "reasoning" and conversation.agent then
    return conversation:select_reasoning(value)
  end
  return nil, "there is no option " .. text.summary(option_id, 80)
end

return M
