--- Shows a plan, and lets the user confirm it and select its optional items.
local format = require((...):match "^(.*)%." .. ".format")

local M = {}

local MAX_SELECTABLE_ITEMS <const> = 200
local CONFIRM_INDEX <const> = 1
local CANCEL_INDEX <const> = 2
local SELECT_ALL_INDEX <const> = 3

---@param plan panto.RestorePlan
---@param selection table<integer, boolean>
---@return panto.ViewPart[]
local function build_body(plan, selection)
  local body = { { text = format.format_changes(plan, selection), role = "text" } }
  local notes = format.join_sections { format.format_unselected(plan, selection), format.format_notes(plan) }
  if notes ~= "" then
    table.insert(body, { text = notes, role = "warning" })
  end
  return body
end

---@param plan panto.RestorePlan
---@param selection table<integer, boolean>
---@return string[]
local function build_choices(plan, selection)
  local choices = { "Yes", "No", "Select all that are kept" }
  for index = 1, math.min(#plan.optional_items, MAX_SELECTABLE_ITEMS) do
    local verb = selection[index] and "Deselect" or "Select"
    table.insert(choices, ("%s %s"):format(verb, format.format_path(plan.optional_items[index], plan.project)))
  end
  return choices
end

--- Returns whether the user confirmed. `selection` is updated in place.
---@async
---@param ui panto.Ui
---@param question string
---@param plan panto.RestorePlan
---@param selection table<integer, boolean> By index in the plan's `optional_items`.
---@return boolean
function M.confirm_plan(ui, question, plan, selection)
  if not plan.optional_items[1] then
    return ui.confirm(question, { default = true, body = build_body(plan, selection) })
  end
  while true do
    local _, choice_index = ui.select(question, build_choices(plan, selection), { body = build_body(plan, selection) })
    if not choice_index or choice_index == CANCEL_INDEX or choice_index == CONFIRM_INDEX then
      return choice_index == CONFIRM_INDEX
    elseif choice_index == SELECT_ALL_INDEX then
      for index in ipairs(plan.optional_items) do
        selection[index] = true
      end
    else
      local index = choice_index - SELECT_ALL_INDEX
      selection[index] = not selection[index]
    end
  end
end

return M
