--- Implements `Agent:stream`, which runs a turn as an iterator of its events.
local async = require "std.system.async"

local M = {}

---@param agent panto.Agent
---@param prompt string|panto.Block[]
---@return async fun(): panto.Event? iterator
---@return nil
---@return nil
---@return table
function M.stream_turn(agent, prompt)
  local events = async.channel()
  local unsubscribe = agent:listen(function(event)
    events:send(event)
  end)
  local task = async.spawn(agent.run, agent, prompt):mark_observed()
  task:add_done_callback(function()
    events:close()
  end)
  local function receive_event()
    local event = events:receive()
    if not event then
      task:await()
    end
    return event
  end
  return receive_event, nil, nil, async.defer(function()
    unsubscribe()
    async.cancel_tasks { task }
  end)
end

return M
