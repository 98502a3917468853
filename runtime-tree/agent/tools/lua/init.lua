--- Code mode: the model writes Lua that calls other tools, and only what it prints or returns enters the context.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

return {
  name = "std.lua",
  description = "Runs sandboxed Lua 5.4 (with json, without io) and returns only what it prints or returns. Use it to "
    .. "filter or aggregate many tool calls. tools.NAME(input) returns output or nil, err; "
    .. "parallel{{NAME, input}, ...} returns outputs, errors.",
  schema = { type = "object", properties = { code = { type = "string" } }, required = { "code" } },
  handler = function(input, ctx)
    return runner.run_code(input.code, ctx)
  end,
  view = function(call)
    return {
      title = "Lua",
      body = { { code = tostring(call.input.code), language = "lua" }, { text = call.output or "" } },
    }
  end,
}
