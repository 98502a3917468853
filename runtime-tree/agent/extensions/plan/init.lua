--- Plan mode: read-only mode that the model knows about, and that ends when the user approves its plan.
local prefix = ...
local panto = require "panto"
local mode = panto.lazy_require(prefix .. ".mode")
local review = panto.lazy_require(prefix .. ".review")

--- Holds what the model was last told: true for read-only, false for writable, or "compacted".
local STATE_KEY <const> = "std.plan"

---@param agent panto.Agent
---@return boolean
local function can_review_plan(agent)
  return not agent.parent and panto.ext.ui.interactive
end

local function register_plan_command()
  for _, command in ipairs(panto.ext.commands()) do
    if command.name == "plan" then
      return
    end
  end
  panto.ext.register_command {
    name = "plan",
    arguments = "[TASK]",
    description = "Switch plan mode, or plan a task",
    anytime = true,
    fallback = true,
    handler = function(task, ctx)
      return mode.run_command(task, ctx)
    end,
  }
end

local function activate()
  register_plan_command()
  panto.ext.register_key {
    key = "shift+tab",
    description = "Switch plan mode",
    fallback = true,
    handler = function(ctx)
      return mode.run_command("", ctx)
    end,
  }
  panto.ext.on("before_request", function(_, ctx)
    local is_read_only = ctx.agent:is_read_only()
    if not ctx.agent.parent and is_read_only ~= (ctx.session:get(STATE_KEY) or false) then
      ctx.session:set(STATE_KEY, is_read_only)
      return { notice = mode.format_notice(is_read_only, can_review_plan(ctx.agent)) }
    end
  end)
  panto.ext.on("compaction", function(_, ctx)
    if ctx.session:get(STATE_KEY) then
      ctx.session:set(STATE_KEY, "compacted")
    end
  end)
end

-- The tool is offered in both modes, because a change to the tool list would invalidate the provider's cache.
return {
  name = "std.plan",
  description = "Only in read-only mode: asks the user to approve a plan, in Markdown.",
  schema = { type = "object", properties = { plan = { type = "string", minLength = 1 } }, required = { "plan" } },
  fallback = true,
  effects = "read",
  is_available = can_review_plan,
  activate = activate,
  handler = function(input, ctx)
    return review.review_plan(input.plan, ctx)
  end,
  view = function(call)
    local plan = call.details and call.details.plan or call.input.plan
    local body = { { markdown = plan } }
    if call.is_error then
      table.insert(body, 1, { text = call.output })
    end
    return { title = "Plan", summary = call.details and call.details.decision, body = body }
  end,
}
