--- `panto` with no subcommand: the agent, in the terminal interface or headless.
local async = require "std.system.async"
local console = require "std.cli.console"
local kernel_host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"
local permissions = require "std.services.permissions.flags"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"
local Workspace = lazy_require "std.workspace"
local event_format = lazy_require "std.frontends.headless.event_format"
local extension_flags = lazy_require "std.extensions.flags"
local fs = lazy_require "std.system.fs"
local headless = lazy_require "std.frontends.headless"
local http = lazy_require "std.system.http"
local json = lazy_require "std.json"
local json_validator = lazy_require "std.util.json_validator"
local models = lazy_require "std.services.models"
local stdin = lazy_require "std.frontends.headless.stdin"
local stdout = lazy_require "std.system.stdout"
local tui = lazy_require "std.frontends.tui"
local watchdog = lazy_require "std.system.async.watchdog"
local working_directory = lazy_require "std.cli.working_directory"

local NO_PROMPT_ERROR <const> = 'there is no prompt: give one as in panto -p "explain this project", or pipe it in'

---@param value string
---@return integer? count
---@return string expected
local function parse_positive_integer(value)
  local number = math.tointeger(tonumber(value, 10)) or 0
  return number > 0 and number or nil, "a whole number above 0"
end

---@param value string
---@return number? number
---@return string expected
local function parse_positive_number(value)
  local number = tonumber(value) or 0
  return number > 0 and number or nil, "a number above 0"
end

---@param value string
---@return string[] names
local function parse_name_list(value)
  local names = {}
  for name in value:gmatch "[^,%s]+" do
    table.insert(names, name)
  end
  return names
end

---@type panto.Flag[]
local FLAGS <const> = {
  { name = "print", short = "p", help = "Run headless and print the answer" },
  { name = "json", help = "With -p: print each event as a line of JSON" },
  { name = "output-schema", value = "FILE", takes_path = true, help = "With -p: answer in JSON of this schema" },
  { name = "directory", short = "C", value = "DIR", takes_path = true, help = "Run as if started in this directory" },
  { name = "worktree", value = "NAME", help = "Work in a git worktree and branch of this name" },
  { name = "continue", short = "c", help = "Continue this directory's latest session" },
  { name = "resume", short = "r", value = "ID", optional = "^%x%x%x%x+$", help = "Continue a session, or pick one" },
  { name = "no-session", help = "Save no session" },
  { name = "model", short = "m", value = "MODEL", help = "provider:alias, or an alias that one provider has" },
  {
    name = "reasoning",
    value = "LEVEL",
    choices = { "off", "minimal", "low", "medium", "high", "xhigh", "max" },
    help = "off, minimal, low, medium, high, xhigh or max",
  },
  { name = "tools", value = "LIST", parse = parse_name_list, help = "Offer only these tools, as in std.read,std.grep" },
  { name = "append-system-prompt", value = "TEXT", list = true, help = "Add text to the system prompt" },
  { name = "check", value = "COMMAND", help = "Run this before a turn that changed files ends" },
  { name = "theme", value = "NAME", help = "The terminal interface's theme" },
  {
    name = "extension",
    short = "e",
    value = "PATH",
    list = true,
    takes_path = true,
    help = "Load one more source of entries",
  },
  { name = "no-extensions", help = "Load no entries or plugins, not even the shipped tools" },
  console.TRUST_FLAGS[1],
  console.TRUST_FLAGS[2],
  permissions.FLAGS[1],
  permissions.FLAGS[2],
  permissions.FLAGS[3],
  permissions.FLAGS[4],
  {
    name = "max-requests",
    value = "N",
    parse = parse_positive_integer,
    help = "Stop after this many model requests",
  },
  {
    name = "max-cost",
    value = "USD",
    parse = parse_positive_number,
    help = "Stop once this much is spent",
  },
  { name = "version", short = "V", help = "Show the version" },
}

--- The options that a front end starts with.
---@class panto.Launch
---@field app panto.WorkspaceOptions
---@field agent panto.InternalAgentOptions Without a session.
---@field prompt string Empty if none was given.
---@field argument_text string The part of `prompt` that is not from stdin.
---@field output_schema? table
---@field save boolean
---@field resume? string|true An id, or true for this directory's latest session.
---@field pick? boolean Let the user choose the session.
---@field theme? string
---@field is_setup_only? boolean The terminal interface exits after its setup guide.

--- Returns the positional arguments followed by the text of stdin.
---@param positional_args string[]
---@param stdin_text string
---@return string
local function join_prompt(positional_args, stdin_text)
  local parts = tables.filter({ table.concat(positional_args, " "), stdin_text }, function(part)
    return not text.is_blank(part)
  end)
  return table.concat(parts, "\n\n")
end

--- Makes the workspace reject the options that no extension registers, and complete `launch.prompt` with the arguments
--- that turn out not to be their values.
---@param launch panto.Launch
---@param options table<string, any>
---@param stdin_text string
local function defer_unknown_options(launch, options, stdin_text)
  launch.app.unknown_options = options.unknown_options
  function launch.app.on_open(workspace)
    local args, err = extension_flags.resolve_arguments(workspace.registry, options.unknown_options, options, FLAGS)
    launch.prompt = join_prompt(args or {}, stdin_text)
    launch.argument_text = table.concat(args or {}, " ")
    return err
  end
end

---@param options table<string, any>
local function validate_options(options)
  local session_flags = tables.filter({ "continue", "resume", "no_session" }, function(name)
    return options[name]
  end)
  console.check_usage(#session_flags <= 1, "give only one of --continue, --resume and --no-session")
  console.check_usage(options.print or not options.json, "--json needs -p")
  console.check_usage(options.print or not options.output_schema, "--output-schema needs -p")
  console.check_usage(not (options.extension and options.no_extensions), "give -e or --no-extensions, not both")
  for _, source in ipairs(options.extension or {}) do
    console.check_usage(fs.stat(source))
  end
end

---@async
---@param options table<string, any>
---@return table? guard For a `<close>` variable.
local function enter_directory(options)
  if options.directory or options.worktree or options.resume then
    return working_directory.enter_directory(options)
  end
end

---@param path string
---@return table schema
local function read_output_schema(path)
  local schema, err = json.decode(console.check_usage(fs.read_text(path)))
  if json.is_object(schema) then
    err = json_validator.find_schema_error(schema)
  else
    err = err or "it is not a JSON object"
  end
  console.check_usage(not err, ("%s: is not a usable JSON Schema for --output-schema: %s"):format(path, err))
  return schema
end

---@async
---@param options table<string, any>
---@return panto.Launch
local function build_launch(options)
  validate_options(options)
  local output_schema = options.output_schema and read_output_schema(options.output_schema)
  local stdin_text = console.check_usage(stdin.read_text(console.print_warning))
  local launch = {
    app = {
      builtin_flags = tables.concat_lists(FLAGS, { { name = "help" } }),
      cwd = console.check_result(uv.cwd(), "the working directory no longer exists"),
      trust = console.get_trust_option(options),
      bundle = options.bundle,
      no_extensions = options.no_extensions,
      sources = options.extension,
      check_command = options.check,
      tool_names = options.tools,
      extra_prompts = tables.map(options.append_system_prompt or {}, function(extra_prompt)
        return not text.is_blank(extra_prompt) and text.to_valid_utf8(extra_prompt) or nil
      end),
      permissions = console.check_usage(permissions.parse_options(options)),
      limits = { max_requests = options.max_requests, max_cost = options.max_cost },
    },
    agent = {
      model = options.model,
      reasoning = options.reasoning,
      max_requests = options.max_requests,
      max_cost = options.max_cost,
    },
    argument_text = table.concat(options, " "),
    output_schema = output_schema,
    prompt = join_prompt(options, stdin_text),
    save = not options.no_session,
    resume = type(options.resume) == "string" and options.resume or options.continue,
    pick = options.resume == true,
    theme = options.theme,
  }
  if options.unknown_options then
    defer_unknown_options(launch, options, stdin_text)
  end
  return launch
end

---@async
---@param options table<string, any>
---@return integer status
local function run_headless(options)
  local _directory <close> = enter_directory(options)
  local launch = build_launch(options)
  console.check_usage(not launch.pick, "with -p, --resume needs an id; `panto sessions list` shows them")
  console.check_usage(launch.prompt ~= "" or options.unknown_options, NO_PROMPT_ERROR)
  -- The HTTP client is created on its own thread while the entries load.
  function launch.app.on_config(config)
    local model = models.select_model(config, launch.agent.model)
    if model and model.base_url then
      http.prepare_client(model.base_url)
    end
  end
  local workspace = console.check_usage(Workspace.open(launch.app))
  local _ <close> = async.defer(function()
    workspace:run_shutdown_hooks()
  end)
  console.check_usage(launch.prompt ~= "", NO_PROMPT_ERROR)
  if launch.save then
    launch.agent.session = console.check_usage(workspace:open_session(launch.resume))
  end
  return console.check_usage(headless.run_headless(workspace, launch, options.json))
end

--- Like `run_headless`, but an error before the run starts is also printed as an event.
---@async
---@param options table<string, any>
---@return integer status
local function run_headless_json(options)
  local ok, result = pcall(run_headless, options)
  if ok then
    return result
  end
  local error_message = tostring(type(result) == "table" and result.message or result)
  stdout.write_all(event_format.format_json_line { type = "error", message = error_message })
  error(result, 0)
end

---@async
---@param options table<string, any>
---@return integer? status
local function run_terminal(options)
  if options.unknown_options and uv.guess_handle(1) ~= "tty" then
    console.check_usage(Workspace.open(build_launch(options).app)):close() -- A mistyped option is the likelier error.
  end
  console.check_usage(
    uv.guess_handle(1) == "tty",
    'the terminal interface needs a terminal; use panto -p "PROMPT" in scripts and pipes'
  )
  local _ <close> = enter_directory(options)
  local status, err = tui.run(build_launch(options))
  if err then
    console.exit_command(status, err)
  end
  return status
end

---@async
---@param options table<string, any>
---@return integer? status
local function run_agent(options)
  if options.version then
    return console.print_line("panto " .. kernel_host.version)
  end
  watchdog.start()
  if not options.print then
    return run_terminal(options)
  end
  stdout.reserve_descriptor()
  if options.json then
    return run_headless_json(options)
  end
  return run_headless(options)
end

---@type panto.Subcommand
return {
  summary = "panto: a terminal coding agent that you can reshape",
  usage = "[OPTIONS] [PROMPT]\n-p [OPTIONS] [PROMPT]\nCOMMAND [--help]",
  flags = FLAGS,
  accepts_extension_flags = true,
  details = function(subcommands)
    local lines = tables.map(tables.list_keys(subcommands), function(name)
      return ("  %-14s%s\n"):format(name, subcommands[name].summary)
    end)
    return "Commands:\n" .. table.concat(lines) .. "\nTo start, export ANTHROPIC_API_KEY or OPENAI_API_KEY."
  end,
  run = run_agent,
}
