--- A footer item: the git branch, refreshed after each turn.
local panto = require "panto"

---@async
---@param _ panto.Event
---@param ctx panto.Context
local function show_branch(_, ctx)
  local git = panto.proc.run { "git", "branch", "--show-current", cwd = ctx.cwd }
  if git and git.code == 0 then
    ctx.ui.status("example.branch", "⎇ " .. panto.text.trim(git.stdout))
  else
    ctx.ui.status("example.branch", nil)
  end
end

return {
  name = "example.branch",
  activate = function()
    panto.ext.on("session_start", show_branch)
    panto.ext.on("turn_end", show_branch)
  end,
}
