--- Child processes. Each leads its own session, so it cannot access the terminal and is killed with its group.
local async = require "std.system.async"
local child_processes = require "std.system.child_processes"
local environment = require "std.system.environment"
local kernel = require "panto.kernel.process"
local stream = require "std.system.stream"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local GRACE_MS <const> = 200
local GRACE_POLL_MS <const> = 5
local TIMEOUT_TICK_MS <const> = 500
local PIPE_CAPACITY <const> = 1 << 20
local STREAM_NAMES <const> = { "stdin", "stdout", "stderr" }

---@alias panto.Stdio "null"|"pipe"|"inherit"|integer

--- The program and its arguments are the list part.
---@class panto.SpawnOptions
---@field [integer] string
---@field cwd? string
---@field env? table<string, string|false> Changes to panto's environment; false removes a variable.
---@field stdin? panto.Stdio "null" by default, as are the others.
---@field stdout? panto.Stdio
---@field stderr? panto.Stdio|"stdout"
---@field foreground? boolean Stay in panto's process group and keep the terminal, as an editor must.
---@field detached? boolean May outlive panto.
---@field pre_exec? userdata A hook that confines the child before exec. The sandbox sets it.

---@class panto.Process
---@field pid integer
---@field stdin? panto.Stream
---@field stdout? panto.Stream
---@field stderr? panto.Stream
---@field code? integer Set once it has ended; 128 plus the signal if one ended it.
---@field signal? integer
---@field options panto.SpawnOptions
---@field package waiters table<function, true>
local Process = {}
Process.__index = Process

local running_processes = child_processes.running
local waiter_count = 0
local sigchld
local null_fd

local function reap_children()
  for pid, process in pairs(running_processes) do
    process.code, process.signal = kernel.reap(pid)
    if process.code then
      running_processes[pid] = nil
      for wake in pairs(process.waiters) do
        wake(true)
      end
    end
  end
end

--- Calls `callback` after this process has run for `timeout_ms`. Time during which it was stopped or suspended does
--- not count, because a child cannot be reaped, and blocks on a full pipe, until this process continues.
---@param timeout_ms number
---@param callback fun()
---@return fun() cancel_timer
local function start_timeout(timeout_ms, callback)
  local remaining_ms = timeout_ms
  local cancel_tick
  local function schedule_tick()
    local tick_ms = math.min(remaining_ms, TIMEOUT_TICK_MS)
    local start_ns = uv.hrtime()
    cancel_tick = async.after(tick_ms, function()
      local elapsed_ms = (uv.hrtime() - start_ns) / 1e6
      if elapsed_ms < tick_ms + TIMEOUT_TICK_MS then
        remaining_ms = remaining_ms - math.max(elapsed_ms, tick_ms)
      end
      if remaining_ms > 0 then
        schedule_tick()
      else
        callback()
      end
    end)
  end
  schedule_tick()
  return function()
    cancel_tick()
  end
end

--- Returns the exit code, or nil if the process is still running after `timeout_ms`.
---@async
---@param timeout_ms? number
---@return integer? code
function Process:wait(timeout_ms)
  if not self.code then
    async.wait(function(wake)
      local cancel_timer = timeout_ms
        and start_timeout(timeout_ms, function()
          -- The loop runs timers before it delivers a pending SIGCHLD.
          reap_children()
          if not self.code then
            wake()
          end
        end)
      self.waiters[wake] = true
      waiter_count = waiter_count + 1
      sigchld:ref()
      return function()
        self.waiters[wake] = nil
        waiter_count = waiter_count - 1
        if cancel_timer then
          cancel_timer()
        end
        if waiter_count == 0 then
          sigchld:unref()
        end
      end
    end)
  end
  return self.code
end

--- Signals the process and its group.
---@param signal? string "sigterm" by default.
function Process:kill(signal)
  -- luv treats a name that it does not know, or one in upper case, as signal 0, which does nothing.
  local number = uv.constants[(signal or "sigterm"):upper()] or error("no signal is named " .. signal, 2)
  if not self.options.foreground then
    uv.kill(-self.pid, number)
  elseif not self.code then
    uv.kill(self.pid, number)
  end
end

--- A shell exits immediately, while its children may still be removing a lock file. Only polling detects those.
---@async
---@param process panto.Process
local function wait_for_group(process)
  local deadline = uv.hrtime() + GRACE_MS * 1e6
  process:wait(GRACE_MS)
  while uv.hrtime() < deadline and not process.options.foreground and uv.kill(-process.pid, 0) do
    async.sleep(GRACE_POLL_MS)
  end
end

--- Terminates the process and its group with SIGTERM, so that they can clean up, and then with SIGKILL.
---@async
function Process:stop()
  if not self.code then
    self:kill()
    async.shield(wait_for_group, self)
    self:kill "sigkill"
    async.shield(self.wait, self, GRACE_MS)
  end
end

--- Kills the process if it is running, and closes its pipes.
function Process:close()
  if not self.code then
    self:kill "sigkill"
  end
  for _, name in ipairs(STREAM_NAMES) do
    if self[name] then
      self[name]:close()
    end
  end
end
Process.__close = Process.close

--- Returns the path of the program `name`, as a shell would resolve it.
---@param name string
---@param search_path? string
---@return string? path
function M.which(name, search_path)
  if name:find("/", 1, true) then
    return name
  end
  for directory in (search_path or os.getenv "PATH" or "/usr/local/bin:/usr/bin:/bin"):gmatch "[^:]+" do
    local path = directory .. "/" .. name
    if uv.fs_access(path, "x") and (uv.fs_stat(path) or {}).type == "file" then
      return path
    end
  end
end

--- Opens the pipes that the options of `process` request, and stores the parent's ends in `process`.
---@param process panto.Process
---@return integer[] stdio The child's descriptors.
---@return integer[] child_pipe_fds The descriptors to close after the spawn.
---@return string? err
local function open_stdio(process)
  local stdio = {}
  local child_pipe_fds = {}
  for index, name in ipairs(STREAM_NAMES) do
    local target = process.options[name] or "null"
    if target == "pipe" then
      local is_input = name == "stdin"
      local pipe, err = uv.pipe({ nonblock = not is_input }, { nonblock = is_input })
      if not pipe then
        return stdio, child_pipe_fds, err
      end
      stdio[index] = is_input and pipe.read or pipe.write
      process[name] = stream.open_descriptor(is_input and pipe.write or pipe.read)
      table.insert(child_pipe_fds, stdio[index])
    else
      local named_fds = { null = null_fd, inherit = index - 1, stdout = stdio[2] }
      stdio[index] = named_fds[target] or target
    end
  end
  return stdio, child_pipe_fds
end

--- Starts a program and returns its process without waiting for it.
---@param options panto.SpawnOptions
---@return panto.Process? process
---@return string? err
function M.spawn(options)
  assert(type(options[1]) == "string", "options[1] must be the program's name")
  local program = M.which(options[1], options.env and options.env.PATH or nil)
  if not program then
    return nil, options[1] .. ": not found on PATH"
  end
  for _, argument in ipairs(options) do
    if argument:find("\0", 1, true) then
      return nil, options[1] .. ": an argument contains a NUL byte"
    end
  end
  if not sigchld then
    null_fd = assert(uv.fs_open("/dev/null", "r+", 0))
    sigchld = assert(uv.new_signal())
    sigchld:start("sigchld", reap_children)
    sigchld:unref()
  end

  local process = setmetatable({ options = options, waiters = {} }, Process)
  local stdio, child_pipe_fds, err = open_stdio(process)
  local pid
  if not err then
    pid, err = kernel.spawn {
      program = program,
      arguments = tables.copy_list(options),
      environment = options.env,
      cwd = options.cwd,
      stdio = stdio,
      new_session = not options.foreground,
      pre_exec = options.pre_exec,
    }
  end
  for _, fd in ipairs(child_pipe_fds) do
    uv.fs_close(fd)
  end
  if not pid then
    process.code = 127
    process:close()
    local failed_path = options[1]
    if options.cwd and not uv.fs_stat(options.cwd) then
      failed_path = options.cwd
    end
    return nil, ("%s: %s"):format(failed_path, (err or ""):gsub(" %(os error %d+%)", ""))
  end
  process.pid = pid
  running_processes[pid] = process
  return process
end

--- Passes a pipe's chunks to `sink`, and returns a function to call once the process has ended.
---@param pipe panto.Stream
---@param sink? fun(chunk: string)
---@return fun()
local function collect_output(pipe, sink)
  local handle = pipe.handle
  handle:read_start(function(_, chunk)
    if not chunk then
      pipe:close()
    elseif sink then
      sink(chunk)
    end
  end)
  return function()
    if sink and not handle:is_closing() then
      -- A descendant of the process may hold the pipe open. Read what is buffered now and discard later output,
      -- because closing the pipe would kill the writer.
      local remainder = uv.fs_read(handle:fileno() --[[@as integer]], PIPE_CAPACITY, -1)
      if remainder == "" then
        pipe:close()
      elseif remainder then
        sink(remainder)
      end
      handle:unref()
    end
    sink = nil
  end
end

---@class panto.RunOptions: panto.SpawnOptions
---@field input? string Written to its standard input.
---@field timeout_ms? number
---@field on_output? fun(chunk: string, name: "stdout"|"stderr") Receives the output, which the result then omits. Must not wait.

---@class panto.RunResult
---@field code integer
---@field signal? integer
---@field stdout string
---@field stderr string
---@field timed_out boolean

--- Runs a program until it exits. A timeout or a cancellation terminates its process group.
---@async
---@param options panto.RunOptions
---@return panto.RunResult? result
---@return string? err
function M.run(options)
  local process, err =
    M.spawn(tables.merge({ stdin = options.input and "pipe", stdout = "pipe", stderr = "pipe" }, options))
  if not process then
    return nil, err
  end
  local output = { stdout = {}, stderr = {} }
  local flush_callbacks = {}
  for name, chunks in pairs(output) do
    if process[name] then
      flush_callbacks[#flush_callbacks + 1] = collect_output(process[name], function(chunk)
        if options.on_output then
          options.on_output(chunk, name)
        else
          chunks[#chunks + 1] = chunk
        end
      end)
    end
  end
  if process.stdin then
    process.stdin.handle:write(options.input or "", function()
      process.stdin:close()
    end)
  end

  local ok, wait_result = pcall(process.wait, process, options.timeout_ms)
  process:stop()
  for _, flush_output in ipairs(flush_callbacks) do
    flush_output()
  end
  if not ok then
    error(wait_result, 0)
  end
  return {
    code = process.code or 137,
    signal = process.signal,
    stdout = table.concat(output.stdout),
    stderr = table.concat(output.stderr),
    timed_out = wait_result == nil,
  }
end

--- Returns whether a child that was spawned with `detached`, such as a background command, is still running.
---@return boolean
function M.has_detached_child()
  for _, process in pairs(running_processes) do
    if process.options.detached then
      return true
    end
  end
  return false
end

--- Lets a shell command start although `cwd` has been removed. It then runs in a removed directory, as it would in an
--- interactive shell: relative paths fail, whereas in an ancestor of `cwd` they would name other files.
---@param command string
---@param cwd string
---@param temporary_directory? string Where the command may remove a directory. The system's by default.
---@return string command
---@return string cwd
function M.prepare_shell_directory(command, cwd, temporary_directory)
  if uv.fs_stat(cwd) then
    return command, cwd
  end
  local parent = temporary_directory or environment.get_temporary_directory()
  local substitute = uv.fs_mkdtemp(parent .. "/removed-XXXXXX")
  if not substitute then
    return command, cwd
  end
  return ("rmdir %s; %s"):format(text.shell_quote(substitute), command), substitute
end

return M
