--- Refreshes an agent's cache shortly before it expires, for as long as that costs less than writing it again.
local panto = require "panto"

local M = {}

local DEFAULT_MARGIN_SECONDS <const> = 30
local MAX_IDLE_SECONDS <const> = 15 * 60

---@return number
local function get_margin_seconds()
  local settings = panto.ext.config.cache_warming
  local margin = type(settings) == "table" and tonumber(settings.margin)
  return margin or DEFAULT_MARGIN_SECONDS
end

--- Returns when the cache has expired, cannot be refreshed, or is no longer worth refreshing.
---@async
---@param ctx panto.Context
---@param wait panto.CacheWait
---@param totals { count: integer, cost: number } Those of all agents, which the footer shows.
function M.keep_cache_warm(ctx, wait, totals)
  local agent = ctx.agent
  local status = agent:get_cache_status()
  local refresh_count = 0
  while status and refresh_count < status.max_refresh_count do
    panto.async.sleep(math.max(status.remaining_seconds - get_margin_seconds(), 0) * 1000)
    if wait.idle_since and os.time() - wait.idle_since > MAX_IDLE_SECONDS then
      return
    end
    local usage, cost = agent:refresh_cache()
    if not usage then
      return
    end
    refresh_count = refresh_count + 1
    totals.count = totals.count + 1
    totals.cost = totals.cost + (cost or 0)
    ctx.ui.status("cache_warming", ("cache refreshed %d× ($%.2f)"):format(totals.count, totals.cost))
    if usage.cache_read == 0 then
      return -- the server did not find the prefix, so each further request would be billed in full
    end
    status = agent:get_cache_status()
  end
end

return M
