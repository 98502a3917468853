--- The `panto` command. Runs the subcommand that the first argument names, or else the agent.
local arguments = require "std.cli.arguments"
local async = require "std.system.async"
local child_processes = require "std.system.child_processes"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local subcommands = require "std.cli.subcommands"
local tables = require "std.util.tables"
local uv = require "luv"
local default_command = lazy_require "std.cli.default_command"
local extension_subcommands = lazy_require "std.cli.extension_subcommands"
local usage = lazy_require "std.cli.usage"

local M = {}

local STARTUP_ALLOCATION_KIB <const> = 2048

--- Returns whether `argument` is the path of an executable file that names panto as its interpreter.
---@param argument string
---@return boolean
local function is_panto_script(argument)
  local stat = argument:find("/", 1, true) and uv.fs_stat(argument)
  if not (stat and stat.type == "file" and uv.fs_access(argument, "X")) then
    return false
  end
  local file <close> = io.open(argument)
  local first_line = (file and file:read(256) or ""):match "^#![^\n]*" or ""
  return first_line:find "[/ ]panto%s*$" ~= nil
end

--- The result of a command. `err` is meaningful only if `ok` is false.
---@class panto.CommandResult
---@field ok boolean
---@field status? integer|function
---@field err? any
---@field traceback? string

--- Returns whether the first of `args` can name the subcommand of an extension. With `-p` it is always a prompt.
---@param args string[]
---@return boolean
local function may_be_extension_subcommand(args)
  local is_headless = tables.find_index(args, "-p") or tables.find_index(args, "--print")
  return not is_headless
    and (args[1] or ""):find "^%l[%l%d-]*$" ~= nil
    and not subcommands[args[1]]
    and args[1] ~= "help"
end

---@param args string[]
---@return panto.CommandResult
local function dispatch_command(args)
  if may_be_extension_subcommand(args) then
    local status = async.spawn(extension_subcommands.run_subcommand, args):await()
    if status then
      return { ok = true, status = status }
    end
  end
  if args[1] and args[1]:find "^%l+$" and not subcommands[args[1]] then
    args = usage.correct_arguments(args)
  elseif args[1] and is_panto_script(args[1]) then
    table.insert(args, 1, "lua")
  end
  local command = subcommands[args[1]]
  local command_line = "panto"
  if command then
    command_line = "panto " .. table.remove(args, 1)
  else
    -- Nearly all memory that the agent allocates at startup stays in use, so collecting it would be wasted work.
    collectgarbage("step", -STARTUP_ALLOCATION_KIB)
    command = default_command
  end
  if command.run_raw then
    return { ok = true, status = command.run_raw(args) }
  end
  local options, parse_error =
    arguments.parse_arguments(args, arguments.list_flags(command), command.accepts_extension_flags)
  if not options then
    console.exit_command(console.BAD_USAGE, ("%s; see `%s --help`"):format(parse_error, command_line))
  elseif options.help then
    usage.print_help(command)
    return { ok = true }
  end
  local task = async.spawn(command.run, options, subcommands)
  local ok, task_result = task:join()
  if ok then
    return { ok = true, status = task_result }
  end
  return { ok = false, err = task_result, traceback = task.traceback }
end

--- Prints the error of a failed command, and returns the exit status.
---@param result panto.CommandResult
---@return integer
local function report_failure(result)
  local err = result.err
  if type(err) == "table" and err.exit_status then
    console.print_warning(err.message)
    return err.exit_status
  end
  console.print_warning(os.getenv "PANTO_DEBUG" and result.traceback or tostring(err))
  return console.FAILED
end

---@param args string[]
---@return integer|function status The exit status, or a function that the host calls next.
function M.main(args)
  local result
  local ok, err = pcall(function()
    result = dispatch_command(args)
  end)
  if not ok then
    result = { ok = false, err = err }
  end
  child_processes.kill_all()
  if not result.ok then
    return report_failure(result)
  end
  local status = result.status or 0
  local is_flushed, flush_error = io.stdout:flush()
  if not is_flushed and status == 0 then
    console.print_warning("cannot write the output: " .. flush_error)
    return console.FAILED
  end
  return status
end

return M
