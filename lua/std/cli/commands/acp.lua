--- `panto acp`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local default_command = require "std.cli.default_command"
local lazy_require = require "std.util.lazy_require"
local permission_flags = require "std.services.permissions.flags"
local tables = require "std.util.tables"
local uv = require "luv"

local fs = lazy_require "std.system.fs"
local paths = lazy_require "std.system.path"
local router = lazy_require "std.frontends.acp.router"
local tui = lazy_require "std.frontends.tui"
local worker = lazy_require "std.frontends.acp.worker"

local SHARED_FLAG_NAMES <const> =
  tables.to_set { "model", "reasoning", "extension", "no-extensions", "trust", "no-trust", "max-cost" }
local LOGIN_FLAG <const> = { name = "login", help = "Set up a provider in the terminal, and exit" }
local WORKER_FLAG <const> = { name = "worker", help = "Serve one session; `panto acp` passes this itself" }

---@return panto.Flag[]
local function list_flags()
  local flags = {}
  for _, flag in ipairs(default_command.flags) do
    if SHARED_FLAG_NAMES[flag.name] then
      table.insert(flags, flag)
    elseif flag.name == "max-requests" then
      table.insert(flags, tables.merge(flag, { help = "Stop a turn after this many model requests" }))
    end
  end
  return tables.concat_lists(flags, permission_flags.FLAGS, { LOGIN_FLAG, WORKER_FLAG })
end

--- Returns the absolute path of an `--extension` argument, because each session has its own working directory.
---@param source_path string
---@return string
local function resolve_source(source_path)
  console.check_usage(fs.stat(source_path))
  return paths.absolute(source_path)
end

---@param options table<string, any>
---@return panto.AcpLaunch
local function build_launch_options(options)
  console.check_usage(not (options.extension and options.no_extensions), "give -e or --no-extensions, not both")
  return {
    app = {
      trust = console.get_trust_option(options),
      no_extensions = options.no_extensions,
      permissions = console.check_usage(permission_flags.parse_options(options)),
      sources = options.extension and tables.map(options.extension, resolve_source),
    },
    agent = { model = options.model, reasoning = options.reasoning, max_cost = options.max_cost },
    max_requests = options.max_requests,
  }
end

---@async
---@param launch panto.AcpLaunch
---@return integer status
local function run_setup(launch)
  console.check_usage(uv.guess_handle(1) == "tty", "--login needs a terminal")
  local app = tables.merge(launch.app, { cwd = console.check_result(uv.cwd()) })
  local status, err =
    tui.run { app = app, agent = {}, prompt = "", argument_text = "", save = false, is_setup_only = true }
  if err then
    console.exit_command(status, err)
  end
  return status
end

---@type panto.Subcommand
return {
  summary = "Serve an editor over the Agent Client Protocol",
  usage = "acp [OPTIONS]",
  flags = list_flags(),
  details = "An editor starts this and talks to it on stdin and stdout. The options apply to every session.",
  run = function(options)
    -- An editor may append `acp --login` to arguments that already start with `acp`.
    local has_repeated_name = options.login and options[1] == "acp"
    command_helpers.check_argument_count("acp", options, has_repeated_name and 1 or 0)
    local launch = build_launch_options(options)
    if options.login then
      return run_setup(launch)
    end
    local usage_error = "panto acp is for an editor to start, with a pipe as its input; see `panto acp --help`"
    console.check_usage(uv.guess_handle(0) == "pipe", usage_error)
    if options.worker then
      return worker.run_worker()
    end
    return console.check_result(router.run_router(launch))
  end,
}
