--- Runs a command in bash, or else sh.
local prefix = ...
local panto = require "panto"
local calls = panto.lazy_require(prefix .. ".calls")
local runner = panto.lazy_require(prefix .. ".run")

return {
  name = "std.shell",
  description = "Runs a bash command in the working directory and returns its output. Each call is a new shell with no input. "
    .. "Long output is truncated in the middle.",
  schema = {
    type = "object",
    properties = {
      command = { type = "string", minLength = 1 },
      timeout = { type = "number", minimum = 0.001, description = "Seconds; 300 by default" },
      background = {
        type = "boolean",
        description = "For servers: returns a process id and a log file",
      },
      unconfined = { type = "boolean", description = "Asks the user to run it outside the sandbox; only once blocked" },
    },
    required = { "command" },
  },
  normalize_input = function(arguments)
    return calls.normalize_input(arguments)
  end,
  capabilities = function(input)
    return { (input.unconfined and "shell:unconfined:" or "shell:exec:") .. input.command }
  end,
  handler = function(input, ctx)
    return runner.run_command(input, ctx)
  end,
  view = function(call)
    return calls.build_view(call)
  end,
}
