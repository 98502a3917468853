--- `std.after_edit`: checks the files that a tool call wrote, and appends the findings to its result.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

-- Each command has its own, shorter timeout.
local HOOK_OPTIONS <const> = { timeout_ms = 600000 }

return {
  name = "std.after_edit",
  activate = function()
    --- The files of each agent's running calls, by call id.
    ---@type table<panto.Agent, table<string, std.after_edit.File[]>>
    local files_by_agent = setmetatable({}, { __mode = "k" })
    panto.ext.on("tool_start", function(event, ctx)
      local paths = {}
      for _, capability in ipairs(event.capabilities or {}) do
        paths[#paths + 1] = tostring(capability):match "^fs:write:(.+)"
      end
      if paths[1] then
        files_by_agent[ctx.agent] = files_by_agent[ctx.agent] or {}
        files_by_agent[ctx.agent][event.id] = runner.read_files(paths, ctx)
      end
    end)
    panto.ext.on("tool_result", function(event, ctx)
      local files_by_call = files_by_agent[ctx.agent] or {}
      local files = files_by_call[event.id]
      files_by_call[event.id] = nil
      local report = files and not event.is_error and runner.check_files(files, ctx)
      return report and { output = event.output .. "\n" .. report } or nil
    end, HOOK_OPTIONS)
  end,
}
