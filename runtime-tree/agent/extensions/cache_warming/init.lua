--- `std.cache_warming`: keeps the provider's prompt cache alive while an agent waits for a tool or for the user.
local prefix = ...
local panto = require "panto"
local warmer = panto.lazy_require(prefix .. ".warmer")

-- A shorter wait does not load the warmer.
local START_DELAY_MS <const> = 1000

--- The time from one reply to the next request.
---@class panto.CacheWait
---@field cancel fun()
---@field idle_since? integer When the turn ended, in Unix seconds.

return {
  name = "std.cache_warming",
  activate = function()
    local waits = setmetatable({}, { __mode = "k" }) ---@type table<panto.Agent, panto.CacheWait?>
    local totals = { count = 0, cost = 0 }
    local function end_wait(agent)
      local wait = waits[agent]
      waits[agent] = nil
      if wait then
        wait.cancel()
      end
    end
    panto.ext.on("usage", function(event, ctx)
      end_wait(ctx.agent)
      if event.cost and event.cache_read + event.cache_write > 0 then
        local wait = {}
        wait.cancel = panto.async.after(START_DELAY_MS, function()
          warmer.keep_cache_warm(ctx, wait, totals)
        end)
        waits[ctx.agent] = wait
      end
    end)
    panto.ext.on("turn_end", function(_, ctx)
      local wait = waits[ctx.agent]
      -- A subagent or an unsaved helper agent is unlikely to receive another prompt.
      if wait and ctx.ui.interactive and ctx.session.log and not ctx.agent.parent then
        wait.idle_since = os.time()
      else
        end_wait(ctx.agent)
      end
    end)
  end,
}
