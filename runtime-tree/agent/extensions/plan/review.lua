--- Shows the model's plan, which the user approves, edits or rejects.
local text = require("panto").text

local M = {}

local APPROVE <const> =
  { label = "Approve", description = "Leave read-only mode and carry it out", kind = "allow_once" }
local EDIT <const> = { label = "Edit", description = "Change the text first" }
local REJECT <const> = { label = "Reject", description = "Stay in read-only mode", kind = "reject_once" }

--- Shows `plan` again after each edit, until the user decides or dismisses the dialog.
---@async
---@param ui panto.Ui
---@param plan string
---@return table? choice
---@return string final_plan
local function request_decision(ui, plan)
  while true do
    local options = { body = { { markdown = plan } }, full_body = true }
    local choice = ui.select("Carry out this plan?", { APPROVE, EDIT, REJECT }, options)
    if choice ~= EDIT then
      return choice, plan
    end
    local edited_plan = ui.input("Edit the plan", { default = plan, multiline = true })
    if edited_plan and not text.is_blank(edited_plan) then
      plan = edited_plan
    end
  end
end

---@async
---@param plan string
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.review_plan(plan, ctx)
  if not ctx.agent:is_read_only() then
    return nil, "Read-only mode is off, so the plan was not shown. Continue the task."
  end
  local choice, final_plan = request_decision(ctx.ui, plan)
  local edit_note = final_plan ~= plan and "\nThe user edited it to:\n" .. final_plan or ""
  if choice == APPROVE then
    ctx.agent:set_read_only(false)
    local output = "The user approved the plan. Carry it out now." .. edit_note
    return { output = output, details = { plan = final_plan, decision = "approved" } }
  end
  ctx.cancel_later_calls()
  local feedback = choice and ctx.ui.input "What should change? Leave it empty to stop here."
  local instruction = "End your turn, and wait for their next message."
  if feedback and not text.is_blank(feedback) then
    instruction = "Revise it and present it again. Their feedback: " .. feedback
  end
  local output = "The user did not approve the plan. " .. instruction .. edit_note
  return { output = output, details = { plan = final_plan, decision = "rejected" } }
end

return M
