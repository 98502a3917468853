--- `panto lua`: performs the steps of Lua's standalone interpreter, in the same order.
local ChunkRunner = require "std.cli.interpreter.chunk_runner"
local assets = require "panto.kernel.assets"
local child_processes = require "std.system.child_processes"
local command_line = require "std.cli.interpreter.options"
local kernel = require "panto.kernel.interpreter"
local lazy_require = require "std.util.lazy_require"
local search_paths = require "std.cli.interpreter.search_paths"
local staging = require "std.services.staging"
local uv = require "luv"

local lua_version = lazy_require "std.services.staging.lua_version"
local repl = lazy_require "std.cli.interpreter.repl"

-- The user's code may replace any global.
local globals, ipairs, load, loadfile, rawget, type = _G, ipairs, load, loadfile, rawget, type
local exit, stdout, unpack, warn = os.exit, io.stdout, table.unpack, warn

local M = {}

--- Runs the result of `load` or `loadfile`.
---@async
---@param runner panto.ChunkRunner
---@param chunk? function
---@param load_error? string
---@return boolean ok
local function run_chunk(runner, chunk, load_error)
  if not chunk then
    runner:print_error(load_error --[[@as string]])
    return false
  end
  return (runner:call_chunk(chunk))
end

--- Returns the value of `<variable>_5_4` or else of `variable`, or nil with the option `-E`.
---@param options panto.LuaOptions
---@param variable string
---@return string? value
---@return string? name The name of the variable that was read.
local function read_environment(options, variable)
  if options.ignore_environment then
    return nil
  end
  local name = os.getenv(variable .. "_5_4") and variable .. "_5_4" or variable
  return os.getenv(name), name
end

---@async
---@param runner panto.ChunkRunner
---@param options panto.LuaOptions
---@return boolean ok
local function run_init_code(runner, options)
  local source, variable = read_environment(options, "LUA_INIT")
  if not source then
    return true
  elseif source:find "^@" then
    return run_chunk(runner, loadfile(source:sub(2)))
  end
  return run_chunk(runner, load(source, "=" .. variable))
end

---@async
---@param runner panto.ChunkRunner
---@param step { option: string, value: string }
---@return boolean ok
local function run_step(runner, step)
  if step.option == "e" then
    return run_chunk(runner, load(step.value, "=(command line)"))
  elseif step.option == "W" then
    warn "@on"
    return true
  end
  local global_name, module_name = step.value:match "^([^=]*)=(.*)$"
  local ok, module = runner:call_chunk(rawget(globals, "require"), module_name or step.value)
  if ok then
    globals[global_name or step.value:match "^[^-]*"] = module
  end
  return ok
end

---@async
---@param runner panto.ChunkRunner
---@param args string[]
---@param script_index integer
---@return boolean ok
local function run_script(runner, args, script_index)
  local is_stdin = args[script_index] == "-" and args[script_index - 1] ~= "--"
  local chunk, err = loadfile(not is_stdin and args[script_index] or nil)
  local script_arguments = rawget(globals, "arg")
  if chunk and type(script_arguments) == "table" then
    return (runner:call_chunk(chunk, unpack(script_arguments)))
  end
  runner:print_error(err or "'arg' is not a table")
  return false
end

local function print_version()
  stdout:write(lua_version.get_banner(), "\n")
  stdout:flush()
end

---@async
---@param runner panto.ChunkRunner
---@param args string[]
---@param options panto.LuaOptions
---@return boolean ok
local function run_command_line(runner, args, options)
  if options.version or options.interactive then
    print_version()
  end
  local reads_stdin = not (options.script_index or options.has_code or options.version or options.interactive)
  local is_implicit_repl = reads_stdin and uv.guess_handle(0) == "tty"
  local run_repl
  if options.interactive or is_implicit_repl then
    -- Loaded before any of the user's code, which may replace the globals that loading needs.
    run_repl = repl.run_repl
  end
  if not run_init_code(runner, options) then
    return false
  end
  for _, step in ipairs(options.steps) do
    if not run_step(runner, step) then
      return false
    end
  end
  if options.script_index and not run_script(runner, args, options.script_index) then
    return false
  end
  if is_implicit_repl then
    print_version()
  end
  if run_repl then
    run_repl(runner)
  elseif reads_stdin then
    return run_chunk(runner, loadfile())
  end
  return true
end

--- Replaces `os.exit`. It also kills the children of `panto.proc`, which do not receive the terminal's signals.
---@param status? boolean|integer
---@param closes_state? boolean
local function exit_process(status, closes_state)
  child_processes.kill_all()
  if closes_state then
    kernel.prepare_to_close()
  end
  exit(status, closes_state)
end

--- Returns the global `arg`. Programs run its lowest entry to start another interpreter, so that entry is the
--- tree's `lua` script if it exists.
---@param args string[]
---@param options panto.LuaOptions
---@param is_staged boolean
---@return table<integer, string>
local function build_arg_table(args, options, is_staged)
  local argv = is_staged and { staging.get_paths().lua } or { staging.get_binary_path(), "lua" }
  local zero_index = #argv + (options.script_index or 0)
  table.move(args, 1, #args, #argv + 1, argv)
  return table.move(argv, 1, #argv, 1 - zero_index, {})
end

---@async
---@param runner panto.ChunkRunner
---@param args string[]
---@param options panto.LuaOptions
local function prepare_environment(runner, args, options)
  -- A script also runs if the runtime tree cannot be staged.
  local ok, is_staged = pcall(staging.ensure_rocks)
  search_paths.set_search_paths(read_environment(options, "LUA_PATH"), (read_environment(options, "LUA_CPATH")))
  staging.activate_search_paths { script = true }
  rawset(globals, "arg", build_arg_table(args, options, ok and is_staged == true))

  package.preload.panto = function()
    ChunkRunner.start_interrupt_timer()
    return assert(assets.load "lua/panto/init.lua") "panto"
  end
  rawset(os, "exit", exit_process)
  kernel.print_warnings()
  kernel.exit_on_broken_pipe()
  runner:handle_background_errors()
  collectgarbage "generational"
end

---@async
---@param args string[]
---@return integer|function status An exit status, or a coroutine for `ChunkRunner.call_on_main_thread`.
function M.main(args)
  local options, err = command_line.parse_options(args)
  if not options then
    io.stderr:write("lua: ", err or "", "\n", command_line.USAGE)
    return 1
  elseif options.help then
    stdout:write(command_line.USAGE)
    return 0
  end
  local runner = ChunkRunner.new()
  prepare_environment(runner, args, options)
  ---@async
  return coroutine.wrap(function()
    local ok = run_command_line(runner, args, options)
    ChunkRunner.call_on_main_thread(exit_process, ok and not runner.has_background_error, true)
  end)
end

return M
