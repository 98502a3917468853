--- Tests extensions with a scripted model and no network.
local assertions = require "std.frontends.testing.assertions"
local runner = require "std.frontends.testing.runner"
local session = require "std.frontends.testing.session"

---@class panto.api.testing
local M = {
  test = runner.test,
  start = session.start,
  equal = assertions.equal,
  contains = assertions.contains,
}

return M
