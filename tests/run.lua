-- Runs busted on the embedded Lua: panto lua tests/run.lua [BUSTED-OPTION...] [FILE-OR-DIRECTORY...]
package.path = ("%s/tests/?.lua;%s"):format(require("luv").cwd(), package.path)

-- Insulation would load a second scheduler for each file, on the one loop that they all share.
table.insert(arg, 1, "--no-auto-insulate")
require "busted.runner" { standalone = false }
