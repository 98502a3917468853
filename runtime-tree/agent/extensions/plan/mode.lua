--- Switches plan mode, and words the change for the model.
local text = require("panto").text

local M = {}

--- Toggles the mode, or with a `task` turns it on and sends the task as a prompt.
---@param task string
---@param ctx panto.CommandContext
---@return string output
function M.run_command(task, ctx)
  local has_task = not text.is_blank(task)
  ctx.agent:set_read_only(has_task or not ctx.agent:is_read_only())
  if has_task then
    ctx.send(task)
  end
  if ctx.agent:is_read_only() then
    return "Plan mode is on: the agent is read-only until you approve its plan."
  end
  return "Plan mode is off."
end

---@param is_read_only boolean
---@param can_review boolean The model has the tool that presents a plan.
---@return string
function M.format_notice(is_read_only, can_review)
  if not is_read_only then
    return "[Read-only mode has ended. You can change files.]"
  end
  local template = "[Read-only mode is on: read and investigate, but change nothing. If the task needs changes, %s.]"
  return template:format(can_review and "present them with the plan tool" or "answer with a plan for them")
end

return M
