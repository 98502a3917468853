--- A guard hook: asks for confirmation before `git push`. In a headless run, the call is blocked.
local panto = require "panto"

return {
  name = "example.guard",
  activate = function()
    panto.ext.on("tool_call", function(event, ctx)
      if event.name == "std.shell" and event.input.command:find "git%s+push" then
        local is_confirmed = ctx.ui.confirm("Push?", { body = { { code = event.input.command, language = "sh" } } })
        if not is_confirmed then
          return { block = "the user did not agree to a push" }
        end
      end
    end)
  end,
}
