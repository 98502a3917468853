--- /model and /reasoning. Without an argument, each opens a picker in the terminal and lists the choices elsewhere.
local config_schema = require "std.services.config.schema"
local format = require "std.util.format"
local models = require "std.services.models"
local output = require "std.workspace.commands.output"
local preferences = require "std.workspace.commands.preferences"
local tables = require "std.util.tables"

local M = {}

---@param workspace panto.Workspace
---@return string[]
function M.list_model_refs(workspace)
  return tables.map(models.list_models(workspace.config), function(row)
    return row.ref
  end)
end

---@return string[]
function M.list_reasoning_levels()
  return tables.extend({ "default" }, config_schema.LEVELS)
end

---@param workspace panto.Workspace
---@param current_ref? string
---@return { label: string, description: string }[] choices
---@return integer? current_index
local function list_model_choices(workspace, current_ref)
  local rows, err = models.list_models(workspace.config)
  if err then
    workspace.ui.notify(err, "warning")
  end
  local choices = {}
  local current_index
  for index, row in ipairs(rows) do
    local details = {}
    if row.context_window then
      table.insert(details, format.format_tokens(row.context_window))
    end
    if row.pricing and row.pricing.input and row.pricing.output then
      table.insert(details, ("$%g in, $%g out"):format(row.pricing.input, row.pricing.output))
    end
    if row.ref == current_ref then
      table.insert(details, "current")
      current_index = index
    end
    choices[index] = { label = row.ref, description = table.concat(details, " · ") }
  end
  return choices, current_index
end

---@async
---@param workspace panto.Workspace
---@param title string
---@param current_ref? string
---@return string? ref Nil if the user dismissed the picker.
function M.pick_model(workspace, title, current_ref)
  local choices, current_index = list_model_choices(workspace, current_ref)
  local choice = workspace.ui.select(title, choices, { default = current_index })
  return choice and choice.label
end

---@async
---@param conversation panto.Conversation
---@param ref? string
---@return nil
---@return string? err
function M.switch_model(conversation, ref)
  local current_ref = conversation.agent.model.ref
  if ref == "" and not conversation.options.is_terminal then
    local rows = tables.map(list_model_choices(conversation.workspace, current_ref), function(choice)
      return { choice.label, choice.description }
    end)
    output.emit_table(conversation, ("The model is %s; /model MODEL switches it"):format(current_ref), rows)
    return nil
  elseif ref == "" then
    ref = M.pick_model(conversation.workspace, "Model", current_ref)
  end
  if not ref then
    return nil
  end
  local model, err = conversation:select_model(ref)
  if not model then
    return nil, err
  end
  preferences.save_preference(conversation, "defaults.model", model.ref, "The model")
end

---@async
---@param conversation panto.Conversation
---@param level? string
---@return string? output
---@return string? err
function M.set_reasoning(conversation, level)
  local ui = conversation.workspace.ui
  if level == "" then
    local current_model = conversation.agent.model
    local levels = tables.extend({ "default" }, models.list_reasoning_levels(current_model))
    if not levels[2] then
      local template = "%s has no reasoning levels; if it should, set its `reasoning_levels` in models.toml"
      return nil, template:format(current_model.ref)
    elseif not conversation.options.is_terminal then
      local current_level = current_model.reasoning_level or "default"
      return ("Reasoning is %s; the levels are %s"):format(current_level, table.concat(levels, ", "))
    end
    level = ui.select("Reasoning", levels, { default = tables.find_index(levels, current_model.reasoning_level) })
  end
  if not level then
    return nil
  end
  local model, err = conversation:select_reasoning(level)
  if not model then
    return nil, err
  elseif model.notice then
    ui.notify(model.notice, "warning")
  end
  preferences.save_preference(conversation, "defaults.reasoning", model.reasoning_level or level, "Reasoning")
end

return M
