--- Writes the review result to a file, for the CI job's next step.
local panto = require "panto"

return {
  name = "review.verdict",
  description = "Records whether the change may be merged.",
  schema = { type = "object", properties = { verdict = { enum = { "pass", "fail" } } }, required = { "verdict" } },
  handler = function(input, ctx)
    assert(panto.fs.write(ctx.cwd .. "/verdict.txt", input.verdict .. "\n"))
    return "Recorded."
  end,
}
