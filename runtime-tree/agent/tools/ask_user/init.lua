--- Lets the model ask the user a question without ending its turn.
local prefix = ...
local panto = require "panto"
local dialog = panto.lazy_require(prefix .. ".dialog")

return {
  name = "std.ask_user",
  description = "Asks the user for a decision that is theirs to make. They can also type their own answer.",
  schema = {
    type = "object",
    properties = {
      question = { type = "string", minLength = 1 },
      options = { type = "array", items = { type = "string" } },
    },
    required = { "question" },
  },
  fallback = true,
  effects = "read",
  is_available = function(agent)
    return not agent.parent and panto.ext.ui.interactive
  end,
  handler = function(input, ctx)
    return dialog.ask_question(ctx.ui, input.question, input.options or {})
  end,
  view = function(call)
    return { title = "Ask " .. tostring(call.input.question), body = call.output and { { text = call.output } } }
  end,
}
