--- The host's side of a plugin's Lua state or WASM store. It makes one call at a time, and serves the guest's requests.
local async = require "std.system.async"
local json = require "std.json"
local kernel_guest = require "panto.kernel.guest"
local text = require "std.util.text"
local thread_jobs = require "std.system.async.thread_jobs"

local M = {}

---@type panto.Budget
M.DEFAULT_BUDGET = { max_instructions = 200000000, memory_bytes = 64 << 20 }

--- The instructions that each request to the host costs.
local REQUEST_COST <const> = 1000
local MAX_MESSAGE_BYTES <const> = 4096
local HEARTBEAT_INTERVAL_MS <const> = 1000
local MAX_MISSED_HEARTBEATS <const> = 10

---@class panto.Guest
---@field name string That of the plugin.
---@field budget panto.Budget
---@field package job panto.kernel.Job
---@field package control panto.kernel.GuestControl
---@field package call_mutex panto.Mutex
--- For each task that is in a call, the cost of its last nested call, so that a plugin pays for its dependencies' work.
---@field package call_costs table<table, integer>
---@field package caller? table The task whose call is running.
---@field package is_running? boolean The guest has not yet reported the end of a call.
---@field package close_reason? string Why it accepts no more calls.
local Guest = {}
Guest.__index = Guest

---@param reason? string
function Guest:close(reason)
  self.close_reason = self.close_reason or reason or "it is no longer loaded"
  self.control:close()
end

--- Returns the guest's next message. A guest that is stuck where instructions are not counted is closed.
---@async
---@private
---@return table
function Guest:receive_message()
  local last_heartbeat = self.control:get_heartbeat()
  local missed_count = 0
  while not self.close_reason do
    local message = table.pack(thread_jobs.receive_message(self.job, HEARTBEAT_INTERVAL_MS))
    if message[1] == "message" then
      self.is_running = message[2] == "ask"
      return table.pack(table.unpack(message, 2, message.n))
    end
    local heartbeat = self.control:get_heartbeat()
    missed_count = heartbeat == last_heartbeat and missed_count + 1 or 0
    last_heartbeat = heartbeat
    if message[1] == "done" or missed_count >= MAX_MISSED_HEARTBEATS then
      self:close "it stopped answering, and is shut down until /reload"
    end
  end
  self.is_running = false
  return { "error", 0, self.close_reason, n = 3 }
end

---@private
---@param message table The last message of a call that failed.
---@return string
function Guest:describe_failure(message)
  if message[1] == "instructions" then
    return ("it used up its budget of %d instructions (max_instructions)"):format(self.budget.max_instructions)
  elseif message[1] == "memory" then
    return ("it used up its memory budget of %s (memory_bytes)"):format(text.format_byte_size(self.budget.memory_bytes))
  end
  return message[3] and text.head(message[3], MAX_MESSAGE_BYTES) or "it was interrupted"
end

--- Serves the guest's requests until the running call ends, and returns its last message.
---@async
---@private
---@param handle_request async fun(...): ...
---@param caller table
---@return table
function Guest:serve_requests(handle_request, caller)
  local message = self:receive_message()
  while message[1] == "ask" do
    self.call_costs[caller] = 0
    local response = table.pack(handle_request(table.unpack(message, 2, message.n)))
    local cost = REQUEST_COST + self.call_costs[caller]
    local _, err = self.control:reply(cost, table.unpack(response, 1, response.n))
    if err then
      self.control:reply(cost, false, "the response cannot be copied: " .. err)
    end
    message = self:receive_message()
  end
  self.call_costs[caller] = message[2]
  return message
end

--- Makes one call, with a full budget.
---@async
---@param handle_request async fun(...): ... Returns the response to each request. It may raise only a cancellation.
---@param ... any
---@return table? results As from `table.pack`.
---@return string? err
function Guest:send_call(handle_request, ...)
  local caller = async.get_current_task() or M
  if self.caller == caller then
    return nil, "it cannot be called while it is waiting for the caller"
  end
  local _lock <close> = self.call_mutex:lock()
  self.caller = caller
  local is_nested = self.call_costs[caller] ~= nil
  local _ <close> = async.defer(function()
    if self.is_running then
      self.control:interrupt()
    end
    self.caller = nil
    if not is_nested then
      self.call_costs[caller] = nil
    end
  end)
  -- An interrupted call may not have reported its end yet.
  while self.is_running do
    self:receive_message()
  end

  local is_sent, err = self.control:call(...)
  if not is_sent then
    return nil, self.close_reason or ("the arguments cannot be copied: %s"):format(err)
  end
  self.is_running = true
  local message = self:serve_requests(handle_request, caller)
  if message[1] ~= "done" then
    return nil, self:describe_failure(message)
  end
  return table.pack(table.unpack(message, 3, message.n))
end

--- Makes one call as `send_call` does, and returns its results. Raises a failure with the plugin's name.
---@async
---@param handle_request async fun(...): ...
---@param ... any
---@return any ...
function Guest:call_or_raise(handle_request, ...)
  local results, err = self:send_call(handle_request, ...)
  if not results then
    error(("plugin %s: %s"):format(self.name, err), 0)
  end
  return table.unpack(results, 1, results.n)
end

---@param name string
---@param kind "lua"|"wasm"
---@param code string
---@param environment panto.PluginEnvironment
---@return panto.Guest
function M.new(name, kind, code, environment)
  kernel_guest.set_array_mark(getmetatable(json.array()))
  local create_guest = kind == "wasm" and kernel_guest.create_wasm_guest or kernel_guest.create_lua_guest
  local job, control = create_guest(code, environment.budget)
  return setmetatable({
    name = name,
    budget = environment.budget,
    job = job,
    control = control,
    call_mutex = async.mutex(),
    call_costs = environment.call_costs,
  }, Guest)
end

return M
