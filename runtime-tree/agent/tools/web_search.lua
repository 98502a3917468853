--- Declares the provider's own web search tool, if `[web_search] enabled` is true.
local panto = require "panto"

local DECLARATIONS <const> = {
  anthropic_messages = { type = "web_search_20250305", name = "web_search" },
  openai_responses = { type = "web_search" },
}

return {
  name = "std.web_search",
  activate = function()
    if not (panto.ext.config.web_search or {}).enabled then
      return
    end
    panto.ext.register_tool {
      name = "std.web_search",
      server_tool = DECLARATIONS,
      fallback = true,
      effects = "read",
      is_available = function(agent)
        return DECLARATIONS[agent.model.style] ~= nil
      end,
      handler = function()
        return nil, "This server did not run the search itself, so web search is unavailable."
      end,
    }
    panto.ext.on("session_start", function(_, ctx)
      if not (ctx.agent.parent or DECLARATIONS[ctx.agent.model.style]) then
        local template = "%s has no web search, which requires the style anthropic_messages or openai_responses"
        ctx.agent:warn(template:format(ctx.agent.model.ref))
      end
    end)
  end,
}
