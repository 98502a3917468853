--- Reads a file or lists a directory.
local prefix = ...
local panto = require "panto"
local calls = panto.lazy_require(prefix .. ".calls")
local runner = panto.lazy_require(prefix .. ".run")

return {
  name = "std.read",
  description = "Reads a text file (2000 lines or 50 KB at a time, each after its number and a tab), image, PDF or directory.",
  schema = {
    type = "object",
    properties = {
      path = { type = "string", minLength = 1 },
      offset = { type = "integer", minimum = 0, description = "The first line, from 1" },
      limit = { type = "integer", minimum = 1, description = "The number of lines" },
    },
    required = { "path" },
  },
  normalize_input = function(arguments)
    return calls.normalize_input(arguments)
  end,
  capabilities = function(input, ctx)
    return { "fs:read:" .. panto.path.resolve(input.path, ctx.cwd) }
  end,
  handler = function(input, ctx)
    return runner.read_path(input, ctx)
  end,
  view = function(call)
    return calls.build_view(call)
  end,
}
