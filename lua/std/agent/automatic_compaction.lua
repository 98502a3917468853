--- Compacts the history during a turn, and ends the turn if that does not make room.
local lazy_require = require "std.util.lazy_require"
local compaction = lazy_require "std.agent.compaction"

local M = {}

local MAX_CONSECUTIVE_COMPACTIONS <const> = 3

---@async
---@param agent panto.Agent
---@param turn panto.Turn
---@param reason panto.CompactionReason
---@return boolean compacted
function M.compact_or_raise(agent, turn, reason)
  if turn.compaction_count == MAX_CONSECUTIVE_COMPACTIONS then
    local template = "the context is full again after %d compactions in a row; "
      .. "use a model with a larger context, lower [compaction] keep_verbatim, or start a new session"
    error(template:format(turn.compaction_count), 0)
  end
  local compacted, err = compaction.compact_history(agent, reason)
  if err then
    error(err, 0)
  elseif compacted then
    turn.compaction_count = turn.compaction_count + 1
  end
  return compacted == true
end

return M
