--- While this entry is allowed, panto reads the files of Claude Code and Codex. Their deny rules for files, commands and
--- MCP tools become permissions; the entry enforces those that name another tool.
local panto = require "panto"

---@param denied_call panto.DeniedCall
---@param input table
---@return boolean
local function matches_input(denied_call, input)
  local value = tostring(input[denied_call.field] or "")
  if denied_call.field == "url" then
    local url = panto.http.parse_url(value)
    value = (url and url.host or ""):gsub("%.$", "")
  end
  return panto.policy.matches(denied_call.pattern, "value:" .. value:lower())
end

return {
  name = "std.compat",
  activate = function()
    local denied_calls = panto.content.list_denied_calls()
    if not denied_calls[1] then
      return
    end
    panto.ext.on("tool_call", function(event)
      for _, denied_call in ipairs(denied_calls) do
        if denied_call.tool == event.name and matches_input(denied_call, event.input) then
          return { block = "the deny rule " .. denied_call.origin }
        end
      end
    end)
  end,
}
