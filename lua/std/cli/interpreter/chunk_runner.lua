--- Calls the user's code with a traceback for its errors, and turns Ctrl+C into an error.
local host = require "panto.kernel.host"
local scheduler = require "std.system.async.scheduler"
local uv = require "luv"
local watchdog = require "panto.kernel.watchdog"

-- The user's code may replace any global.
local coroutine, debug, error, rawget, tostring, type, xpcall = coroutine, debug, error, rawget, tostring, type, xpcall
local stderr, pack, unpack, yield = io.stderr, table.pack, table.unpack, coroutine.yield

local INTERRUPTED <const> = "interrupted!"
local POLL_INTERVAL_MS <const> = 200
local MAIN_THREAD <const> = debug.getregistry()[1]

---@class panto.ChunkRunner
---@field error_prefix string Precedes each message on stderr. The REPL sets it to "".
---@field has_background_error boolean A luv callback, or a task that was not awaited, has raised.
---@field private is_unwinding boolean An interrupt is propagating to the main chunk.
local ChunkRunner = {}
ChunkRunner.__index = ChunkRunner

---@return panto.ChunkRunner
function ChunkRunner.new()
  return setmetatable({ error_prefix = "lua: ", has_background_error = false, is_unwinding = false }, ChunkRunner)
end

---@param message string
function ChunkRunner:print_error(message)
  stderr:write(self.error_prefix .. message .. "\n")
end

---@param err any
---@param level integer The stack level at which the traceback starts.
---@return string
local function format_error(err, level)
  if type(err) ~= "string" and type(err) ~= "number" then
    if rawget(debug.getmetatable(err) or {}, "__tostring") then
      return tostring(err)
    end
    err = ("(error object is a %s value)"):format(type(err))
  end
  return (debug.traceback(tostring(err), level + 1):gsub("\t%[C%]: in function 'xpcall'$", "\t[C]: in ?"))
end

---@return boolean
local function is_at_top_level()
  return coroutine.running() == MAIN_THREAD and not uv.loop_mode() and not scheduler.get_current_task()
end

---@private
function ChunkRunner:stop_unwinding()
  if self.is_unwinding then
    debug.sethook()
    self.is_unwinding = false
  end
end

--- Raises the interrupt error. An error ends only the callback, task or coroutine that it is raised in, so in those
--- it is raised again as soon as the main chunk resumes.
---@private
function ChunkRunner:raise_interrupt()
  if not is_at_top_level() then
    self.is_unwinding = true
    if uv.loop_mode() then
      uv.stop()
    end
    debug.sethook(MAIN_THREAD, function()
      if is_at_top_level() then
        self:stop_unwinding()
        error(INTERRUPTED, 0)
      end
    end, "r")
  end
  error(INTERRUPTED, 0)
end

--- Calls `callee` on an empty stack: the interpreter runs as a coroutine, and the host calls each function that it
--- yields. This wraps `coroutine.yield` because a traceback names a function after any loaded module that exports it.
---@async
---@param callee function
---@param ... any
---@return any ...
function ChunkRunner.call_on_main_thread(callee, ...)
  return yield(callee, ...)
end

--- Calls `chunk`, prints its error if it raises, and returns the same values as `pcall`.
---@async
---@param chunk function
---@param ... any
---@return boolean ok
---@return any ...
function ChunkRunner:call_chunk(chunk, ...)
  local function handle_error(err)
    self:stop_unwinding()
    return (format_error(err, 2))
  end
  watchdog.on_interrupt(function()
    return self:raise_interrupt()
  end)
  local results = pack(ChunkRunner.call_on_main_thread(xpcall, chunk, handle_error, ...))
  watchdog.on_interrupt(nil)
  if not results[1] then
    self:print_error(tostring(results[2]))
  end
  return unpack(results, 1, results.n)
end

---@private
---@param message string
function ChunkRunner:record_background_error(message)
  if not self.is_unwinding then
    self.has_background_error = true
    self:print_error(message)
  end
end

--- Installs the handlers for errors in luv callbacks and in tasks that are not awaited.
function ChunkRunner:handle_background_errors()
  host.on_callback_error(function(err)
    self:record_background_error(format_error(err, 3))
  end)
  ---@diagnostic disable-next-line: duplicate-set-field
  function scheduler.report_error(err, traceback)
    self:record_background_error(traceback or tostring(err))
  end
end

--- Starts a timer that runs Lua periodically. Ctrl+C takes effect only when Lua runs, which might otherwise never
--- happen during a wait for I/O.
function ChunkRunner.start_interrupt_timer()
  local timer = assert(uv.new_timer())
  timer:start(POLL_INTERVAL_MS, POLL_INTERVAL_MS, function() end)
  timer:unref()
end

return ChunkRunner
