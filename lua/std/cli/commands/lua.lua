--- `panto lua`.
local lazy_require = require "std.util.lazy_require"

local interpreter = lazy_require "std.cli.interpreter"

---@type panto.Subcommand
return {
  summary = "Run Lua 5.4, with luv, the panto API and the tree's rocks",
  usage = "lua [OPTIONS] [SCRIPT [ARGS]]",
  takes_path = true,
  run_raw = function(args)
    return interpreter.main(args)
  end,
}
