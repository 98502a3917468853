--- The `events` global of a plugin. Handlers receive copies later, so they can neither change an event nor delay a turn.
local async = require "std.system.async"
local json = require "std.json"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"

local M = {}

local MAX_HANDLERS <const> = 64
local MAX_BACKLOG <const> = 1000

---@param plugin panto.PluginAccess
---@param host panto.ExtensionHost
---@return table
function M.create_api(plugin, host)
  ---@type table<string, function[]>
  local handlers = {}
  local backlog = {}
  local handler_count = 0
  ---@type panto.Task?
  local delivery_task

  ---@async
  ---@param event panto.Event
  ---@param watched_type string Its type, or `*`.
  local function run_handlers(event, watched_type)
    for _, handler in ipairs(tables.copy_list(handlers[watched_type] or {})) do
      local ok, err = pcall(handler, event)
      if async.is_cancelled(err) then
        error(err, 0)
      elseif not ok then
        tables.remove_value(handlers[watched_type], handler)
        host.ui.notify(("%s; its %s handler is removed"):format(err, watched_type), "warning")
      end
    end
  end

  ---@async
  local function deliver_backlog()
    while backlog[1] do
      local event = table.remove(backlog, 1)
      run_handlers(event, event.type)
      run_handlers(event, "*")
    end
  end

  ---@param event panto.Event
  local function enqueue_event(event)
    local is_watched = (handlers[event.type] or {})[1] or (handlers["*"] or {})[1]
    local encoded = is_watched and #backlog < MAX_BACKLOG and json.try_encode(event)
    if encoded then
      table.insert(backlog, (json.decode(secrets.redact(encoded), true)))
      if not delivery_task or delivery_task.done then
        delivery_task = async.spawn(deliver_backlog)
      end
    end
  end

  ---@async
  local function await_delivery()
    if delivery_task then
      delivery_task:join()
    end
  end

  plugin.on_close(function()
    backlog = {}
  end)
  return {
    on = function(name, handler)
      assert(type(name) == "string" and type(handler) == "function", "events.on takes an event's type and a function")
      assert(handler_count < MAX_HANDLERS, "a plugin may have at most 64 event handlers")
      local ok, err = plugin.permissions:require("events:watch:" .. name)
      if not ok then
        error(err, 0)
      elseif handler_count == 0 then
        plugin.on_close(host.registry:add_hook("*", enqueue_event))
        plugin.on_close(host.registry:add_hook("shutdown", await_delivery))
      end
      handler_count = handler_count + 1
      handlers[name] = handlers[name] or {}
      table.insert(handlers[name], handler)
      return true
    end,
  }
end

return M
