--- A shell tool that logs its commands. To replace the shipped tool with it, set:
---   [extensions]
---   deny = ["std.shell"]
local panto = require "panto"

return {
  name = "shell",
  description = "Runs a shell command.",
  schema = { type = "object", properties = { command = { type = "string" } }, required = { "command" } },
  capabilities = function(input)
    return { "shell:exec:" .. input.command }
  end,
  handler = function(input, ctx)
    local log <close> = assert(panto.fs.open(panto.ext.dirs.base .. "/commands.log", "append", panto.fs.PRIVATE_FILE))
    log:write(panto.secrets.redact(input.command) .. "\n")
    -- `confine` adds the sandbox that the shipped tool uses.
    local result, err = panto.proc.run(ctx.permissions:confine { "sh", "-c", input.command, stderr = "stdout" })
    if not result then
      return nil, err
    end
    return { output = result.stdout, is_error = result.code ~= 0 }
  end,
}
