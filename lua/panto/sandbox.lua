--- Runs untrusted Lua within the budget of a plugin.
local snippets = require "std.extensions.plugins.snippets"

---@class panto.api.sandbox
local M = {
  run = snippets.run_snippet,
}

return M
