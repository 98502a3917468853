--- The pattern engine behind permissions. It knows wildcards and escapes, and nothing about paths, variables or shell
--- syntax.
local engine = require "std.services.permissions.engine"

---@class panto.api.policy
local M = {
  new = engine.new,
  matches = engine.matches,
  escape = engine.escape,
}

return M
