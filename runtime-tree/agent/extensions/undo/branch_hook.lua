--- Prompts to restore the files when something other than /undo and /redo, such as /tree, moves the conversation.
local prefix = (...):match "^(.*)%."
local dialog = require(prefix .. ".dialog")
local format = require(prefix .. ".format")
local plans = require(prefix .. ".plan")
local records = require(prefix .. ".records")
local restore = require(prefix .. ".restore")

local M = {}

---@async
---@param event panto.Event A `branch` event.
---@param ctx panto.Context
function M.prompt_for_restore(event, ctx)
  local reverted, applied = records.compare_branches(ctx.session, event.from, event.to)
  if not (reverted.steps[1] or applied.steps[1]) then
    return
  end
  local plan = plans.plan_steps(ctx, reverted, applied)
  local selection = {}
  if not (plan:list_items(selection)[1] or plan.optional_items[1]) then
    if plan.errors[1] or plan.uncovered_items[1] then
      ctx.ui.notify(format.format_notes(plan), "warning")
    end
  elseif dialog.confirm_plan(ctx.ui, "Restore the agent's changes as they were there?", plan, selection) then
    local report, succeeded = restore.execute_plan(ctx, plan, { selection = selection, redo_entry = event.from })
    ctx.ui.notify(report, succeeded and "info" or "warning")
  end
end

return M
